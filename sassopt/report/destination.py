"""Refuses a bad path for the report, before the long work starts."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from sassopt.errors import InputError
from sassopt.inputs.files import about


def check_destination(report: Path, others: Iterable[Path | None]) -> None:
    """`others` are the files that the command reads or writes. They need not exist yet."""
    with about(f"--report {report}"):
        place = Path(os.path.realpath(report))
        for other in filter(None, others):
            is_linked = report.exists() and other.exists() and report.samefile(other)
            if is_linked or place == Path(os.path.realpath(other)):
                raise InputError(f"the report would replace {other}")
        if report.is_dir():
            raise InputError("this is a folder; name a file in it")
        if place.is_symlink():
            raise InputError("its links form a loop")
        if report.is_file() or not report.exists():  # a device or a pipe is written in place
            tempfile.TemporaryFile(dir=place.parent).close()

"""What all commands print through."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from sassopt.binary.demangle import with_short_names
from sassopt.binary.model import Function
from sassopt.errors import InputError

SUCCESS, FINDING, BAD_INPUT = 0, 1, 2


def show(lines: Iterable[str]) -> None:
    lines = list(lines)
    if (whole := "".join(lines)).isascii() and whole.isprintable():  # nearly always
        sys.stdout.write("\n".join([*lines, ""]))
        return
    for line in lines:
        _write(line, sys.stdout)


def complain(message: str) -> None:
    _write(f"sassopt: {with_short_names(message)}", sys.stderr)


def note_rivals(rivals: Sequence[str]) -> None:
    if rivals:
        others = ", ".join(rivals)
        complain(f"note: a patched fatbin also holds {others}, which the driver may load instead")


def report(as_json: bool, document: Mapping[str, object], lines: Iterable[str]) -> None:
    show([json.dumps(document)] if as_json else map(with_short_names, lines))


def _write(line: str, stream: TextIO) -> None:
    """Names come from users' files, so control characters are spelled out, never sent."""
    if not line.isprintable():
        line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
    encoding = stream.encoding or "utf-8"
    stream.write(line.encode(encoding, "backslashreplace").decode(encoding) + "\n")


def location(function: Function) -> dict[str, object]:
    """The JSON keys that tell apart functions of one name."""
    cubin, copy = function.cubin or None, function.copy or None
    return {"arch": function.target.name, "cubin": cubin, "copy": copy}


def change(before: int, after: int, *, digits: int = 1) -> str:
    share = f" ({after / before - 1:+.{digits}%})" if before and after != before else ""
    return f"{before} -> {after}{share}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def keep_inputs(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuses an output that would replace a file of another kind that the command reads."""
    for path in inputs:
        if path and path.exists() and output.exists() and output.samefile(path):
            raise InputError(f"{output}: the output would replace the input {path}")

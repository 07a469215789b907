"""A user's changes to the latency tables."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sassopt.inputs.files import about, read_text
from sassopt.inputs.parsing import check_version, parse_toml
from sassopt.isa.targets import changed_latencies

VERSION = 1
_MAX_BYTES = 1 << 20


@contextmanager
def supplied_latencies(path: Path | None) -> Iterator[None]:
    with ExitStack() as stack:
        if path:
            text = read_text(path, _MAX_BYTES)
            with about(path):
                changes = parse_toml(text)
                check_version("latencies", changes.pop("version", 1), VERSION)
                stack.enter_context(changed_latencies(changes))
        yield

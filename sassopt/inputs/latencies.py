"""A user's changes to the latency tables."""

import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sassopt.errors import InputError
from sassopt.inputs.files import about, read_text
from sassopt.isa.targets import changed_latencies

_MAX_BYTES = 1 << 20


@contextmanager
def supplied_latencies(path: Path | None) -> Iterator[None]:
    with ExitStack() as stack:
        if path:
            text = read_text(path, _MAX_BYTES)
            with about(path):
                try:
                    stack.enter_context(changed_latencies(tomllib.loads(text)))
                except (ValueError, RecursionError) as error:
                    raise InputError(f"this is not TOML: {error}") from error
        yield

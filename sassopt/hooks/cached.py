"""Patches a cubin once, and keeps the result under a hash of all that it depends on.

A launch only guides the choice, since each patch is proven for all launches. So its data is no
part of the key, and a hit never copies an array.
"""

import hashlib
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sassopt import __version__
from sassopt.errors import InputError, Unsupported
from sassopt.inputs.config import Config
from sassopt.inputs.files import about, read_bytes, write_atomically
from sassopt.inputs.launch import launch_from
from sassopt.pipeline.jobs import attach_evidence, select_jobs
from sassopt.pipeline.measured import patch_jobs, sampled
from sassopt.pipeline.patch import chosen_passes
from sassopt.pipeline.program import program_in

_DIGEST_BYTES, _REFUSED = 32, b"unchanged: "
Describe = Callable[[], dict[str, Any]]  # the launch, as a launch file's table


class Settings(NamedTuple):
    fast_math: bool
    device: str


def warn_unpatched(name: str, reason: object) -> None:
    warnings.warn(f"sassopt: {name} runs unpatched: {reason}", RuntimeWarning, stacklevel=2)


def patched_cubin(cubin: bytes, name: str, describe: Describe | None, settings: Settings) -> bytes:
    """Raises Unsupported, with the reason, if nothing changes."""
    key = repr((__version__, name, bool(describe), *settings)).encode() + cubin
    path = _folder() / hashlib.sha256(key).hexdigest()
    if not (entry := _read(path)):
        entry = _patched(cubin, name, describe, settings)
        with suppress(InputError), about(path):  # a cache that is read-only only costs time
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, hashlib.sha256(entry).digest() + entry)
    if entry.startswith(_REFUSED):
        raise Unsupported(entry.removeprefix(_REFUSED).decode())
    return entry


def _folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("SASSOPT_CACHE_DIR") or Path(caches, "sassopt"))


def _read(path: Path) -> bytes | None:
    """A damaged entry counts as none."""
    with suppress(InputError):
        content = read_bytes(path)
        if hashlib.sha256(content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
            return content[_DIGEST_BYTES:]
    return None


def _patched(cubin: bytes, name: str, describe: Describe | None, settings: Settings) -> bytes:
    program = program_in(cubin, Path("its cubin"), kernel=name)
    (job,) = select_jobs(program, Config())
    if describe:
        launch = launch_from({"kernel": name, **describe()}, Path("its first launch"))
        attach_evidence([job], program, Config(), [sampled(launch)])
    data, (outcome,) = patch_jobs(program, [job], chosen_passes(None), *settings)
    return data if outcome.patched else _REFUSED + outcome.reason.encode()

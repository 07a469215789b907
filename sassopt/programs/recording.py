"""The recording as it is stored: its index, and what `patch` found for each kernel.

docs/guide/programs.md has the format. This module imports little, so that `exec` starts quickly.
"""

import fcntl
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

from sassopt.binary.conditions import Conditions
from sassopt.errors import InputError
from sassopt.inputs.files import about, read_text
from sassopt.inputs.parsing import check_version
from sassopt.inputs.writing import write_atomically

VERSION = 1
INDEX, RESULT = "recording.json", "patch.json"
CUBINS, KERNELS = "cubins", "kernels"
LAUNCH, KERNEL, VARIANT = "launch.toml", "kernel.cubin", "variant.cubin"
_MAX_BYTES = 1 << 27
_NAME = re.compile(r"\w[\w-]{0,99}", re.ASCII)  # of a folder, so it leads nowhere else
_DIGEST = re.compile(r"[0-9a-f]{64}")
_Stored = TypeVar("_Stored")


@dataclass
class Kind:
    """The launches of a kernel that have the same shape and argument values, but for pointers."""

    grid: list[int]
    block: list[int]
    shared_bytes: int
    arguments: str  # packed, in hex, with zeros for pointers and for what the kernel never reads
    launches: int
    microseconds: float
    folder: str | None  # in the kernel's, if one of them was kept


@dataclass
class Kernel:
    name: str
    folder: str
    image: str | None  # the digest of the cubin or fatbin that the program loaded
    image_bytes: int
    cubin: str | None  # the digest of the cubin that the driver took from it
    sm: int  # the GPU's
    uses_module_state: bool
    launches: int
    microseconds: float
    left_out: str | None  # why some or all of its launches were not kept
    kinds: list[Kind]  # the most costly first

    @property
    def kept(self) -> list[Kind]:
        return [kind for kind in self.kinds if kind.folder]


@dataclass
class Recording:
    device: str
    command: list[str]
    budget_bytes: int
    is_complete: bool  # false if sassopt itself was stopped first
    kernels: list[Kernel] = field(default_factory=list)  # the most costly first

    @property
    def microseconds(self) -> float:
        return sum(kernel.microseconds for kernel in self.kernels)

    def share(self, microseconds: float) -> float:
        return microseconds / (self.microseconds or 1)


@dataclass
class Variant:
    launch: str  # the folder that holds it
    digest: str
    before: float  # cycles in the emulator, or microseconds on a GPU
    after: float
    conditions: dict[str, Any]  # as the cubin states them


@dataclass
class Result:
    """With no variants, the kernel has been tried and stays as it is."""

    name: str
    image: str
    sm: int
    settings: str  # a digest of all that could change the result
    device: str
    reason: str
    is_in_place: bool  # whether the variant replaces the program's module
    parameters: list[list[int]]  # the offset and the size of each, when packed
    variants: list[Variant]


def digest_of(data: bytes) -> str:
    """The shim computes the same."""
    return hashlib.blake2b(data, digest_size=32).hexdigest()


def kernel_folder(root: Path, kernel: Kernel) -> Path:
    return root / KERNELS / kernel.folder


def write_index(root: Path, recording: Recording) -> None:
    _write(root / INDEX, asdict(recording))


def read_index(root: Path) -> Recording:
    if not (root / INDEX).exists():
        cause = f"it has no {INDEX}" if root.exists() else "there is no such folder"
        raise InputError(f"{root}: this is not a recording, since {cause}")
    recording = read_stored(root / INDEX, Recording)
    for kernel in recording.kernels:
        names = [kernel.folder, *(kind.folder or "" for kind in kernel.kept)]
        digests = [digest for digest in (kernel.image, kernel.cubin) if digest is not None]
        _require(root / INDEX, all(map(_NAME.fullmatch, names)) and "\0" not in kernel.name)
        _require(root / INDEX, all(map(_DIGEST.fullmatch, digests)))
        _require(root / INDEX, len(digests) == 2 or not kernel.kept)
    return recording


def write_result(folder: Path, result: Result) -> None:
    write_sealed(folder / RESULT, asdict(result))


def write_sealed(path: Path, document: dict[str, Any]) -> None:
    _write(path, document | {"seal": _seal(document)})


def read_result(root: Path, kernel: Kernel) -> Result | None:
    """It decides which code runs, so it is sealed with a digest of its own content."""
    if not (path := kernel_folder(root, kernel) / RESULT).exists():
        return None
    result = read_stored(path, Result, is_sealed=True)
    _require(path, (result.name, result.image, result.sm) == (kernel.name, kernel.image, kernel.sm))
    _require(path, all(len(place) == 2 for place in result.parameters))
    for variant in result.variants:
        _require(path, _NAME.fullmatch(variant.launch) and _DIGEST.fullmatch(variant.digest))
        try:
            conditions = Conditions.from_json(variant.conditions)
            fits = all(w.offset < result.parameters[w.parameter][1] for w in conditions.words)
        except (ValueError, IndexError):
            fits = False
        _require(path, fits and not (result.is_in_place and conditions))
    return result


@contextmanager
def changing(root: Path) -> Iterator[int]:
    """Keeps other writers out, and makes new files private. Gives the umask from before."""
    with about(root):
        folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    mask = os.umask(0o077)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{root}: another sassopt is writing this recording") from None
        except OSError:  # some network file systems have no locks
            pass
        yield mask
    finally:
        os.umask(mask)
        os.close(folder)


def _seal(document: dict[str, Any]) -> str:
    return digest_of(json.dumps(document, sort_keys=True).encode())


def _require(path: Path, condition: object) -> None:
    if not condition:
        raise InputError(f"{path}: the file is damaged")


def _write(path: Path, document: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"version": VERSION, **document}, indent=1).encode() + b"\n")


def read_stored(path: Path, kind: type[_Stored], is_sealed: bool = False) -> _Stored:
    text = read_text(path, _MAX_BYTES)
    with about(path):
        try:
            document = json.loads(text)
            check_version("recording", document.pop("version"), VERSION)
            if is_sealed and document.pop("seal") != _seal(document):
                raise ValueError
            stored: _Stored = _typed(document, kind)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise InputError("the file is damaged") from None
    return stored


def _typed(value: Any, kind: Any) -> Any:
    """JSON as the dataclasses above declare it. Numbers are never negative, and fit 63 bits."""
    if isinstance(kind, UnionType):
        return None if value is None else _typed(value, get_args(kind)[0])
    if is_dataclass(kind) and isinstance(kind, type):
        return kind(**{f.name: _typed(value[f.name], f.type) for f in fields(kind)})
    if type(value) not in ((int, float) if kind is float else (get_origin(kind) or kind,)):
        raise TypeError
    if kind in (int, float) and not 0 <= value < 1 << 63:
        raise ValueError
    return [_typed(item, *get_args(kind)) for item in value] if type(value) is list else value

"""The launch file: a kernel's name, its grid and its arguments."""

import math
import re
import struct
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassopt.errors import InputError, suggestion
from sassopt.inputs.files import MAX_BINARY_BYTES, about, beside, read_text

MAX_BYTES = 1 << 20
MAX_BLOCK_THREADS = 1024
MAX_THREADS = 1 << 24
_KEYS = ("version", "kernel", "grid", "block", "shared_bytes", "args")
_SCALARS = {"int32": "<i", "uint32": "<I", "int64": "<q", "float32": "<f", "float64": "<d"}
_KINDS = ("file", "texture", *_SCALARS)
# A buffer's name becomes a file name in `run --out`.
_NAME = re.compile(r"\w[\w.\- ]{0,99}")


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str  # file, texture or a scalar kind
    value: NDArray[Any] | bytes
    path: Path | None = None  # of an array

    @property
    def size(self) -> int:
        """The bytes that it takes among the parameters."""
        return len(self.value) if isinstance(self.value, bytes) else 8


@dataclass(frozen=True)
class Launch:
    path: Path
    kernel: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    arguments: tuple[Argument, ...]


def read_launch(path: Path) -> Launch:
    text = read_text(path, MAX_BYTES)
    with about(path):
        try:
            table = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"this is not valid TOML: {error}") from error
        _check_keys(table, _KEYS, required=("kernel", "grid", "block"))
        if table.get("version", 1) != 1:
            raise InputError(f"launch format version {table['version']} is unknown; this reads 1")
        if not isinstance(table["kernel"], str):
            raise InputError("kernel must be a name in quotes")
        shared_bytes = table.get("shared_bytes", 0)
        if type(shared_bytes) is not int or shared_bytes < 0:
            raise InputError("shared_bytes must be a whole number, 0 or more")
        grid, block = _dimensions(table, "grid"), _dimensions(table, "block")
        if math.prod(block) > MAX_BLOCK_THREADS:
            raise InputError(
                f"block has {math.prod(block)} threads; the limit is {MAX_BLOCK_THREADS}"
            )
        if math.prod(grid + block) > MAX_THREADS:
            raise InputError(f"the launch has more threads than the limit of {MAX_THREADS}")
        arguments = _arguments(table.get("args", []), path)
        return Launch(path, table["kernel"], grid, block, shared_bytes, arguments)


def _check_keys(table: dict[str, Any], known: tuple[str, ...], required: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            raise InputError(f"there is no key {key}{suggestion(key, known)}")
    for key in required:
        if key not in table:
            raise InputError(f"the key {key} is missing")


def _dimensions(table: dict[str, Any], key: str) -> tuple[int, ...]:
    sizes = table[key] if isinstance(table[key], list) else [table[key]]
    if not 1 <= len(sizes) <= 3 or not all(type(size) is int and size > 0 for size in sizes):
        raise InputError(f"{key} must be one to three positive whole numbers, such as [64, 1, 1]")
    return (*sizes, 1, 1)[:3]


def _arguments(entries: Any, path: Path) -> tuple[Argument, ...]:
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError('args must be a list of tables, such as { name = "n", int32 = 8 }')
    arguments: dict[str, Argument] = {}
    for number, entry in enumerate(entries, 1):
        with about(f"argument {number}" + (f" ({entry['name']})" if "name" in entry else "")):
            argument = _argument(entry, path)
            if arguments.setdefault(argument.name, argument) is not argument:
                raise InputError("an earlier argument has the same name")
    return tuple(arguments.values())


def _argument(entry: dict[str, Any], path: Path) -> Argument:
    _check_keys(entry, ("name", *_KINDS), required=("name",))
    name, kinds = entry["name"], [key for key in entry if key != "name"]
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(
            "a name is up to 100 letters, digits, spaces, dots, dashes and underscores"
        )
    if len(kinds) != 1:
        raise InputError(f"give exactly one of {', '.join(_KINDS)}")
    kind, value = kinds[0], entry[kinds[0]]
    if kind in _SCALARS:
        return Argument(name, kind, _scalar(kind, value))
    if not isinstance(value, str):
        raise InputError(f"{kind} must be a path in quotes")
    array = _array(beside(path, value))
    is_image = array.size and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4))
    if kind == "texture" and not (is_image and array.dtype == np.float32):
        raise InputError("a texture is float32, shaped (rows, columns) or (rows, columns, 1 to 4)")
    return Argument(name, kind, array, beside(path, value))


def _scalar(kind: str, value: Any) -> bytes:
    try:
        if not isinstance(value, bool):
            return struct.pack(_SCALARS[kind], value)
    except (struct.error, OverflowError):
        pass
    raise InputError(f"{value!r} is not a value of {kind}")


def _array(path: Path) -> NDArray[Any]:
    """The array as the GPU would hold it: little-endian, in C order."""
    with about(path):
        try:
            # Mapping checks the header's size against the file's before anything is allocated.
            array = np.lib.format.open_memmap(path, mode="r")
        except OSError:
            raise
        except Exception as error:  # NumPy's header parser raises many kinds
            raise InputError(f"this is not a whole .npy file of plain numbers ({error})") from error
        if array.nbytes > MAX_BINARY_BYTES:
            raise InputError(f"the array is larger than the limit of {MAX_BINARY_BYTES >> 20} MiB")
        return np.array(array, array.dtype.newbyteorder("<"), order="C")

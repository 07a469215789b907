"""The values in a launch file: scalars, buffers, textures and structs."""

import math
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassopt.errors import InputError, suggestion
from sassopt.inputs.files import MAX_BINARY_BYTES, about, beside
from sassopt.inputs.samplers import Sampler, check_image, read_sampler

MAX_NESTING = 8  # of structs
_ADDRESS_BYTES = 8
_SCALARS = {
    "int8": "<b", "uint8": "<B", "int16": "<h", "uint16": "<H", "int32": "<i", "uint32": "<I",
    "int64": "<q", "uint64": "<Q", "float16": "<e", "float32": "<f", "float64": "<d",
}  # fmt: skip
_KINDS = ("file", "zeros", "texture", "surface", "struct", *_SCALARS)
# A buffer's name becomes a file name in `run --out`.
_NAME = re.compile(r"\w[\w.\- ]{0,99}")


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str  # file (for any buffer), texture, surface, struct or a scalar kind
    value: NDArray[Any] | bytes = b""
    path: Path | None = None  # of an array
    members: Sequence["Argument"] = ()
    sampler: Sampler | None = None  # of a texture

    @property
    def alignment(self) -> int:
        return max(member.alignment for member in self.members) if self.members else self.size

    @property
    def size(self) -> int:
        """The bytes that it takes among the parameters."""
        if self.members:
            end = max(offset + leaf.size for offset, leaf in self.leaves())
            return end + -end % self.alignment
        return len(self.value) if isinstance(self.value, bytes) else _ADDRESS_BYTES

    def leaves(self, offset: int = 0) -> Iterator[tuple[int, "Argument"]]:
        """All but the structs, each with its offset in C's layout."""
        if not self.members:
            yield offset, self
        for member in self.members:
            offset += -offset % member.alignment
            yield from member.leaves(offset)
            offset += member.size

    def passed(self, handle_of: Callable[["Argument"], int]) -> bytes:
        """Its bytes as a parameter, given the address or the handle of each array."""
        content = bytearray(self.size)
        for offset, leaf in self.leaves():
            own = (
                leaf.value if isinstance(leaf.value, bytes) else struct.pack("<Q", handle_of(leaf))
            )
            content[offset : offset + leaf.size] = own
        return bytes(content)

    def held(self, handle_of: Callable[["Argument"], int]) -> bytes:
        """Its bytes as a variable's content."""
        return np.asarray(self.value).tobytes() if self.kind == "file" else self.passed(handle_of)


def check_keys(table: dict[str, Any], known: tuple[str, ...], required: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            raise InputError(f"there is no key {key}{suggestion(key, known)}")
    for key in required:
        if key not in table:
            raise InputError(f"the key {key} is missing")


def read_arguments(entries: Any, path: Path, key: str, depth: int = 0) -> tuple[Argument, ...]:
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f'{key} must be a list of tables, such as {{ name = "n", int32 = 8 }}')
    if depth > MAX_NESTING:
        raise InputError(f"structs are nested deeper than the limit of {MAX_NESTING}")
    arguments: dict[str, Argument] = {}
    noun = {"args": "argument", "struct": "member"}.get(key, key.removesuffix("s"))
    for number, entry in enumerate(entries, 1):
        with about(f"{noun} {number}" + (f" ({entry['name']})" if "name" in entry else "")):
            argument = _argument(entry, path, depth)
            if arguments.setdefault(argument.name, argument) is not argument:
                raise InputError(f"an earlier {noun} has the same name")
    return tuple(arguments.values())


def _argument(entry: dict[str, Any], path: Path, depth: int) -> Argument:
    check_keys(entry, ("name", "dtype", *_KINDS, *Sampler._fields), required=("name",))
    name, kinds = entry["name"], [key for key in entry if key in _KINDS]
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(
            "a name is up to 100 letters, digits, spaces, dots, dashes and underscores"
        )
    if len(kinds) != 1:
        raise InputError(f"give exactly one of {', '.join(_KINDS)}")
    kind, value = kinds[0], entry[kinds[0]]
    if ("dtype" in entry) != (kind == "zeros"):
        raise InputError('zeros and dtype go together, as in zeros = [64, 4], dtype = "float32"')
    if kind != "texture" and (keys := [key for key in entry if key in Sampler._fields]):
        raise InputError(f"only a texture has the key {keys[0]}")
    if kind in _SCALARS:
        return Argument(name, kind, _scalar(kind, value))
    if kind == "zeros":
        return Argument(name, "file", _zeros(value, entry["dtype"]))
    if kind == "struct":
        if value == []:
            raise InputError("a struct needs a member")
        return Argument(name, kind, members=read_arguments(value, path, kind, depth + 1))
    if isinstance(value, np.ndarray):
        file, array = None, value
    elif isinstance(value, str):
        array = _array(file := beside(path, value))
    else:
        raise InputError(f"{kind} must be a path in quotes")
    if kind != "file":
        check_image(kind, array)
    sampler = read_sampler(entry, array) if kind == "texture" else None
    return Argument(name, kind, array, file, sampler=sampler)


def _zeros(shape: Any, dtype: Any) -> NDArray[Any]:
    sizes = shape if isinstance(shape, list) else [shape]
    if not 1 <= len(sizes) <= 8 or not all(type(size) is int and size > 0 for size in sizes):
        raise InputError("zeros must be one to eight positive whole numbers")
    if not isinstance(dtype, str) or dtype not in _SCALARS:
        raise InputError(f"dtype must be one of {', '.join(_SCALARS)}")
    if math.prod(sizes) * np.dtype(dtype).itemsize > MAX_BINARY_BYTES:
        raise InputError(f"the array is larger than the limit of {MAX_BINARY_BYTES >> 20} MiB")
    return np.zeros(sizes, dtype)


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

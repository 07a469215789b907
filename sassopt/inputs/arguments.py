"""The values in a launch file: scalars, buffers, textures and structs."""

import math
import re
import struct
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassopt.errors import InputError, suggestion
from sassopt.inputs.arrays import check_array_size, mapped_array, plain_array
from sassopt.inputs.files import about, beside
from sassopt.inputs.parsing import check_keys
from sassopt.inputs.samplers import Sampler, check_image, read_sampler

MAX_NESTING = 8  # of structs
_MAX_TOTAL_BYTES = 1 << 32
_ADDRESS_BYTES = 8
_SCALARS = {
    "int8": "<b", "uint8": "<B", "int16": "<h", "uint16": "<H", "int32": "<i", "uint32": "<I",
    "int64": "<q", "uint64": "<Q", "float16": "<e", "float32": "<f", "float64": "<d",
}  # fmt: skip
_KINDS = ("file", "zeros", "texture", "surface", "struct", *_SCALARS)
# What a C programmer types.
_C_NAMES = {
    "bool": "uint8", "int": "int32", "uint": "uint32", "unsigned": "uint32", "long": "int64",
    "size_t": "uint64", "half": "float16", "float": "float32", "double": "float64",
}  # fmt: skip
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


class ArgumentReader:
    """Reads the lists of one launch, whose arrays share a limit."""

    def __init__(self, path: Path) -> None:
        self._path, self._array_bytes = path, 0

    def read(self, entries: Any, key: str, depth: int = 0) -> tuple[Argument, ...]:
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise InputError(f'{key} must be a list of tables, such as {{ name = "n", int32 = 8 }}')
        if depth > MAX_NESTING:
            raise InputError(f"structs are nested deeper than the limit of {MAX_NESTING}")
        arguments: dict[str, Argument] = {}
        noun = {"args": "argument", "struct": "member"}.get(key, key.removesuffix("s"))
        for number, entry in enumerate(entries, 1):
            with about(f"{noun} {number}" + (f" ({entry['name']})" if "name" in entry else "")):
                argument = self._argument(entry, depth)
                if arguments.setdefault(argument.name, argument) is not argument:
                    raise InputError(f"an earlier {noun} has the same name")
        return tuple(arguments.values())

    def _argument(self, entry: dict[str, Any], depth: int) -> Argument:
        name, kind = _name_and_kind(entry)
        value = entry[kind]
        if kind in _SCALARS:
            return Argument(name, kind, _scalar(kind, value))
        if kind == "zeros":
            shape, dtype = _shape(value), _dtype(entry["dtype"])
            self._count(math.prod(shape) * dtype.itemsize)
            return Argument(name, "file", np.zeros(shape, dtype))
        if kind == "struct":
            if value == []:
                raise InputError("a struct needs a member")
            return Argument(name, kind, members=self.read(value, kind, depth + 1))
        if isinstance(value, np.ndarray):
            file, array = None, value
        elif isinstance(value, str):
            array = self._array(file := beside(self._path, value))
        else:
            raise InputError(f"{kind} must be a path in quotes")
        if kind != "file":
            check_image(kind, array)
        sampler = read_sampler(entry, array) if kind == "texture" else None
        return Argument(name, kind, array, file, sampler=sampler)

    def _array(self, path: Path) -> NDArray[Any]:
        with about(path):
            mapped = mapped_array(path)
            self._count(mapped.nbytes)
            return plain_array(mapped)

    def _count(self, size: int) -> None:
        check_array_size(size)
        self._array_bytes += size
        if self._array_bytes > _MAX_TOTAL_BYTES:
            raise InputError(f"the arrays pass the limit of {_MAX_TOTAL_BYTES >> 30} GiB in all")


def _name_and_kind(entry: dict[str, Any]) -> tuple[str, str]:
    if c_name := next((key for key in entry if key in _C_NAMES), None):
        raise InputError(f"there is no key {c_name}; did you mean {_C_NAMES[c_name]}?")
    check_keys(entry, ("name", "dtype", *_KINDS, *Sampler._fields), required=("name",))
    name, kinds = entry["name"], [key for key in entry if key in _KINDS]
    if not isinstance(name, str) or not _NAME.fullmatch(name := unicodedata.normalize("NFC", name)):
        raise InputError(
            "a name is up to 100 letters, digits, spaces, dots, dashes and underscores"
        )
    if len(kinds) != 1:
        raise InputError(f"give exactly one of {', '.join(_KINDS)}")
    if ("dtype" in entry) != (kinds == ["zeros"]):
        raise InputError('zeros and dtype go together, as in zeros = [64, 4], dtype = "float32"')
    if kinds != ["texture"] and (keys := [key for key in entry if key in Sampler._fields]):
        raise InputError(f"only a texture has the key {keys[0]}")
    return name, kinds[0]


def _shape(value: Any) -> list[int]:
    sizes = value if isinstance(value, list) else [value]
    if not 1 <= len(sizes) <= 8 or not all(type(size) is int and size > 0 for size in sizes):
        raise InputError("zeros must be one to eight positive whole numbers")
    return sizes


def _dtype(value: Any) -> np.dtype[Any]:
    if not isinstance(value, str) or value not in _SCALARS:
        word = str(value).lower()
        hint = f"; did you mean {_C_NAMES[word]}?" if word in _C_NAMES else ""
        raise InputError(f"there is no dtype {value}{hint or suggestion(word, _SCALARS)}")
    return np.dtype(value)


def _scalar(kind: str, value: Any) -> bytes:
    try:
        if not isinstance(value, bool):
            return struct.pack(_SCALARS[kind], value)
    except (struct.error, OverflowError):
        pass
    raise InputError(f"{value!r} is not a value of {kind}")

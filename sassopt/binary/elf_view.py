"""An ELF file seen in place. Nothing is copied or parsed until it is asked for."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from construct import FormatField
from numpy.typing import NDArray

from sassopt.binary import elf
from sassopt.binary.fatbin import piece
from sassopt.errors import InputError

Table = NDArray[Any]  # records with named fields; a view, so writing to it changes the file
ESCAPED_INDEX = 0xFFFF  # the true section index is kept elsewhere
_LITTLE_ENDIAN_64 = elf.MAGIC + b"\x02\x01"


@cache
def _record_type(layout: Any) -> np.dtype[Any]:
    """Tables here can have a million records, so NumPy reads them, in Construct's layout."""
    fields = [(field.name, field.subcon) for field in layout.subcons]
    return np.dtype(
        [
            (name, kind.fmtstr.replace("L", "I"))
            if isinstance(kind, FormatField)
            else (name, f"V{kind.sizeof()}")
            for name, kind in fields
        ]
    )


class ElfView:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.header = header = self.table(elf.HEADER, 0, 1, "the ELF header")[0]
        if data[: len(_LITTLE_ENDIAN_64)] != _LITTLE_ENDIAN_64:
            raise InputError("this ELF file is not 64-bit and little-endian")
        at, count = int(header["sections_at"]), int(header["section_count"])
        if not at:
            raise InputError("this ELF file has no section headers, so GPU code cannot be found")
        # Section 0 holds the numbers that are too large for the header.
        first = self.table(elf.SECTION, at, 1, "the section headers")[0]
        self.sections = self.table(
            elf.SECTION, at, count or int(first["size"]), "the section headers"
        )
        names = first["link"] if header["names_index"] == ESCAPED_INDEX else header["names_index"]
        if names >= len(self.sections):
            raise InputError("the ELF header names no table of section names")
        self._names = bytes(self.content(names))

    def table(self, layout: Any, offset: int, count: int, what: str) -> Table:
        kind = _record_type(layout)
        return np.frombuffer(piece(self.data, offset, count * kind.itemsize, what), kind)

    @property
    def segments(self) -> Table:
        at, count = int(self.header["segments_at"]), int(self.header["segment_count"])
        return self.table(elf.SEGMENT, at, count, "the program headers")

    def content(self, index: int) -> memoryview:
        section = self.sections[index]
        return piece(self.data, int(section["offset"]), int(section["size"]), f"section {index}")

    def records(self, index: int, layout: Any) -> Table:
        if index >= len(self.sections) or self.sections[index]["size"] % layout.sizeof():
            raise InputError(f"the header of section {index} is damaged")
        return np.frombuffer(self.content(index), _record_type(layout))

    def of_type(self, *types: int) -> list[int]:
        return np.flatnonzero(np.isin(self.sections["type"], types)).tolist()

    def named(self, name: str) -> list[int]:
        return [index for index, rest in self.prefixed(name) if not rest]

    def prefixed(self, prefix: str) -> Iterator[tuple[int, bytes]]:
        """The index of each section whose name starts so, and the rest of that name."""
        names, start = self._names, prefix.encode()
        letters = np.frombuffer(names + b"\0", np.uint8)
        offsets = self.sections["name"].astype(np.int64)
        indices = np.flatnonzero(letters.take(offsets + 1, mode="clip") == start[1])
        for index, at in zip(indices.tolist(), offsets[indices].tolist(), strict=True):
            if names.startswith(start, at):
                yield index, names[at + len(start) : names.find(b"\0", at)]

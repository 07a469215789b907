"""An ELF file seen in place. Nothing is copied or parsed until it is asked for."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
from construct import FormatField
from numpy.typing import NDArray

from sassopt.binary import elf
from sassopt.binary.elf import piece
from sassopt.errors import InputError

Table = NDArray[Any]  # records with named fields; a view, so writing to it changes the file
ESCAPED_INDEX = 0xFFFF  # the true section index is kept elsewhere
_LITTLE_ENDIAN_64 = elf.MAGIC + b"\x02\x01"
_NO_BITS = (elf.NO_BITS, 0x70000007, 0x70000009, 0x7000000A)  # and global, local and shared in -rdc
# Capsules share bytes with other sections, and names share their tails. Neither comes near this.
_MAX_SHARING = 4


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
        at, count = int(header["segments_at"]), int(header["segment_count"])
        self.segments = self.table(elf.SEGMENT, at, count, "the program headers")
        names = first["link"] if header["names_index"] == ESCAPED_INDEX else header["names_index"]
        if names >= len(self.sections):
            raise InputError("the ELF header names no table of section names")
        self.section_names = bytes(self.content(names))
        if np.minimum(self.stored_sizes(), len(data)).sum() > _MAX_SHARING * len(data):
            raise InputError("the file is damaged: its sections overlap")

    def table(self, layout: Any, offset: int, count: int, what: str) -> Table:
        kind = _record_type(layout)
        return np.frombuffer(piece(self.data, offset, count * kind.itemsize, what), kind)

    def content(self, index: int) -> memoryview:
        _, kind, _, _, offset, size, *_ = self.sections[index].item()
        if kind in _NO_BITS:
            return self.data[:0]
        return piece(self.data, offset, size, f"section {index}")

    def stored_sizes(self) -> NDArray[np.uint64]:
        """The bytes that each section claims in the file."""
        return np.where(np.isin(self.sections["type"], _NO_BITS), 0, self.sections["size"])

    def records(self, index: int, layout: Any) -> Table:
        if index >= len(self.sections) or self.sections[index]["size"] % layout.sizeof():
            raise InputError(f"the header of section {index} is damaged")
        return np.frombuffer(self.content(index), _record_type(layout))

    def of_type(self, *types: int) -> list[int]:
        return np.flatnonzero(np.isin(self.sections["type"], types)).tolist()

    def named(self, name: str) -> list[int]:
        return self._starting(f"{name}\0")

    def prefixed(self, prefix: str) -> Iterator[str]:
        """The rest of each section's name that starts so."""
        offsets = self.sections["name"][self._starting(prefix)].astype(int) + len(prefix)
        return self.strings(self.section_names, offsets.tolist())

    def strings(self, table: bytes, offsets: Iterable[int]) -> Iterator[str]:
        left = _MAX_SHARING * len(self.data)
        for offset in offsets:
            text = table[offset : table.find(b"\0", offset)]
            if (left := left - len(text)) < 0:
                raise InputError("the file is damaged: its names overlap")
            yield text.decode("utf-8", "replace")

    def _starting(self, prefix: str) -> list[int]:
        names, start = self.section_names, prefix.encode()
        letters = np.frombuffer(names + b"\0", np.uint8)
        offsets = self.sections["name"].astype(np.int64)
        indices = np.flatnonzero(letters.take(offsets + 1, mode="clip") == start[1])
        pairs = zip(indices.tolist(), offsets[indices].tolist(), strict=True)
        return [index for index, at in pairs if names.startswith(start, at)]

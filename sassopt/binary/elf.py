"""A 64-bit little-endian ELF file, read whole and edited by splicing, so that the rest survives."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from construct import Bytes, Container, Int8ul, Int16ul, Int32ul, Int64sl, Int64ul, Struct

from sassopt.errors import InputError

MAGIC = b"\x7fELF"
EXECUTABLE = 2  # the file type of a linked cubin
SYMBOL_TABLE, RELA, NO_BITS, REL = 2, 4, 8, 9  # section types
Record = Any  # a parsed Construct container

HEADER = Struct(
    "ident" / Bytes(16),
    "type" / Int16ul,
    "machine" / Int16ul,
    "version" / Int32ul,
    "entry" / Int64ul,
    "segments_at" / Int64ul,
    "sections_at" / Int64ul,
    "flags" / Int32ul,
    "header_size" / Int16ul,
    "segment_size" / Int16ul,
    "segment_count" / Int16ul,
    "section_size" / Int16ul,
    "section_count" / Int16ul,
    "names_index" / Int16ul,
)
SECTION = Struct(
    "name" / Int32ul,
    "type" / Int32ul,
    "flags" / Int64ul,
    "address" / Int64ul,
    "offset" / Int64ul,
    "size" / Int64ul,
    "link" / Int32ul,
    "info" / Int32ul,
    "align" / Int64ul,
    "entry_size" / Int64ul,
)
SEGMENT = Struct(
    "type" / Int32ul,
    "flags" / Int32ul,
    "offset" / Int64ul,
    "address" / Int64ul,
    "physical_address" / Int64ul,
    "file_size" / Int64ul,
    "memory_size" / Int64ul,
    "align" / Int64ul,
)
SYMBOL = Struct(
    "name" / Int32ul,
    "info" / Int8ul,
    "other" / Int8ul,
    "section" / Int16ul,
    "value" / Int64ul,
    "size" / Int64ul,
)
_REL = Struct("offset" / Int64ul, "type" / Int32ul, "symbol" / Int32ul)
RELOCATIONS = {REL: _REL, RELA: Struct(*_REL.subcons, "addend" / Int64sl)}
_MAX_ALIGN = 1 << 16


@dataclass(frozen=True)
class Section:
    index: int
    name: str
    header: Record
    data: bytes

    def records(self, layout: Any) -> list[Record]:
        if len(self.data) % layout.sizeof():
            raise InputError(f"section {self.name} ends inside a record")
        return unpack(layout, self.data)


def string_at(table: bytes, offset: int) -> str:
    return table[offset : table.find(b"\0", offset)].decode("utf-8", "replace")


@cache
def _flattened(layout: Any) -> tuple[list[str], struct.Struct]:
    """A layout of plain numbers, for `struct`, which is fifty times as fast on a long table."""
    codes = "".join(field.subcon.fmtstr[1:] for field in layout.subcons)
    return [field.name for field in layout.subcons], struct.Struct(f"<{codes}")


def unpack(layout: Any, data: bytes) -> list[Record]:
    names, flat = _flattened(layout)
    return [Container(zip(names, values, strict=True)) for values in flat.iter_unpack(data)]


def pack(layout: Any, records: list[Record]) -> bytes:
    names, flat = _flattened(layout)
    return b"".join(flat.pack(*(record[name] for name in names)) for record in records)


class Elf:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.header = header = HEADER.parse(self._slice(0, HEADER.sizeof(), "the ELF header"))
        headers = self._table(SECTION, header.sections_at, header.section_count, "section")
        self.segments = self._table(SEGMENT, header.segments_at, header.segment_count, "program")
        if header.names_index >= len(headers):
            raise InputError("the ELF header names no table of section names")
        names = self._content(headers[header.names_index], "the section names")
        self.sections = []
        for index, section in enumerate(headers):
            name = string_at(names, section.name)
            if not name.isprintable() or " " in name or section.align > _MAX_ALIGN:
                raise InputError(f"the header of section {index} is damaged")
            self.sections.append(Section(index, name, section, self._content(section, name)))
        self.named = {section.name: section for section in self.sections}
        self.relocations: dict[int, list[Section]] = {}  # by the index of the section they patch
        for section in self.sections:
            if section.header.type in RELOCATIONS and section.data:
                self.relocations.setdefault(section.header.info, []).append(section)

    def _slice(self, offset: int, size: int, what: str) -> bytes:
        if offset + size > len(self.data):
            where = f"{what} would end at byte {offset + size} of {len(self.data)}"
            raise InputError(f"the file is truncated or damaged: {where}")
        return self.data[offset : offset + size]

    def _table(self, layout: Any, offset: int, count: int, kind: str) -> list[Record]:
        data = self._slice(offset, count * layout.sizeof(), f"the {kind} headers")
        return unpack(layout, data)

    def _content(self, section: Record, what: str) -> bytes:
        # NVIDIA's own section types may have a size and no bytes, like NO_BITS.
        empty = section.type == NO_BITS or section.type in _CUDA_NO_BITS
        return b"" if empty else self._slice(section.offset, section.size, what)

    def spliced(self, contents: Mapping[int, bytes], infos: Mapping[int, int], kept: int) -> bytes:
        """The file with new contents and `info` fields for some sections, by index.

        Only the first `kept` sections stay in its table.
        """
        data = bytearray(self.data)
        header = self.header.copy()
        header.section_count = kept
        sections = [section.header.copy() for section in self.sections]
        segments = [segment.copy() for segment in self.segments]
        for index, info in infos.items():
            sections[index].info = info
        resized = sorted(
            (sections[i].offset, i) for i, new in contents.items() if len(new) != sections[i].size
        )
        for index in contents.keys() - {index for _, index in resized}:
            data[sections[index].offset : sections[index].offset + sections[index].size] = contents[
                index
            ]
        for _, index in reversed(resized):
            _resize(data, header, sections, segments, index, contents[index])
        for at, table_bytes in (
            (0, HEADER.build(header)),
            (header.sections_at, pack(SECTION, sections)),
            (header.segments_at, pack(SEGMENT, segments)),
        ):
            data[at : at + len(table_bytes)] = table_bytes
        return bytes(data)


def _resize(
    data: bytearray,
    header: Record,
    sections: list[Record],
    segments: list[Record],
    index: int,
    content: bytes,
) -> None:
    """Replaces a section's bytes, and shifts what follows by a multiple of all its alignments."""
    resized = sections[index]
    end, growth = resized.offset + resized.size, len(content) - resized.size
    later = [section for section in sections if section.offset >= end and section is not resized]
    shift = growth + -growth % max([8, *(section.align for section in later)])
    data[resized.offset : end] = content + bytes(shift - growth)
    resized.size = len(content)
    for section in later:
        section.offset += shift
    for segment in segments:
        _follow(segment, end, growth, shift)
    for table in ("sections_at", "segments_at"):
        header[table] += shift if header[table] >= end else 0


_CUDA_NO_BITS = (0x70000007, 0x70000009, 0x7000000A)  # global, local and shared in -rdc objects


def _follow(segment: Record, end: int, growth: int, shift: int) -> None:
    """Updates a segment after the section that ended at `end` grew, and what follows shifted."""
    segment_end = segment.offset + segment.file_size
    if segment.offset >= end:
        segment.offset += shift
    elif segment_end >= end:
        change = growth if segment_end == end else shift
        segment.file_size += change
        segment.memory_size += change

"""The records of a 64-bit little-endian ELF file."""

import struct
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


def piece(data: memoryview, offset: int, size: int, what: str) -> memoryview:
    if offset + size > len(data):
        where = f"{what} would end at byte {offset + size} of {len(data)}"
        raise InputError(f"the file is truncated or damaged: {where}")
    return data[offset : offset + size]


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

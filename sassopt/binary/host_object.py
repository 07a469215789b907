"""Makes room for larger fatbins in a host object, by growing their section."""

from collections.abc import Mapping

import numpy as np

from sassopt.binary import elf
from sassopt.binary.elf_splice import with_content
from sassopt.binary.elf_view import ElfView
from sassopt.errors import InputError, Unsupported

Offsets = Mapping[int, int]  # where the ends of the fatbins lie in a section, by where they did
DYNAMIC_SYMBOLS = 11  # a section type
_ADDRESS_RELOCATIONS = {62: 1, 183: 257}  # S + A in 64 bits, by machine: x86-64 and AArch64
_FIRST_RESERVED_INDEX = 0xFF00


def with_grown_section(view: ElfView, index: int, content: bytes, offsets: Offsets) -> ElfView:
    if len(content) == len(view.content(index)):
        return with_content(view, index, content)
    if index >= _FIRST_RESERVED_INDEX:
        raise Unsupported("the fatbin cannot grow: its object has too many sections")
    for table in view.of_type(*elf.RELOCATIONS):
        _follow_relocations(view, table, index, offsets)
    follow_symbols(view, index, offsets, 0, 0)
    return with_content(view, index, content)


def followed(offsets: Offsets, offset: int) -> int:
    if offset not in offsets:
        raise Unsupported("the fatbin cannot grow: the host code points into the middle of one")
    return offsets[offset]


def follow_symbols(view: ElfView, index: int, offsets: Offsets, old: int, new: int) -> None:
    """Updates the symbols of a section whose address was `old` and is `new`."""
    for table in view.of_type(elf.SYMBOL_TABLE, DYNAMIC_SYMBOLS):
        symbols = view.records(table, elf.SYMBOL)
        for number in np.flatnonzero(symbols["section"] == index):
            symbol = symbols[number]
            start, size = int(symbol["value"]) - old, int(symbol["size"])
            moved = followed(offsets, start)
            symbol["value"], symbol["size"] = new + moved, followed(offsets, start + size) - moved


def _follow_relocations(view: ElfView, table: int, index: int, offsets: Offsets) -> None:
    section = view.sections[table]
    if section["info"] == index:
        raise Unsupported("the fatbin cannot grow: its section has relocations")
    relocations = view.records(table, elf.RELOCATIONS[int(section["type"])])
    symbols = view.records(int(section["link"]), elf.SYMBOL)
    if (relocations["symbol"] >= len(symbols)).any():
        raise InputError(f"section {table} names a symbol that is not there")
    address_type = _ADDRESS_RELOCATIONS.get(int(view.header["machine"]))
    for number in np.flatnonzero(symbols["section"][relocations["symbol"]] == index):
        relocation = relocations[number]
        if section["type"] == elf.RELA and relocation["type"] == address_type:
            base = int(symbols[relocation["symbol"]]["value"])
            target = followed(offsets, base + int(relocation["addend"]))
            relocation["addend"] = target - followed(offsets, base)
        elif _starts_move(offsets):
            raise Unsupported("the fatbin cannot grow: a relocation of an unknown kind names it")


def _starts_move(offsets: Offsets) -> bool:
    return any(offsets[start] != start for start in sorted(offsets)[:-1])

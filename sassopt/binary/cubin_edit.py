"""Puts new code into a cubin, and makes all that points into the old code follow."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from sassopt.binary import attributes as attrs
from sassopt.binary import code_tables, elf, frames, lines
from sassopt.binary.elf import Record
from sassopt.binary.model import CAPSULE_PREFIXES, CODE_PREFIX, KEEPS_CAPSULES, Edit, Function
from sassopt.binary.sections import Elf, Section
from sassopt.errors import InputError, Unsupported
from sassopt.isa.instruction import WORD_BYTES

LINE_TABLES = (".debug_line", ".nv_debug_line_sass")


@dataclass(frozen=True)
class Change:
    function: Function
    edit: Edit

    @property
    def matters(self) -> bool:
        old, new = self.function, self.edit
        return (new.code, new.registers) != (old.code, old.registers) or new.moves(old)

    def boundary(self, address: int) -> int:
        return self.edit.boundary(address, self.function)

    def origins(self, start: int, length: int) -> Sequence[int | None]:
        """For each new instruction of a span of old code, its old offset in that span."""
        first, stop = (self.boundary(at) // WORD_BYTES for at in (start, start + length))
        return [None if at is None else at - start for at in self.edit.origins[first:stop]]


def edited_cubin(file: Elf, changes: Mapping[int, Change]) -> bytes:
    """`changes` is keyed by the index of the code section."""
    changes = {index: change for index, change in changes.items() if change.matters}
    editor = _Editor(file, {i: c for i, c in changes.items() if c.edit.moves(c.function)})
    kept = _sections_kept(file, changes)
    for index, change in changes.items():
        _check_relocated(file.relocations.get(index, ()), change)
        editor.contents[index] = change.edit.code
        if change.edit.registers != change.function.registers:
            editor.recount(file.sections[index], change.edit.registers)
    try:
        if editor.moved:
            editor.follow()
    except (struct.error, OverflowError) as error:
        raise Unsupported("a table of the cubin cannot hold the new layout of its code") from error
    return file.spliced(editor.contents, editor.infos, kept)


def _check_relocated(sections: Sequence[Section], change: Change) -> None:
    """A relocation is lost with its line's address, and fits no other kind of instruction."""
    old, edit = change.function.code, change.edit
    new_lines = [index * WORD_BYTES for index, origin in enumerate(edit.origins) if origin is None]

    def opcode(code: bytes, at: int) -> int:
        return int.from_bytes(code[at : at + 2], "little") & 0xFFF

    for section in sections:
        for relocation in section.records(elf.RELOCATIONS[section.header.type]):
            at = relocation.offset - relocation.offset % WORD_BYTES
            changed = any(opcode(edit.code, new) != opcode(old, at) for new in edit.copies(at))
            retyped = not edit.copies(at) and any(
                opcode(edit.code, n) == opcode(old, at) for n in new_lines
            )
            if changed or retyped:
                keep = "keep its /*address*/ comment and its kind of instruction"
                raise Unsupported(f"the line at {at:#06x} has a relocation; {keep}")


def _sections_kept(file: Elf, changes: Mapping[int, Change]) -> int:
    """From sm_100 a cubin ends in capsules: a second, undocumented record of the code.

    For another chip of the family the driver may build code from both records. So no change, not
    even to a stall, may leave them behind.
    """
    capsules = [s.index for s in file.sections if s.name.startswith(CAPSULE_PREFIXES)]
    if not capsules or not changes:
        return len(file.sections)
    if file.header.type != elf.EXECUTABLE:
        raise Unsupported(
            "from sm_100 the linker rebuilds relocatable code, so it cannot be edited"
        )
    if not all(change.edit.drop_capsules for change in changes.values()):
        raise Unsupported(KEEPS_CAPSULES)
    if capsules != list(range(capsules[0], len(file.sections))):
        raise Unsupported("the capsules are not the last sections, so they cannot be dropped")
    return capsules[0]


class _Editor:
    def __init__(self, file: Elf, moved: Mapping[int, Change]) -> None:
        self.file, self.moved = file, moved
        self.contents: dict[int, bytes] = {}
        self.infos: dict[int, int] = {}

    def _attributes(self, section: Section) -> list[attrs.Attribute]:
        return attrs.parse_attributes(self.contents.get(section.index, section.data), section.name)

    def recount(self, text: Section, registers: int) -> None:
        symbol = text.header.info & attrs.SYMBOL_MASK
        if text.header.info != symbol:
            self.infos[text.index] = registers << 24 | symbol
        if not (info := self.file.named.get(".nv.info")):
            raise Unsupported("the file has no register counts")
        self.contents[info.index] = attrs.build_attributes(
            [
                a.with_words([symbol, registers])
                if a.code == attrs.REGISTER_COUNT and a.words[:1] == [symbol]
                else a
                for a in self._attributes(info)
            ]
        )

    def follow(self) -> None:
        for moved in self.moved.values():
            self._follow_function(moved)
        if not (table := self.file.named.get(".symtab")):
            raise Unsupported("the file has no symbol table")
        symbols = [self._followed_symbol(symbol) for symbol in self.file.symbols]
        self.contents[table.index] = elf.pack(elf.SYMBOL, symbols)
        self._follow_relocations()

    def _followed_symbol(self, symbol: Record) -> Record:
        if not (change := self.moved.get(symbol.section)):
            return symbol
        start, end = change.boundary(symbol.value), change.boundary(symbol.value + symbol.size)
        if end < start:
            raise Unsupported(f"the subroutines of {change.function.name} must keep their order")
        return {**symbol, "value": start, "size": end - start}

    def _follow_function(self, change: Change) -> None:
        function = change.function
        if function.obstacle:
            raise Unsupported(f"the code of {function.name} cannot move: {function.obstacle}")
        if info := self.file.named.get(f".nv.info.{function.name}"):
            switches = code_tables.moved_switches(function, change.edit)
            followed = attrs.moved_attributes(self._attributes(info), change.edit, switches)
            self.contents[info.index] = attrs.build_attributes(list(followed))
        if not (function.switches or function.subroutines):
            return
        bank = self.file.named.get(f".nv.constant{code_tables.BANK}.{function.name}")
        if not (bank and self.file.relocations.get(bank.index)):  # else they are the table
            content = code_tables.moved_bank(function, change.edit, self._static_data())
            if bank:
                self.contents[bank.index] = content
            elif content != function.constants.get(code_tables.BANK, b""):
                raise Unsupported(f"{function.name} shares the bank that holds its jump tables")

    def _static_data(self) -> list[bytes]:
        prefixes = (".nv.global.init", ".nv.constant")
        return [section.data for section in self.file.sections if section.name.startswith(prefixes)]

    def _follow_relocations(self) -> None:
        for index, sections in self.file.relocations.items():
            if index >= len(self.file.sections):
                raise InputError(f"section {sections[0].name} belongs to no section")
            owner = self.file.sections[index]
            groups = [section.records(elf.RELOCATIONS[section.header.type]) for section in sections]
            relocations = [relocation for group in groups for relocation in group]
            if any(relocation.symbol >= len(self.file.symbols) for relocation in relocations):
                raise InputError(f"section {sections[0].name} names a symbol that is not there")
            if owner.name == ".debug_frame":
                self._follow_frames(owner, relocations)
            elif owner.name in LINE_TABLES:
                self._follow_lines(owner, relocations)
            elif index not in self.moved:
                self._follow_addends(owner, relocations)
            else:
                others = [r for r in relocations if self.file.symbols[r.symbol].section != index]
                self._follow_addends(owner, others)
            for section, group in zip(sections, groups, strict=True):
                placed = self._placed(group, index) if index in self.moved else group
                self.contents[section.index] = elf.pack(
                    elf.RELOCATIONS[section.header.type], list(placed)
                )

    def _placed(self, relocations: Sequence[Record], section: int) -> Iterator[Record]:
        """A relocation in code goes wherever its instruction does.

        One with an addend into that same code is a return address, which stays behind its call.
        """
        change = self.moved[section]
        for relocation in relocations:
            symbol, within = self.file.symbols[relocation.symbol], relocation.offset % WORD_BYTES
            origin, addend = relocation.offset - within, relocation.get("addend")
            for number, address in enumerate(change.edit.copies(origin)):
                new = {**relocation, "offset": address + within}
                if addend and symbol.section == section:
                    place = change.edit.returns(origin, symbol.value + addend)[number]
                    new["addend"] = place - change.boundary(symbol.value)
                yield new

    def _into_moved(
        self, relocations: Sequence[Record], data: bytes
    ) -> Iterator[tuple[Record, Change, int, int]]:
        """Each relocation that names moved code, with its symbol's address and its addend."""
        for relocation in relocations:
            symbol = self.file.symbols[relocation.symbol]
            if change := self.moved.get(symbol.section):
                in_place = int.from_bytes(data[relocation.offset : relocation.offset + 4], "little")
                yield relocation, change, symbol.value, relocation.get("addend", in_place)

    def _follow_addends(self, owner: Section, relocations: Sequence[Record]) -> None:
        in_code = owner.name.startswith(CODE_PREFIX)  # where a relocated field reads 0
        data = bytearray(b"" if in_code else owner.data)
        for relocation, change, base, addend in self._into_moved(relocations, bytes(data)):
            moved = change.boundary(base + addend) - change.boundary(base)
            if "addend" in relocation:
                relocation.addend = moved
            field = slice(relocation.offset, relocation.offset + 4)
            if addend and int.from_bytes(data[field], "little") == addend:
                data[field] = moved.to_bytes(4, "little")
        if data and data != owner.data:
            self.contents[owner.index] = bytes(data)

    def _follow_frames(self, owner: Section, relocations: Sequence[Record]) -> None:
        table, starts = bytearray(owner.data), set(frames.entry_starts(owner.data))
        for relocation, change, base, addend in self._into_moved(relocations, owner.data):
            if relocation.offset in starts:
                frames.move_entry(table, relocation.offset, base + addend, change.boundary)
                moved = change.boundary(base + addend) - change.boundary(base)
                field = slice(relocation.offset, relocation.offset + 8)
                if "addend" in relocation:
                    relocation.addend = moved
                if any(table[field]):
                    table[field] = moved.to_bytes(8, "little")
        self.contents[owner.index] = bytes(table)

    def _follow_lines(self, owner: Section, relocations: Sequence[Record]) -> None:
        moved = {
            relocation.offset: partial(change.origins, base + addend)
            for relocation, change, base, addend in self._into_moved(relocations, owner.data)
        }
        self._follow_addends(owner, relocations)
        table, offsets = lines.move_lines(self.contents.get(owner.index, owner.data), moved)
        for relocation in relocations:
            if relocation.offset not in offsets:
                raise Unsupported(f"{owner.name} has a relocation that is not a start address")
            relocation.offset = offsets[relocation.offset]
        self.contents[owner.index] = table

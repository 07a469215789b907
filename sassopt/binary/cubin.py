"""A cubin: an ELF file with a `.text.NAME` section for each kernel."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from sassopt.binary import attributes as attrs
from sassopt.binary import elf, frames
from sassopt.binary.attributes import Attribute
from sassopt.binary.elf import Elf, Record, Section
from sassopt.binary.model import Edit, Function, Parameter, Variable
from sassopt.errors import InputError, Unsupported
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.machine import MAX_REGISTERS
from sassopt.isa.targets import Target, target_named

MACHINE = 190
_TEXT = ".text."
_EXECUTABLE = 2
_SYMBOL_MASK = 0xFFFFFF  # a code section's `info`; up to sm_89 the top byte is the register count
_CONSTANT_SECTION = re.compile(r"\.nv\.constant(\d{1,2})(?:\.(.*))?")
_ADDRESS_BANK = 4  # the driver fills it with the addresses of device variables


class CubinModule:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self._elf = Elf(data)
        self._target = _target_of(self._elf.header)
        self._relocations: dict[int, list[Section]] = {}
        self._banks: dict[str | None, dict[int, bytes]] = {}
        for section in self._elf.sections:
            if section.header.type in elf.RELOCATIONS and section.data:
                self._relocations.setdefault(section.header.info, []).append(section)
            if (bank := _CONSTANT_SECTION.fullmatch(section.name)) and int(
                bank[1]
            ) != _ADDRESS_BANK:
                self._banks.setdefault(bank[2], {})[int(bank[1])] = section.data
        self._counts = {
            attribute.words[0]: attribute.words[1]
            for attribute in self._attributes(".nv.info")
            if attribute.code == attrs.REGISTER_COUNT and len(attribute.words) == 2
        }
        self._variables = self._constant_variables()
        self._has_line_tables = any("debug_line" in name for name in self._elf.named)
        self.functions: Sequence[Function] = [
            self._function(section)
            for section in self._elf.sections
            if section.name.startswith(_TEXT)
        ]

    def _constant_variables(self) -> tuple[Variable, ...]:
        bank, table, names = (
            self._elf.named.get(n) for n in (".nv.constant3", ".symtab", ".strtab")
        )
        if not (bank and table and names):
            return ()
        return tuple(
            Variable(elf.string_at(names.data, symbol.name), symbol.value, symbol.size)
            for symbol in table.records(elf.SYMBOL)
            if symbol.section == bank.index and 0 < symbol.size <= len(bank.data) - symbol.value
        )

    def _attributes(self, name: str) -> list[Attribute]:
        section = self._elf.named.get(name)
        return attrs.parse_attributes(section.data, name) if section else []

    def _function(self, text: Section) -> Function:
        name = text.name.removeprefix(_TEXT)
        if len(text.data) % WORD_BYTES:
            raise InputError(f"the code of {name} ends inside a word")
        attributes = self._attributes(f".nv.info.{name}")
        limits = [a.value for a in attributes if a.code == attrs.REGISTER_LIMIT]
        shared = self._elf.named.get(f".nv.shared.{name}")
        registers = self._counts.get(text.header.info & _SYMBOL_MASK)
        return Function(
            name=name,
            target=self._target,
            code=text.data,
            registers=registers or 0,
            parameters=_parameters(attributes),
            constants=self._banks.get(None, {}) | self._banks.get(name, {}),
            variables=self._variables,
            shared_bytes=shared.header.size if shared else 0,
            register_limit=min([MAX_REGISTERS, *limits]),
            opaque=self._opacity(text, registers),
            immovable="it has line tables, which cannot follow moved code yet"
            if self._has_line_tables
            else attrs.obstacle(attributes),
        )

    def _opacity(self, text: Section, registers: int | None) -> str | None:
        if self._elf.header.type != _EXECUTABLE:
            return "relocatable objects (-rdc) are not supported yet"
        if text.index in self._relocations:
            return "its code has relocations, which are not supported yet"
        return "it has no register count" if registers is None else None

    def edited(self, edits: Mapping[str, Edit]) -> bytes:
        contents: dict[int, bytes] = {}
        infos: dict[int, int] = {}
        moved: dict[int, tuple[Function, Edit]] = {}
        counts: dict[int, int] = {}
        for function in self.functions:
            if not (edit := edits.get(function.name)):
                continue
            text = self._elf.named[_TEXT + function.name]
            contents[text.index] = edit.code
            if edit.registers != function.registers:
                symbol = text.header.info & _SYMBOL_MASK
                counts[symbol] = edit.registers
                if text.header.info != symbol:
                    infos[text.index] = edit.registers << 24 | symbol
            if edit.moves(function):
                if reason := function.opaque or function.immovable:
                    raise Unsupported(f"the code of {function.name} cannot move: {reason}")
                moved[text.index] = function, edit
                if info := self._elf.named.get(f".nv.info.{function.name}"):
                    followed = attrs.moved_attributes(self._attributes(info.name), edit)
                    contents[info.index] = attrs.build_attributes(followed)
        if counts:
            contents[self._elf.named[".nv.info"].index] = self._recounted(counts)
        if moved:
            contents |= self._followers(moved)
        return self._elf.spliced(contents, infos)

    def _recounted(self, counts: Mapping[int, int]) -> bytes:
        def recount(attribute: Attribute) -> Attribute:
            words = attribute.words
            if attribute.code == attrs.REGISTER_COUNT and words and words[0] in counts:
                return attribute.with_words([words[0], counts[words[0]]])
            return attribute

        return attrs.build_attributes(list(map(recount, self._attributes(".nv.info"))))

    def _followers(self, moved: Mapping[int, tuple[Function, Edit]]) -> dict[int, bytes]:
        """New contents for the symbol table, the frame table and its relocations."""
        table = next((s for s in self._elf.sections if s.header.type == elf.SYMBOL_TABLE), None)
        if table is None:
            raise Unsupported("the file has no symbol table")
        symbols = table.records(elf.SYMBOL)
        boundaries = {
            index: partial(edit.boundary, original=function)
            for index, (function, edit) in moved.items()
        }
        contents = self._followed_relocations(symbols, boundaries)
        for symbol in symbols:
            if boundary := boundaries.get(symbol.section):
                start, end = boundary(symbol.value), boundary(symbol.value + symbol.size)
                symbol.value, symbol.size = start, end - start
        return contents | {table.index: elf.pack(elf.SYMBOL, symbols)}

    def _followed_relocations(
        self, symbols: list[Record], boundaries: Mapping[int, "partial[int]"]
    ) -> dict[int, bytes]:
        frame_section = self._elf.named.get(".debug_frame")
        table = bytearray(frame_section.data if frame_section else b"")
        starts = set(frames.entry_starts(bytes(table)))
        contents = {}
        for section in (s for sections in self._relocations.values() for s in sections):
            layout = elf.RELOCATIONS[section.header.type]
            relocations = section.records(layout)
            for relocation in relocations:
                if relocation.symbol >= len(symbols):
                    raise InputError(f"section {section.name} names a symbol that is not there")
                symbol = symbols[relocation.symbol]
                if not (boundary := boundaries.get(symbol.section)):
                    continue
                if not frame_section or section.header.info != frame_section.index:
                    raise Unsupported(f"section {section.name} holds an address of moved code")
                if relocation.offset in starts:
                    field = slice(relocation.offset, relocation.offset + 8)
                    in_place = int.from_bytes(table[field], "little")
                    addend = relocation.get("addend", in_place)
                    frames.move_entry(table, relocation.offset, symbol.value + addend, boundary)
                    moved = boundary(symbol.value + addend) - boundary(symbol.value)
                    table[field] = (moved if in_place else 0).to_bytes(8, "little")
                    if "addend" in relocation:
                        relocation.addend = moved
            contents[section.index] = elf.pack(layout, relocations)
        return contents | ({frame_section.index: bytes(table)} if frame_section else {})


def _target_of(header: Record) -> Target:
    abi = header.ident[8]
    if abi not in (7, 8):
        raise InputError(f"cubin ABI version {abi} is unknown; this reads 7 and 8 (CUDA 12 and 13)")
    sm = header.flags & 0xFF if abi == 7 else header.flags >> 8 & 0xFF
    if sm < 75:
        raise InputError(f"the code is for sm_{sm}; sassopt starts at sm_75")
    return target_named(f"sm_{sm}")


def _parameters(attributes: list[Attribute]) -> tuple[Parameter, ...]:
    banks = [a.words for a in attributes if a.code == attrs.PARAMETER_BANK and len(a.words) == 2]
    base = banks[0][1] & 0xFFFF if banks else 0
    found = {}
    for attribute in attributes:
        if attribute.code in (attrs.PARAMETER, attrs.LARGE_PARAMETER) and len(attribute.words) == 3:
            _, place, packed = attribute.words
            size = packed >> 18 if attribute.code == attrs.PARAMETER else packed & 0xFFFF
            found[place & 0xFFFF] = Parameter(base + (place >> 16), size)
    return tuple(found[ordinal] for ordinal in sorted(found))

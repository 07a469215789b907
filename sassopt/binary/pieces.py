"""The sections of a linked cubin that the driver loads, with the addresses that it fills in."""

from collections import defaultdict
from collections.abc import Iterator

from sassopt.binary import elf
from sassopt.binary.model import CODE_PREFIX, DATA_PREFIX, Piece, Relocation, Variable
from sassopt.binary.sections import Elf, Section

_LOADED = (CODE_PREFIX, DATA_PREFIX, ".nv.constant")


def read_pieces(file: Elf) -> dict[str, Piece]:
    """By name; none at all if nothing is left to fill in."""
    loaded = [section for section in file.sections if section.name.startswith(_LOADED)]
    if not any(section.index in file.relocations for section in loaded):
        return {}
    symbols = dict(enumerate(zip(file.symbol_names, file.symbols, strict=True)))
    variables = defaultdict(list)
    for name, symbol in symbols.values():
        variables[symbol.section].append(Variable(name, symbol.value, symbol.size))
    return {
        section.name: Piece(
            section.data,
            section.header.size if section.name.startswith(DATA_PREFIX) else len(section.data),
            tuple(_relocations(file, section, symbols)),
            tuple(v for v in variables[section.index] if _is_device_variable(v, section)),
        )
        for section in loaded
    }


def _is_device_variable(variable: Variable, section: Section) -> bool:
    fits = 0 < variable.size <= section.header.size - variable.offset
    return fits and section.name.startswith(DATA_PREFIX)


def _relocations(
    file: Elf, section: Section, symbols: dict[int, tuple[str, elf.Record]]
) -> Iterator[Relocation]:
    for table in file.relocations.get(section.index, ()):
        for record in table.records(elf.RELOCATIONS[table.header.type]):
            name, symbol = symbols.get(record.symbol, (f"symbol {record.symbol}", None))
            known = symbol is not None and symbol.section < len(file.sections)
            home = file.sections[symbol.section].name if symbol and known else ""
            value = symbol.value if symbol else 0
            yield Relocation(record.offset, record.type, name, home, value, record.get("addend"))

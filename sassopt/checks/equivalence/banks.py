"""The code addresses in a function's constant banks: jump tables, and the pointer to `assert`."""

import struct
from collections.abc import Iterator

from sassopt.binary.code_tables import table_place
from sassopt.binary.model import Function
from sassopt.checks.equivalence.state import Table
from sassopt.errors import Unsupported
from sassopt.ir.flow import Flow
from sassopt.ir.supplied import ASSERT, supplied_slots
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import Constant

_TABLE_BANK = 2
_WIDEST = 16  # bytes in one read


def jump_tables(function: Function, flow: Flow) -> dict[int, Table]:
    """By address, each load of a word from bank 2 that starts at a list of a switch's targets."""
    bank, found = function.constants.get(_TABLE_BANK, b""), {}
    for index, op in enumerate(flow.code if function.switches else ()):
        place = table_place(function, op, index * WORD_BYTES)
        if place and not op.modifiers["size"]:
            for targets in sorted(function.switches.values(), key=len):  # The longest counts.
                data = bank[place.start :][: 4 * len(targets)]
                if place.start >= 0 and len(data) == 4 * len(targets):
                    slots = struct.unpack(f"<{len(targets)}I", data)
                    if set(slots) == set(targets):
                        found[index * WORD_BYTES] = Table(slots, *place)
    return found


def check_constants(first: tuple[Function, Flow], second: tuple[Function, Flow]) -> None:
    """The banks may differ in the slots of jump tables, since the proof reads those as targets."""
    old, new = (dict(function.constants) for function, _ in (first, second))
    a, b = old.pop(_TABLE_BANK, b""), new.pop(_TABLE_BANK, b"")
    changed = {at for at in range(max(len(a), len(b))) if a[at : at + 1] != b[at : at + 1]}
    in_tables, elsewhere = set[int](), set[int]()
    for function, flow in (first, second) if changed else ():
        tables = jump_tables(function, flow)
        for index, op in enumerate(flow.code):
            if table := tables.get(index * WORD_BYTES):
                in_tables.update(range(table.start, table.start + 4 * len(table.targets)))
            else:
                elsewhere.update(_bytes_read(function, op, index * WORD_BYTES))
    if old != new or not changed <= in_tables - elsewhere:
        raise Unsupported("they differ in their constants")


def assert_pointers(function: Function) -> set[int]:
    """The offsets in bank 4 at which the driver puts the address of `__assertfail`."""
    return {offset for offset, name in supplied_slots(function).items() if name == ASSERT}


def _bytes_read(function: Function, op: Instruction, address: int) -> Iterator[int]:
    """Of bank 2. An indexed read counts as one of its first element."""
    if place := table_place(function, op, address):
        size = 4 * op.width("d") if "d" in op.operands else _WIDEST
        yield from range(place.start, place.start + size)
    for name, operand in op.operands.items():
        if isinstance(operand, Constant) and operand.bank == _TABLE_BANK:
            yield from range(operand.offset, operand.offset + 4 * op.width(name))

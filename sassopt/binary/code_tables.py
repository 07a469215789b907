"""Tables of code addresses in constant bank 2: for switches, and for function pointers.

They lie among ordinary constants with nothing to mark them, so each is found through the load
that feeds its branch, and is held against what the file says elsewhere.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sassopt.binary.model import Edit, Function, JumpTables
from sassopt.errors import Unsupported
from sassopt.isa.codec import decode_known
from sassopt.isa.instruction import WORD_BYTES, Instruction

BANK = 2
_BIAS = 0x8000


def with_tables_moved(function: Function, edit: Edit) -> Function:
    """With its relocations, subroutines and jump tables as they are after an edit."""
    moved = replace(function, relocations=edit.relocations(function))
    if not (function.switches or function.subroutines) or not edit.moves(function):
        return moved
    switches = moved_switches(function, edit)
    subroutines = tuple(edit.boundary(start, function) for start in function.subroutines)
    bank = {BANK: moved_bank(function, edit, ())} if BANK in function.constants else {}
    constants = {**function.constants, **bank}
    return replace(moved, constants=constants, switches=switches, subroutines=subroutines)


def moved_switches(function: Function, edit: Edit) -> Mapping[int, tuple[int, ...]]:
    if edit.tables:
        return edit.tables.switches
    return {
        branch: tuple(edit.boundary(target, function) for target in targets)
        for old, targets in function.switches.items()
        for branch in edit.copies(old)
    }


def moved_bank(function: Function, edit: Edit, data: Sequence[bytes]) -> bytes:
    """The bank, with every code address in it moved. `data` is all the file's static data."""
    bank = function.constants.get(BANK, b"")
    code = decode_known(function.code, function.target)
    moved = bytearray(edit.tables.bank if edit.tables else bank)
    for index, op in enumerate(code):
        slots: Iterable[int]
        if op.form.flow == "switch" and not edit.tables:
            slots = _switch_slots(function, _table_start(function, code, index), index * WORD_BYTES)
        elif op.form.flow == "pointer_call":
            slots = _pointer_slots(function, _table_start(function, code, index), edit, data)
        else:
            continue
        for at in slots:
            struct.pack_into("<I", moved, at, edit.boundary(_word(bank, at), function))
    return bytes(moved)


def with_own_tables(
    function: Function, code: Sequence[Instruction], cases: Mapping[int, Mapping[int, int]]
) -> tuple[list[Instruction], JumpTables]:
    """New code for a function, in which each further copy of a switch reads a table of its own.

    `cases` has, for each new indirect branch, where its old targets are now. The first copy
    keeps the old table, and the others get theirs at the end of the bank.
    """
    own = function.pieces.get(_own_bank(function))
    if not function.is_linked or (own and own.relocations):
        raise Unsupported("the linker has yet to place its jump tables, so none can be copied")
    old, new, switches = function.constants.get(BANK, b""), list(code), {}
    bank, used = bytearray(old), set[int]()
    for branch, moved in sorted(cases.items()):
        load, start, targets = _old_table(function, code, branch, moved)
        at = len(bank) + -len(bank) % 4 if start in used else start
        switches[branch] = tuple(moved[target] for target in targets)
        if (end := at + 4 * len(targets)) > _BIAS:
            raise Unsupported("constant bank 2 has no room for another jump table")
        used.add(start)
        bank += bytes(max(0, end - len(bank)))
        struct.pack_into(f"<{len(targets)}I", bank, at, *switches[branch])
        new[load] = code[load].with_operands(offset=code[load].immediate("offset") + at - start)
    return new, JumpTables(bytes(bank), switches)


def _old_table(
    function: Function, code: Sequence[Instruction], branch: int, cases: Iterable[int]
) -> tuple[int, int, tuple[int, ...]]:
    """The index of the new load, the offset that it reads, and the old targets there."""
    load, bank = _table_load(code, branch // WORD_BYTES), function.constants.get(BANK, b"")
    if load is not None and (
        place := table_place(replace(function, relocations=()), code[load], 0)
    ):
        for targets in sorted(function.switches.values(), key=len, reverse=True):
            slots = tuple(_word(bank, place.start + 4 * n) for n in range(len(targets)))
            if set(slots) == set(targets) == set(cases):
                return load, place.start, slots
    raise Unsupported(f"the jump table of the new branch at {branch:#06x} cannot be found")


def _own_bank(function: Function) -> str:
    return f".nv.constant{BANK}.{function.name}"


def _word(bank: bytes, at: int) -> int:
    return int.from_bytes(bank[at : at + 4], "little") if 0 <= at <= len(bank) - 4 else -1


def _table_start(function: Function, code: list[Instruction], branch: int) -> int | None:
    load = _table_load(code, branch)
    place = None if load is None else table_place(function, code[load], load * WORD_BYTES)
    return place.start if place else None


def _table_load(code: Sequence[Instruction], branch: int) -> int | None:
    """The load that gives a branch its address, through any copies."""
    source = "pointer" if "pointer" in code[branch].operands else "uniform"
    wanted = code[branch].locations(source)[:1]
    for index, op in reversed(list(enumerate(code[:branch]))):
        if op.form.flow in ("call", "pointer_call", "external_call") or (
            op.form.flow and not op.is_guarded
        ):
            break
        if not any(access.location in wanted for access in op.writes):
            continue
        if op.form.space == "constant" and "bank" in op.operands and not op.is_guarded:
            return index
        if op.is_guarded or not op.form.syntax.startswith(("MOV", "UMOV", "R2UR")):
            break
        wanted = tuple(access.location for access in op.reads[:1])
    return None


class TablePlace(NamedTuple):
    start: int
    bias: int  # relocatable code adds it to the index and takes it from the offset, linked or not


def table_place(function: Function, op: Instruction, address: int) -> TablePlace | None:
    """Where the instruction at an address reads, if it is a load from the bank."""
    if op.form.space != "constant" or "bank" not in op.operands:
        return None
    offset, bank = op.immediate("offset") if "offset" in op.operands else 0, op.immediate("bank")
    for relocation in function.relocations:
        if relocation.offset == address:
            is_own = relocation.section == _own_bank(function)
            offset, bank = offset + relocation.place, BANK if is_own else -1
    bias = _BIAS * (offset < 0)
    return TablePlace(offset + bias, bias) if bank == BANK else None


def _switch_slots(function: Function, start: int | None, address: int) -> range:
    targets, bank = function.switches.get(address, ()), function.constants.get(BANK, b"")
    if start is not None and targets:
        slots = range(start, start + 4 * len(targets), 4)
        if {_word(bank, at) for at in slots} == set(targets):
            return slots
    raise Unsupported(f"the jump table of the branch at {address:#06x} cannot be found")


def _pointer_slots(
    function: Function, start: int | None, edit: Edit, data: Sequence[bytes]
) -> Iterator[int]:
    """A null entry comes first, and then each subroutine at most once, in 64 bits."""
    bank, left = function.constants.get(BANK, b""), set(function.subroutines)
    if start is None or _word(bank, start + 8) not in left:
        # A pointer starts as an immediate or as static data, and only the first can be traced.
        in_data = any(struct.pack("<Q", entry) in section for entry in left for section in data)
        moves = any(edit.boundary(entry, function) != entry for entry in left)
        if moves and (in_data or not edit.pointers_followed):
            raise Unsupported(
                "its function pointers cannot all be found, so no subroutine may move"
            )
        return
    at = start + 8
    while _word(bank, at) in left and _word(bank, at + 4) == 0:
        left.remove(_word(bank, at))
        yield at
        at += 8

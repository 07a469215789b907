"""Finds the calls of the functions that the driver supplies, such as the one behind `printf`.

ptxas loads such a function's address from constant bank 4, where a relocation names it.
"""

from collections.abc import Iterator, Sequence

from sassopt.binary.model import Function
from sassopt.ir.flow import Flow
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import Location, Register

ADDRESS_BANK = 4
ASSERT = "__assertfail"  # It never returns.
# The registers of each one's arguments, by the prototypes in the PTX Writer's Guide to
# Interoperability. Pointers and sizes take an even pair.
ARGUMENTS = {
    "vprintf": (4, 5, 6, 7),
    "malloc": (4, 5),
    "free": (4, 5),
    ASSERT: (4, 5, 6, 7, 8, 10, 11, 12, 13),
}
RETURN_ADDRESS = Location("R", 20), Location("R", 21)


def supplied_calls(function: Function, flow: Flow) -> Iterator[tuple[int, str]]:
    """The index and callee of each that is certain, and returns just behind the call if at all."""
    calls = [index for index, op in enumerate(flow.code) if op.form.flow == "external_call"]
    names = supplied_slots(function) if calls else {}
    for call in calls:
        slot, _ = pointer_load(flow, call)
        name = None if slot is None else names.get(slot)
        if name == ASSERT or (name and return_code(flow, call)):
            yield call, name


def supplied_slots(function: Function) -> dict[int, str]:
    """The function whose address the driver puts at each offset of bank 4."""
    names = f".nv.constant{ADDRESS_BANK}.{function.name}", f".nv.constant{ADDRESS_BANK}"
    bank = next((function.pieces[name] for name in names if name in function.pieces), None)
    return {
        place.offset: place.symbol
        for place in (bank.relocations if bank else ())
        if place.symbol in ARGUMENTS and not (place.section or place.addend)
    }


def pointer_load(flow: Flow, call: int) -> tuple[int | None, list[int]]:
    """The offset in bank 4 of a call's target, if that is plain, and the code that loads it."""
    pointer = flow.code[call].locations("pointer")
    if len(loads := _writers(flow, call, pointer)) != 1:
        return None, []
    op = flow.code[load := loads[0]]
    if op.form.name != "LDC" or (op.locations("d"), op.immediate("bank")) != (
        pointer,
        ADDRESS_BANK,
    ):
        return None, []
    if not op.locations("base"):
        return op.immediate("offset"), [load]
    moves = _writers(flow, load, op.locations("base"))  # ptxas may set it once for several calls
    numbers = {_moved_number(flow.code[move]) for move in moves}
    if len(numbers) != 1 or (number := numbers.pop()) is None:
        return None, []
    return op.immediate("offset") + number, [*moves, load]


def return_code(flow: Flow, call: int) -> list[int]:
    """The instructions that make R20 and R21 the address behind a call. Empty if none surely do."""
    code = flow.code
    low, high = (_writer(flow, call, [half]) for half in RETURN_ADDRESS)
    if low is None or high is None:
        return []
    if code[low].form.name == "LEPC_TARGET":
        is_whole = code[low].locations("d") == RETURN_ADDRESS and low == high
        return [low] * (is_whole and code[low].target == (call + 1) * WORD_BYTES)
    return _return_sum(flow, call, low, high)


def _return_sum(flow: Flow, call: int, low: int, high: int) -> list[int]:
    """Before sm_90 it is LEPC's own address, minus LEPC's offset, plus the offset to return to."""
    code = flow.code
    first, second = code[low], code[high]
    if (first.form.name, second.form.name) != ("IADD3_CARRY2", "IADD3_X"):
        return []
    sources = [_writer(flow, at, code[at].locations(name)) for at in (low, high) for name in "abc"]
    own, back, counter, zero, other_zero, same_counter = sources
    if own is None or back is None or counter is None or zero is None or other_zero is None:
        return []
    carries = [(first.operands[a], second.operands[b]) for a, b in (("pd", "p"), ("pe", "q"))]
    is_sum = (
        code[counter].form.name == "LEPC"
        and counter == same_counter
        and code[counter].locations("d") == (*first.locations("c"), *second.locations("c"))
        and [_moved_number(code[at]) for at in (own, back, zero, other_zero)]
        == [counter * WORD_BYTES, (call + 1) * WORD_BYTES, 0, 0]
        and first.locations("d") + second.locations("d") == RETURN_ADDRESS
        and _signs(first) == _signs(second) == [True, False, False]
        and all(written == read for written, read in carries)
        and all(_writer(flow, high, second.locations(name)) == low for name in "pq")
        and first.operands["pd"] != first.operands["pe"]
    )
    return sorted({own, back, counter, zero, other_zero, low, high}) if is_sum else []


def _signs(op: Instruction) -> list[bool]:
    return [isinstance(source := op.operands[n], Register) and source.negate for n in "abc"]


def _moved_number(op: Instruction) -> int | None:
    number = op.operands["b"] if op.form.name == "MOV" else None
    return number if isinstance(number, int) else None


def _writer(flow: Flow, reader: int, places: Sequence[Location]) -> int | None:
    """The last to write any of the registers, if it surely runs, straight before the reader."""
    for index in reversed(range(reader)):
        if flow.predecessors[index + 1] != [index] or flow.code[index].form.flow:
            break
        if _writes(flow.code[index], places):
            return None if flow.code[index].is_guarded else index
    return None


def _writers(flow: Flow, reader: int, places: Sequence[Location]) -> list[int]:
    """Those of all paths, or none if one path has none. ptxas knows what a call leaves alone."""
    found, seen, work = [], set[int](), [reader]
    while work:
        if not (later := work.pop()):
            return []
        for index in set(flow.predecessors[later]) - seen:
            seen.add(index)
            found += [index] * (is_writer := _writes(flow.code[index], places))
            work += [index] * (not is_writer or flow.code[index].is_guarded)
    return found


def _writes(op: Instruction, places: Sequence[Location]) -> bool:
    return any(access.location in places for access in op.writes)

"""Calls of other functions, and returns to them.

Both have side effects. A call is given its arguments and all memory. Of each register and
convergence barrier, it leaves the old content or something that depends on what it was given; the
proof need not know which. A function's caller may look at every register and barrier.
"""

from collections.abc import Sequence

from sassopt.checks.equivalence.effects import Effects
from sassopt.checks.equivalence.state import BARRIERS, slot_of, typed, unknown
from sassopt.checks.equivalence.terms import Args, Term
from sassopt.ir.flow import Flow
from sassopt.ir.relocated import FunctionFlow, arguments_of, is_relocated, is_supplied_call
from sassopt.ir.supplied import RETURN_ADDRESS
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import FILE_SIZES, Location

_REGISTERS = [Location(file, number) for file, size in FILE_SIZES.items() for number in range(size)]
SLOTS = [*map(slot_of, _REGISTERS), *BARRIERS]


def crossing(op: Instruction) -> str:
    """`call` if it enters another function that comes back, `leave` if it returns to one."""
    if op.form.flow == "external_call" and is_relocated(op):
        return "call"
    return "leave" if op.form.name == "RET_ABSOLUTE" else ""


def passed_registers(op: Instruction) -> Sequence[Location]:
    """A checked return address is left out, since it differs wherever code has moved."""
    checked = RETURN_ADDRESS if is_supplied_call(op) else ()
    return [place for place in arguments_of(op) or _REGISTERS if place not in checked]


def callers_slots(t: Effects, flow: Flow) -> dict[int, Term]:
    """A kernel starts with junk, but any other function with its caller's values."""
    is_called = isinstance(flow, FunctionFlow) and not flow.function.is_kernel
    if is_called or any(crossing(op) == "leave" for op in flow.code):
        return {slot: unknown(t, slot, "given", slot) for slot in SLOTS}
    return {}


def barriers_in(t: Effects, slots: dict[int, Term]) -> Args:
    return tuple([slots.get(slot) or t.make("disarmed") for slot in BARRIERS])


def forget_return_address(
    t: Effects, slots: dict[int, Term], flow: Flow, ret: int, to: int
) -> None:
    """Once a subroutine has returned, the address is junk, which may linger in lanes that are off.

    It differs wherever code has moved. So it counts as unwritten, if it was set for this one call.
    """
    moves = [move for move, named in flow.address_moves.items() if named == to]
    if len(moves) == 1 and moves[0] < to and flow.leaders.isdisjoint(range(moves[0] + 1, to)):
        holders = *flow.code[moves[0]].locations("d"), *flow.code[ret].locations("a")[:1]
        for slot in map(slot_of, holders):
            if slots.get(slot) is t.number(to * WORD_BYTES):
                slots[slot] = unknown(t, slot, "unwritten", "return address")


def come_back(t: Effects, slots: dict[int, Term], call: Term) -> None:
    for slot in SLOTS:
        unset = t.make("disarmed") if slot in BARRIERS else unknown(t, slot, "unwritten", slot)
        slots[slot] = typed(t, slot, t.make("called", slot, (call, slots.get(slot) or unset)))

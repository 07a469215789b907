"""Moves guarded exits up, so that `s = ...; if (i < n) out[i] = w * s` becomes one region.

A lane that leaves needs no result, so its exit may pass all that has no other effect.
"""

from collections.abc import Container

from sassopt.ir.flow import Flow
from sassopt.isa.instruction import Instruction

_LEAST_DISTANCE = 16  # instructions; fewer would hardly pay for a check


def with_early_exits(
    flow: Flow, addresses: Container[int | None]
) -> tuple[list[Instruction], set[int]]:
    """The code, and the new indices of the exits that moved. Only `addresses` may be passed."""
    code, moved = list(flow.code), set()
    for block in flow.blocks:
        leave = code[place := block.stop - 1]
        if leave.form.flow != "exit" or not leave.is_guarded or leave.origin not in addresses:
            continue
        while place > block.start and _may_pass(leave, code[place - 1], addresses):
            place -= 1
        if block.stop - 1 - place >= _LEAST_DISTANCE:
            code.insert(place, code.pop(block.stop - 1))
            moved.add(place)
    return code, moved


def _may_pass(leave: Instruction, op: Instruction, addresses: Container[int | None]) -> bool:
    read = {access.location for access in leave.reads}
    decides = any(access.location in read for access in op.writes)
    return op.origin in addresses and not (op.is_wall or op.stores or decides)

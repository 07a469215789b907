"""The kinds of edit that the passes make, whatever they gain.

Each raises Unsupported, with the reason, unless its code passes the checks of `patch`.
"""

from collections.abc import Callable

from sassopt.backend.lower import lower
from sassopt.binary.model import Function
from sassopt.driver.jobs import Job
from sassopt.driver.judge import Judge
from sassopt.driver.patch import editable_addresses
from sassopt.driver.program import control_flow
from sassopt.driver.version import Version
from sassopt.driver.work import lifted
from sassopt.errors import Unsupported
from sassopt.ir.body import Body
from sassopt.ir.cfg import split
from sassopt.ir.ssa import new_op
from sassopt.ir.structure import Structure
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.instruction import WORD_BYTES
from sassopt.passes.specialize.guard import clone_behind_guard


def whole(function: Function) -> Job:
    return Job(function, [(0, len(function.code) - WORD_BYTES)])


def rewrite(function: Function) -> Version:
    """Allocates registers and computes control words anew, for all that may change."""

    def edit(body: Body) -> None:
        for block in Structure(entry := body.entries[0]).order:
            body.update(block, zone=body)
            for op in block.ops:
                if not (op.has_side_effects or op.callee or op.is_pinned):
                    body.update(op, index=None)
        # All the code moves, so it takes the full proof.
        body.insert(entry, [new_op(body.target, "NOP")], next(iter(entry.ops), None))

    return _edited(function, edit)


def clone(kernel: Function) -> Version:
    """Adds a copy of a kernel, which runs if the grid is one block deep."""

    def edit(body: Body) -> None:
        entry = body.entries[0]
        reached = set(Structure(entry).order)
        last = next(block for block in reversed(body.blocks) if block in reached)
        if set(entry.through(last)).intersection(body.entries[1:]):
            raise Unsupported("a subroutine lies within the kernel's own code")
        original = split(body, entry, entry.ops)
        body.update(entry, zone=entry)
        words = {kernel.size_offsets["grid.z"]: 1}
        clone_behind_guard(body, entry, original if last is entry else last, words)

    return _edited(kernel, edit)


def _edited(function: Function, edit: Callable[[Body], None]) -> Version:
    if function.immovable:
        raise Unsupported(f"the code cannot move: {function.immovable}")
    judge = Judge(function, flow := control_flow(function), [], FloatMode.EXACT)
    edit(body := lifted(judge.original, editable_addresses(whole(function), flow)))
    lowered = lower(body, function.register_budget)
    return judge.checked(judge.draft_from(judge.original, lowered))

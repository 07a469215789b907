"""Moves guarded exits up, so that `s = ...; if (i < n) out[i] = w * s` becomes one chain.

A lane that leaves needs no result, so its exit may pass all that has no other effect.
"""

from dataclasses import replace
from functools import partial
from itertools import takewhile

from sassopt.ir.body import Body
from sassopt.ir.cfg import connect, split
from sassopt.ir.flow import is_conditional
from sassopt.ir.ssa import Op, block_of
from sassopt.passes.steps.control_flow import is_plain_branch

_LEAST_DISTANCE = 16  # instructions; fewer would hardly pay for a check


def hoist_exits(body: Body) -> None:
    for block in body.blocks:
        leave = block.branch
        if not leave or leave.instruction.form.flow != "exit" or leave.is_pinned:
            continue
        passed = list(takewhile(partial(_may_pass, leave), reversed(block.ops[:-1])))
        if leave.instruction.is_guarded and len(passed) >= _LEAST_DISTANCE:
            split(body, block, passed[::-1])
            body.update(leave, index=None)


def close_loops(body: Body) -> None:
    """Turns `@P0 EXIT; BRA again` into `@!P0 BRA again; EXIT`, so that the loop is a region."""
    for block in body.blocks:
        leave, after = block.branch, block.following
        if not (
            leave and after and leave.inputs.keys() == {"guard"} and after.predecessors == (block,)
        ):
            continue
        jump = after.branch
        if not (jump and after.nodes == [jump] and jump.targets) or is_conditional(
            jump.instruction
        ):
            continue
        is_plain = all(is_plain_branch(op) and not op.is_pinned for op in (leave, jump))
        if (
            is_plain
            and leave.instruction.form.flow == "exit"
            and jump.targets[0].address <= block.address
        ):
            _swap(body, leave, jump)


def _swap(body: Body, leave: Op, jump: Op) -> None:
    block, after, (head,) = block_of(leave), block_of(jump), jump.targets
    guard, always = leave.instruction.register("guard"), jump.instruction.operands["guard"]
    again = jump.instruction.with_operands(guard=replace(guard, negate=not guard.negate))
    last = leave.instruction.with_operands(guard=always)
    body.update(leave, instruction=again, targets=(head,), index=None)
    body.update(jump, instruction=last, targets=(), index=None)
    for phi in head.phis:
        body.update(phi, inputs={**phi.inputs, block: phi.inputs[after]})
    connect(body, block, [after, head])
    connect(body, after, ())


def _may_pass(leave: Op, op: Op) -> bool:
    has_effect = op.has_side_effects or op.instruction.stores or op.callee
    return not (op.is_pinned or has_effect or any(value in leave.uses for value in op.results))

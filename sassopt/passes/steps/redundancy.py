"""Removes work that is done twice: copies, common subexpressions, and a loop's invariants."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace

from sassopt.ir.body import Body
from sassopt.ir.lift import remove_trivial_phis
from sassopt.ir.ssa import Block, Op, Phi, block_of
from sassopt.ir.structure import Structure
from sassopt.isa.operands import Register
from sassopt.passes.steps.scope import Scope

_HOTTER = 1.5  # times as often as a loop is entered, for an op to be worth a register


def propagate_copies(body: Body, structure: Structure, scope: Scope) -> None:
    remove_trivial_phis(
        body, (p for block in structure.order for p in block.phis), scope.may_change
    )
    for copy in (op for op in structure.ops if op.is_copy and scope.may_delete(op)):
        for result, source in zip(copy.results, copy.uses, strict=True):
            body.rename(filter(scope.may_change, result.users), {result: source})


def merge_subexpressions(body: Body, structure: Structure, scope: Scope, is_local: bool) -> None:
    """Predicates are too scarce, and constants too cheap, to be kept from one block to another."""
    earlier: dict[Hashable, list[Op]] = defaultdict(list)
    for op in (op for op in structure.ops if _is_pure(op) and scope.may_delete(op)):
        if _is_tied_constant(op) or _feeds_pinned(op):
            continue
        is_cheap = not op.uses and not op.instruction.form.space and op.is_lane_local
        stays_local = is_local or is_cheap or any(value.home.file != "R" for value in op.results)
        alike, block = earlier[_expression(op)], block_of(op)
        usable = (
            o
            for o in alike
            if o.block is block or (not stays_local and structure.reaches(o, block))
        )
        if old := next(usable, None):
            for result, same in zip(op.results, old.results, strict=True):
                body.rename(result.users, {result: same})
        else:
            alike.append(op)


def hoist_invariants(
    body: Body, structure: Structure, scope: Scope, frequency: Callable[[Block], float]
) -> None:
    for loop in structure.loops:
        (before, *others) = (
            block for block in loop.header.predecessors if block not in loop.blocks
        )
        hot = (
            b
            for b in structure.order
            if b in loop.blocks and frequency(b) > _HOTTER * frequency(before)
        )
        for op in [op for block in hot for op in block.ops if not others]:
            is_invariant = all(
                not v.definition or v.definition.block not in loop.blocks for v in op.uses
            )
            is_plain = all(value.home.file == "R" for value in (*op.uses, *op.results))
            if (
                is_invariant
                and is_plain
                and not (_is_tied_constant(op) or _feeds_pinned(op))
                and _is_pure(op)
                and scope.may_change(op)
            ):
                body.insert(before, [op], before.branch)
                body.update(op, index=None)


def _is_pure(op: Op) -> bool:
    """Whether it gives the same wherever it runs, and cannot fault."""
    instruction = op.instruction
    if op.is_copy or op.has_side_effects or instruction.is_guarded or not op.results:
        return False
    is_fixed = instruction.has("loads_constants") or instruction.operation == "S2R"
    return op.is_lane_local or (is_fixed and not op.uses)


def _feeds_pinned(op: Op) -> bool:
    """Its result then has no choice of register, so it must not live any longer than it did."""
    return any(user.is_pinned for value in op.results for user in value.users)


def _is_tied_constant(op: Op) -> bool:
    """A reader needs it in a register of its own, so sharing it would only add a copy."""
    return (
        not op.uses
        and len(op.results) == 1
        and any(
            isinstance(user, Phi)
            or op.results[0] in user.previous
            or any(op.results[0] in own and own[1:] for own in user.inputs.values())
            for user in op.results[0].users
        )
    )


def _expression(op: Op) -> Hashable:
    instruction = op.instruction
    operands = (
        replace(operand, number=operand.is_null) if isinstance(operand, Register) else operand
        for _, operand in sorted(instruction.operands.items())
    )
    return instruction.variant, tuple(operands), frozenset(op.inputs.items())

"""Conditions that no longer matter, since both of their sides store zeros to the same places.

That is what becomes of `if (determinant != 0) out = g * x; else out = 0;` where `g` is zero. The
fast path takes one side, and all the work behind the condition dies.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from sassopt.ir.regions import Region, Unit, ops_of
from sassopt.ir.ssa import Op, Phi, Value, block_of, new_op
from sassopt.passes.azp.chains import Chain
from sassopt.passes.azp.silent import address_of
from sassopt.passes.azp.zeros import Zeros
from sassopt.passes.steps.control_flow import is_plain_branch, settle_branch
from sassopt.passes.steps.folding import known_source, unguarded


class Side(NamedTuple):
    """The stores and branches that a predicate guards, by what one of its values does to them."""

    ops: Sequence[Op]
    runs: Sequence[bool]
    phis: Sequence[Phi]  # where the sides meet, each with the same constant from both


def find_sides(chain: Chain, zeros: Zeros) -> Iterator[Side]:
    positions: dict[Value, list[int]] = defaultdict(list)
    for ops in (ops_of(unit) for unit in chain.stores):
        for op in ops if any(_clears(op, zeros) for op in ops) else ():
            if op.block and (op.is_branch or op.instruction.stores) and "guard" in op.inputs:
                positions[op.inputs["guard"][0]].append(chain.position_of[op])
    for predicate, (first, *others) in positions.items():
        if side := _side(chain.units[first : max(others, default=first) + 1], predicate, zeros):
            yield side


def _clears(op: Op, zeros: Zeros) -> bool:
    is_plain = op.instruction.form.mnemonic == "STG" and not op.has_side_effects
    is_zero = not any(map(zeros.possible_bits, op.inputs.get("data", ())))
    return is_plain and is_zero and zeros.scope.may_delete(op)


def _side(units: Sequence[Unit], predicate: Value, zeros: Zeros) -> Side | None:
    regions = [unit for unit in units if isinstance(unit, Region)]
    phis = [phi for r in regions for block in r.first.through(r.last) for phi in block.phis]
    are_known = all(phi.result in zeros.known and phi.result.home.file == "R" for phi in phis)
    if not are_known or any(region.loop_control for region in regions):
        return None
    one, other = (_cleared(units, {predicate: bit}, zeros) for bit in (0, 1))
    if not one or one != other:
        return None
    ops = [
        op
        for unit in units
        for op in ops_of(unit)
        if op.block and (op.is_branch or op.instruction.stores) and predicate in op.uses
    ]
    return Side(ops, [bool(known_source(op, "guard", {predicate: 0})) for op in ops], phis)


def _cleared(units: Sequence[Unit], facts: dict[Value, int], zeros: Zeros) -> set[Hashable] | None:
    """The places that get zeros. None if anything else happens in memory, or stays undecided."""
    places: set[Hashable] = set()
    for op in (op for unit in units for op in _path(unit, facts)):
        instruction, runs = op.instruction, known_source(op, "guard", facts)
        if instruction.form.space not in (None, "constant"):
            if runs is None or not _clears(op, zeros):
                return None
            places |= {(address_of(op), instruction.modifiers["size"])} if runs else set()
        elif op.is_branch and (
            runs is None or op.inputs.keys() - {"guard"} or not is_plain_branch(op)
        ):
            return None
    return places


def _path(unit: Unit, facts: dict[Value, int]) -> Iterator[Op]:
    if not isinstance(unit, Region):
        yield from [unit] if unit.block else []
        return
    block = unit.first
    while block is not unit.last:
        yield from block.ops
        is_taken = (branch := block.branch) and known_source(branch, "guard", facts)
        assert block.following
        block = branch.targets[0] if branch and is_taken else block.following


def take(side: Side, zeros: Zeros) -> None:
    """The convergence barriers stay, since translation validation ties the stores to them."""
    body = zeros.body
    for phi in (phi for phi in side.phis if phi.block):
        block, bits = block_of(phi), zeros.known[phi.result]
        body.delete(phi)
        constant = new_op(body.target, f"MOV R0, {bits or 'RZ'}", d=phi.result)
        zeros.parents[constant] = phi
        body.insert(block, [constant], next(iter(block.ops), None))
    for op, is_true in zip(side.ops, side.runs, strict=True):
        if op.is_branch and op.block:
            settle_branch(body, op, is_true)
        elif op.block and is_true:
            body.rewrite(op, unguarded(op))
        elif op.block:
            body.delete(op)

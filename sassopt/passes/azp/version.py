"""Carries out a plan. The region becomes

    for each check (shared ops, vote, branch; slow version; fast version); shared ops

A versioned op's old values become the phis at the join, so that no later use needs a new name.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from sassopt.ir.ssa import Block, Graph, Op, Phi, Value, new_op
from sassopt.isa.operands import Location
from sassopt.isa.targets import Target
from sassopt.passes.azp.candidates import Candidate
from sassopt.passes.azp.checks import Check
from sassopt.passes.azp.order import by_latency
from sassopt.passes.azp.plans import Plan
from sassopt.passes.azp.regions import members

_ANY_PREDICATE = Location("P", 0)


def version(plan: Plan) -> Graph:
    """The region alone, between two blocks that stand for the rest of the function."""
    target, labels, label = plan.region.subject.target, count(2), 1
    blocks = [Block(0, (), [label])]
    phis: Sequence[Phi] = ()
    for check, shared in zip(plan.checks, plan.stages, strict=False):
        slow, fast, join = next(labels), next(labels), next(labels)
        ops = [*_ops(plan, shared), *_test(check.candidate, fast, target)]
        blocks.append(Block(label, ops, [slow, fast], phis, rebuilt=True))
        arms, phis = _versions(plan, check, slow, fast, join)
        blocks += arms
        label = join
    end = next(labels)
    reader = replace(new_op(target, "NOP"), inputs={"live": tuple(plan.region.live_out)})
    blocks.append(Block(label, _ops(plan, plan.stages[-1]), [end], phis, rebuilt=True))
    return Graph(target, [*blocks, Block(end, [reader], ())])


def _ops(plan: Plan, ops: int) -> list[Op]:
    order = by_latency(plan.region, ops) if plan.reorders else members(ops)
    return [plan.region.ops[position] for position in order]


def _test(candidate: Candidate, fast: int, target: Target) -> Iterator[Op]:
    """Tests bits, not floats, since a float compare would also pass -0 and flushed denormals."""
    values = candidate.values
    tested, zero, everywhere = (Value(_ANY_PREDICATE) for _ in range(3))
    sign = ""
    if values[0].home.file == "P":
        tested, sign = values[0], "" if candidate.bits else "!"
    elif len(values) == 1:
        yield new_op(target, "ISETP.EQ.U32.AND P0, PT, R0, RZ, PT", pd=tested, a=values[0])
    else:
        text = f"LOP3.LUT P0, RZ, R0, R0, {'R0' if len(values) > 2 else 'RZ'}, 0xfe, !PT"
        yield new_op(target, text, pd=tested, **dict(zip("abc", values, strict=False)))
        sign = "!"
    if len(values) == 4:
        yield new_op(target, "ISETP.EQ.U32.AND P0, PT, R0, RZ, !P0", pd=zero, a=values[3], p=tested)
        tested, sign = zero, ""
    yield new_op(target, f"VOTE.ALL P0, {sign}P0", pd=everywhere, p=tested)
    yield replace(new_op(target, "@P0 BRA 0", guard=everywhere), target=fast)


def _versions(
    plan: Plan, check: Check, slow: int, fast: int, join: int
) -> tuple[list[Block], list[Phi]]:
    region, path = plan.region, check.path
    inside = _ops(plan, check.versioned)
    results = [value for op in inside for value in op.results]
    slow_names = {value: Value(value.home) for value in results}
    fast_names = {value: Value(value.home) for value in results}
    fast_ops = []
    for position in (p for p in members(check.versioned) if p not in path.dead):
        op = region.ops[position]
        if folded := path.folded.get(position, op):
            fast_ops.append(folded.renamed(fast_names))
        else:
            fast_names.update(zip(op.results, op.renamed(fast_names).previous, strict=True))
    skip = replace(new_op(region.subject.target, "BRA 0"), target=join)
    slow_ops = [*(op.renamed(slow_names) for op in inside), skip]
    tested = {value for other in plan.checks for value in other.candidate.values}

    def is_used(value: Value) -> bool:
        outside = (not check.versioned >> user & 1 for user in region.users.get(value, ()))
        return value in region.live_out or value in tested or any(outside)

    return (
        [Block(slow, slow_ops, [join], rebuilt=True), Block(fast, fast_ops, [join], rebuilt=True)],
        [Phi(v, {slow: slow_names[v], fast: fast_names[v]}) for v in results if is_used(v)],
    )

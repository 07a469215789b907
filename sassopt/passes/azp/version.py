"""Carries out a plan. The region's block becomes

    head; for each check (shared ops, vote, branch; slow version; fast version); shared ops; tail

A versioned op's old values become the phis at the join, so that no later use needs a new name.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from sassopt.ir.ssa import Block, Graph, Op, Phi, Value, new_op
from sassopt.isa.operands import Location
from sassopt.isa.targets import Target
from sassopt.passes.azp.checks import Check
from sassopt.passes.azp.plans import Plan
from sassopt.passes.azp.regions import Region, members

_ANY_PREDICATE = Location("P", 0)


def version(plan: Plan) -> Graph:
    region = plan.region
    graph, block = region.graph, region.block
    labels = count(max(graph.labelled) + 1)
    label = next(labels)
    blocks = [replace(block, ops=block.ops[: region.span.start], successors=[label])]
    phis: Sequence[Phi] = ()
    for check, shared in zip(plan.checks, plan.stages, strict=False):
        slow, fast, join = next(labels), next(labels), next(labels)
        test = _test(check.candidate.values, fast, graph.target)
        blocks.append(
            Block(label, [*_ops(region, shared), *test], [slow, fast], phis, rebuilt=True)
        )
        arms, phis = _versions(plan, check, slow, fast, join)
        blocks += arms
        label = join
    tail = next(labels)
    blocks.append(Block(label, _ops(region, plan.stages[-1]), [tail], phis, rebuilt=True))
    blocks.append(Block(tail, block.ops[region.span.stop :], block.successors))
    spliced = (new for old in graph.blocks for new in (blocks if old is block else [old]))
    return Graph(graph.target, [_entered_from(new, block, tail) for new in spliced])


def _ops(region: Region, ops: int) -> list[Op]:
    return [region.ops[position] for position in members(ops)]


def _test(values: Sequence[Value], fast: int, target: Target) -> Iterator[Op]:
    """Tests bits, not floats, since a float compare would also pass -0 and flushed denormals."""
    some_set, zero, everywhere = (Value(_ANY_PREDICATE) for _ in range(3))
    if len(values) == 1:
        yield new_op(target, "ISETP.EQ.U32.AND P0, PT, R0, RZ, PT", pd=zero, a=values[0])
    else:
        text = f"LOP3.LUT P0, RZ, R0, R0, {'R0' if len(values) > 2 else 'RZ'}, 0xfe, !PT"
        yield new_op(target, text, pd=some_set, **dict(zip("abc", values, strict=False)))
    if len(values) == 4:
        yield new_op(
            target, "ISETP.EQ.U32.AND P0, PT, R0, RZ, !P0", pd=zero, a=values[3], p=some_set
        )
    if len(values) in (1, 4):
        yield new_op(target, "VOTE.ALL P0, P0", pd=everywhere, p=zero)
    else:
        yield new_op(target, "VOTE.ALL P0, !P0", pd=everywhere, p=some_set)
    yield replace(new_op(target, "@P0 BRA 0", guard=everywhere), target=fast)


def _versions(
    plan: Plan, check: Check, slow: int, fast: int, join: int
) -> tuple[list[Block], list[Phi]]:
    region = plan.region
    inside = _ops(region, check.versioned)
    results = [value for op in inside for value in op.results]
    slow_names = {value: Value(value.home) for value in results}
    fast_names = {value: Value(value.home) for value in results}
    fast_ops = []
    for position in members(check.versioned & ~check.dead):
        op = region.ops[position]
        if folded := check.folded.get(position, op):
            fast_ops.append(folded.renamed(fast_names))
        else:
            fast_names.update(zip(op.results, op.renamed(fast_names).previous, strict=True))
    skip = replace(new_op(region.graph.target, "BRA 0"), target=join)
    slow_ops = [*(op.renamed(slow_names) for op in inside), skip]
    outside = (op for i, op in enumerate(region.ops) if not check.versioned >> i & 1)
    tested = (other.candidate.values for other in plan.checks)
    used = region.live_out.union(*(op.uses for op in outside), *tested)
    return (
        [Block(slow, slow_ops, [join], rebuilt=True), Block(fast, fast_ops, [join], rebuilt=True)],
        [Phi(v, {slow: slow_names[v], fast: fast_names[v]}) for v in results if v in used],
    )


def _entered_from(block: Block, old: Block, label: int) -> Block:
    """A successor of the split block, with phis that name its tail."""
    if block.label not in old.successors:
        return block
    phis = [
        Phi(phi.result, {label if p == old.label else p: v for p, v in phi.inputs.items()})
        for phi in block.phis
    ]
    return replace(block, phis=phis)

"""One check: what folds and dies in a region when a candidate is zero, and what that is worth."""

from collections.abc import Mapping
from dataclasses import dataclass

from sassopt.ir.cost import is_load, op_cost
from sassopt.ir.ssa import Op
from sassopt.passes.azp.candidates import Candidate
from sassopt.passes.azp.regions import Region, as_set, members
from sassopt.passes.folding import fold

_CHECK_CYCLES = 16  # a compare, a vote and a branch, with some of their latency
_ROUND_TRIP_CYCLES = 24  # what other warps don't hide, when loads must wait for a loaded candidate


@dataclass(frozen=True)
class Check:
    candidate: Candidate
    versioned: int  # the ops that have a slow and a fast version
    earlier: int  # the other ops that must come before the check
    later: int  # and those that must come after both versions
    folded: Mapping[int, Op | None]  # the fast version of each op that changes
    dead: int
    dead_loads: int  # a count
    gain: float  # expected cycles saved, each time that the region runs


def make_check(
    region: Region, candidate: Candidate, fast_math: bool, reserved: int, kept: int
) -> Check | None:
    """`reserved` ops belong to other checks, and `kept` ones may fold but not die."""
    order = region.dependences
    needed = region.with_ancestors(
        as_set(order.writer[value] for value in candidate.values if value in order.writer)
    )
    folded = _propagate(region, candidate, fast_math, reserved)
    dead = _dead_ops(region, folded, region.essential | needed | reserved | kept)
    changed = dead | as_set(folded)
    # The check reads the candidate, so whatever takes its register comes after it too.
    overwriters = as_set(order.overwriter[v] for v in candidate.values if v in order.overwriter)
    earlier = region.with_ancestors(changed) | needed
    later = region.with_descendants(changed | overwriters)
    versioned = earlier & later
    if not dead or versioned & (reserved | needed):
        return None
    cost = [
        op_cost(region.ops[position].instruction, region.graph.target) for position in members(dead)
    ]
    dead_loads = _count_loads(region, dead)
    delay = _ROUND_TRIP_CYCLES if dead_loads and _count_loads(region, needed) else 0
    gain = candidate.rate * sum(cost) - _CHECK_CYCLES - (1 - candidate.rate) * delay
    return Check(
        candidate,
        versioned,
        earlier & ~versioned,
        later & ~versioned,
        folded,
        dead,
        dead_loads,
        gain,
    )


def _count_loads(region: Region, ops: int) -> int:
    return sum(is_load(region.ops[position].instruction) for position in members(ops))


def _propagate(
    region: Region, candidate: Candidate, fast_math: bool, reserved: int
) -> dict[int, Op | None]:
    known = dict.fromkeys(candidate.values, 0)
    folded = {}
    for position, op in enumerate(region.ops):
        if reserved >> position & 1 or known.keys().isdisjoint(op.uses):
            continue
        if any(value in candidate.values for value in op.results):
            continue
        result = fold(op, known, region.graph.target, fast_math)
        known.update(result.constants)
        if result.op is not op:
            folded[position] = result.op
    return folded


def _dead_ops(region: Region, folded: Mapping[int, Op | None], roots: int) -> int:
    live, dead = set(region.live_out), 0
    for position, op in reversed(list(enumerate(region.ops))):
        if roots >> position & 1 or not live.isdisjoint(op.results):
            fast = folded.get(position, op)
            live.update(fast.uses if fast else op.previous)
        else:
            dead |= 1 << position
    return dead

"""Chooses a chain's checks, and where the ops that they share go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from sassopt.ir.cost import is_load
from sassopt.ir.regions import Region
from sassopt.ir.ssa import Op
from sassopt.isa.forms import union
from sassopt.passes.azp.candidates import Candidate
from sassopt.passes.azp.chains import Chain, as_set, members
from sassopt.passes.azp.checks import Check, Checker

_RATE_SLACK = 0.02  # a candidate must be zero this much more often than one that implies it
_VECTOR_MARGIN = 1.25  # one long slow path is often short of registers, which no gain shows
_FEW_LOADS = (3, 1)
_SHORT_REACH = 32


@dataclass(frozen=True, eq=False)
class Plan:
    chain: Chain
    checks: Sequence[Check]  # in the order that they run
    stages: Sequence[int]  # the shared ops before each check, and those after the last
    reach: int  # how far a unit may rise within its version, for its latency; 0 keeps ptxas's order
    is_in_place: bool = False  # Its slow path then keeps ptxas's registers and control words.

    @property
    def gain(self) -> float:
        return _gain(self.checks)


def _gain(checks: Sequence[Check]) -> float:
    return sum(check.gain for check in checks)


def survey(checker: Checker, candidates: Sequence[Candidate]) -> list[Check]:
    """Each candidate on its own, the best first. One that an earlier zero implies is left out."""
    checks: list[Check] = []
    implied: dict[object, float] = {}
    for candidate in candidates:
        if candidate.values[1:] or candidate.rate > implied.get(
            (*candidate.values, candidate.bits), -1
        ):
            checks += filter(None, [check := checker.check(candidate)])
            for fact in check.known.items() if check and not candidate.values[1:] else ():
                implied[fact] = max(implied.get(fact, 0), candidate.rate + _RATE_SLACK)
    return sorted(checks, key=lambda check: -check.gain)


def make_plans(checker: Checker, surveyed: Sequence[Check], least: float) -> Iterator[Plan]:
    """The plans worth a trial, the most promising first. Each check gains more than `least`."""
    chain, seen = checker.chain, set()
    loads = as_set(
        p for p, op in enumerate(chain.units) if isinstance(op, Op) and is_load(op.instruction)
    )
    for checks in _choices(
        checker, [check for check in surveyed if check.gain > least], loads, least
    ):
        versioned = sum(check.versioned for check in checks)
        # Shared loads go some checks ahead to hide their latency, or stay to save registers.
        aheads = (0, 4, 1) if checks[1:] else (1, 0)
        orders = [*((n, len(chain.units)) for n in aheads), (0, 0)]
        if any(isinstance(chain.units[position], Region) for position in members(versioned)):
            # The backend cannot sink an op past a region to save registers.
            orders.insert(-1, (0, _SHORT_REACH))
        ways = [(checks, *order) for order in orders if checks]
        wide = [check.in_place() for check in checks]  # ptxas's own order needs fewest registers.
        if wide and all(_lies_before(*pair) for pair in combinations(wide, 2)):
            ways.append((wide, 0, 0))
        for own, ahead, reach in ways:
            stages = _stages(chain, own, chain.with_ancestors(loads & ~versioned), ahead)
            if (
                key := (reach, own is checks, *stages, *(check.versioned for check in own))
            ) not in seen:
                seen.add(key)
                yield Plan(chain, own, stages, reach, own is not checks)


def _choices(
    checker: Checker, checks: Sequence[Check], loads: int, least: float
) -> Iterator[list[Check]]:
    # One check of a vector may stand in the way of a check for each of its words.
    scalars = [check for check in checks if len(check.candidate.values) == 1]
    measured = [check for check in checks if not check.candidate.is_guess]
    choices = [_choose(checker, scalars, 0, least)]
    for some in (measured, checks) if len(measured) < len(checks) else [checks]:
        other = _choose(checker, some, 0, least)
        is_better = _gain(other) > _VECTOR_MARGIN * _gain(choices[0])
        choices.insert(0 if is_better else len(choices), other)
    yield from choices
    chosen = choices[0]
    # Silent stores and settled branches are the hardest to prove, so another plan does without.
    stores = union(check.doubtful for check in chosen)
    for kept in filter(None, dict.fromkeys([stores, *_early_loads(checker.chain, chosen, loads)])):
        again = (checker.check(check.candidate, kept=kept) for check in chosen)
        yield _choose(checker, list(filter(None, again)), kept, least)
    if any(check.cuts.change_flow for check in chosen):  # and so are skipped loops
        careful = replace(checker, may_change_flow=False)
        again = (careful.check(check.candidate) for check in chosen)
        yield _choose(careful, list(filter(None, again)), 0, least)
    while len(chosen) > 1:  # Fewer checks need fewer registers.
        best = sorted(chosen, key=lambda check: -check.gain)[: len(chosen) // 2]
        yield (chosen := _choose(checker, best, 0, least))
    yield from ([check] for check in checks[1:3])


def _early_loads(chain: Chain, checks: Sequence[Check], loads: int) -> Iterator[int]:
    """Sets of dying loads to keep ahead of the votes: the first few of each check, and then all.

    They cost the fast path their bytes, and spare the slow path a round trip. Even one may fetch
    the cache line that the others need, where there are no registers for all.
    """
    free = [
        members(check.dead & loads & ~chain.with_descendants(check.needed & loads))
        for check in checks
    ]
    if any(check.dead_loads for check in checks):
        yield from (as_set(p for dying in free for p in dying[:count]) for count in _FEW_LOADS)
        yield loads


def _choose(checker: Checker, checks: Sequence[Check], kept: int, least: float) -> list[Check]:
    """Greedily takes the best check. One that overlaps is tried again on what is left."""
    chosen: list[Check] = []
    waiting, reserved, tested = sorted(checks, key=lambda check: check.gain), 0, 0
    while waiting and len(chosen) < checker.thresholds.max_checks:
        check = waiting.pop()
        if check.versioned & reserved or any(_starves(check, other) for other in chosen):
            waiting += filter(None, [checker.check(check.candidate, reserved, kept | tested)])
            waiting.sort(key=lambda check: check.gain)
        elif check.gain > least and (place := _place(chosen, check)) is not None:
            chosen.insert(place, check)
            reserved |= check.versioned
            writers = checker.chain.writer
            tested |= as_set(writers[value] for value in check.candidate.values if value in writers)
    return chosen


def _place(chosen: Sequence[Check], check: Check) -> int | None:
    """Where the dependences let it run, and otherwise the input's order. None if nowhere."""
    if any(_starves(other, check) for other in chosen):
        return None
    first = max((n + 1 for n, other in enumerate(chosen) if _precedes(other, check)), default=0)
    last = next((n for n, other in enumerate(chosen) if _precedes(check, other)), len(chosen))
    natural = sum(other.versioned < check.versioned for other in chosen)
    return min(max(natural, first), last) if first <= last else None


def _starves(first: Check, second: Check) -> bool:
    """Whether the first one's fast path leaves out a value that the second tests."""
    return not first.lost.isdisjoint(second.candidate.values)


def _lies_before(first: Check, second: Check) -> bool:
    return first.versioned < second.versioned & -second.versioned and not _precedes(second, first)


def _precedes(first: Check, second: Check) -> bool:
    return bool((first.versioned | first.later) & (second.versioned | second.earlier))


def _stages(chain: Chain, checks: Sequence[Check], eager: int, ahead: int) -> list[int]:
    """An eager op goes up to `ahead` checks before its place, and each other op stays there."""
    stages = [0] * (len(checks) + 1)
    shared = (1 << len(chain.units)) - 1 & ~sum(check.versioned for check in checks)
    for op in (1 << position for position in members(shared)):
        first = max((n + 1 for n, check in enumerate(checks) if check.later & op), default=0)
        last = next((n for n, check in enumerate(checks) if check.earlier & op), len(checks))
        natural = min(last, sum(check.versioned & -check.versioned < op for check in checks))
        stages[max(first, natural - ahead * bool(op & eager))] |= op
    return stages

"""Chooses a region's checks, and where the ops that they share go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sassopt.ir.cost import is_load
from sassopt.passes.azp.candidates import Candidate
from sassopt.passes.azp.checks import Check, Checker
from sassopt.passes.azp.regions import Region, as_set, members

_RATE_SLACK = 0.02  # a candidate must be zero this much more often than one that implies it
_VECTOR_MARGIN = 1.25  # one long slow path is often short of registers, which no gain shows
_FEW_LOADS = (3, 1)


@dataclass(frozen=True)
class Plan:
    region: Region
    checks: Sequence[Check]  # in the order that they run
    stages: Sequence[int]  # the shared ops before each check, and those after the last
    reorders: bool  # within each block, by latency; or else it keeps ptxas's order

    @property
    def gain(self) -> float:
        return sum(check.gain for check in self.checks)


def survey(checker: Checker, candidates: Sequence[Candidate]) -> list[Check]:
    """Each candidate on its own, the best first. One that an earlier zero implies is left out."""
    checks: list[Check] = []
    implied: dict[object, float] = {}
    for candidate in candidates:
        if candidate.values[1:] or candidate.rate > implied.get(
            (*candidate.values, candidate.bits), -1
        ):
            checks += filter(None, [check := checker.check(candidate)])
            for fact in check.path.known.items() if check and not candidate.values[1:] else ():
                implied[fact] = max(implied.get(fact, 0), candidate.rate + _RATE_SLACK)
    return sorted(checks, key=lambda check: -check.gain)


def make_plans(checker: Checker, surveyed: Sequence[Check], least: float) -> Iterator[Plan]:
    """The plans worth a trial, the most promising first. Each check gains more than `least`."""
    region, seen = checker.region, set()
    loads = as_set(p for p, op in enumerate(region.ops) if not op.body and is_load(op.instruction))
    for checks in _choices(
        checker, [check for check in surveyed if check.gain > least], loads, least
    ):
        versioned = sum(check.versioned for check in checks)
        # Shared loads go some checks ahead to hide their latency, or stay to save registers.
        aheads = (0, 4, 1) if checks[1:] else (1, 0)
        for ahead, reorders in [*((n, True) for n in aheads), (0, False)] if checks else ():
            stages = _stages(region, checks, region.with_ancestors(loads & ~versioned), ahead)
            if (key := (reorders, *stages, *(check.versioned for check in checks))) not in seen:
                seen.add(key)
                yield Plan(region, checks, stages, reorders)


def _choices(
    checker: Checker, checks: Sequence[Check], loads: int, least: float
) -> Iterator[list[Check]]:
    # One check of a vector may stand in the way of a check for each of its words.
    scalars = [check for check in checks if len(check.candidate.values) == 1]
    chosen, other = (_choose(checker, some, 0, least) for some in (scalars, checks))
    if sum(check.gain for check in other) > _VECTOR_MARGIN * sum(check.gain for check in chosen):
        chosen, other = other, chosen
    yield from (chosen, other)
    # A silent store is the hardest part of a proof, so another plan does without.
    stores = as_set(position for check in chosen for position in check.path.silent)
    for kept in filter(None, dict.fromkeys([stores, *_early_loads(checker.region, chosen, loads)])):
        again = (checker.check(check.candidate, kept=kept) for check in chosen)
        yield _choose(checker, list(filter(None, again)), kept, least)
    while len(chosen) > 1:  # Fewer checks need fewer registers.
        best = sorted(chosen, key=lambda check: -check.gain)[: len(chosen) // 2]
        yield (chosen := _choose(checker, best, 0, least))
    yield from ([check] for check in checks[1:3])


def _early_loads(region: Region, checks: Sequence[Check], loads: int) -> Iterator[int]:
    """Sets of dying loads to keep ahead of the votes: the first few of each check, and then all.

    They cost the fast path their bytes, and spare the slow path a round trip. Even one may fetch
    the cache line that the others need, where there are no registers for all.
    """
    free = [
        members(as_set(check.path.dead) & loads & ~region.with_descendants(check.needed & loads))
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
            writers = checker.region.writer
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
    return not first.path.lost.isdisjoint(second.candidate.values)


def _precedes(first: Check, second: Check) -> bool:
    return bool((first.versioned | first.later) & (second.versioned | second.earlier))


def _stages(region: Region, checks: Sequence[Check], eager: int, ahead: int) -> list[int]:
    """An eager op goes up to `ahead` checks before its place, and each other op stays there."""
    stages = [0] * (len(checks) + 1)
    shared = (1 << len(region.ops)) - 1 & ~sum(check.versioned for check in checks)
    for op in (1 << position for position in members(shared)):
        first = max((n + 1 for n, check in enumerate(checks) if check.later & op), default=0)
        last = next((n for n, check in enumerate(checks) if check.earlier & op), len(checks))
        natural = min(last, sum(check.versioned & -check.versioned < op for check in checks))
        stages[max(first, natural - ahead * bool(op & eager))] |= op
    return stages

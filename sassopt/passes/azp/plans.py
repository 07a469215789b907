"""Chooses a region's checks, and where the ops that they share go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sassopt.ir.cost import is_load
from sassopt.passes.azp.candidates import Candidate
from sassopt.passes.azp.checks import Check, make_check
from sassopt.passes.azp.regions import Region, as_set, members

MAX_CHECKS = 8


@dataclass(frozen=True)
class Plan:
    region: Region
    checks: Sequence[Check]  # in the order that they run
    stages: Sequence[int]  # the shared ops before each check, and those after the last

    @property
    def gain(self) -> float:
        return sum(check.gain for check in self.checks)


def make_plans(region: Region, candidates: Sequence[Candidate], fast_math: bool) -> Iterator[Plan]:
    """The plans worth a trial, the most promising first."""
    loads = as_set(i for i, op in enumerate(region.ops) if is_load(op.instruction))
    seen = set()
    # Loads that are kept cost the fast path their bytes, and spare the slow path a round trip.
    for kept in (0, loads):
        checks = _choose(region, candidates, fast_math, kept)
        versioned = sum(check.versioned for check in checks)
        # Shared loads go first to hide their latency, or last to save registers.
        for eager in (region.with_ancestors(loads & ~versioned), 0) if checks else ():
            stages = _stages(region, checks, eager)
            if (key := (*stages, *(check.versioned for check in checks))) not in seen:
                seen.add(key)
                yield Plan(region, checks, stages)


def _choose(
    region: Region, candidates: Sequence[Candidate], fast_math: bool, kept: int
) -> list[Check]:
    """Greedily takes the best check whose ops no earlier choice has."""
    chosen: list[Check] = []
    while len(chosen) < MAX_CHECKS:
        reserved = sum(check.versioned for check in chosen)
        checks = (make_check(region, c, fast_math, reserved, kept) for c in candidates)
        gaining = sorted((c for c in checks if c and c.gain > 0), key=lambda check: -check.gain)
        extended = next(filter(None, (_in_order([*chosen, check]) for check in gaining)), None)
        if not extended:
            break
        chosen, candidates = extended, [check.candidate for check in gaining]
    return chosen


def _in_order(checks: list[Check]) -> list[Check] | None:
    """An order that the dependences allow, and otherwise the input's. None if there is a cycle."""
    waiting, ordered = sorted(checks, key=lambda check: check.versioned), []
    while waiting:
        ready = (c for c in waiting if not any(_precedes(o, c) for o in waiting if o is not c))
        if not (check := next(ready, None)):
            return None
        ordered.append(check)
        waiting = [other for other in waiting if other is not check]
    return ordered


def _precedes(first: Check, second: Check) -> bool:
    return bool((first.versioned | first.later) & (second.versioned | second.earlier))


def _stages(region: Region, checks: Sequence[Check], eager: int) -> list[int]:
    """Puts each eager op as early as it can go, and each other shared op as late."""
    stages = [0] * (len(checks) + 1)
    shared = (1 << len(region.ops)) - 1 & ~sum(check.versioned for check in checks)
    for op in (1 << position for position in members(shared)):
        if op & eager:
            stage = max((n + 1 for n, check in enumerate(checks) if check.later & op), default=0)
        else:
            stage = next((n for n, check in enumerate(checks) if check.earlier & op), len(checks))
        stages[stage] |= op
    return stages

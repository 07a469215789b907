"""The `schedule` and `stalls` steps. Each keeps what passes the checks and is a real gain."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from sassopt.backend.asynchronous import product_registers
from sassopt.backend.schedule.function import Assembled, Effort, assemble, find_rewrites
from sassopt.backend.schedule.model import Cost, all_costs
from sassopt.backend.schedule.search import Rewrite
from sassopt.backend.schedule.windows import Routine, Window
from sassopt.driver.bisection import bisect
from sassopt.driver.tuning import tuner_of
from sassopt.driver.version import MIN_GAIN, Version
from sassopt.driver.work import Work
from sassopt.errors import Refusal
from sassopt.ir.relocated import shows_all_registers
from sassopt.isa.machine import SPARE_REGISTERS

_MIN_CYCLES = 4  # for each warp; fewer are within what the tables get wrong
_LAUNCH_BUDGET = 10_000  # of the search, where the emulator will take longer anyway
_MAX_FAILURES = 4  # in finding the part of a schedule that passes the checks


def schedule(work: Work) -> None:
    work.require_movable()
    function = work.best.function
    flow = work.best.flow
    may_rename = not (
        function.names_registers or shows_all_registers(flow) or product_registers(flow.code)
    )
    registers = function.register_budget - SPARE_REGISTERS if may_rename else 0
    budget = _LAUNCH_BUDGET if work.judge.launches else len(work.best.code)
    _Step(work).run(Effort(True, registers, budget))


def tighten_stalls(work: Work) -> None:
    # `schedule` tries each window in its old order too.
    if not any(remark.step == "schedule" and remark.applied for remark in work.remarks):
        _Step(work).run(Effort())


class _Totals(NamedTuple):
    static: int  # issue cycles, with each window once
    issue: int  # and as often as it runs
    time: int


class _Trial(NamedTuple):
    version: Version
    totals: _Totals
    moved: int


class _Step:
    def __init__(self, work: Work) -> None:
        self.work, self.old, self.trials = work, work.best, list[_Trial]()
        code = self.old.code
        chosen = {
            i for i, op in enumerate(code) if op.origin is None or op.origin in work.addresses
        } - self.old.idle  # Nothing would show a gain there, and the proof would take longer.
        self.routine = routine = Routine(self.old.function, self.old.flow, chosen)
        self.costs = all_costs(routine, routine.rows, routine.controls)
        self.counts = {window: self._count(window) for window in routine.windows}
        self.before = self._totals(self.costs)
        self.is_tuned = False  # by the emulator, which overrules the model
        self.failure = "the compiler left no idle cycles worth removing"

    def _count(self, window: Window) -> int:
        origins = (self.old.code[index].origin for index in window.span)
        counts = (self.work.statistics.frequencies[at] for at in origins if at is not None)
        return next(counts, 0)

    def _totals(self, costs: Mapping[Window, Cost]) -> _Totals:
        return _Totals(
            sum(cost.issue for cost in costs.values()),
            sum(cost.issue * self.counts[window] for window, cost in costs.items()),
            sum(cost.time * self.counts[window] for window, cost in costs.items()),
        )

    def run(self, effort: Effort) -> None:
        rewrites = find_rewrites(self.routine, self.costs, self.counts, effort)
        if effort.moves and (tuner := tuner_of(self.routine, self.work.judge)):
            rewrites, self.is_tuned = tuner.tuned(rewrites, self.costs, effort.registers), True
            self.failure = "the emulator finds no faster order"
        hottest_first = sorted(rewrites, key=lambda window: -self.counts[window])
        bisect(hottest_first, partial(self._attempt, rewrites), self._refuse, _MAX_FAILURES)
        best = min(self.trials, key=lambda t: (sum(t.version.cycles), t.totals.issue), default=None)
        if best and best.version.beats(self.old):
            self.work.best = best.version
            self.work.remark(None, True, _described(best))
            return
        if best:
            self.failure = best.version.shortfall(self.old)
        self.work.remark(None, False, self.failure)

    def _attempt(self, rewrites: Mapping[Window, Rewrite], windows: list[Window]) -> None:
        """Any choice of the rewrites is whole code."""
        new = assemble(self.routine, {window: rewrites[window] for window in windows})
        totals = self._totals(new.costs)
        if not (self.is_tuned or self._is_no_worse(totals)):
            raise Refusal(self.failure, {w for w in windows if self._has_lost(w, new)} or windows)
        if self.is_tuned or self._is_gain(totals):
            self.trials.append(self._admitted(new, totals))

    def _refuse(self, _: Window, reason: str) -> list[Window]:
        self.failure = reason
        return []

    def _admitted(self, new: Assembled, totals: _Totals) -> _Trial:
        origins = [self.old.code[source].origin for source in new.sources]
        moved = sum(index != source for index, source in enumerate(new.sources))
        draft = self.work.judge.read(
            new.code, origins, self.old.labels, self.old.function.conditions, self.old.tables
        )
        return _Trial(self.work.judge.checked(draft), totals, moved)

    def _is_no_worse(self, after: _Totals) -> bool:
        return all(new <= old for new, old in zip(after, self.before, strict=True))

    def _has_lost(self, window: Window, new: Assembled) -> bool:
        """Whether its rewrite is worse once all stalls are known, or slows what follows it."""
        costs = ((new.costs[one], self.costs[one]) for one in (window, *window.successors))
        return any(now.issue > old.issue or now.time > old.time for now, old in costs)

    def _is_gain(self, after: _Totals) -> bool:
        """One measure must be better by enough, unless a launch is there to say so."""
        before, least = self.before, max(1, _MIN_CYCLES * self.counts[self.routine.windows[0]])
        share = 0 if self.work.judge.launches else MIN_GAIN
        floors = _MIN_CYCLES, least, least
        return any(
            old - new >= max(share * old, floor)
            for new, old, floor in zip(after, before, floors, strict=True)
        )


def _described(trial: _Trial) -> str:
    """With no figure of the gain, since `patch` gives that once, by its best evidence."""
    if not trial.moved:
        return "shorter pauses between the same instructions"
    return f"{trial.moved} instructions moved, so that a warp waits less"

"""Tries the changes that a pass on the IR proposes: lowers them, checks them, and times them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Generic

from sassopt.backend.lower import Lowered, lower
from sassopt.binary.conditions import Conditions
from sassopt.checks.equivalence.terms import OUT_OF_STEPS
from sassopt.driver.arguments import conditions_for
from sassopt.driver.bisection import bisect
from sassopt.driver.block_costs import require_no_slower_block
from sassopt.driver.program import emulated
from sassopt.driver.version import MIN_GAIN, Version
from sassopt.driver.work import Work
from sassopt.emulator.fit import budgets_for_more_blocks
from sassopt.emulator.run import Wanted
from sassopt.emulator.timing.noise import NOISE
from sassopt.errors import Refusal, Unsupported
from sassopt.ir.verifier import verify
from sassopt.isa.codec import encode
from sassopt.passes.interface import Change, IrPass, Proposal

# Each trial of a function costs its length. Past this, sites take their first changes together.
_TRIAL_INSTRUCTIONS, _LEAST_TRIALS = 4000, 4
_MAX_RIVALS = 12  # that are run for one site
_RIVAL = 0.5  # of the expected gain of a change that has won, for another to be worth a run
_MAX_FAILURES, _MAX_MINOR_FAILURES = 24, 3
_NEARLY_AS_FAST = 1.08  # times the cycles of the fastest
_SLOW_WEIGHT = 1 / 3  # as if one launch in four took no fast path


def on_ir(propose: IrPass) -> Callable[[Work], None]:
    def run(work: Work) -> None:
        work.require_movable()
        trials = max(_LEAST_TRIALS, _TRIAL_INSTRUCTIONS // len(work.best.code))
        for proposal in propose(work.context()):
            trials = _Search(work, proposal, trials).run()

    return run


class _Search(Generic[Change]):
    def __init__(self, work: Work, proposal: Proposal[Change], trials: int) -> None:
        self.work, self.proposal, self.trials, self.start = work, proposal, trials, work.best
        self.is_timed = proposal.is_timed and bool(work.judge.launches)

    def run(self) -> int:
        """Returns the trials that are left."""
        sites = list(map(iter, self.proposal.sites))
        while sites and self.is_timed and not self.proposal.is_local and self.trials > 0:
            self._race(sites.pop(0))
        self._try_together(sites)
        return self.trials

    def _race(self, site: Iterator[Change]) -> None:
        """Runs the changes of one site, and keeps the fastest that is proven.

        A proof costs more than a run, and one that fails costs the most. So only winners get one.
        """
        proposal, runs, seen = self.proposal, dict[Change, Version](), list[object]()
        room = min(_MAX_RIVALS, self.trials)
        for _ in range(room):
            site = self._run_rivals(site, runs, seen, room)
            if not runs:
                break
            fastest = runs.pop(winner := self._winner(runs))
            try:
                self._require_gain(fastest, [winner])
                self.work.best = self.work.judge.proven(fastest)
                proposal.kept.append(winner)
                break
            except Refusal as reason:
                proposal.refused[winner] = str(reason)
                break
            except Unsupported as reason:
                proposal.refused[winner] = str(reason)
            if proposal.easier:
                easier = list(proposal.easier(winner))
                is_far_off = OUT_OF_STEPS in proposal.refused[winner]  # Then try only the easiest.
                site, runs, room = iter(easier[-1:] if is_far_off else easier), {}, room + 2

    def _run_rivals(
        self, site: Iterator[Change], runs: dict[Change, Version], seen: list[object], room: int
    ) -> Iterator[Change]:
        """Returns the changes that promise too little beside those that have won."""
        proposal, passed_over = self.proposal, []
        while len(seen) < room and (change := next(site, None)) is not None:
            won = (proposal.worth(one) for one, run in runs.items() if run.beats(self.work.best))
            if proposal.worth(change) < _RIVAL * max(won, default=0):
                passed_over.append(change)
                continue
            try:
                if (lowered := self._lowered([change])).code not in seen:
                    seen.append(lowered.code)
                    runs[change] = self._tried(lowered)
            except Unsupported as reason:
                proposal.refused[change] = str(reason)
        return iter(passed_over)

    def _winner(self, runs: dict[Change, Version]) -> Change:
        """The fastest, unless one that is nearly as fast has much better slow paths."""
        cycles = {change: sum(run.cycles) for change, run in runs.items()}
        winners = [change for change, run in runs.items() if run.beats(self.work.best)]
        fastest = min(winners or runs, key=cycles.__getitem__)
        close = [one for one in winners if cycles[one] <= _NEARLY_AS_FAST * cycles[fastest]]
        if len(close) < 2:
            return fastest
        return min(close, key=lambda c: cycles[c] + _SLOW_WEIGHT * self._slow_cycles(runs[c]))

    def _slow_cycles(self, version: Version) -> int:
        code = list(map(self.proposal.on_slow_path, version.code))
        function, wanted = replace(version.function, code=encode(code)), Wanted(values=False)
        return sum(emulated(function, launch, wanted).cycles for launch in self.work.judge.launches)

    def _try_together(self, sites: Sequence[Iterator[Change]]) -> None:
        """Takes the first change of each site, and the next in the place of one that fails."""
        site_of = {change: site for site in sites for change in islice(site, 1)}
        proposal, tried = self.proposal, list[Change]()

        def attempt(changes: list[Change]) -> None:
            new = self._admitted(self._lowered(changes), changes[len(tried) :])
            self.work.best, tried[:] = new, changes

        def refuse(change: Change, reason: str) -> list[Change]:
            proposal.refused[change] = reason
            others = list(islice(site_of[change], 1))
            site_of.update(dict.fromkeys(others, site_of[change]))
            return others

        is_minor = proposal.is_local or (proposal.needs_sure_gain and self.is_timed)
        limit = _MAX_MINOR_FAILURES if is_minor else _MAX_FAILURES
        proposal.kept += bisect(list(site_of), attempt, refuse, limit)

    def _lowered(self, changes: Sequence[Change]) -> Lowered:
        self.proposal.make([*self.proposal.kept, *changes])
        if os.environ.get("SASSOPT_VERIFY_IR"):
            verify(self.proposal.body)
        return lower(self.proposal.body, self.work.judge.original.function.register_budget)

    def _tried(self, lowered: Lowered) -> Version:
        """Or the same change in fewer registers, if more blocks then run and it is faster."""
        judge = self.work.judge
        loose = judge.tried(self._draft(lowered))
        budgets = budgets_for_more_blocks(loose.function, judge.launches)
        for budget in budgets if self.proposal.frees_registers else ():
            with suppress(Unsupported):
                tight = self._draft(lower(self.proposal.body, budget))
                if tight.function.registers <= budget:
                    return tight if (tight := judge.tried(tight)).beats(loose, 0) else loose
        return loose

    def _draft(self, lowered: Lowered) -> Version:
        self.trials -= 1
        return self.work.judge.draft_from(self.start, lowered, self._conditions())

    def _admitted(self, lowered: Lowered, added: Sequence[Change]) -> Version:
        judge, is_local, draft = self.work.judge, self.proposal.is_local, self._draft(lowered)
        if is_local:
            require_no_slower_block(self.start, draft, lowered.spans, self.proposal.made)
        if self.is_timed:  # As in a race, only a gain is worth a proof.
            self._require_gain(tried := judge.tried(draft), added)
            return judge.proven(tried)
        return judge.defer(draft) if is_local and self.work.may_draft else judge.checked(draft)

    def _conditions(self) -> Conditions:
        function, proposal = self.start.function, self.proposal
        words = {at: word for one in proposal.made for at, word in proposal.assumes(one).items()}
        return (
            conditions_for(function, function.stated_words | words)
            if words
            else function.conditions
        )

    def _require_gain(self, new: Version, changes: Sequence[Change]) -> None:
        old, proposal = self.work.best, self.proposal
        margin = 0 if proposal.is_local else NOISE if proposal.needs_sure_gain else MIN_GAIN
        if not (new.beats(old, margin) or new.surely_beats(old)):
            raise Refusal(new.shortfall(old), changes)

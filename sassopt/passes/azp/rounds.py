"""The `azp` pass. A round proposes plans for chains that do not overlap, the outermost first.

The next looks into what that put off, and with launches into the slow paths that it made.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sassopt.errors import Unsupported
from sassopt.ir.body import Body
from sassopt.ir.regions import ops_of
from sassopt.ir.ssa import Node, Op
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import NOT_PT
from sassopt.passes.azp.candidates import find_candidates, result_of
from sassopt.passes.azp.chains import Chain, chains_of, members
from sassopt.passes.azp.checks import Check, Checker
from sassopt.passes.azp.exits import close_loops, hoist_exits
from sassopt.passes.azp.plans import Plan, make_plans, survey
from sassopt.passes.azp.remarks import Explanations
from sassopt.passes.azp.shuffles import sink_loads
from sassopt.passes.azp.version import version
from sassopt.passes.interface import Context, Proposal
from sassopt.passes.tolerance import AnyLoss, FloatModes

# The instructions of a chain, times its plans that have found no registers, which takes long to
# tell. After that, only plans in ptxas's order are tried.
_MAX_WASTED = 1500
_WOULD_TELL = (
    "later code might tell x * 0 from 0, perhaps through a load that is not const __restrict__"
)


def specialize_zeros(context: Context) -> Iterator[Proposal[Plan]]:
    if not context.statistics.zero_rates and not context.arguments:
        raise Unsupported("no launch, profile or -zero line says which values are zero")
    rounds = _Rounds(context)
    for _ in range(context.thresholds.max_rounds):
        if rounds.pending:
            yield (proposal := rounds.propose(context.lift()))
            rounds.record(proposal)
    rounds.notes.answer({r: context.statistics.zero_rates[r] for r in context.statistics.stated})
    for remark in rounds.notes.remarks():
        context.remark(*remark)


class _Offer(NamedTuple):
    """A chain, and its candidates that pay."""

    checker: Checker
    checks: Sequence[Check]

    @property
    def worth(self) -> float:
        return self.checks[0].gain * self.checker.chain.frequency


class _Rounds:
    def __init__(self, context: Context) -> None:
        self.context, self.statistics, limits = context, context.statistics, context.thresholds
        self.notes, self.is_paper = Explanations(limits), limits.heuristic == "paper"
        self.is_timed = bool(context.arguments) and not self.is_paper
        self.least = 0 if self.is_timed or self.is_paper else limits.min_gain
        self.pending = {op.origin for op in context.original}  # the addresses still to look at
        self.fast_math = FloatModes(context.float_modes.flow, FloatMode.FAST_MATH)
        self.has_changed = False

    def propose(self, body: Body) -> Proposal[Plan]:
        if not self.has_changed:
            hoist_exits(body)  # which stays only along with a check
            sink_loads(body, self.statistics)  # and so does this
            close_loops(body)
        offers = sorted(self._offers(body), key=lambda offer: -offer.worth)

        def plans(offer: _Offer) -> Iterator[Plan]:
            """Each is worked out on the unchanged body, and only when it is asked for."""
            proposal.make(())
            wasted = 0
            for plan in make_plans(offer.checker, offer.checks, self.least):
                if plan.is_in_place or wasted < _MAX_WASTED:
                    yield plan
                    proposal.make(())
                    is_short = "not enough" in proposal.refused.get(plan, "")
                    wasted += is_short * len(plan.chain.costs)

        def edit(chosen: Sequence[Plan]) -> None:
            for plan in chosen:
                version(plan, self.context.float_modes)

        proposal = Proposal(body, list(map(plans, offers)), edit, is_timed=self.is_timed)
        proposal.worth, proposal.on_slow_path = lambda plan: plan.gain, _with_failing_vote
        proposal.needs_sure_gain = self.has_changed  # Nested votes make every later proof harder.
        return proposal

    def _offers(self, body: Body) -> Iterator[_Offer]:
        pending, self.pending, taken = self.pending, set(), set[Node]()
        for chain in chains_of(body, self.statistics, self.context.float_modes.fallbacks):
            if not chain.frequency or pending.isdisjoint(chain.addresses):
                continue
            if ops_of(chain.units[0])[0] in taken:
                self.pending |= chain.addresses
            elif offer := self._offer(chain):
                taken.update(chain.position_of)
                yield offer

    def _offer(self, chain: Chain) -> _Offer | None:
        limits, modes = self.context.thresholds, self.context.float_modes
        candidates = find_candidates(
            chain, self.context.original, limits.min_rate / 2, self.is_paper
        )
        checks = survey(checker := Checker(chain, limits, modes), candidates)
        self.notes.weigh(checks, self.least)
        paying = [c for c in checks if c.gain > self.least and c.candidate.rate >= limits.min_rate]
        if FloatMode.FAST_MATH not in modes.mode:
            loose = survey(Checker(chain, limits, self.fast_math), candidates)
            self.notes.miss(loose, checks, "x * 0 -> 0 needs --fast-math")
        elif not paying:
            loose = survey(Checker(chain, limits, AnyLoss(modes.flow, modes.mode)), candidates)
            self.notes.miss(loose, checks, _WOULD_TELL)
        return _Offer(checker, paying) if paying else None

    def record(self, proposal: Proposal[Plan]) -> None:
        """Notes the checks, and what they leave to their slow paths."""
        proposal.make(())
        for plan, reason in proposal.refused.items():
            self.notes.decline(plan.checks, reason)
        for check in (check for plan in proposal.kept for check in plan.checks):
            self.notes.accept(check)
            self._leave_to_slow_path(check)
            self.has_changed = True

    def _leave_to_slow_path(self, check: Check) -> None:
        units = (check.chain.units[position] for position in members(check.versioned))
        slow = {op.instruction.origin for unit in units for op in ops_of(unit)}
        implied = (
            result_of(op.instruction, value.home, self.context.original)
            for value in check.known
            if isinstance(op := value.definition, Op) and value in check.chain.writer
        )
        self.statistics = self.statistics.on_slow_path(
            check.candidate.rate,
            [address for address in slow if address is not None],
            {*check.candidate.results, *filter(None, implied)},
        )
        if self.is_timed:  # Only a run can tell how often other zeros come without this one.
            self.pending |= slow


def _with_failing_vote(op: Instruction) -> Instruction:
    """A slow path is right for zeros too."""
    is_ours = op.origin is None and op.form.mnemonic == "VOTE"
    return op.with_operands(p=NOT_PT) if is_ours else op

"""One check: the ops that it versions, the order that it needs, and what it is worth."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from sassopt.inputs.config import Thresholds
from sassopt.ir.cost import is_load
from sassopt.ir.regions import Region, ops_of
from sassopt.ir.ssa import Node, Op, Value
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.instruction import Instruction
from sassopt.passes.azp.candidates import Candidate
from sassopt.passes.azp.chains import Chain, as_set, members
from sassopt.passes.azp.cuts import Cuts, find_cuts
from sassopt.passes.azp.skips import is_invariant
from sassopt.passes.azp.zeros import propagate_zeros, signs_of
from sassopt.passes.steps.folding import Known
from sassopt.passes.steps.scope import Scope
from sassopt.passes.tolerance import FloatModes

_CHECK_CYCLES = 16  # a compare, a vote and a branch, with some of their latency
_ROUND_TRIP_CYCLES = 24  # what other warps don't hide, when loads must wait for a loaded candidate
_SIGNED_SHARE = 0.95  # of the savings, which must remain if the vote lets -0 pass
_PAPER_CYCLES = 25
# Our copy of the paper has lost the constants of its equation 6, so this one is our guess.
_PAPER_SHARE = 0.2


@dataclass(frozen=True)
class Check:
    """Its integers are sets of its chain's units."""

    chain: Chain
    candidate: Candidate
    scope: Scope  # of its fast path
    known: Known  # there
    cuts: Cuts  # what it leaves out there
    lost: Set[Value]  # and the values
    needed: int  # the units that compute the candidate
    versioned: int  # those that have a slow and a fast version
    earlier: int  # the other units that must come before the check
    later: int  # and those that must come after both versions
    dead: int  # on the fast path
    doubtful: int  # the silent stores, and the regions whose branches the zero settles
    skipped: Sequence[Instruction]  # by the fast path
    gain: float  # expected cycles saved, each time that the chain runs

    @property
    def dead_loads(self) -> int:
        return sum(map(is_load, self.skipped))

    def in_place(self) -> "Check":
        """With two versions of all that lies between its changes, so that little has to move."""
        moved = self.versioned | self.later
        span = (1 << self.versioned.bit_length()) - (moved & -moved) & ~self.needed
        earlier, later = self.chain.with_ancestors(span), self.chain.with_descendants(span)
        return replace(
            self,
            versioned=span,
            earlier=(earlier | self.needed) & ~span,
            later=(later | self.later) & ~span,
        )


class _Trial(NamedTuple):
    """What the shared steps do to the chain itself, were the candidate known to be zero."""

    known: Known
    cuts: Cuts
    settled: int
    savings: Mapping[int, float]  # by the position of each unit that changes
    deleted: Set[Node]
    vanished: Sequence[Op]  # those too that become copies, which the allocator does away with

    @property
    def saved(self) -> float:
        return sum(self.savings.values())


@dataclass(frozen=True)
class Checker:
    chain: Chain
    thresholds: Thresholds
    modes: FloatModes
    may_change_flow: bool = True  # by skipping a region, or taking one side of a condition

    def check(self, candidate: Candidate, reserved: int = 0, kept: int = 0) -> Check | None:
        """`reserved` units belong to other checks, and `kept` ones may fold but not die."""
        chain, order = self.chain, self.chain.dependences
        writers = (chain.writer[value] for value in candidate.values if value in chain.writer)
        needed = chain.with_ancestors(as_set(writers))
        candidate, scope = replace(candidate, signs=()), self._scope(reserved | needed, kept)
        trial = self._trial(candidate, scope)
        if not any(saving > 0 for saving in trial.savings.values()):
            return None
        known = trial.known
        if signed := self._with_signs(candidate):
            other = self._trial(signed, scope)
            if other.saved >= _SIGNED_SHARE * trial.saved and set(other.cuts.silent) >= set(
                trial.cuts.silent
            ):
                candidate, trial = signed, other
        dead = as_set(p for p in trial.savings if trial.deleted >= set(ops_of(chain.units[p])))
        changed = self._refined(trial.savings, dead)
        # The check reads the candidate, so whatever takes its register comes after it too.
        overwriters = as_set(order.overwriter[v] for v in candidate.values if v in order.overwriter)
        earlier = chain.with_ancestors(changed) | needed
        later = chain.with_descendants(changed | overwriters)
        if (versioned := earlier & later) & (reserved | needed):
            return None
        skipped = [op.instruction for op in trial.vanished]
        return Check(
            chain,
            candidate,
            scope,
            known,
            trial.cuts,
            lost={value for node in trial.deleted for value in node.results},
            needed=needed,
            versioned=versioned,
            earlier=earlier & ~versioned,
            later=later & ~versioned,
            dead=dead,
            doubtful=as_set(chain.position_of[store] for store in trial.cuts.silent)
            | trial.settled,
            skipped=skipped,
            gain=self._gain(candidate.rate, trial.saved, skipped, needed, versioned),
        )

    def _with_signs(self, candidate: Candidate) -> Candidate | None:
        """The same, if -0 may pass its vote too."""
        if FloatMode.FAST_MATH not in self.modes.mode or candidate.values[0].home.file != "R":
            return None
        signs = tuple(map(signs_of, candidate.values))
        return replace(candidate, signs=signs) if any(signs) else None

    def _scope(self, fixed: int, kept: int) -> Scope:
        positions, steering = self.chain.position_of, self.chain.steering

        def contains(node: Node) -> bool:
            return node in positions and not fixed >> positions[node] & 1

        def keeps(node: Node) -> bool:
            return node in positions and (bool(kept >> positions[node] & 1) or node in steering)

        return Scope(contains, keeps)

    def _trial(self, candidate: Candidate, scope: Scope) -> _Trial:
        chain, body, costs = self.chain, self.chain.body, self.chain.costs
        may_vote_early = bool(chain.steering and is_invariant(candidate.values, chain.outer_loop))
        with body.trial() as mark:
            zeros = propagate_zeros(
                body, candidate.facts, candidate.possible_bits, scope, self.modes
            )
            branches = (op for op in body.edited(mark) if isinstance(op, Op) and op.is_branch)
            settled = as_set(chain.position_of[branch] for branch in branches)
            cuts = find_cuts(chain, zeros, mark, self.may_change_flow, may_vote_early)
            edited = [node for node in body.edited(mark) if node in chain.position_of]
            savings = dict.fromkeys((chain.position_of[node] for node in edited), 0.0)
            ops = [node for node in edited if isinstance(node, Op)]
            for op in ops:
                savings[chain.position_of[op]] += costs[op] - (not _vanishes(op) and chain.cost(op))
            deleted = {node for node in edited if not node.block}
            vanished = list(filter(_vanishes, ops))
            return _Trial(zeros.known, cuts, settled, savings, deleted, vanished)

    def _refined(self, savings: Mapping[int, float], dead: int) -> int:
        """The units that change, less the last folds, which would be copied for no gain."""
        chain, changed = self.chain, as_set(savings)
        trimmed = dead | as_set(p for p in savings if isinstance(chain.units[p], Region))
        for position in reversed(members(changed & ~trimmed)):
            uses = chain.units[position].uses
            frees = trimmed & as_set(chain.writer[v] for v in uses if v in chain.writer)
            is_last = chain.with_descendants(1 << position) & changed == 1 << position
            if savings[position] <= 0 and is_last and not frees:
                changed ^= 1 << position
        return changed

    def _gain(
        self, rate: float, saved: float, skipped: Sequence[Instruction], needed: int, versioned: int
    ) -> float:
        """The paper's equation 5. Ours also charges the slow path for a second round trip."""
        units, limits = self.chain.units, self.thresholds
        loads = sum(map(is_load, skipped))
        copied = (op for p in members(versioned) for op in ops_of(units[p]))
        blocks = sum(bool(op.instruction.form.flow) for op in copied)
        blocks -= sum(bool(op.form.flow) for op in skipped)
        if limits.heuristic == "paper":
            share = (saved - _CHECK_CYCLES) / sum(self.chain.costs.values())
            enough = share > _PAPER_SHARE / (1 + math.exp(min(loads - blocks, 99)))
            gain = rate * saved - _CHECK_CYCLES
            return gain if enough and gain > _PAPER_CYCLES else min(gain, 0)
        before = (op.instruction for p in members(needed) for op in ops_of(units[p]))
        waits = loads and any(map(is_load, before))
        costs = (
            _CHECK_CYCLES
            + blocks * limits.block_penalty
            + (1 - rate) * _ROUND_TRIP_CYCLES * bool(waits)
        )
        return rate * (saved + loads * limits.load_bonus) - costs


def _vanishes(op: Op) -> bool:
    return not op.block or op.is_copy or (op.instruction.form.name == "MOV" and "b" in op.inputs)

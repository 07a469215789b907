"""Pairs the loops of two functions, and guesses which of their registers stay equal.

Registers that enter a loop with one value share a variable. Where a round of the loop does not keep
them equal they get different labels, and both functions are run again. So the last run assumes only
what it also shows, and that is an induction.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count

from sassopt.checks.equivalence.agreement import IdleLoop, Prover, Rounds
from sassopt.checks.equivalence.arithmetic.launch import LaunchTerms
from sassopt.checks.equivalence.arithmetic.linear import Interval
from sassopt.checks.equivalence.arithmetic.words import SIGNED
from sassopt.checks.equivalence.graph import Block
from sassopt.checks.equivalence.integers import is_number
from sassopt.checks.equivalence.invariants import Invariants
from sassopt.checks.equivalence.state import (
    ACTIVE_MASK,
    BARRIER_REACHES,
    BARRIERS,
    HISTORY,
    LAST_EFFECT,
    MEMORIES,
    REGISTERS,
    SHARED,
    State,
    is_predicate,
    unknown,
)
from sassopt.checks.equivalence.steps import SPACES
from sassopt.checks.equivalence.terms import FALSE, TRUE, Args, Term
from sassopt.errors import Unsupported

# By a loop's name and a slot. A key with two slots says that a guess about them has failed.
Labels = dict[tuple[Hashable, int] | tuple[Hashable, int, int], int]
_new_labels = count(1)
_STALE = -1  # as the second slot of a key: see `Loop.stale`


@dataclass(eq=False)
class Loop:
    head: Block
    entry: State
    trips: tuple[int, ...]  # of the unrolled loops that it is in
    depth: int  # how many others it is in
    is_quiet: bool = False
    unchanged: list[int] = field(default_factory=list)  # the slots that are guessed to be so
    variables: dict[int, Term] = field(default_factory=dict)
    copies: list["Loop"] = field(default_factory=list)  # in the second function
    masks: dict[int, tuple[Term, int]] = field(default_factory=dict)  # see `_masked`
    narrowed: set[Term] = field(default_factory=set)  # see `_may_narrow`
    again: State | None = None  # what comes round to its head, if anything can
    exits: list[Term] = field(default_factory=list)  # the active mask at each
    skipped: Term = FALSE  # the votes under which the second function need not run it
    # Of a copy: that the warp's votes in front of it have all failed, and the first function's
    # variables for the registers that match only then, since a fast path never reads them.
    unvoted: Term = TRUE
    stale: dict[int, Term] = field(default_factory=dict)

    @property
    def name(self) -> Hashable:
        return self.head, self.trips


class Loops:
    def __init__(self, prover: Prover, labels: Labels, invariants: Invariants) -> None:
        self.prover, self.t, self.labels, self.invariants = prover, prover.t, labels, invariants
        self.first: list[Loop] = []
        self._by_active_mask: dict[Term, list[Loop]] = defaultdict(list)
        self._groups: dict[Loop, dict[tuple[int, Term], Term]] = {}

    def enter_first(self, loop: Loop, state: State) -> None:
        head, loop.is_quiet = loop.head, loop.head.is_quiet
        self.first.append(loop)
        self._by_active_mask[state.slots[ACTIVE_MASK]].append(loop)
        groups = self._groups[loop] = {}
        changed = _written(head) | 1 << ACTIVE_MASK
        changed |= 0 if head.is_quiet else 1 << LAST_EFFECT | 1 << SHARED  # which may be volatile
        for slot in _slots(changed & head.live):
            if self._may_stay(loop, slot):
                continue
            variable = self._bounded(loop, slot)
            if self._may_narrow(loop, slot):
                variable = self.t.both(variable, self._start(loop, slot))
                loop.narrowed.add(variable)
            if slot not in HISTORY:
                variable = groups.setdefault(self._key(loop, slot), variable)
            loop.variables[slot] = variable
        self._begin(loop, state)

    def enter_second(self, loop: Loop, state: State) -> None:
        head, original = loop.head, self._original(loop)
        loop.is_quiet = head.is_quiet and original.is_quiet
        original.copies.append(loop)
        if (votes := self.prover.true_votes(state.reach)) and original.again:
            self.prover.find_invariants(votes, self._rounds(original, ()))
        loop.unvoted = self._unvoted(loop, state)
        loop.variables = {s: v for s, v in original.variables.items() if s in HISTORY}
        groups = self._groups[original]
        for slot in _slots(_written(head) & head.live):
            if slot not in HISTORY:
                label, start = key = self._key(loop, slot)
                alike = (
                    variable
                    for (other, value), variable in groups.items()
                    if other == label and self.prover.readily_equal(value, start, state.reach)
                )
                own = self._variable(loop, slot)
                if shared := groups.get(key) or next(alike, None):
                    loop.variables[slot] = shared
                    if (loop.name, slot, _STALE) in self.labels:
                        loop.stale[slot] = shared
                        loop.variables[slot] = self.t.choice(loop.unvoted, shared, own)
                elif not self._may_stay(loop, slot):
                    loop.variables[slot] = self._masked(original, loop, slot, own)
        self._begin(loop, state)

    def _rounds(self, loop: Loop, history: Container[int]) -> Rounds:
        """The first and the next value of each word, and of these parts of the history."""
        return {
            variable: (self.t.starts[variable], loop.again.slots[slot])
            for slot, variable in loop.variables.items()
            if loop.again and (slot in history or not (slot in HISTORY or is_predicate(slot)))
        }

    def _unvoted(self, loop: Loop, state: State) -> Term:
        t, bits, unvoted = self.t, 0, TRUE
        for slot in filter(is_predicate, _slots(loop.head.live & ~_written(loop.head))):
            bits |= state.slots.get(slot, FALSE).atoms
        for vote in t.atoms_in(bits & self.prover.votes):
            if vote.serial >= t.first_new and self.prover.warps.is_whole(vote.args[0]):
                unvoted = t.both(unvoted, t.negation(t.atom(vote)))
        return unvoted

    def skip(self, reach: Term) -> Term:
        """Finds the idle loops that only the slow path beside this fast one has run.

        Returns the condition that they have ended, which the slow path knows and this one may.
        """
        t, ended, votes = self.t, TRUE, self.prover.true_votes(reach)
        for loop in sorted(self.first, key=lambda loop: -loop.depth) if votes else ():
            ways = [loop.skipped, *(copy.entry.reach for copy in loop.copies)]
            if not (loop.again and loop.copies) or t.both(loop.entry.reach, reach) is FALSE:
                continue
            if any(t.both(way, reach) is not FALSE for way in ways) or self._may_wait(loop, votes):
                continue
            history = [slot for slot in (LAST_EFFECT, *MEMORIES) if slot in loop.variables]
            claim = IdleLoop(
                self._rounds(loop, history),
                tuple([loop.variables[slot] for slot in history]),
                (loop.variables[ACTIVE_MASK], *loop.exits),
                loop.entry.slots[ACTIVE_MASK],
                t.negation(loop.again.reach),
            )
            if self.prover.is_idle(votes, claim):
                ended = t.both(ended, claim.ended)
                loop.skipped = t.either(loop.skipped, reduce(t.both, map(t.atom, votes)))
        return ended

    def _may_wait(self, loop: Loop, votes: Args) -> bool:
        """Whether it may meet lanes from outside, or end on what another thread writes."""
        assert loop.again
        if not loop.variables.keys().isdisjoint(BARRIERS):
            return True
        later = {
            variable: (self.t.starts.get(variable, TRUE), other.again.slots[slot])
            for other in self.first
            for slot, term in other.variables.items()
            if other.again and slot not in HISTORY
            for variable in (self.t.atoms_in(term.atoms) if is_predicate(slot) else [term])
            if variable.kind == "variable"
        }
        view, oldest = self.prover.facts(votes), loop.variables[ACTIVE_MASK].serial
        work, seen = [view(loop.again.reach)], set()
        while work:
            if (term := work.pop()).serial < oldest or term in seen:
                continue
            seen.add(term)
            self.t.budget.spend()
            is_load = term.kind == "load"
            if term.kind == "effect" or (
                is_load and SHARED in SPACES.get(term.data.op.form.space, MEMORIES)
            ):
                return True
            work += later.get(term) or term.args[is_load:]
        return False

    def _may_stay(self, loop: Loop, slot: int) -> bool:
        """Guesses that a register keeps its value, as it may once some branches have folded."""
        is_tried = (
            isinstance(self.t, LaunchTerms) and slot in REGISTERS and slot in loop.entry.slots
        )
        if is_tried and (loop.name, slot) not in self.invariants.changing:
            loop.unchanged.append(slot)
            return True
        return False

    def _bounded(self, loop: Loop, slot: int) -> Term:
        """A variable with the range that is guessed for it, which is part of its name."""
        t = self.t
        if not (isinstance(t, LaunchTerms) and _is_word(slot)):
            return self._variable(loop, slot)
        known = self.invariants.ranges.get(self._range_key(loop, slot))
        known = known or _range(t, loop.entry, self._start(loop, slot))
        variable = self._variable(loop, slot, known)
        if known != SIGNED:
            t.declared[variable] = known
        return variable

    def _range_key(self, loop: Loop, slot: int) -> Hashable:
        """A range starts afresh once the register no longer shares a variable with others."""
        return loop.name, slot, self._key(loop, slot)[0]

    def revise(self, loops: Sequence[Loop]) -> bool:
        """Checks the guesses at unchanged registers and at ranges. Whether any has changed."""
        t, guesses, before = self.t, self.invariants, self.invariants.revisions
        if not isinstance(t, LaunchTerms):
            return False
        seen = {}
        for loop in loops:
            again = loop.again or replace(loop.entry, slots={})
            where = t.both(again.reach, again.known)
            changed = [
                slot
                for slot in loop.unchanged
                if loop.again
                and again.slots[slot] is not t.simplest(self._start(loop, slot), where)
            ]
            for slot in changed:
                guesses.note_change((loop.name, slot))
            own = [
                s
                for s, v in loop.variables.items()
                if v.kind == "variable" and v.data[:2] == (loop.name, s)
            ]
            for slot in filter(_is_word, own + changed) if loop in self._groups else ():
                start, key = (
                    _range(t, loop.entry, self._start(loop, slot)),
                    self._range_key(loop, slot),
                )
                seen[key] = start.hull(_range(t, again, again.slots[slot])) if loop.again else start
                guesses.widen(key, guesses.ranges.get(key, start), seen[key])
        if guesses.revisions == before:
            for key, known in seen.items():
                guesses.narrow(key, known)
        return guesses.revisions != before

    def _may_narrow(self, loop: Loop, slot: int) -> bool:
        """Guesses that a predicate never turns true in a lane where it entered false."""
        is_untried = (loop.name, slot, slot) not in self.labels and slot not in BARRIER_REACHES
        return is_predicate(slot) and is_untried and bool(self._start(loop, slot).atoms)

    def _masked(self, original: Loop, loop: Loop, slot: int, own: Term) -> Term:
        """Guesses that a register is the first function's just in the lanes that the loop updates.

        That is what remains when a select on an invariant mask is dropped.
        """
        if not original.again or is_predicate(slot):
            return own
        oldest, start = original.variables[ACTIVE_MASK].serial, self._start(loop, slot)
        for other, variable in original.variables.items():
            if other in HISTORY or is_predicate(other) or (loop.name, slot, other) in self.labels:
                continue
            masks = [self.prover.agreement(self.t.starts[variable], start)]
            if (value := original.again.slots[other]).kind == "choice":
                kept = value.args[1] is variable or is_number(value.args[1])
                masks.insert(0, self.t.negation(value.args[0]) if kept else value.args[0])
            for mask in masks:
                fixed = mask.atoms and all(a.serial < oldest for a in self.t.atoms_in(mask.atoms))
                where = self.t.both(loop.entry.reach, mask)
                if fixed and self.prover.equal(self.t.starts[variable], start, where):
                    loop.masks[slot] = mask, other
                    return self.t.choice(mask, variable, own)
        return own

    def _begin(self, loop: Loop, state: State) -> None:
        state.slots |= loop.variables
        if LAST_EFFECT in loop.variables:
            state.stores = 0

    def _variable(self, loop: Loop, slot: int, known: Interval | None = None) -> Term:
        variable = unknown(self.t, slot, "variable", (loop.name, slot, known))
        self.t.starts[variable.args[0] if is_predicate(slot) else variable] = self._start(
            loop, slot
        )
        return variable

    def _start(self, loop: Loop, slot: int) -> Term:
        if slot in BARRIER_REACHES:
            return FALSE
        return loop.entry.slots.get(slot) or unknown(self.t, slot, "unwritten", is_predicate(slot))

    def _key(self, loop: Loop, slot: int) -> tuple[int, Term]:
        """Predicates and words never share a label."""
        return self.labels.get((loop.name, slot), -is_predicate(slot)), self._start(loop, slot)

    def _original(self, loop: Loop) -> Loop:
        active, reach = loop.entry.slots[ACTIVE_MASK], loop.entry.reach
        for other in (*self._by_active_mask.get(active, ()), *self.first):
            if (
                other.depth == loop.depth
                and self.t.both(reach, other.skipped) is FALSE
                and all(self.t.both(reach, c.entry.reach) is FALSE for c in other.copies)
                and self.prover.equal(other.entry.slots[ACTIVE_MASK], active, reach)
                and self.prover.follows(other.entry.reach, reach)
            ):
                return other
        raise Unsupported(
            f"the second's loop at {loop.head.address:#06x} matches none of the first"
        )

    def refine(self) -> bool:
        """Once both functions have run. Whether any guess was wrong."""
        before = dict(self.labels)
        for loop in self.first:
            if loop.again:
                self._refine(loop, loop.again)
        copies = [copy for loop in self.first for copy in loop.copies]
        return self.revise(copies) or self.labels != before

    def _refine(self, loop: Loop, again: State) -> None:
        outcomes: dict[Term, dict[Term, int]] = defaultdict(dict)  # labels, by the next value
        for slot, variable in loop.variables.items():
            if slot not in HISTORY:
                outcomes[variable].setdefault(again.slots[slot], next(_new_labels))
        for slot, variable in loop.variables.items():
            if variable in loop.narrowed:
                turned_on = self.t.both(again.slots[slot], again.reach)
                if not self.prover.follows(self._start(loop, slot), turned_on):
                    sharers = (s for s, v in loop.variables.items() if v is variable)
                    self.labels.update({(loop.name, s, s): 1 for s in sharers})
            if len(outcomes.get(variable, ())) > 1:
                self.labels[loop.name, slot] = outcomes[variable][again.slots[slot]]
        for copy in loop.copies:
            if (state := copy.again) is None:
                continue
            where = self.t.both(state.reach, again.reach)
            for slot, (mask, other) in copy.masks.items():
                masked = self.t.both(where, mask)
                if not self.prover.equal(again.slots[other], state.slots[slot], masked):
                    self.labels[copy.name, slot, other] = 1
            if isinstance(self.t, LaunchTerms) and self._part_idle(copy, state, outcomes, where):
                continue
            for slot, variable in copy.variables.items():
                if labels := outcomes.get(copy.stale.get(slot, variable)):
                    value, unvoted = state.slots[slot], self.t.both(where, copy.unvoted)
                    label = self._label(labels, value, unvoted if slot in copy.stale else where)
                    may_be_stale = not label and unvoted is not where and slot not in copy.stale
                    if may_be_stale and (label := self._label(labels, value, unvoted)):
                        self.labels[copy.name, slot, _STALE] = 1
                    if label is None or len(labels) > 1:
                        self.labels[copy.name, slot] = label or next(_new_labels)

    def _part_idle(
        self, copy: Loop, again: State, outcomes: dict[Term, dict[Term, int]], where: Term
    ) -> bool:
        """A high word that stays 0 may have been taken for a sum that starts at 0.

        That guess spoils what is computed from it, so no other is judged until it is mended.
        """
        idle = [
            slot
            for slot, variable in copy.variables.items()
            if again.slots[slot] is variable and variable in outcomes
            if not self._label(outcomes[variable], variable, where)
        ]
        self.labels.update(((copy.name, slot), next(_new_labels)) for slot in idle)
        return bool(idle)

    def _label(self, labels: dict[Term, int], value: Term, where: Term) -> int | None:
        alike = (n for old, n in labels.items() if self.prover.readily_equal(old, value, where))
        return labels.get(value) or next(alike, None)


def _is_word(slot: int) -> bool:
    return slot in REGISTERS and not is_predicate(slot)


def _range(t: LaunchTerms, state: State, word: Term) -> Interval:
    with t.anywhere(t.scope_of(t.both(state.reach, state.known))):
        return t.range_of(word, signed=True)


def _written(head: Block) -> int:
    written = 0
    for block in head.body:
        written |= block.writes
    return written


def _slots(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1

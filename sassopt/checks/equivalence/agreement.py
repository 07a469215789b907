"""Decides claims about terms, by congruence and by cases. A claim that fails may still be true."""

from collections import defaultdict
from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

from sassopt.checks.equivalence.effects import Effects
from sassopt.checks.equivalence.facts import Facts
from sassopt.checks.equivalence.lanes import Quads, Warps
from sassopt.checks.equivalence.terms import FALSE, TRUE, Args, Term, is_condition

View = Callable[[Term], Term]
Claim = Callable[[View], Term]  # a condition, made from terms as some facts leave them
_MAX_CASES = 6  # votes that one claim is split on
_READY_STEPS, _READY_SHARE = 4000, 64  # what a doubtful claim may take of the budget
Rounds = dict[Term, tuple[Term, Term]]


class IdleLoop(NamedTuple):
    """The claim that a loop of the first function may be skipped."""

    rounds: Rounds  # as for `find_invariants`
    history: Args  # the variables that must be among those
    masks: Args  # the active masks at its head and its exits
    entered: Term  # and the one in front of it
    ended: Term  # the condition that it does not come round again


class Prover:
    def __init__(self, terms: Effects) -> None:
        self.t = terms
        self.votes = 0  # the bits of their atoms
        self.cases: dict[Args, None] = {(): None}  # each set of votes whose facts were used
        self._invariants: list[tuple[Args, Term, Term]] = []
        self._endings: list[tuple[Args, Term]] = []  # of the loops that votes leave idle
        self._quads, self.warps = Quads(terms), Warps(terms)
        self._agreements: dict[Args, Term] = {}
        self._facts: dict[Args, Facts] = {}

    def equal(self, a: Term, b: Term, where: Term) -> bool:
        return a is b or self.holds(lambda view: self.agreement(view(a), view(b)), where)

    def readily_equal(self, a: Term, b: Term, where: Term) -> bool:
        """For a claim that may well be false, as of a register that holds something stale."""
        if a is b:
            return True
        if votes := self.true_votes(where):
            facts, self.cases[votes] = self.facts(votes), None
            if facts(a) is facts(b):
                return True
        steps = max(_READY_STEPS, self.t.budget.left // _READY_SHARE)
        return self.t.budget.trying(steps, lambda: self.equal(a, b, where))

    def follows(self, p: Term, where: Term) -> bool:
        return self.holds(lambda view: view(p), where)

    def holds(self, claim: Claim, where: Term) -> bool:
        doubt = self.t.both(where, self.t.negation(claim(lambda term: term)))
        return doubt is FALSE or self._by_cases(claim, doubt, _MAX_CASES)

    def _by_cases(self, claim: Claim, doubt: Term, cases: int) -> bool:
        t = self.t
        if votes := self.true_votes(doubt):
            facts, self.cases[votes] = self.facts(votes), None
            doubt = t.both(t.both(doubt, facts.condition), facts(doubt))
            doubt = doubt if doubt is FALSE else t.both(doubt, t.negation(claim(facts)))
        if doubt is FALSE or (doubt := self._with_congruence(doubt)) is FALSE:
            return True
        for vote in t.atoms_in(doubt.atoms & self.votes if cases else 0):
            sides = t.both(doubt, t.negation(t.atom(vote))), t.both(doubt, t.atom(vote))
            if FALSE not in sides:
                return all(self._by_cases(claim, side, cases - 1) for side in sides)
        return False

    def true_votes(self, where: Term) -> Args:
        t = self.t
        return tuple(v for v in t.atoms_in(where.atoms & self.votes) if t.implies(where, t.atom(v)))

    def facts(self, votes: Args) -> Facts:
        if votes not in self._facts:
            facts = self._facts[votes] = Facts(self.t, votes)
            for needed, variable, value in self._invariants:
                if set(needed) <= set(votes):
                    facts.keep(variable, value)
            for needed, ended in self._endings:
                if set(needed) <= set(votes):
                    facts.idle.ended = self.t.both(facts.idle.ended, ended)
        return self._facts[votes]

    def is_idle(self, votes: Args, loop: IdleLoop) -> bool:
        """Whether these votes leave a loop with no effect. If so, their facts go without it."""
        earlier = self._invariants
        self._invariants = earlier + [(votes, mask, loop.entered) for mask in loop.masks]
        is_idle = self.find_invariants(votes, loop.rounds).issuperset(loop.history)
        if is_idle:
            self._endings.append((votes, loop.ended))
        else:
            self._invariants = earlier
        self._facts.clear()
        return is_idle

    def find_invariants(self, votes: Args, rounds: Rounds) -> set[Term]:
        """Notes the variables of a loop that these votes keep at their first value.

        `rounds` has that value, and the next one in terms of the variables.
        """
        earlier, self.cases[votes] = self._invariants, None
        while True:
            self._invariants = earlier + [(votes, v, start) for v, (start, _) in rounds.items()]
            self._facts.clear()
            view = self.facts(votes)
            kept = {
                variable: pair
                for variable, pair in rounds.items()
                if self.t.implies(view.condition, self.agreement(*[view(term) for term in pair]))
            }
            if len(kept) == len(rounds):
                return set(kept)
            rounds = kept

    def _with_congruence(self, doubt: Term) -> Term:
        """Leaves out the cases in which two atoms differ although their arguments agree."""
        t, alike = self.t, defaultdict(list)
        for atom in t.atoms_in(doubt.atoms):
            alike[atom.kind, atom.data].append(atom)
        for atoms in alike.values():
            for new in (atom for atom in atoms if atom.serial >= t.first_new):
                for old in (atom for atom in atoms if atom.serial < new.serial):
                    t.budget.spend()
                    same = t.alike(t.atom(old), t.atom(new))
                    if (
                        doubt := t.both(doubt, t.implication(self.agreement(old, new), same))
                    ) is FALSE:
                        return doubt
        return doubt

    def agreement(self, a: Term, b: Term) -> Term:
        """A condition under which the two are sure to be equal."""
        if a is b:
            return TRUE
        if (found := self._agreements.get((a, b))) is None:
            self.t.budget.spend()
            found = self._by_parts(a, b)
            if found is not TRUE:
                found = self.t.either(found, self._by_outcomes(a, b))
            self._agreements[a, b] = found
        return found

    def _by_outcomes(self, a: Term, b: Term) -> Term:
        t = self.t
        if is_condition(a) and is_condition(b):
            return t.alike(a, b)
        if a.kind == b.kind == "choice" and a.args[0] is b.args[0]:
            return FALSE  # its parts have told all
        if a.kind == "choice":
            return t.branch(a.args[0], self.agreement(a.args[1], b), self.agreement(a.args[2], b))
        if b.kind == "choice":
            return t.branch(b.args[0], self.agreement(a, b.args[1]), self.agreement(a, b.args[2]))
        return FALSE

    def _by_parts(self, a: Term, b: Term) -> Term:
        t = self.t
        if t.loose_zero in (a, b):
            return TRUE if t.is_zero(a) and t.is_zero(b) else FALSE
        if a.kind == b.kind == "unwritten":  # the first does not care, but two of the second differ
            return TRUE if min(a.serial, b.serial) < t.first_new else FALSE
        # A vote reads other lanes, where the condition of this one tells nothing.
        if a.kind != b.kind or a.kind == "vote" or len(a.args) != len(b.args):
            return FALSE
        if a.kind == "warp":  # so it must hold in all lanes
            return TRUE if self._all(a.args, b.args) is TRUE else FALSE
        if a.kind == "quad":
            return self._quads.throughout(self.agreement(a.args[0], b.args[0]))
        if a.kind == "logic":
            return self._logic(a, b)
        if a.data != b.data:
            return FALSE
        x, y = a.args, b.args
        if a.kind in ("choice", "test"):
            if (same := self.agreement(x[0], y[0])) is FALSE:
                return FALSE
            condition = x[0] if a.kind == "choice" else t.atom(x[0])
            arms = self.agreement(x[1], y[1]), self.agreement(x[2], y[2])
            return t.both(same, t.branch(condition, *arms))
        if a.kind == "store":
            return t.both(self._all(x[:2], y[:2]), t.implication(x[1], self._all(x[2:], y[2:])))
        found = self._all(x, y)
        if found is not TRUE and _commutes(a):
            found = t.either(found, self._all(x, (y[1], y[0], *y[2:])))
        return found

    def _logic(self, a: Term, b: Term) -> Term:
        found, count = FALSE, len(a.args)
        for order in permutations(range(count)):
            rows = [
                sum((row >> count - 1 - i & 1) << count - 1 - j for i, j in enumerate(order))
                for row in range(1 << count)
            ]
            if all(a.data >> mine & 1 == b.data >> theirs & 1 for mine, theirs in enumerate(rows)):
                found = self.t.either(found, self._all(a.args, tuple([b.args[j] for j in order])))
        return found

    def _all(self, these: Args, those: Args) -> Term:
        found = TRUE
        # The last arguments are the plainest, and the first often a long history.
        for a, b in zip(these[::-1], those[::-1], strict=True):
            if a is not b and (found := self.t.both(found, self.agreement(a, b))) is FALSE:
                break
        return found


def _commutes(term: Term) -> bool:
    return term.kind in ("add", "multiply", "equals") or (
        term.kind == "result" and term.data[0].commutes
    )

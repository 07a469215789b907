"""Shared terms, so that equal ones are one object. A condition is a binary decision diagram."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

from sassopt.errors import Unsupported

_Result = TypeVar("_Result")


class Term:
    """`serial` counts up, so a term is younger than all that it contains."""

    __slots__ = ("args", "atoms", "data", "kind", "serial")

    def __init__(self, kind: str, data: Any, args: "tuple[Term, ...]", serial: int) -> None:
        self.kind, self.data, self.args, self.serial = kind, data, args, serial
        self.atoms = 0  # of a condition: a bit for each atom that it tests


Args = tuple[Term, ...]
TRUE, FALSE = Term("truth", True, (), -1), Term("truth", False, (), -2)


OUT_OF_STEPS = "the proof needs more work than its limit allows"


class Budget:
    def __init__(self, steps: int) -> None:
        self.left = steps

    def spend(self, steps: int = 1) -> None:
        self.left -= steps
        if self.left < 0:
            raise Unsupported(OUT_OF_STEPS)

    def within(self, steps: int, work: Callable[[], _Result]) -> _Result:
        """Lets one piece of work spend no more than this."""
        spare = max(0, self.left - steps)
        self.left -= spare
        try:
            return work()
        finally:
            self.left += spare

    def trying(self, steps: int, claim: Callable[[], bool]) -> bool:
        """Gives a claim up after so many steps."""
        try:
            return self.within(steps, claim)
        except Unsupported:
            return False


def is_condition(term: Term) -> bool:
    return term.kind in ("test", "truth")


class Terms:
    """A `test` has an atom and two outcomes. The youngest atom is tested first."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.first_new = 0  # once the second function has run: all older terms are the first's
        self._terms: dict[Hashable, Term] = {}
        self._atoms: list[Term] = []
        self._bits: dict[Term, int] = {}
        self._branches: dict[Args, Term] = {}
        self._simplified: dict[Args, Term] = {}

    def __len__(self) -> int:
        return len(self._terms)

    def make(self, kind: str, data: Hashable = None, args: Args = ()) -> Term:
        key = kind, data, args
        if (term := self._terms.get(key)) is None:
            self.budget.spend()
            term = self._terms[key] = Term(kind, data, args, len(self._terms))
        return term

    def atom(self, term: Term) -> Term:
        """The condition that a term is true."""
        if term not in self._bits:
            self._bits[term] = 1 << len(self._atoms)
            self._atoms.append(term)
        return self._test(term, TRUE, FALSE)

    def atoms_in(self, bits: int) -> Iterator[Term]:
        while bits:
            place = bits.bit_length() - 1
            bits ^= 1 << place
            yield self._atoms[place]

    def _test(self, atom: Term, yes: Term, no: Term) -> Term:
        if yes is no:
            return yes
        test = self.make("test", None, (atom, yes, no))
        test.atoms = test.atoms or self._bits[atom] | yes.atoms | no.atoms
        return test

    def _first_atom(self, bits: int) -> Term:
        return self._atoms[bits.bit_length() - 1]

    def branch(self, condition: Term, yes: Term, no: Term) -> Term:
        """If-then-else on three conditions."""
        if condition is TRUE or yes is no:
            return yes
        if condition is FALSE:
            return no
        yes, no = TRUE if yes is condition else yes, FALSE if no is condition else no
        if yes is TRUE and no is FALSE:
            return condition
        key = condition, yes, no
        if (result := self._branches.get(key)) is None:
            self.budget.spend()
            # This is the proof's hottest spot, so it spells out `_outcomes`.
            atom = self._first_atom(condition.atoms | yes.atoms | no.atoms)
            c, y, n = condition.args, yes.args, no.args
            _, c1, c0 = c if c and c[0] is atom else (atom, condition, condition)
            _, y1, y0 = y if y and y[0] is atom else (atom, yes, yes)
            _, n1, n0 = n if n and n[0] is atom else (atom, no, no)
            result = self._test(atom, self.branch(c1, y1, n1), self.branch(c0, y0, n0))
            self._branches[key] = result
        return result

    def negation(self, p: Term) -> Term:
        return self.branch(p, FALSE, TRUE)

    def both(self, p: Term, q: Term) -> Term:
        return self.branch(p, q, FALSE)

    def either(self, p: Term, q: Term) -> Term:
        return self.branch(p, TRUE, q)

    def implication(self, p: Term, q: Term) -> Term:
        return self.branch(p, q, TRUE)

    def alike(self, p: Term, q: Term) -> Term:
        return TRUE if p is q else self.branch(p, q, self.negation(q))

    def implies(self, p: Term, q: Term) -> bool:
        return self.implication(p, q) is TRUE

    def given(self, p: Term, care: Term) -> Term:
        """A simpler condition that is `p` wherever `care` holds (Coudert and Madre's restrict)."""
        if p is care:
            return TRUE
        if not p.atoms & care.atoms:
            return p
        if (result := self._simplified.get((p, care))) is None:
            self.budget.spend()
            atom = self._first_atom(p.atoms | care.atoms)
            (p1, p0), (c1, c0) = _outcomes(p, atom), _outcomes(care, atom)
            if FALSE in (c1, c0):
                result = self.given(p0, c0) if c1 is FALSE else self.given(p1, c1)
            elif p1 is p0:
                result = self.given(p, self.either(c1, c0))
            else:
                result = self._test(atom, self.given(p1, c1), self.given(p0, c0))
            self._simplified[p, care] = result
        return result

    def choice(self, condition: Term, yes: Term, no: Term) -> Term:
        """If-then-else on any terms."""
        if condition is TRUE or yes is no:
            return yes
        if condition is FALSE:
            return no
        if is_condition(yes):
            return self.branch(condition, yes, no)
        if not is_positive(condition):
            condition, yes, no = self.negation(condition), no, yes
        return self.make("choice", None, (condition, yes, no))

    def chosen(self, term: Term, where: Term) -> Term:
        """What a choice is where this holds, so that a guarded write's stale side drops out."""
        while term.kind == "choice" and term.args[0].atoms & where.atoms:
            if self.implies(where, term.args[0]):
                term = term.args[1]
            elif self.both(where, term.args[0]) is FALSE:
                term = term.args[2]
            else:
                break
        return term


def _outcomes(p: Term, atom: Term) -> tuple[Term, Term]:
    return (p.args[1], p.args[2]) if p.args and p.args[0] is atom else (p, p)


def is_positive(p: Term) -> bool:
    """Whether it holds when all its atoms do, which tells a condition from its negation."""
    while p.args:
        p = p.args[1]
    return p is TRUE

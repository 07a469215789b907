"""The least and greatest value of a sum, on the paths where some compares are known.

An *atom* is a term that stands for an integer: a word read as unsigned, or a term of one of the
`INTEGERS` kinds. A *row* bounds a sum, and is filed under its youngest atom. A sum is bounded by
taking its youngest atom out with each of that atom's rows in turn, as in Fourier-Motzkin
elimination. Each row gives a true bound, so a row that is missed only costs precision.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import reduce
from operator import or_

from sassopt.checks.equivalence.arithmetic.linear import Interval, Linear, Parts, primitive
from sassopt.checks.equivalence.effects import Effects
from sassopt.checks.equivalence.terms import FALSE, TRUE, Budget, Term
from sassopt.isa.float_mode import FloatMode
from sassopt.semantics.evaluate import OPERATIONS

INTEGERS = ("floor", "product", "signed", "unsigned")
COMPARES = ("at least", "equals")
# Terms that are functions of their arguments alone. All others are unknowns of their own.
DERIVED = (*INTEGERS, *COMPARES, "low", "raw", "choice", "test", "mask", "logic")
_ELIMINATIONS = 4  # the most rows that one bound may combine
_TRIES = 150  # and that the search for it may try


class Scope:
    """What is known where some compares have given outcomes. Each adds one to its parent's."""

    def __init__(self, parent: "Scope | None") -> None:
        self.parent = parent
        self.rows: dict[Term, dict[Parts, Interval]] = dict(parent.rows) if parent else {}
        self.outcomes: dict[Term, bool] = dict(parent.outcomes) if parent else {}
        self.groups: list[int] = []  # sets of unknowns, as bits, that compares tie together
        self.affects = -1  # the unknowns of which it knows more than its parent
        self.touched = 0  # and those of which it knows anything
        self.notes: dict[Parts, Interval] = {}
        self.bounds: dict[Parts, tuple[int, Interval]] = {}  # with the effort that went into each
        self.floors: dict[Hashable, Linear] = {}
        self.views: dict[tuple[Term, bool], Linear] = {}
        self.choices: dict[tuple[Term, bool], Interval] = {}
        self.integers: dict[Term, Linear] = {}
        self.rewritten: dict[Term, Term] = {}
        self.results: dict[Hashable, Term] = {}
        self.simplest: dict[Term, Term] = {}
        self.children: dict[tuple[Term, bool], Scope] = {}

    def since(self, outer: "Scope | None") -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope and scope is not outer:
            yield scope
            scope = scope.parent


class Ranges(Effects, ABC):
    """A term that is made in a scope has its value only where that scope's compares hold."""

    def __init__(self, budget: Budget, float_mode: FloatMode, by_quads: bool) -> None:
        super().__init__(budget, float_mode, by_quads)
        self.scope = self.root = Scope(None)
        self.varying = 0  # the unknowns that may differ between the lanes of a warp
        self.sign_rows: dict[Term, dict[Parts, Interval]] = {}  # that hold in every scope
        self._forms: dict[Term, Linear] = {}
        self._supports: dict[Term, int] = {}
        self._unknowns = self._depth = self._tries = 0
        self._literals: dict[Term, tuple[int, int]] = {TRUE: (0, 0), FALSE: (-1, -1)}
        self._scopes: dict[tuple[Scope, Term], Scope] = {}

    @abstractmethod
    def own_range(self, atom: Term, effort: int) -> Interval:
        """What the atom's own definition tells of it."""

    @abstractmethod
    def compared(self, atom: Term) -> Linear:
        """A sum that is at least zero just where this compare holds."""

    def packed(self, kind: str, form: Linear, data: int = 0) -> Term:
        """A term that holds a sum, with the atoms as its arguments."""
        coefficients = tuple([k for _, k in form.parts])
        atoms = tuple([atom for atom, _ in form.parts])
        term = self.make(kind, (data, coefficients, form.constant), atoms)
        self._forms[term] = form
        return term

    def unpacked(self, term: Term) -> Linear:
        return self._forms[term]

    def support(self, term: Term) -> int:
        """The unknowns that it depends on, as bits."""
        if (bits := self._supports.get(term)) is None:
            bits = hidden = 0
            for arg in term.args if term.kind in DERIVED or term.kind == "result" else ():
                # Long chains of floats would else be made anew in every scope.
                if (
                    term.kind == "result"
                    and arg.kind in ("result", "choice", "test", "mask")
                    and arg.args
                ):
                    hidden |= self.support(arg)
                else:
                    bits |= self.support(arg)
            if term.kind not in (*DERIVED, "number", "truth"):
                bits |= (own := 1 << self._unknowns)
                self._unknowns += 1
                self.varying |= 0 if _is_uniform(term) and not hidden & self.varying else own
            self._supports[term] = bits
        return bits

    def support_of(self, parts: Parts) -> int:
        bits = 0
        for atom, _ in parts:
            bits |= self.support(atom)
        return bits

    def bounds(self, form: Linear, effort: int = _ELIMINATIONS) -> Interval:
        if not form.parts:
            return Interval(form.constant, form.constant)
        if len(form.parts) == 1:
            ((atom, factor),) = form.parts
            return self._primitive_bounds(((atom, 1),), effort).scaled(factor, form.constant)
        factor, parts = primitive(form.parts)
        return self._primitive_bounds(parts, effort).scaled(factor, form.constant)

    def window(self, form: Linear, size: int) -> int | None:
        """The quotient of a sum by `size`, if it has only one."""
        for effort in (0, _ELIMINATIONS):
            low, high = self.bounds(form, effort).floored(size)
            if low == high:
                return low
        return None

    def noted(self, form: Linear, known: Interval) -> Linear:
        """Keeps what the making of a sum shows of it, which its parts may no longer show."""
        if form.parts:
            factor, parts = primitive(form.parts)
            known, notes = known.unscaled(factor, form.constant), self.scope.notes
            notes[parts] = known.meet(notes.get(parts, known))
        return form

    def _primitive_bounds(self, parts: Parts, effort: int) -> Interval:
        scope, bits, notes = self.scope, self.support_of(parts), []
        while scope.parent and not bits & scope.affects:
            if note := scope.notes.get(parts):
                notes.append(note)
            scope = scope.parent
        effort = effort if len(parts) > 1 else _ELIMINATIONS
        spent, found = scope.bounds.get(parts, (-1, None))
        if found is None or spent < effort:
            inner, self.scope, self._depth = self.scope, scope, self._depth + 1
            self._tries *= self._depth > 1
            try:
                found = self._eliminated(parts, effort)
            finally:
                self.scope, self._depth = inner, self._depth - 1
            outer = scope.parent
            while outer:
                found = found.meet(outer.notes.get(parts, found))
                outer = outer.parent
            scope.bounds[parts] = effort, found
        for note in (*notes, scope.notes.get(parts, found)):
            found = found.meet(note)
        return found

    def _eliminated(self, parts: Parts, effort: int) -> Interval:
        self.budget.spend(1 + len(parts) // 4 + len(self.scope.outcomes) // 16)
        (atom, k), rest = parts[-1], Linear(parts[:-1])
        if rest.parts:
            found = self.bounds(rest, effort).plus(self.bounds(Linear.of(atom)).scaled(k))
        else:
            found = self.own_range(atom, effort)
        for row, known in self._rows(atom):
            if row == parts:
                found = found.meet(known)
            elif not rest.parts or (
                effort
                and self._tries < _TRIES
                and self.support_of(row[:-1]) & self._tied_to(rest, row)
            ):
                j, self._tries = row[-1][1], self._tries + 1
                others = Linear.total(((j, Linear(parts)), (-k, Linear(row))))
                scaled = self.bounds(others, effort - 1).plus(known.scaled(k))
                found = found.meet(scaled.unscaled(j))
        return found

    def _tied_to(self, rest: Linear, row: Parts) -> int:
        """The unknowns that make a row worth a try. `at_least` splits 8 * y + floor(x / 32) up."""
        bits = self.support_of(rest.parts)
        if len(row) == 2 and len(rest.parts) == 1 and row[-1][0].kind == "floor":
            return reduce(or_, (group for group in self.scope.groups if group & bits), bits)
        return bits

    def _rows(self, atom: Term) -> Iterator[tuple[Parts, Interval]]:
        yield from self.scope.rows.get(atom, {}).items()
        yield from list(self.sign_rows.get(atom, {}).items())
        if atom.kind == "floor":
            dividend, divisor = self._forms[atom], atom.data[0]
            remainder = Interval(0, divisor - 1).scaled(-1, dividend.constant)
            yield (*(dividend * -1).parts, (atom, divisor)), remainder

    @contextmanager
    def anywhere(self, scope: Scope | None = None) -> Iterator[None]:
        """Forgets the compares of the present scope, but for those of an outer one."""
        inner, self.scope = self.scope, scope or self.root
        try:
            yield
        finally:
            self.scope = inner

    @contextmanager
    def assuming(self, condition: Term) -> Iterator[None]:
        """Adds the compares that a condition settles to those of the present scope."""
        outer = self.scope
        try:
            if (found := self._scopes.get((outer, condition))) is None:
                holding, failing = (0, 0) if condition is FALSE else self._settled_by(condition)
                for atom in reversed(list(self.atoms_in(holding | failing))):
                    if atom.kind in COMPARES and atom not in self.scope.outcomes:
                        self._enter(atom, bool(holding & self.atom(atom).atoms))
                found = self._scopes[outer, condition] = self.scope
            self.scope = found
            yield
        finally:
            self.scope = outer

    def scope_of(self, condition: Term) -> Scope:
        if (found := self._scopes.get((self.root, condition))) is None:
            with self.anywhere(), self.assuming(condition):
                found = self.scope
        return found

    def _settled_by(self, condition: Term) -> tuple[int, int]:
        """The atoms that hold wherever it does, and those that fail, as bits."""
        if (found := self._literals.get(condition)) is None:
            atom, yes, no = condition.args
            (a, b), (c, d) = self._settled_by(yes), self._settled_by(no)
            bit = self.atom(atom).atoms
            found = a & c | bit * (no is FALSE), b & d | bit * (yes is FALSE)
            self._literals[condition] = found
        return found

    def _enter(self, atom: Term, holds: bool) -> None:
        parent = self.scope
        if (scope := parent.children.get((atom, holds))) is None:
            form = self.compared(atom) if holds else self.compared(atom) * -1 - 1
            known = Interval(0, max(0, self.bounds(form, 0).high))
            scope = self.scope = Scope(parent)
            self.budget.spend(4 + len(scope.rows) // 16)
            scope.outcomes[atom] = holds
            scope.affects = bits = self.support(atom) | self.support_of(form.parts)
            scope.touched = parent.touched | bits
            for group in parent.groups:
                if group & bits:
                    scope.affects |= group
                else:
                    scope.groups.append(group)
            scope.groups.append(scope.affects)
            self._learn(form, known, _ELIMINATIONS - 1)
            for memory in (
                scope.bounds,
                scope.floors,
                scope.views,
                scope.integers,
                scope.rewritten,
            ):
                memory.clear()  # they were filled while rows were missing
            parent.children[atom, holds] = scope
        self.scope = scope

    def _learn(self, form: Linear, known: Interval, effort: int) -> None:
        """Adds a row, and those that follow for older atoms."""
        if not form.parts:
            return
        factor, parts = primitive(form.parts)
        known, old = known.unscaled(factor, form.constant), self._primitive_bounds(parts, 0)
        if (known := known.meet(old)) == old:
            return
        (atom, k), scope = parts[-1], self.scope
        others = list(self._rows(atom))
        scope.rows[atom] = scope.rows.get(atom, {}) | {parts: known}
        scope.bounds.clear()
        own = self.bounds(Linear.of(atom))
        self._learn(Linear(parts[:-1]), known.plus(own.scaled(-k)), effort)
        for row, bound in others if effort else ():
            j = row[-1][1]
            for these, range_, factor in ((parts, known, k), (((atom, 1),), own, 1)):
                rest = Linear.total(((j, Linear(these)), (-factor, Linear(row))))
                self._learn(rest, range_.scaled(j).plus(bound.scaled(-factor)), effort - 1)


def _is_uniform(term: Term) -> bool:
    """Whether all lanes of a block that give it the same arguments get the same."""
    if term.kind != "result":
        return term.kind in ("constant", "estimate")  # the second is of a constant's reciprocal
    operator = term.data[0]
    special = operator.modifiers.get("special", "")
    is_constant = operator.op.form.space == "constant"
    return operator.op.operation in OPERATIONS or special.startswith("SR_CTAID") or is_constant

"""What follows from votes that came out true, and terms rewritten in that light."""

from collections.abc import Iterable, Iterator

from sassopt.checks.equivalence.clearing import Clearings
from sassopt.checks.equivalence.effects import Effects
from sassopt.checks.equivalence.formulas import inline_quotient, without_zeros
from sassopt.checks.equivalence.idle import IdleEffects
from sassopt.checks.equivalence.integers import ONES, is_number
from sassopt.checks.equivalence.terms import FALSE, TRUE, Term, is_condition
from sassopt.isa.formulas import BITS


class Facts:
    """They hold in every active lane, so a branch that they decide splits nothing."""

    def __init__(self, terms: Effects, votes: Iterable[Term]) -> None:
        self.t = t = terms
        self.condition = TRUE
        self._known: dict[Term, Term] = {}
        self._clear: dict[Term, int] = {}  # the bits that are known to be so, of other terms
        self._starts: dict[Term, Term] = {}  # of what loops leave as it was
        self.idle = IdleEffects(terms, self.__call__, self._starts)
        self._clearings = Clearings(terms)
        self._seen: dict[Term, Term] = {}
        self._within: dict[Term, bool] = {}
        for vote in votes:
            self.condition = t.both(self.condition, t.both(t.atom(vote), vote.args[1]))
            self._within[vote.args[0]] = True
        atoms = list(t.atoms_in(self.condition.atoms))
        self._oldest = min((atom.serial for atom in atoms), default=len(t))
        for atom in atoms:
            if t.implies(self.condition, t.negation(t.atom(atom))):
                self.learn(atom, FALSE)
            elif t.implies(self.condition, t.atom(atom)):
                self.learn(atom, TRUE)
        for term in sorted(self._known, key=lambda term: term.serial):
            if term.args and is_number(self._known[term]):
                # The second function may compute it from parts that it has already folded.
                folded = self._rewritten(term)
                if not is_number(folded) and t.floats.is_same(term, folded):
                    self._known.setdefault(folded, self._known[term])
                self._seen.clear()
        for term in sorted(self._clear, key=lambda term: term.serial):
            if t.floats.is_same(term, folded := self._rewritten(term)):
                self._clear.setdefault(folded, self._clear[term])
            self._seen.clear()
        self.idle = IdleEffects(
            terms, self.__call__, self._starts
        )  # afresh, as loops are still to come

    def learn(self, term: Term, value: Term) -> None:
        self._known[term] = value
        self._oldest = min(self._oldest, term.serial)
        self._seen.clear()
        if term.kind == "equals" and value is TRUE and is_number(term.args[1]):
            self.learn(*term.args)
        elif value is self.t.zero:
            self._learn_of_parts(term, ONES)

    def _learn_of_parts(self, term: Term, clear: int) -> None:
        """These bits of a term are clear, and so is each bit of a part that would set one."""
        for part, forcing in _forcing_bits(term):
            if (bits := self._clear.get(part, 0) | clear & forcing) == ONES:
                self.learn(part, self.t.zero)
            elif bits:
                self._clear[part], self._oldest = bits, min(self._oldest, part.serial)
                self._learn_of_parts(part, bits)

    def keep(self, term: Term, start: Term) -> None:
        """A loop leaves this variable or active mask as it was at its start."""
        self._starts[term] = start
        self._oldest = min(self._oldest, term.serial)
        self._seen.clear()

    def __call__(self, term: Term) -> Term:
        if term.serial < self._oldest:
            return term
        if (result := self._known.get(term) or self._seen.get(term)) is None:
            self.t.budget.spend()
            start = self._starts.get(term)
            result = self.__call__(start) if start else self._rewritten(term)
            result = self._known.get(result, result)
            if clear := self._clear.get(term) or self._clear.get(result):
                result = self.t.mask(result, ONES ^ clear, 0)
            if result.kind in ("mask", "multiply", "result") and not self.t.possible_bits(result):
                result = self.t.zero
            self._seen[term] = result
        return result

    def _rewritten(self, term: Term) -> Term:
        t = self.t
        if term.kind == "test":
            if (simpler := t.given(term, self.condition)).kind == "truth":
                return simpler
            atom, yes, no = term.args
            new = self.__call__(atom)
            new = new if is_condition(new) else t.atom(new)
            return t.branch(new, self.__call__(yes), self.__call__(no))
        # What holds in the lanes that voted need not hold in others.
        if term.kind in ("vote", "quad") or (
            term.kind in ("split", "warp") and not self._is_within(term.args[0])
        ):
            return term
        if term.kind == "met" and term.args[0].kind == "choice":
            new = t.met(*[self.__call__(arg) for arg in term.args[0].args])
            return self.idle.rejoined(term, new) if self._is_within(term) else new
        if shorter := self.idle.without(term) or self._quotient(term) or self._accumulator(term):
            return shorter
        args = tuple([self.__call__(arg) for arg in term.args])
        if term.kind == "store" and self.idle.stores_over_zero(term, args):
            return args[0]
        # The second function may have put a zero in the place of a source that no longer counts.
        is_formula = term.kind == "result" and term.data[0].formula and not term.data[0].name
        new = term if args == term.args and not is_formula else t.rebuilt(term, args)
        if new.kind in ("store", "choice"):
            return self._clearings.merged(new, is_first=term.serial < t.first_new)
        return new

    def _quotient(self, term: Term) -> Term | None:
        """Under fast-math, a division of a zero gives a zero."""
        t = self.t
        if term.kind != "choice" or term in t.fast_choices:
            return None
        if not (found := inline_quotient(t, term)) or not t.floats.may_lose(found[0]):
            return None
        quotient, numerator = self._rewritten(found[0]), self.__call__(found[1])
        return quotient if t.is_zero(numerator) and not t.possible_bits(quotient) else None

    def _accumulator(self, term: Term) -> Term | None:
        """What a product on tensor cores gives if a factor is zero in the whole warp."""
        t, product = self.t, term.args[0] if term.kind == "word" else term
        if term.kind != "word" or product.kind != "load" or not (formula := product.data.formula):
            return None
        active, *sources = product.args[1].args
        if not (self._is_within(active) and (formula.result == BITS or t.floats.may_lose(product))):
            return None
        found = without_zeros(
            t, product.data, term.data, tuple([self.__call__(word) for word in sources])
        )
        if not isinstance(found, Term):
            return None
        if formula.result != BITS:
            t.floats.loose.add(term)
        return found

    def _is_within(self, active: Term) -> bool:
        """Whether all its lanes took part in a vote."""
        if active not in self._within:
            parts = active.args[1:] if active.kind == "choice" else active.args[:1]
            if active.kind == "variable":
                parts = (self.t.starts[active],)
            self._within[active] = bool(parts) and all(map(self._is_within, parts))
        return self._within[active]


def _forcing_bits(term: Term) -> Iterator[tuple[Term, int]]:
    """The parts of a bitwise function, each with the bits that it cannot set without the whole."""
    if term.kind == "mask":
        yield term.args[0], term.data[0] & ~term.data[1]
    if term.kind != "logic":
        return
    places = dict(zip(reversed(term.args), (1, 2, 4), strict=False))
    for part in (arg for arg in term.args if not is_number(arg)):
        forcing = ONES
        for row in range(1 << len(places)):
            if row & places[part] and not term.data >> row & 1:
                possible = ONES  # the bits at which the numbers allow this row
                for number in filter(is_number, term.args):
                    possible &= number.data if row & places[number] else ~number.data
                forcing &= ~possible
        yield part, forcing

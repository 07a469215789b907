"""What may be granted for floats: identities on 0 and 1, and gathering the constants of a chain."""

from collections.abc import Callable, Hashable

import numpy as np

from sassopt.checks.equivalence.formulas import without_zeros
from sassopt.checks.equivalence.integers import ONES, SIGN, Integers, in_order, is_number
from sassopt.checks.equivalence.operators import ARITHMETIC, Operator, Word
from sassopt.checks.equivalence.terms import Args, Term
from sassopt.errors import Unsupported
from sassopt.isa.float_mode import FloatMode

Exact = Callable[[Operator, Word, Args], Term]
Chain = tuple[Hashable, np.float32]  # something, and the constant that is applied to it
_D = "d", 0


class Floats:
    """A term is `held` if some instruction needs it exact, and `loose` once an identity changed it.

    No term may be both.
    """

    def __init__(self, terms: Integers, mode: FloatMode, exact: Exact) -> None:
        self.terms, self.mode, self._exact = terms, mode, exact
        self.held: set[Term] = set()
        self.loose: set[Term] = set()
        self._scaled: dict[Hashable, Chain] = {}  # by a product and its flush mode
        self._shifted: dict[Hashable, Chain] = {}  # the same for a sum
        self._by_form: dict[Hashable, Term] = {}

    def hold(self, term: Term) -> None:
        if term in self.loose:
            raise Unsupported("a lost NaN, or a zero's lost sign, may become another number")
        if term.kind in ("result", "load", "effect"):
            self.held.add(term)

    def may_lose(self, term: Term) -> bool:
        return FloatMode.FAST_MATH in self.mode and term not in self.held

    def rewritten(self, old: Term, args: Args, new: Term) -> Term:
        """What stands for `old` under some facts, which make it `new` without any identity."""
        if old in self.held:
            self.hold(new)
            return new
        operator, word = old.data
        simpler = self._on_zeros(operator, word, args, new) if self.may_lose(new) else new
        if simpler is not new:
            self.loose.add(old)
        return simpler

    def _on_zeros(self, operator: Operator, word: Word, args: Args, term: Term) -> Term:
        t = self.terms
        if operator.name not in ARITHMETIC:
            found = without_zeros(t, operator, word, args)
            return found if isinstance(found, Term) else self._exact(operator, word, found)
        blind = tuple([t.loose_zero if t.is_zero(a) and not is_number(a) else a for a in args])
        return self.loosened(
            operator,
            blind,
            term if blind == args else self.gathered(operator, _sorted(operator, blind)),
        )

    def is_same(self, old: Term, new: Term) -> bool:
        """Whether a fact on the bits of `old` may be taken for one on what it was rewritten to."""
        return old not in self.loose and (old in self.held or new not in self.held)

    def loosened(self, operator: Operator, args: Args, term: Term) -> Term:
        """The term after the identities on 0 and 1."""
        if FloatMode.FAST_MATH not in self.mode or term in self.held:
            return term
        t, m = self.terms, operator.modifiers
        args = _sorted(operator, args)
        is_plain = not any(m.get(key) for key in ("sat", "flush", "round", "scale"))
        if operator.name == "FFMA" and is_plain and _normal(args[1]) == 1 and t.is_zero(args[2]):
            return t.loose_zero if t.is_zero(args[0]) else args[0]
        if operator.name != "FADD" and any(map(t.is_zero, args[:2])):
            if operator.name == "FMUL" or t.is_zero(args[2]):
                return t.loose_zero
            if m.get("flush") or m.get("sat"):
                return self._exact(operator, _D, (t.zero, t.zero, args[2]))
            return args[2]
        if term.kind != "result" or not is_plain:
            return term
        if operator.name == "FADD" and any(map(t.is_zero, args)):
            return args[t.is_zero(args[0])]
        base, factor = self._scaled.get((term, ""), (None, 0))
        if isinstance(base, Term) and abs(factor) == 1:
            return t.mask(base, ONES, SIGN if factor < 0 else 0)
        return term

    def gathered(self, operator: Operator, args: Args) -> Term:
        """The first term that was met with the same constants gathered. SAT ends a chain."""
        term, name, m = self._exact(operator, _D, args), operator.name, operator.modifiers
        if term.kind != "result" or m.get("round") or m.get("scale"):
            return term
        flush, sat = m.get("flush", ""), m.get("sat", "")
        if name == "FADD":
            chain = self._extended(self._shifted, flush, args, np.add)
        else:
            chain = self._extended(self._scaled, flush, args, np.multiply)
        if name == "FFMA":
            product = "product", chain or args[:2]
            addend = _normal(args[2])
            if addend is None:
                return self._by_form.setdefault((flush, sat, product, args[2]), term)
            chain = product, addend
        if chain is None:
            return term
        term = self._by_form.setdefault((name == "FMUL", flush, sat, chain), term)
        if not sat:
            (self._scaled if name == "FMUL" else self._shifted)[term, flush] = chain
        return term

    def _extended(
        self, chains: dict[Hashable, Chain], flush: str, args: Args, combine: np.ufunc
    ) -> Chain | None:
        if (constant := _normal(args[1])) is None:
            return None
        base, keep, flip = self.terms.unmasked(args[0])
        negated = (keep, flip) == (ONES, SIGN)
        inner = base if negated else args[0]
        if chains is self._scaled and negated:
            constant, negated = -constant, False
        start: Hashable = inner
        if FloatMode.REASSOCIATE in self.mode and (inner, flush) in chains:
            first, earlier = chains[inner, flush]
            with np.errstate(all="ignore"):
                gathered = combine(-earlier if negated else earlier, constant)
            sizes = abs(float(earlier)), abs(float(constant)), abs(float(gathered))
            if (_may_multiply if chains is self._scaled else _may_add)(*sizes):
                start, constant = first, gathered
        return _negative(start) if negated else start, constant


def _sorted(operator: Operator, args: Args) -> Args:
    return (*in_order(args[0], args[1]), *args[2:]) if operator.commutes else args


def _may_multiply(*sizes: float) -> bool:
    """A greater or lesser factor is there to overflow, or to move into or out of the denormals."""
    return min(sizes) >= 2**-20 and max(sizes) <= 2**20


def _may_add(j: float, k: float, total: float) -> bool:
    """Not a magic number that rounds, the two parts of one constant, or two that cancel."""
    least, most = sorted((j, k))
    return least >= 2**-20 and most <= min(2**10, 256 * least, 16 * total)


def _negative(start: Hashable) -> Hashable:
    return start[1] if isinstance(start, tuple) and start[0] == "minus" else ("minus", start)


def is_finite(term: Term) -> bool:
    return is_number(term) and bool(term.data >> 23 & 0xFF < 0xFF)


def _is_normal(value: np.float32) -> bool:
    return 0 < int(value.view(np.uint32)) >> 23 & 0xFF < 0xFF


def _normal(term: Term) -> np.float32 | None:
    value = np.uint32(term.data).view(np.float32) if is_number(term) else None
    return value if value is not None and _is_normal(value) else None

"""Words: sums, products, bitwise logic and compares.

A term keeps the shape in which it was first met, so that a fact about a part still finds that part.
Its normal form only serves to recognise it: a later term with the same form is the same object.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import lru_cache

from sassopt.checks.equivalence.terms import FALSE, TRUE, Args, Budget, Term, Terms

ONES, SIGN = 0xFFFFFFFF, 0x80000000
_XOR = 0b0110  # the truth table of two inputs
_MAX_MONOMIALS, _MAX_DEGREE = 24, 6  # a larger polynomial counts as a new unknown
Polynomial = Mapping[tuple[int, ...], int]  # coefficients, by the serials of the factors


def is_number(term: Term) -> bool:
    return term.kind == "number"


def byte_selector(term: Term) -> int | None:
    """That of a PRMT which only copies bytes."""
    if term.kind != "result" or term.data[0].op.form.name != "PRMT" or not is_number(term.args[1]):
        return None
    return None if term.args[1].data & 0x8888 else int(term.args[1].data)


def in_order(a: Term, b: Term) -> tuple[Term, Term]:
    """For an operation that commutes: a number comes last."""
    return (a, b) if (is_number(a), a.serial) <= (is_number(b), b.serial) else (b, a)


class Integers(Terms):
    def __init__(self, budget: Budget) -> None:
        super().__init__(budget)
        self._by_form: dict[Hashable, Term] = {}
        self._polynomials: dict[Term, Polynomial] = {}
        self._masks: dict[Term, tuple[Term, int, int]] = {}
        self._possible: dict[Term, int] = {}
        self.zero = self.number(0)
        self.loose_zero = self.make("loose zero")  # fast-math's x * 0, which has either sign

    def number(self, value: int) -> Term:
        return self.make("number", value & ONES)

    def plain(self, term: Term) -> Term:
        return self.zero if term is self.loose_zero else term

    def is_zero(self, term: Term) -> bool:
        """As a float, of either sign."""
        return not self.possible_bits(term) & ~SIGN

    def possible_bits(self, term: Term) -> int:
        """Those that may be set. It follows just the steps that unpack floats."""
        if term.kind == "number":
            return int(term.data)
        if (found := self._possible.get(term)) is None:
            found = self._possible[term] = self._bits_of_parts(term)
        return found

    def _bits_of_parts(self, term: Term) -> int:
        bits, args = self.possible_bits, term.args
        match term.kind:
            case "loose zero":
                return 0
            case "mask":
                return int(bits(args[0]) & term.data[0] | term.data[1])
            case "choice":
                return bits(args[1]) | bits(args[2])
            case "multiply" if is_number(args[1]) and args[1].data.bit_count() == 1:
                return int(bits(args[0]) * args[1].data & ONES)
            case "result" if (selector := byte_selector(term)) is not None:
                both = bits(args[2]) << 32 | bits(args[0])
                return sum((both >> 8 * (selector >> 4 * n & 7) & 0xFF) << 8 * n for n in range(4))
        return ONES

    def choice(self, condition: Term, yes: Term, no: Term) -> Term:
        if {yes, no} == {self.zero, self.loose_zero} and condition.atoms:
            return self.loose_zero
        return super().choice(condition, yes, no)

    def recognised(self, form: Hashable, kind: str, data: Hashable, args: Args) -> Term:
        if (term := self._by_form.get(form)) is None:
            term = self._by_form[form] = self.make(kind, data, args)
        return term

    def add(self, a: Term, b: Term) -> Term:
        a, b = in_order(self.plain(a), self.plain(b))
        if b is self.zero:
            return a
        total = defaultdict(int, self._polynomial(a))
        for factors, coefficient in self._polynomial(b).items():
            total[factors] += coefficient
        return self._from_polynomial(total, "add", (a, b))

    def multiply(self, a: Term, b: Term) -> Term:
        a, b = in_order(self.plain(a), self.plain(b))
        left, right = self._polynomial(a), self._polynomial(b)
        if len(left) * len(right) > _MAX_MONOMIALS:
            return self.make("multiply", None, (a, b))
        product: dict[tuple[int, ...], int] = defaultdict(int)
        for these, j in left.items():
            for those, k in right.items():
                product[tuple(sorted(these + those))] += j * k
        return self._from_polynomial(product, "multiply", (a, b))

    def _polynomial(self, term: Term) -> Polynomial:
        if (found := self._polynomials.get(term)) is None:
            found = {(): term.data} if is_number(term) else {(term.serial,): 1}
            self._polynomials[term] = found
            self._by_form[frozenset(found.items())] = term
        return found

    def _from_polynomial(self, polynomial: Polynomial, kind: str, args: Args) -> Term:
        polynomial = {factors: k & ONES for factors, k in polynomial.items() if k & ONES}
        if not any(polynomial):
            return self.number(polynomial.get((), 0))
        if len(polynomial) > _MAX_MONOMIALS or max(map(len, polynomial)) > _MAX_DEGREE:
            return self.make(kind, None, args)
        term = self.recognised(frozenset(polynomial.items()), kind, None, args)
        self._polynomials.setdefault(term, polynomial)
        return term

    def mask(self, a: Term, keep: int, flip: int) -> Term:
        """(a & keep) ^ flip, which is any bitwise function of one word."""
        if a is self.loose_zero and keep | SIGN == ONES and flip | SIGN == SIGN:
            return a
        if is_number(a := self.plain(a)):
            return self.number(a.data & keep ^ flip)
        base, kept, flipped = self.unmasked(a)
        form = base, kept & keep, flipped & keep ^ flip
        if not form[1]:
            return self.number(form[2])
        if form[1:] == (ONES, 0):
            return base
        term = self.recognised(form, "mask", (keep, flip), (a,))
        self._masks[term] = form
        return term

    def unmasked(self, term: Term) -> tuple[Term, int, int]:
        return self._masks.get(term) or (term, ONES, 0)

    def logic(self, table: int, args: Args) -> Term:
        """Each bit is the row of `table` that the arguments' bits select, the first the highest."""
        args = tuple(map(self.plain, args))
        numbers = {arg: arg.data for arg in args if is_number(arg)}
        settled = {arg: bits for arg, bits in numbers.items() if bits in (0, ONES)}
        inputs = sorted(set(args) - settled.keys(), key=lambda arg: arg.serial)

        def result(values: Mapping[Term, int]) -> int:
            return _look_up(table, *map(values.__getitem__, args))

        def truth_table(order: list[Term]) -> int:
            columns = dict(zip(reversed(order), (0xAA, 0xCC, 0xF0), strict=False))
            return (
                result(dict.fromkeys(inputs, 0) | settled | columns) & (1 << (1 << len(order))) - 1
            )

        def matters(arg: Term) -> bool:
            others = [other for other in inputs if other is not arg]
            high, low = divmod(truth_table([arg, *others]), 1 << (1 << len(others)))
            return high != low

        read = [arg for arg in inputs if matters(arg)]
        unknown = [arg for arg in read if arg not in numbers]
        if len(unknown) > 1:
            own = truth_table(read)
            return _cancelled(own, read) or self.make("logic", own, tuple(read))
        values = dict.fromkeys(inputs, 0) | numbers
        low, high = result(values), result(values | dict.fromkeys(unknown, ONES))
        return self.mask(unknown[0], low ^ high, low) if unknown else self.number(low)

    def equals(self, a: Term, b: Term) -> Term:
        a, b = in_order(self.plain(a), self.plain(b))
        if a is b or is_number(a):
            return TRUE if a is b else FALSE
        if is_number(b) and a.kind == "choice" and all(map(is_number, a.args[1:])):
            return self.branch(a.args[0], self.equals(a.args[1], b), self.equals(a.args[2], b))
        return self.atom(self.make("equals", None, (a, b)))

    def less(self, signed: bool, a: Term, b: Term) -> Term:
        a, b, bias = self.plain(a), self.plain(b), SIGN * signed
        if a is b or (is_number(b) and b.data == bias):
            return FALSE
        if is_number(a) and is_number(b):
            return TRUE if a.data ^ bias < b.data ^ bias else FALSE
        return self.atom(self.make("less", signed, (a, b)))


def _cancelled(table: int, args: list[Term]) -> Term | None:
    """(x ^ y) ^ x is y, which is how two registers swap."""
    for inner, other in (args, args[::-1]) if (table, len(args)) == (_XOR, 2) else ():
        if (inner.kind, inner.data, len(inner.args)) == ("logic", _XOR, 2) and other in inner.args:
            return inner.args[inner.args[0] is other]
    return None


@lru_cache(maxsize=1 << 10)
def _look_up(table: int, *words: int) -> int:
    rows = [ONES * (table >> row & 1) for row in range(1 << len(words))]
    for word in reversed(words):
        rows = [no & ~word | yes & word for no, yes in zip(rows[::2], rows[1::2], strict=True)]
    return rows[0]

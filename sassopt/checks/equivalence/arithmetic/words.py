"""Registers as sums. A word of the kind `low` is the low 32 bits of the sum that it holds."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence

from sassopt.checks.equivalence.arithmetic.floors import WORD, Floors
from sassopt.checks.equivalence.arithmetic.linear import Interval, Linear
from sassopt.checks.equivalence.arithmetic.ranges import INTEGERS, Scope
from sassopt.checks.equivalence.integers import ONES, SIGN, is_number
from sassopt.checks.equivalence.terms import FALSE, TRUE, Args, Budget, Term
from sassopt.isa.float_mode import FloatMode

UNSIGNED, SIGNED = Interval(0, ONES), Interval(-SIGN, SIGN - 1)
_MAX_PARTS, _MAX_PRODUCTS, _MAX_DEGREE = 48, 8, 4  # beyond these, a word counts as an atom
_MAX_FIELDS = 3  # in a mask that is written as a sum
_MAX_NESTING = 2  # of the searches among the addends or arms of a word
_OR, _XOR = 0b1110, 0b0110


class Words(Floors):
    def __init__(self, budget: Budget, float_mode: FloatMode, by_quads: bool) -> None:
        super().__init__(budget, float_mode, by_quads)
        self.declared: dict[Term, Interval] = {}  # ranges of words; signed if they go below zero
        self._words: dict[Hashable, Term] = {}
        self._sums: dict[Term, Linear] = {}  # each equals its word modulo 2**32
        self._addends: dict[Term, Sequence[tuple[int, Term]]] = {}
        self._nesting = 0
        self._supposed: set[Scope] = set()
        self._open: set[tuple[Scope, Term]] = set()  # whose bits are being bounded

    def natural_range(self, word: Term) -> Interval:
        """Of a word that is not made of others."""
        return self.declared.get(word, UNSIGNED)

    @abstractmethod
    def rewritten(self, term: Term) -> Term:
        """The term, made anew with what the present scope knows."""

    def low(self, form: Linear) -> Term:
        residue = form.divided(WORD)[1]
        if not residue.parts:
            return self.number(residue.constant)
        if (word := self._words.get(residue.key)) is None:
            atom, k = residue.parts[0]
            is_alone = len(residue.parts) == 1 and k == 1 and not residue.constant
            if is_alone and atom.kind not in ("floor", "product"):
                word = atom.args[0] if atom.kind in INTEGERS else atom
            else:
                word = self.packed("low", form := form.multiples(WORD)[1])
                is_small = len(form.parts) <= _MAX_PARTS and _products(form) <= _MAX_PRODUCTS
                self._sums[word] = form if is_small else self.atomic(word)
            self._words[residue.key] = word
        return word

    def form(self, word: Term) -> Linear:
        """A sum whose low 32 bits are the word."""
        if (found := self._sums.get(word)) is None:
            if is_number(word := self.plain(word)):
                found = Linear((), (word.data ^ SIGN) - SIGN)
            else:
                found = self.atomic(word, True) if self._is_signed(word) else Linear.of(word)
            self._sums[word] = found
        return found

    def _is_signed(self, word: Term) -> bool:
        """Whether its value is taken as signed, which keeps the range of small negative ones."""
        if word.kind != "choice":
            return self.natural_range(word).low < 0
        with self.anywhere():
            if _may_clamp(word) and (known := self._arms(word, True)).span < SIGN:
                return known.low < 0
            yes, no = (self.bounds(self.form(arm)) for arm in word.args[1:])
        return yes.hull(no).low < 0 and yes.hull(no).hull(SIGNED) == SIGNED

    def value(self, word: Term, signed: bool = False) -> Linear:
        """The integer that a word stands for."""
        if (found := self.scope.views.get((word, signed))) is None:
            form, bias = self.form(word), SIGN * signed
            is_sum = word in self._addends and not _products(form)
            if is_sum and self.window(form + bias, WORD) is None:
                self._try_addends(word, bias)
            found = form - self.floor(form + bias, WORD) * WORD
            self.scope.views[word, signed] = found
            if word.kind == "choice" and len(found.parts) > 1:  # as a signed minimum of any word
                self.noted(found, self._arms(word, signed))
        return found

    def _try_addends(self, word: Term, bias: int) -> None:
        """A sum of words that cannot overflow wraps just as they do. `floor` remembers that."""
        if self._nesting < _MAX_NESTING:
            self._nesting += 1
            try:
                for signed in (False, True):
                    values = [(k, self.value(w, signed)) for k, w in self._addends[word]]
                    if self.window(total := self.total(values) + bias, WORD) is not None:
                        self.floor(total, WORD)
            finally:
                self._nesting -= 1

    def total(self, terms: Sequence[tuple[int, Linear]]) -> Linear:
        known = Interval(0, 0)
        for factor, form in terms:
            known = known.plus(self.bounds(form).scaled(factor))
        return self.noted(Linear.total(terms), known)

    def sum(self, addends: Sequence[tuple[int, Term]]) -> Term:
        """Of words, each with a factor."""
        addends = [(k, word) for k, word in addends if k and word is not self.zero]
        if len(addends) == 1 and addends[0][0] == 1:
            return addends[0][1]
        total = self.total([(k, self.form(word)) for k, word in addends])
        if any(abs(k) > 1 for k, _ in addends):
            total = total.divided(WORD)[1]
        word = self.low(total)
        if word.kind == "low" and all(w.serial < word.serial or is_number(w) for _, w in addends):
            self._addends.setdefault(word, addends)
        return word

    def product(self, a: Linear, b: Linear) -> Linear | None:
        """None if it is too large."""
        if len(a.parts) * len(b.parts) > _MAX_PARTS:
            return None
        terms = [(a.constant, Linear(b.parts)), (b.constant, a)]
        for x, j in a.parts:
            for y, k in b.parts:
                factors = sorted((*_factors(x), *_factors(y)), key=lambda atom: atom.serial)
                if len(factors) > _MAX_DEGREE:
                    return None
                terms.append((j * k, Linear.of(self.make("product", None, tuple(factors)))))
        return self.noted(Linear.total(terms), self.bounds(a).times(self.bounds(b)))

    def atomic(self, word: Term, signed: bool = False) -> Linear:
        """Its value, as one atom."""
        return Linear.of(self.make("signed" if signed else "unsigned", None, (word,)))

    def field(self, word: Term, start: int, stop: int) -> Linear:
        """The number in some of its bits."""
        shifted = self.floor(self.value(word) if stop == 32 else self.form(word), 1 << start)
        size = 1 << stop - start
        return self.noted(shifted - self.floor(shifted, size) * size, Interval(0, size - 1))

    def bitwise(self, table: int, args: Args) -> Term:
        """`logic`, with a sum in place of whatever is one."""
        word = self.logic(table, args)
        if word.kind == "mask":
            return self._masked(word)
        if word.kind == "logic" and len(word.args) == 2 and word.data in (_OR, _XOR):
            for coarse, fine in (word.args, word.args[::-1]):
                form = self.form(coarse).divided(WORD)[1]
                step = min(k & -k for k in (*[k for _, k in form.parts], form.constant or WORD))
                if step > 1 and self.bounds(self.value(fine)).high < step:
                    return self.sum(((1, coarse), (1, fine)))
        return word

    def _masked(self, word: Term) -> Term:
        base, keep, flip = self.unmasked(word)
        if (keep, flip) == (ONES, ONES):
            return self.sum(((-1, base), (1, self.number(-1))))
        edges = [bit for bit in range(33) if (keep ^ keep << 1) >> bit & 1]
        if keep & flip or len(edges) > 2 * _MAX_FIELDS:
            return word
        if base.kind in ("low", "choice") or self.natural_range(base) != UNSIGNED:
            return self.low(self._fields(base, edges) + flip)
        with self.anywhere():  # It stays a mask, since a vote may tell that it is zero.
            form = self._fields(base, edges) + flip
        if self._words.setdefault(form.divided(WORD)[1].key, word) is word:
            self._sums[word] = form
        return self.rewritten(self.low(form))

    def _fields(self, word: Term, edges: list[int]) -> Linear:
        fields = zip(edges[::2], edges[1::2], strict=True)
        return self.total([(1 << start, self.field(word, start, stop)) for start, stop in fields])

    def is_negative(self, word: Term) -> Term:
        """The sign of bitwise logic is that logic on the signs."""
        if word.kind == "mask":
            keep, flip = (bits >> 31 for bits in word.data)
            sign = self.is_negative(word.args[0]) if keep else FALSE
            return self.negation(sign) if flip else sign
        if word.kind != "logic":
            return self.negation(self.at_least(self.value(word, signed=True)))
        rows = [TRUE if word.data >> row & 1 else FALSE for row in range(1 << len(word.args))]
        for sign in map(self.is_negative, reversed(word.args)):
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [self.branch(sign, yes, no) for no, yes in pairs]
        return rows[0]

    def same(self, a: Term, b: Term) -> Term:
        """The condition that two words are equal."""
        a, b = self.plain(a), self.plain(b)
        if self.zero in (a, b) and (word := b if a is self.zero else a).kind in ("mask", "logic"):
            return self.equals(word, self.zero)
        difference = self.sum(((1, a), (-1, b)))
        form = self.form(difference).divided(WORD)[1]
        if form.parts and form.parts[-1][1] < 0:
            form *= -1
        low, high = self.bounds(form).unscaled(WORD)
        if low >= high:
            return self.is_nought(form - low * WORD) if low == high else FALSE
        return self.is_nought(self.value(self.low(form)))

    def own_range(self, atom: Term, effort: int) -> Interval:
        if atom.kind == "floor":
            return self.bounds(self.unpacked(atom), effort).floored(atom.data[0])
        if atom.kind == "product":
            found = Interval(1, 1)
            for factor in atom.args:
                found = found.times(self.bounds(Linear.of(factor)))
            return found
        word, signed = atom.args[0] if atom.kind in INTEGERS else atom, atom.kind == "signed"
        if word.kind == "choice":
            return self._arms(word, signed)
        if word.kind == "low":
            return _wrapped(self.bounds(self.unpacked(word), 0), signed)
        if word.kind in ("mask", "logic"):
            return _wrapped(self._bits_range(word), signed)
        return _wrapped(self.natural_range(word), signed)

    def _arms(self, word: Term, signed: bool) -> Interval:
        """Each arm is bounded where it is chosen. That is costly, so inner scopes inherit it."""
        ranges = (scope.choices.get((word, signed)) for scope in self.scope.since(None))
        if not (known := next(filter(None, ranges), None)):
            scope = next(s for s in self.scope.since(None) if s not in self._supposed)
            with self.anywhere(scope):
                known = scope.choices[word, signed] = self._chosen_arms(word, signed)
            if scope is self.scope:
                return known
        if self._nesting >= _MAX_NESTING:
            return known
        self._nesting += 1
        try:
            yes, no = (self.range_of(arm, signed) for arm in word.args[1:])
        finally:
            self._nesting -= 1
        return known.meet(yes.hull(no))

    def _chosen_arms(self, word: Term, signed: bool) -> Interval:
        condition, scope, outer, found = word.args[0], self.scope, self._supposed, []
        for arm, side in ((word.args[1], condition), (word.args[2], self.negation(condition))):
            is_cheap = arm.kind != "choice" or _may_clamp(word) or _may_clamp(arm)
            helps = is_cheap and self.support(arm) & self.support(side)
            with self.assuming(side if helps else TRUE):
                self._supposed = outer | set(self.scope.since(scope))
                try:
                    found.append(self.range_of(arm, signed))
                finally:
                    self._supposed = outer
        return found[0].hull(found[1])

    def range_of(self, word: Term, signed: bool) -> Interval:
        if word.kind == "low" and _products(self.unpacked(word)):  # whose wraps seldom settle
            return _wrapped(self.bounds(self.unpacked(word), 0), signed)
        return self.bounds(self.value(word, signed)).meet(SIGNED if signed else UNSIGNED)

    def _bits_range(self, word: Term) -> Interval:
        if (key := (self.scope, word)) in self._open:  # A compare may tie it to its own arguments.
            return UNSIGNED
        self._open.add(key)
        try:
            highs = [self.range_of(arg, signed=False).high for arg in word.args]
        finally:
            self._open.remove(key)
        ones = (1 << max(highs).bit_length()) - 1
        if word.kind == "mask":
            keep, flip = word.data
            return Interval(flip & ~(ones & keep), ones & keep | flip)
        if word.data == 1 << (1 << len(word.args)) - 1:  # an AND
            return Interval(0, min(highs))
        return UNSIGNED if word.data & 1 else Interval(0, ones)


def _may_clamp(word: Term) -> bool:
    """Whether it may be a second bound, as in max(min(x, 9), -9)."""
    return word.kind == "choice" and {arm.kind for arm in word.args[1:]} == {"number", "choice"}


def _factors(atom: Term) -> Args:
    return atom.args if atom.kind == "product" else (atom,)


def _products(form: Linear) -> int:
    return sum(atom.kind == "product" for atom, _ in form.parts)


def _wrapped(known: Interval, signed: bool) -> Interval:
    low, high = known.scaled(1, SIGN * signed).floored(WORD)
    return known.scaled(1, -low * WORD) if low == high else SIGNED if signed else UNSIGNED

"""Quotients by constants, and compares, each in one form. Every rewrite here is exact."""

from collections.abc import Hashable, Iterator
from math import gcd

from sassopt.checks.equivalence.arithmetic.linear import Interval, Linear, primitive
from sassopt.checks.equivalence.arithmetic.ranges import INTEGERS, Ranges
from sassopt.checks.equivalence.terms import FALSE, TRUE, Budget, Term
from sassopt.isa.float_mode import FloatMode

WORD = 1 << 32
_HIGH_BITS = 1 << 24


class Floors(Ranges):
    def __init__(self, budget: Budget, float_mode: FloatMode, by_quads: bool) -> None:
        super().__init__(budget, float_mode, by_quads)
        self._quotients: dict[Hashable, Linear] = {}  # of each residue by its divisor

    def floor(self, form: Linear, divisor: int) -> Linear:
        """The quotient, rounded down.

        Sums that differ by multiples of the divisor get the same atoms, which is what makes the
        carry out of a low word cancel against the high word.
        """
        whole, residue = form.divided(divisor)
        if not residue.parts:
            return whole
        key = *residue.key, divisor
        if (found := self.scope.floors.get(key)) is None:
            self.budget.spend(4)
            found = self.scope.floors[key] = self._new_floor(form, divisor) - whole
        return self.noted(found + whole, self.bounds(form, 0).floored(divisor))

    def _new_floor(self, form: Linear, divisor: int) -> Linear:
        multiples, rest = form.multiples(divisor)
        for whole in (Linear(), multiples, *self._wholes(form, divisor)):
            if (window := self.window(form - whole * divisor, divisor)) is not None:
                return whole + window
        if quotient := self.estimated_quotient(form, divisor):
            return quotient
        if simpler := self._without_magic(form, divisor) or self._merged(form, rest, divisor):
            return self.floor(*simpler)
        coarse, step = self._coarsened(rest, divisor)
        if step > 1:
            return multiples + self.floor(coarse, divisor // step)
        if sign := self._as_sign(rest, divisor):
            return multiples + sign
        if divisor == WORD // 2 and self.bounds(form, 0).span < WORD:
            # A word's sign. By Hermite's identity it is two wraps, which cancel against others.
            return multiples + self.floor(rest, WORD) + self.floor(rest + divisor, WORD)
        return multiples + self._floor_atom(rest, divisor)

    def _as_sign(self, form: Linear, divisor: int) -> Linear | None:
        """If the sum stays near one multiple, so that every shift of it gives the same atom."""
        if divisor < _HIGH_BITS or divisor == WORD:
            return None
        with self.anywhere():
            known = self.bounds(form, 0)
        if 2 * known.span >= min(divisor, WORD) or not known.floored(divisor).span:
            return None
        above = known.high // divisor
        sign = self._floor_atom(form := form - above * divisor, WORD)
        rest = form - sign * divisor  # It is a floor over this divisor too, which bounds the rest.
        side = 1 if rest.parts[-1][1] > 0 else -1
        row = Interval(0, divisor - 1).scaled(side, -side * rest.constant)
        self.sign_rows.setdefault(rest.parts[-1][0], {})[(rest * side).parts] = row
        return sign + above

    def _wholes(self, form: Linear, divisor: int) -> Iterator[Linear]:
        """Multiples of the divisor without which a sum may be small, as a remainder is."""
        whole, residue = form.divided(divisor)
        yield whole
        for atom, k in residue.parts:
            if atom.kind == "floor" and not k % atom.data[0]:
                remainder = self.unpacked(atom) - Linear.of(atom) * atom.data[0]
                yield (form + remainder * (k // atom.data[0])).divided(divisor)[0]

    def estimated_quotient(self, form: Linear, divisor: int) -> Linear | None:
        return None

    def _floor_atom(self, form: Linear, divisor: int) -> Linear:
        whole, residue = form.divided(divisor)
        if (found := self._quotients.get((*residue.key, divisor))) is None:
            atom = Linear.of(self.packed("floor", form, divisor))
            found = self._quotients[*residue.key, divisor] = atom - whole
            # floor((m - 1 - n) / m) = -floor(n / m)
            mirrored, residue = (form * -1 + (divisor - 1)).divided(divisor)
            self._quotients.setdefault((*residue.key, divisor), atom * -1 - mirrored)
        return found + whole

    def _without_magic(self, form: Linear, divisor: int) -> tuple[Linear, int] | None:
        """Finds the division that a product with a magic number stands for.

        If d * n - m * x lies in [0, m), then floor(n / m) = floor(x / d).
        """
        factor, parts = primitive(form.parts)
        known = self.bounds(Linear(parts))
        for p, d in _convergents(factor, divisor):
            error = known.scaled(d * factor - divisor * p, d * form.constant).floored(divisor)
            if not error.span:
                return Linear(parts) * p + error.low, d
        # A product that was put together from pieces may no longer show its factor.
        atom, k = min(form.parts, key=lambda part: abs(part[1]))
        span = self.bounds(Linear.of(atom)).span
        for p, d in _convergents(k, divisor) if divisor >= WORD and abs(k) > abs(factor) else ():
            if p and abs(d * k - divisor * p) * span < divisor:
                near, excess = (form * d).divided(divisor)
                if (window := self.window(excess, divisor)) is not None:
                    return near + window, d
        return None

    def _merged(self, form: Linear, rest: Linear, divisor: int) -> tuple[Linear, int] | None:
        """floor((floor(n / a) + k) / b) = floor((n + a * k) / (a * b))."""
        floors = [part for part in rest.parts if part[0].kind == "floor"]
        if not floors or abs(floors[-1][1]) != 1:
            return None
        atom, sign = floors[-1]
        inner, size = self.unpacked(atom), atom.data[0]
        if sign < 0:
            if self.support(atom) & self.support_of((rest + Linear.of(atom)).parts):
                return None  # as in (x - t) / 2 + t, where it will merge once t is added
            inner = inner * -1 + (size - 1)
        return inner + (form - Linear.of(atom) * sign) * size, size * divisor

    def _coarsened(self, form: Linear, divisor: int) -> tuple[Linear, int]:
        """A sum x and a step that divides `divisor`, such that x = floor(form / step).

        So (256 * block + thread) / 512 is block / 2.
        """
        step = divisor
        for _, k in sorted(form.parts, key=lambda part: -abs(part[1])):
            if step != (step := gcd(step, k)) and step > 1:
                coarse, fine = form.multiples(step)
                if (window := self.window(fine, step)) is not None:
                    return coarse + window, step
        return form, 1

    def at_least(self, form: Linear) -> Term:
        """The condition that a sum is zero or more."""
        for effort in (0, None):
            known = self.bounds(form) if effort is None else self.bounds(form, effort)
            if known.low >= 0 or known.high < 0:
                return TRUE if known.low >= 0 else FALSE
        if form.parts[-1][1] < 0:
            return self.negation(self.at_least(form * -1 - 1))
        coarse, step = self._coarsened(form, 0)
        if step > 1:
            return self.at_least(coarse)
        if smaller := self._without_odd_part(form):
            return self.at_least(smaller)
        for atom, k in reversed(form.parts):
            if atom.kind == "floor" and (k == 1 or (k == -1 and atom.data[0] < WORD)):
                rest, divisor = form - Linear.of(atom) * k, atom.data[0]
                slack = divisor - 1 if k < 0 else 0
                return self.at_least(self.unpacked(atom) * k + rest * divisor + slack)
        (atom, k), rest = form.parts[-1], Linear(form.parts[:-1], form.constant)
        if self._is_sign(atom):  # so that an unsigned compare is seen to test the sign too
            low, high = self.bounds(Linear.of(atom))
            outcomes = self.at_least(rest + k * high), self.at_least(rest + k * low)
            return self.branch(self.at_least(Linear.of(atom) - high), *outcomes)
        if not rest.parts and form.constant == -1 and atom.kind not in INTEGERS:
            return self.negation(self.decided(self.make("equals", None, (atom, self.zero))))
        return self.decided(self.packed("at least", form))

    def _without_odd_part(self, form: Linear) -> Linear | None:
        """The floor over what all factors but one share, as of 2 * x - 129 * bit."""
        for odd, _ in form.parts if form.parts[1:] else ():
            step = gcd(*[k for atom, k in form.parts if atom is not odd])
            if step > 1 and self.bounds(Linear.of(odd)).span < step:
                whole, rest = form.divided(step)
                if (window := self.window(rest, step)) is not None:
                    return whole + window
        return None

    def _is_sign(self, atom: Term) -> bool:
        is_wrap = atom.kind == "floor" and atom.data[0] >= WORD
        known = self.bounds(self.unpacked(atom)) if is_wrap else Interval(0, WORD)
        return known.span < WORD // 2 and self.bounds(Linear.of(atom)).span == 1

    def decided(self, atom: Term) -> Term:
        holds = self.scope.outcomes.get(atom)
        return self.atom(atom) if holds is None else TRUE if holds else FALSE

    def is_nought(self, form: Linear) -> Term:
        return self.both(self.at_least(form), self.at_least(form * -1))


def _convergents(numerator: int, denominator: int) -> Iterator[tuple[int, int]]:
    """The best fractions near this one that have a lesser denominator, from the simplest on."""
    (p, d), (older_p, older_d), limit = (1, 0), (0, 1), denominator
    while denominator:
        whole, rest = divmod(numerator, denominator)
        (p, d), (older_p, older_d) = (whole * p + older_p, whole * d + older_d), (p, d)
        if d < limit:
            yield p, d
        numerator, denominator = denominator, rest

"""Exact integers as linear sums of atoms, each with an interval.

An atom is an unknown word, a product of two sums, or the floor of a sum over a constant. Wrapping
is spelled out with floors, so a carry cancels against the word that lost it, and a quotient against
its remainder. Equal sums have equal terms, as far as the rules here find.
"""

import math
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

WORD = 1 << 32
_HIGH_BITS = 1 << 24  # the floor over this or more is as a rule a carry, or a high word
_BEYOND = 1 << 200  # the floor over this is a number's sign
Terms = tuple[tuple[int, int], ...]  # atoms and their factors, the newest atom first


class Sum(NamedTuple):
    terms: Terms
    constant: int
    low: int
    high: int

    @property
    def is_constant(self) -> bool:
        return not self.terms

    def is_within(self, low: int, stop: int) -> bool:
        return low <= self.low and self.high < stop


class Bound(NamedTuple):
    """What a branch has shown of some terms."""

    terms: Terms
    low: int
    high: int


Bounds = frozenset[Bound]


class Division(NamedTuple):
    is_quotient: bool  # or else the remainder
    dividend: Sum
    divisor: int
    bounds: Bounds  # under which that holds


def number(value: int) -> Sum:
    return Sum((), value, value, value)


def centred(value: int, modulus: int = WORD) -> int:
    return (value + modulus // 2) % modulus - modulus // 2


class Sums:
    def __init__(self) -> None:
        self.bounds: Bounds = frozenset()  # those that hold here; see `assume`
        self._bounded: dict[Terms, tuple[int, int]] = {}
        self._atoms: dict[Hashable, list[tuple[Sum, Bounds]]] = defaultdict(list)
        self._intervals: list[tuple[int, int]] = []  # of each atom
        self.keys: list[Hashable] = []  # what each atom stands for
        self.divisions: dict[Hashable, list[Division]] = defaultdict(list)  # by terms and constant
        self._floors: dict[int, tuple[Sum, int]] = {}  # what such an atom divides, and by what
        self._known_floors: dict[tuple[Sum, int, Bounds], Sum] = {}
        self._remainders: dict[Terms, tuple[int, int]] = {}  # intervals that the atoms do not show

    def atom(self, key: Hashable, low: int = 0, high: int = WORD - 1) -> Sum:
        if low == high:
            return number(low)
        for atom, bounds in self._atoms[key]:  # Its interval may rest on another path's compares.
            if bounds <= self.bounds or (atom.low <= low and high <= atom.high):
                return self.here(atom)
        atom = Sum(((len(self._intervals), 1),), 0, low, high)
        self._atoms[key].append((atom, self.bounds))
        self._intervals.append((low, high))
        self.keys.append(key)
        return atom

    def assume(self, bounds: Bounds) -> None:
        """What is made from now on is right only where these hold."""
        if bounds != self.bounds:
            self.bounds, self._bounded = bounds, {}
            for terms, low, high in bounds:
                least, most = self._bounded.get(terms, (low, high))
                self._bounded[terms] = max(low, least), min(high, most)

    def here(self, x: Sum) -> Sum:
        if not (ends := self._bounded.get(x.terms)):
            return x
        low, high = ends[0] + x.constant, ends[1] + x.constant
        return _narrowed(x, low, high) if low <= x.high and x.low <= high else x

    def add(self, *parts: Sum | tuple[int, Sum]) -> Sum:
        """Each part may have a factor."""
        factors, constant, low, high = dict[int, int](), 0, 0, 0
        for part in parts:
            factor, (terms, own, least, most) = (1, part) if isinstance(part, Sum) else part
            for atom, k in terms:
                factors[atom] = factors.get(atom, 0) + factor * k
            constant += factor * own
            low += factor * (least if factor > 0 else most)
            high += factor * (most if factor > 0 else least)
        return _narrowed(self._of(factors, constant), low, high) if factors else number(constant)

    def product(self, a: Sum, b: Sum) -> Sum:
        if a.is_constant or b.is_constant:
            return self.add((a.constant, b) if a.is_constant else (b.constant, a))
        ends = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
        return self.atom(frozenset((a[:2], b[:2])), min(ends), max(ends))

    def floor(self, x: Sum, divisor: int) -> Sum:
        if x.low // divisor == x.high // divisor:
            return number(x.low // divisor)
        if known := self._known_floors.get((x, divisor, self.bounds)):
            return known
        quotient = _narrowed(self._floor(x, divisor), x.low // divisor, x.high // divisor)
        self._known_floors[x, divisor, self.bounds] = quotient
        rest = self.add(x, (-divisor, quotient))
        self._remainders[rest.terms] = -rest.constant, divisor - 1 - rest.constant
        for is_quotient, result in ((True, quotient), (False, rest)):
            way, ways = Division(is_quotient, x, divisor, self.bounds), self.divisions[result[:2]]
            if not any(old[:3] == way[:3] and old.bounds <= self.bounds for old in ways):
                ways.append(way)
        return quotient

    def remainder(self, x: Sum, modulus: int) -> Sum:
        """From 0 up."""
        if x.is_within(0, modulus):
            return x
        return _narrowed(self.add(x, (-modulus, self.floor(x, modulus))), 0, modulus - 1)

    def read(self, x: Sum, is_signed: bool = False, modulus: int = WORD) -> Sum:
        """The number that a register means, if its bits are those of this one."""
        bias = modulus // 2 * is_signed
        if x.is_within(-bias, modulus - bias):
            return x
        return self.add(self.remainder(self.add(x, number(bias)), modulus), number(-bias))

    def wrapped(self, x: Sum, modulus: int = WORD) -> Sum:
        """The same bits, in the one spelling that has the smallest factors."""
        factors = {atom: centred(factor, modulus) for atom, factor in x.terms}
        if factors != dict(x.terms):
            x = self._of(factors, x.constant)
        shift = centred(x.constant, modulus) - x.constant
        return Sum(x.terms, x.constant + shift, x.low + shift, x.high + shift) if shift else x

    def _of(self, factors: dict[int, int], constant: int) -> Sum:
        terms = tuple(sorted([term for term in factors.items() if term[1]], reverse=True))
        low = high = 0
        for atom, k in terms:
            low += k * self._intervals[atom][k < 0]
            high += k * self._intervals[atom][k > 0]
        least, most = self._remainders.get(terms, (low, high))
        x = Sum(terms, constant, low + constant, high + constant)
        return self.here(_narrowed(x, least + constant, most + constant))

    def _floor(self, x: Sum, divisor: int) -> Sum:
        if x.is_within(-1, 1):  # It is a sign already.
            return x
        if smaller := self._simpler_fraction(x, divisor):
            return self.floor(*smaller)
        if x.is_within(-divisor, divisor):
            return self.atom((x[:2], _BEYOND), -1, 0)
        if divisor >= _HIGH_BITS and (x.high - x.low) * 2 < divisor:  # A carry is a sign, too.
            above = x.high // divisor
            return self.add(
                number(above), self.floor(self.add(x, number(-above * divisor)), divisor)
            )
        whole = {atom: k // divisor for atom, k in x.terms if not k % divisor}
        if whole or not 0 <= x.constant < divisor:
            # Not by subtraction, since the bounds may make a number of the part outside.
            outside = self._of(whole, x.constant // divisor)
            rest = self._of({a: k for a, k in x.terms if a not in whole}, x.constant % divisor)
            ends = x.low - divisor * outside.high, x.high - divisor * outside.low
            return self.add(outside, self.floor(_narrowed(rest, *ends), divisor))
        atom = self.atom((x[:2], divisor), x.low // divisor, x.high // divisor)
        self._floors[atom.terms[0][0]] = x, divisor
        return atom

    def _simpler_fraction(self, x: Sum, divisor: int) -> tuple[Sum, int] | None:
        """One with the same floor: cancelled, without an inner floor, or not a magic product."""
        common = math.gcd(*(k for _, k in x.terms))
        if (shared := math.gcd(common, divisor)) > 1:
            return self._over(x, shared), divisor // shared
        newest, factor = x.terms[0]
        if factor == 1 and newest in self._floors and divisor != WORD:
            inner, below = self._floors[newest]
            rest = self._of(dict(x.terms[1:]), x.constant)
            merged = _narrowed(
                self.add(inner, (below, rest)), x.low * below, (x.high + 1) * below - 1
            )
            return merged, divisor * below
        if common > 1 and not x.constant % common and x.low >= 0:
            plain, by = self._over(x, common), -(-divisor // common)
            if (common * by - divisor) * plain.high < divisor:
                return plain, by
        return None

    def _over(self, x: Sum, common: int) -> Sum:
        part = self._of({atom: k // common for atom, k in x.terms}, x.constant // common)
        return _narrowed(part, x.low // common, x.high // common)


def _narrowed(x: Sum, low: int, high: int) -> Sum:
    if low <= x.low < x.high <= high:
        return x
    low, high = max(low, x.low), min(high, x.high)
    return number(low) if low == high else Sum(x.terms, x.constant, low, high)

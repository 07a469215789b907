"""Random expressions as sums, against Python's integers at several points each."""

import random

import pytest

from sassopt.passes.specialize.division import magic_for
from sassopt.passes.specialize.sums import WORD, Bound, Sums, number

POINTS = 12
NUMBERS = 1, 2, 3, 4, 6, 7, 8, 12, 32, 100, 255, 256, 1000, 1 << 16, 1 << 31, WORD - 1, WORD
INTERVALS = (0, 1), (0, 31), (0, 1023), (5, 99), (-128, 127), (0, 2**31 - 2), (0, WORD - 1)


class Expressions:
    """Each is a sum and its values. They share parts, as that is where the rules apply."""

    def __init__(self, seed):
        self.rng, self.sums = random.Random(seed), Sums()
        self.known = [self.unknown(name) for name in "xyz"]

    def unknown(self, name):
        low, high = self.rng.choice(INTERVALS)
        ends = (self.rng.choice((low, high, self.rng.randint(low, high))) for _ in range(POINTS))
        return self.sums.atom(name, low, high), list(ends)

    def grow(self):
        rng, sums = self.rng, self.sums
        (x, xs), (y, ys) = rng.choice(self.known[-4:]), rng.choice(self.known)
        n, k, c = rng.choice(NUMBERS), *(rng.choice(NUMBERS) * rng.choice((1, -1)) for _ in "kc")
        magic, shift = magic_for(rng.choice((3, 7, 100)), rng.choice((1023, WORD - 1)))
        magic, below = magic + rng.choice((0, 0, 1, -1)), WORD << shift
        make, value = rng.choice(
            [
                (lambda: sums.add(x, y), lambda a, b: a + b),
                (lambda: sums.add(x, (k, y)), lambda a, b: a + k * b),
                (lambda: sums.add((k, x), number(c)), lambda a, _: k * a + c),
                (lambda: sums.product(x, y), lambda a, b: a * b),
                (lambda: sums.floor(x, n), lambda a, _: a // n),
                (lambda: sums.floor(sums.add((magic, x)), below), lambda a, _: a * magic // below),
                (lambda: sums.remainder(x, n), lambda a, _: a % n),
                (lambda: sums.read(x), lambda a, _: a % WORD),
                (lambda: sums.read(x, True), lambda a, _: (a + 2**31) % WORD - 2**31),
                (lambda: sums.read(sums.wrapped(x)), lambda a, _: a % WORD),
                (lambda: sums.read(sums.wrapped(x, 2**64), False, 2**64), lambda a, _: a % 2**64),
            ]
        )
        if max(-x.low, x.high, -y.low, y.high) < 1 << 66:  # a kernel's have 64 bits and a carry
            self.known.append((make(), list(map(value, xs, ys))))


def solved(known):
    """Yields what each sum comes to, where the sums before it have fixed all of its atoms."""
    atoms = {}
    for x, values in known:
        new = [(atom, factor) for atom, factor in x.terms if atom not in atoms]
        old = [(atoms[atom], factor) for atom, factor in x.terms if atom in atoms]
        rest = [x.constant + sum(k * own[at] for own, k in old) for at in range(POINTS)]
        if len(new) == 1:
            ((atom, factor),) = new
            atoms[atom] = [(a - b) // factor for a, b in zip(values, rest, strict=True)]
            rest = [b + factor * own for b, own in zip(rest, atoms[atom], strict=True)]
        if len(new) < 2:
            yield rest, values


@pytest.mark.parametrize("first", [0, 500])
def test_terms_and_intervals_hold_at_every_point(first):
    for seed in range(first, first + 500):
        expressions = Expressions(seed)
        for _ in range(14):
            expressions.grow()
        for x, values in expressions.known:
            assert x.low <= min(values) <= max(values) <= x.high, seed
        for found, values in solved(expressions.known):
            assert found == values, seed


def test_a_carry_cancels_against_the_word_that_lost_it():
    sums = Sums()
    total = sums.add(sums.atom("x"), sums.atom("y"))
    assert sums.add(sums.read(total), (WORD, sums.floor(total, WORD))) == total


def test_an_index_falls_into_the_parts_that_it_was_made_of():
    sums = Sums()
    row, column = sums.atom("row", 0, 99), sums.atom("column", 0, 63)
    index = sums.add((64, row), column)
    assert (sums.floor(index, 64), sums.remainder(index, 64)) == (row, column)


def test_floors_of_floors_and_magic_products_are_plain_quotients():
    sums = Sums()
    x = sums.atom("x")
    assert sums.floor(sums.floor(x, 6), 7) == sums.floor(x, 42)
    assert sums.floor(sums.add((0xAAAAAAAB, x)), 2 * WORD) == sums.floor(x, 3)
    assert sums.floor(sums.add((0x55555556, x)), WORD) != sums.floor(x, 3)  # wrong from 2^31 on


def test_a_floor_ends_where_a_compare_has_made_a_number_of_the_whole_part():
    sums = Sums()
    high, low = sums.atom("high", 0, 9), sums.atom("low", 0, 999)
    x = sums.add((10, high), (3, low))
    sums.assume(frozenset({Bound(high.terms, 4, 4)}))
    assert sums.floor(x, 10) == sums.add(number(4), sums.floor(sums.add((3, low)), 10))

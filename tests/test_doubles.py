"""Double precision and 64-bit arithmetic against fractions and Python's integers."""

import math
import random
import sys
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from sassopt.semantics import doubles, integers

MODES = ["", "RM", "RP", "RZ"]
MAX, INF, NAN = sys.float_info.max, math.inf, math.nan
SIZES = [5e-324, 1.5e-323, sys.float_info.min, 2**-53, 0.5, 1, 1 + 2**-52, 1 + 2**-27, 3, MAX]
EDGES = [*SIZES, *(-x for x in SIZES)]


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def bits(*values):
    return np.array(values, np.float64).view(np.uint64)


def rounded(exact, mode, kind=np.float64):
    """Picks between the two neighbours of an exact value."""
    if exact == 0:
        return -0.0 if mode == "RM" else 0.0
    size = abs(exact)
    below = kind(float(min(size, Fraction(MAX))))
    while Fraction(float(below)) > size:
        below = np.nextafter(below, kind(0))
    above = np.nextafter(below, kind(INF))
    low, high = Fraction(float(below)), Fraction(float(above)) if above < INF else 2**1024
    odd = below.tobytes()[0] & 1
    nearer = (size - low, odd) > (high - size, 0)
    up = size > low and {"": nearer, "RM": exact < 0, "RP": exact > 0, "RZ": False}[mode]
    return float(above if up else below) * (1 if exact > 0 else -1)


@pytest.mark.parametrize("mode", MODES)
def test_arithmetic_rounds_once(mode):
    rng, m = random.Random(0), {"round": mode}
    pairs = [(rng.uniform(-2, 2), rng.uniform(-2, 2)) for _ in range(200)]
    cases = [*product(EDGES, SIZES, EDGES), *((x, y, -x * y) for x, y in pairs)]
    a, b, c = (bits(*column) for column in zip(*cases, strict=True))
    exact = [list(map(Fraction, case)) for case in cases]
    for result, expected in (
        (doubles.multiply_add(m, a, b, c), (x * y + z for x, y, z in exact)),
        (doubles.multiply(m, a, b), (x * y for x, y, _ in exact)),
        (doubles.add(m, a, c), (x + z for x, _, z in exact)),
    ):
        assert result.tolist() == bits(*(rounded(value, mode) for value in expected)).tolist()


@pytest.mark.parametrize(
    ("mode", "sources", "expected"),
    [
        ("", (MAX, MAX, -INF), -INF),
        ("", (INF, 0.0, 1.0), NAN),
        ("RZ", (INF, 1.0, -INF), NAN),
        ("RZ", (INF, 1.0, 1.0), INF),
        ("", (0.0, -1.0, 0.0), 0.0),
        ("RM", (0.0, -1.0, 0.0), -0.0),
        ("RM", (0.0, 1.0, 0.0), 0.0),
        ("RP", (0.0, -1.0, -0.0), -0.0),
    ],
)
def test_zeros_and_infinities(mode, sources, expected):
    result = doubles.multiply_add({"round": mode}, *map(bits, sources))
    assert repr(result.view(np.float64).item()) == repr(expected)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("to", "kind"), [("F64", np.float64), ("", np.float32)])
def test_integers_round_once(mode, to, kind):
    numbers = [1, 2**24 + 1, 2**53 + 1, 2**53 + 3, 2**62 + 2**38 + 1, 2**63 - 1]
    for source, values in (("U64", [*numbers, 2**64 - 1]), ("S64", [-n for n in numbers])):
        words = np.array([value % 2**64 for value in values], np.uint64)
        result = doubles.from_integer({"to": to, "source": source, "round": mode}, words)
        assert result.view(kind).tolist() == [rounded(Fraction(v), mode, kind) for v in values]


@pytest.mark.parametrize(
    ("to", "low", "high"),
    [("U64", 0, 2**64), ("S64", -(2**63), 2**63), ("U32", 0, 2**32), ("", -(2**31), 2**31)],
)
def test_conversions_to_integers_saturate(to, low, high):
    values = [*EDGES, 2.5, -1.5, *(math.nextafter(x, y) for x in (low, high) for y in (0, x))]
    span = high - low
    for mode, whole in {"": round, "FLOOR": math.floor, "CEIL": math.ceil, "TRUNC": int}.items():
        result = doubles.to_integer({"to": to, "source": "F64", "round": mode}, bits(*values, NAN))
        expected = [min(max(whole(value), low), high - 1) % span for value in values]
        assert [word % span for word in result.tolist()] == [*expected, span // 2]


def test_a_wide_product_takes_and_gives_a_carry():
    words = [0, 1, 2**31, 2**32 - 1]
    cases = list(product(words, words, [0, 2**33 - 2, 2**64 - 1], [False, True]))
    columns = zip(zip(*cases, strict=True), ("u4", "u4", "u8", "?"), strict=True)
    sums, carries = integers.multiply_wide_carried(
        {"signed": "U32"}, *(np.array(column, kind) for column, kind in columns)
    )
    found = list(zip(carries.tolist(), sums.tolist(), strict=True))
    assert found == [divmod(a * b + c + p, 2**64) for a, b, c, p in cases]


def test_extending_low_bits():
    a, counts = np.array([0x80000085], np.uint32), np.array([0, 3, 4, 8, 32, 99], np.uint32)
    top = 0x80000085 - 2**32
    assert integers.extend({"signed": ""}, a, counts).tolist() == [0, -3, 5, -123, top, top]
    assert integers.extend({"signed": "U32"}, a, counts).tolist()[:5] == [0, 5, 5, 0x85, a[0]]

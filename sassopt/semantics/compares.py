"""Comparisons, minima and maxima of whole registers."""

from collections.abc import Callable, Mapping

import numpy as np

from sassopt.semantics import floats
from sassopt.semantics.floats import Array, Modifiers, select
from sassopt.semantics.integers import Results, as_wide_as
from sassopt.semantics.sources import FALSE, TRUE, Sources

# A name that ends in U also holds where either side is a NaN.
COMPARES: Mapping[str, Callable[[Array, Array], Array]] = {
    "F": lambda x, y: FALSE,
    "LT": np.less,
    "EQ": np.equal,
    "LE": np.less_equal,
    "GT": np.greater,
    "NE": lambda x, y: (x < y) | (x > y) if x.dtype.kind == "f" else x != y,
    "GE": np.greater_equal,
    "NUM": lambda x, y: (x <= y) | (x > y),
    "NAN": lambda x, y: ~((x <= y) | (x > y)),
    "LTU": lambda x, y: ~(x >= y),
    "EQU": lambda x, y: ~((x < y) | (x > y)),
    "LEU": lambda x, y: ~(x > y),
    "GTU": lambda x, y: ~(x <= y),
    "NEU": np.not_equal,
    "GEU": lambda x, y: ~(x < y),
    "T": lambda x, y: TRUE,
}
_COMBINE = {"AND": np.bitwise_and, "OR": np.bitwise_or, "XOR": np.bitwise_xor}
_ONE = np.uint32(0x3F800000)


def combined(m: Modifiers, result: Array, p: Array) -> Array:
    return result if p is TRUE and m["combine"] == "AND" else _COMBINE[m["combine"]](result, p)


def _both_ways(s: Sources, m: Modifiers, result: Array, p: Array) -> Results:
    first = combined(m, result, p)
    return (first, combined(m, ~result, p)) if s.keeps("pe") else (first,)


def _numbers(kind: str, a: Array, b: Array) -> tuple[Array, Array]:
    dtype = floats.integer_type(kind)
    return a.view(dtype), as_wide_as(a, b).view(dtype)


def of_integers(
    s: Sources, m: Modifiers, a: Array, b: Array, p: Array, low: Array | None
) -> Results:
    x, y = _numbers(m["signed"], a, b)
    result = COMPARES[m["compare"]](x, y)
    if low is not None and m["compare"] not in ("F", "T"):
        result = result ^ ((x == y) & (result ^ low))  # where the high words tie, the low decide
    return _both_ways(s, m, result, p)


def of_singles(s: Sources, m: Modifiers, a: Array, b: Array, p: Array) -> Results:
    return _both_ways(s, m, COMPARES[m["compare"]](floats.single(a, m), floats.single(b, m)), p)


def as_single(s: Sources, m: Modifiers, a: Array, b: Array, p: Array) -> Array:
    return np.asarray(of_singles(s, m, a, b, p)[0].astype(np.uint32) * _ONE)


def of_doubles(s: Sources, m: Modifiers, a: Array, c: Array, p: Array) -> Results:
    """.MIN and .MAX tell whether `a` is that extreme, and whether both are NaNs."""
    x, y, name = a.view(np.float64), c.view(np.float64), m["compare"]
    if name in COMPARES:
        return _both_ways(s, m, COMPARES[name](x, y), p)
    first = first_wins(x, y, TRUE if name == "MIN" else FALSE)
    return combined(m, first, p), combined(m, np.isnan(x) & np.isnan(y), p)


def extreme(x: Array, y: Array, least: Array) -> Array:
    """Of integers: the minimum where `least` holds, and else the maximum."""
    if least.size == 1:
        return np.asarray((np.minimum if least.item() else np.maximum)(x, y))
    return select((x < y) == least, x, y)


def integer_extreme(m: Modifiers, a: Array, b: Array, p: Array) -> Array:
    return extreme(*_numbers(m.get("signed") or m.get("size", ""), a, b), p).view(a.dtype)


def first_wins(x: Array, y: Array, least: Array) -> Array:
    """Whether `x` is the extreme of two floats. A NaN loses to a number, and -0 is below +0."""
    i, j = x.view(f"i{x.itemsize}"), y.view(f"i{x.itemsize}")
    smaller = (i < j) ^ ((i & j) < 0)  # of two negative floats, the bits sort the other way
    wins = smaller if least is TRUE else ~smaller if least is FALSE else smaller == least
    if np.count_nonzero(y_is_nan := np.isnan(y)):
        wins = wins | y_is_nan
    if np.count_nonzero(x_is_nan := np.isnan(x)):
        wins = wins & ~x_is_nan
    return np.asarray(wins)


def float_extreme(m: Modifiers, x: Array, y: Array, least: Array) -> Array:
    """With .NAN, a NaN wins."""
    kind = f"u{x.itemsize}"
    result = select(first_wins(x, y, least), x.view(kind), y.view(kind)).view(x.dtype)
    return np.where(np.isnan(x) | np.isnan(y), np.nan, result) if m.get("nan") else result


def single_extreme(
    s: Sources, m: Modifiers, a: Array, b: Array, c: Array | None, p: Array
) -> Array:
    result = float_extreme(m, floats.single(a, m), floats.single(b, m), p)
    if c is not None:
        result = float_extreme(m, result, floats.single(c, m), p)
    if m.get("xorsign"):
        result = np.copysign(result, (s.plain("a") ^ s.plain("b")).view(np.float32))
    return floats.rounded(result, {})

"""Single precision, on arrays of bits. Each operation rounds once, as the hardware does."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Modifiers = Mapping[str, str]

NAN = np.uint32(0x7FFFFFFF)  # the only NaN that arithmetic produces
SIGN = np.uint32(0x80000000)
_EXPONENT = np.uint32(0x7F800000)

TO_INTEGER: Mapping[str, Callable[[Array], Array]] = {
    "": np.rint,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "TRUNC": np.trunc,
}
_FUNCTIONS: Mapping[str, Callable[[Array], Array]] = {
    "COS": lambda turns: np.cos(2 * np.pi * turns),
    "SIN": lambda turns: np.sin(2 * np.pi * turns),
    "EX2": np.exp2,
    "LG2": np.log2,
    "RCP": np.reciprocal,
    "RSQ": lambda x: 1 / np.sqrt(x),
    "SQRT": np.sqrt,
    "TANH": np.tanh,
}
_SCALES = {"D8": 1 / 8, "D4": 1 / 4, "D2": 1 / 2, "": 1, "M2": 2, "M4": 4, "M8": 8}
# Whether each compare holds when a < b, a == b, a > b, and when either is a NaN.
_COMPARES = {
    "F": "", "LT": "<", "EQ": "=", "LE": "<=", "GT": ">", "NE": "<>", "GE": ">=", "NUM": "<=>",
    "NAN": "?", "LTU": "<?", "EQU": "=?", "LEU": "<=?", "GTU": ">?", "NEU": "<>?", "GEU": ">=?",
    "T": "<=>?",
}  # fmt: skip


def flushed(bits: Array) -> Array:
    return np.where(bits & _EXPONENT, bits, bits & SIGN)


def widened(bits: Array, modifiers: Modifiers) -> Array:
    """A source as a double, which holds any product of two singles exactly."""
    return (flushed(bits) if modifiers.get("flush") else bits).view(np.float32).astype(np.float64)


def rounded(value: Array, modifiers: Modifiers) -> Array:
    """The bits of a double, rounded, flushed and saturated as the modifiers say."""
    result = value.astype(np.float32)
    if mode := modifiers.get("round"):
        toward = {"RM": -np.inf, "RP": np.inf, "RZ": 0}[mode]
        overshot = {"RM": result > value, "RP": result < value, "RZ": abs(result) > abs(value)}[
            mode
        ]
        result = np.where(overshot, np.nextafter(result, np.float32(toward)), result)
    if modifiers.get("sat"):
        result = np.where(result > 0, np.minimum(result, np.float32(1)), np.float32(0))
    bits = np.where(np.isnan(result), NAN, result.view(np.uint32))
    return flushed(bits) if modifiers.get("flush") else bits


def _sum(x: Array, y: Array, modifiers: Modifiers) -> Array:
    """x + y, rounded to odd in double precision, so that rounding it again is rounding once."""
    total = -(-x - y) if modifiers["round"] == "RM" else x + y  # an exact zero takes that sign
    part = total - x
    error = (x - (total - part)) + (y - part)
    even_and_inexact = (abs(error) > 0) & (total.view(np.int64) & 1 == 0)
    if even_and_inexact.any():
        total = np.where(even_and_inexact, np.nextafter(total, error * np.inf), total)
    return rounded(total, modifiers)


def add(m: Modifiers, a: Array, b: Array) -> Array:
    return _sum(widened(a, m), widened(b, m), m)


def multiply(m: Modifiers, a: Array, b: Array) -> Array:
    return rounded(widened(a, m) * widened(b, m) * _SCALES[m["scale"]], m)


def multiply_add(m: Modifiers, a: Array, b: Array, c: Array) -> Array:
    return _sum(widened(a, m) * widened(b, m), widened(c, m), m)


def min_or_max(m: Modifiers, a: Array, b: Array, p: Array) -> Array:
    """The minimum where `p` holds. A NaN loses to a number, and -0 is less than +0."""
    x, y = widened(a, m), widened(b, m)
    smaller = (x < y) | ((x == y) & np.signbit(x))
    return rounded(np.where(np.isnan(y) | (~np.isnan(x) & (smaller == p)), x, y), m)


def compare(m: Modifiers, a: Array, b: Array) -> Array:
    return holds_or_unordered(m["compare"], widened(a, m), widened(b, m))


def holds_or_unordered(name: str, x: Array, y: Array) -> Array:
    return np.asarray(holds(name, x, y) | ("?" in _COMPARES[name]) & (np.isnan(x) | np.isnan(y)))


def holds(name: str, x: Array, y: Array) -> Array:
    """An ordered compare, of floats or of integers."""
    wanted = _COMPARES[name]
    return np.asarray(
        (x < y) & ("<" in wanted) | (x == y) & ("=" in wanted) | (x > y) & (">" in wanted)
    )


def function(m: Modifiers, b: Array) -> Array:
    """MUFU, correctly rounded. The hardware's result may differ from it by a few ulp."""
    flush = {} if m["function"] == "TANH" else {"flush": "FTZ"}
    return rounded(_FUNCTIONS[m["function"]](widened(b, flush)), flush)


def needs_slow_division(a: Array, b: Array) -> Array:
    """FCHK. Its exact bounds are not published. These are wide: the slow path is always right."""
    x, y = ((bits >> 23 & 0xFF).astype(np.int32) - 127 for bits in (a, b))
    return np.asarray((abs(x) > 100) | (abs(y) > 100) | (abs(x - y) > 100))


def to_integral(m: Modifiers, b: Array) -> Array:
    return rounded(TO_INTEGER[m["round"]](widened(b, m)), {})


def to_integer(m: Modifiers, b: Array) -> Array:
    """Saturates, and turns a NaN into zero."""
    low, high = (0, 2**32 - 1) if m["signed"] == "U32" else (-(2**31), 2**31 - 1)
    value = np.clip(TO_INTEGER[m["round"]](widened(b, m)), low, high)
    return np.where(np.isnan(value), 0, value).astype(np.int64).astype(np.uint32)


def integer_type(name: str) -> np.dtype[Any]:
    """For a modifier such as U16. Without one, an integer is S32."""
    name = name or "S32"
    return np.dtype(f"{'u' if name[0] == 'U' else 'i'}{int(name[1:]) // 8}")


def from_integer(m: Modifiers, b: Array) -> Array:
    return rounded(b.astype(integer_type(m.get("narrow") or m["signed"])).astype(np.float64), m)


def half_constants(high: Array, low: Array) -> Array:
    """-0 * 0 + each half: the half itself, with any NaN made canonical."""
    high, low = (np.where(half & 0x7FFF > 0x7C00, 0x7FFF, half) for half in (high, low))
    return np.asarray(high << 16 | low, np.uint32)

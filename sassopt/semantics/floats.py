"""Single precision, on arrays of bits. Each operation rounds once, as the hardware does.

Callers silence NumPy's floating-point warnings. Rare cases cost only a test unless they are there.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Modifiers = Mapping[str, str]

NAN = np.uint32(0x7FFFFFFF)  # the only NaN that arithmetic produces
SIGN = np.uint32(0x80000000)
LEAST_NORMAL = 0x00800000
_EXPONENT = np.uint32(0x7F800000)
_ZERO, _LEAST_NORMAL_VALUE = np.float32(0), np.float32(2.0**-126)
_DROPPED_BITS, _TIE = np.uint32(2**29 - 1), np.uint32(2**28)  # of a double that becomes a single

FUNCTIONS: Mapping[str, Callable[[Array], Array]] = {
    "COS": lambda turns: np.cos(_radians(turns)),
    "SIN": lambda turns: np.sin(_radians(turns)),
    "EX2": np.exp2,
    "LG2": np.log2,
    "RCP": lambda x: 1 / x,
    "RSQ": lambda x: 1 / np.sqrt(x),
    "SQRT": np.sqrt,
    "TANH": np.tanh,
}
_SCALES = {"D8": 1 / 8, "D4": 1 / 4, "D2": 1 / 2, "": 1, "M2": 2, "M4": 4, "M8": 8}


def select(mask: Array, chosen: Array, other: Array) -> Array:
    """`np.where` on integers or truths, without the branches that a scattered mask makes slow."""
    if mask.size == 1:
        return chosen if mask.item() else other
    return np.asarray(other ^ (chosen ^ other) * mask)


def integer_type(name: str) -> np.dtype[Any]:
    """For a modifier such as U16. Without one, an integer is S32."""
    name = name or "S32"
    return np.dtype(f"{'u' if name[0] == 'U' else 'i'}{int(name[1:]) // 8}")


def is_signed(m: Modifiers) -> bool:
    """The modifier `signed` is U32 for an unsigned integer, and mostly absent for a signed one."""
    return m["signed"] != "U32"


def flushes(m: Modifiers) -> bool:
    return bool(m.get("flush") or m.get("zeros"))


def _is_ordinary(value: Array) -> bool:
    """Whether each single is zero, or too large for a flush to matter, and so not a NaN."""
    count = np.count_nonzero(abs(value) > _LEAST_NORMAL_VALUE)
    return bool(count == value.size or count + np.count_nonzero(value == _ZERO) == value.size)


def flushed(bits: Array) -> Array:
    if _is_ordinary(bits.view(np.float32)):
        return bits
    return select((bits & _EXPONENT) == 0, bits & SIGN, bits)


def single(bits: Array, m: Modifiers) -> Array:
    return (flushed(bits) if flushes(m) else bits).view(np.float32)


def widened(bits: Array, m: Modifiers) -> Array:
    """A source as a double, which holds any product of two singles exactly."""
    return single(bits, m).astype(np.float64)


def saturated(value: Array) -> Array:
    """Within [+0, 1]. A NaN becomes zero."""
    bits = np.minimum(value, 1).view(f"u{value.itemsize}") * (value > 0)
    return np.asarray(bits.view(value.dtype))


def two_sum(x: Array, y: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what rounding lost (Knuth)."""
    total = x + y
    part = total - x
    return total, (x - (total - part)) + (y - part)


def redirected(nearest: Array, error: Array, mode: str) -> Array:
    """Turns a value rounded to nearest, which fell short by `error`, into one rounded by `mode`."""
    bits, negative = nearest.view(f"i{nearest.itemsize}"), np.signbit(nearest)
    if mode == "RZ":
        bits = bits - (((error > 0) & negative) | ((error < 0) & ~negative))
    elif mode == "RP":
        bits = bits + (error > 0) * (1 - 2 * negative.view(np.int8))
    else:
        bits = bits - (error < 0) * (1 - 2 * negative.view(np.int8))
    return np.asarray(bits.view(nearest.dtype))


def odd_sum(x: Array, y: Array, mode: str = "") -> Array:
    """The sum of doubles, rounded to odd, so that rounding it to fewer bits is rounding once."""
    if mode == "RM":  # an exact zero takes that sign
        return -odd_sum(-x, -y)
    total, error = two_sum(x, y)
    inexact = abs(error) > 0
    if not np.count_nonzero(inexact):
        return total
    overshot = inexact & (np.signbit(error) ^ np.signbit(total))
    return np.asarray(((total.view(np.int64) - overshot) | inexact).view(np.float64))


def rounded(value: Array, m: Modifiers) -> Array:
    """The bits of a float, rounded, saturated and flushed as the modifiers say."""
    result = value.astype(np.float32, copy=False)
    if mode := m.get("round"):
        result = redirected(result, value - result, mode)
    if m.get("sat"):
        result = saturated(result)
    bits, invalid = result.view(np.uint32), np.isnan(result)
    if np.count_nonzero(invalid):
        bits = select(invalid, np.array([NAN]), bits)
    return flushed(bits) if flushes(m) else bits


def add(m: Modifiers, a: Array, b: Array) -> Array:
    if m["round"]:
        return rounded(odd_sum(widened(a, m), widened(b, m), m["round"]), m)
    return rounded(single(a, m) + single(b, m), m)


def _product(m: Modifiers, a: Array, b: Array) -> Array:
    """Exact. With .FMZ, zero times anything is +0."""
    x, y = widened(a, m), widened(b, m)
    return np.where((x == 0) | (y == 0), 0, x * y) if m.get("zeros") == "FMZ" else x * y


def multiply(m: Modifiers, a: Array, b: Array) -> Array:
    if m["round"] or m.get("scale") or m.get("zeros") == "FMZ":
        return rounded(_product(m, a, b) * _SCALES[m.get("scale", "")], m)
    return rounded(single(a, m) * single(b, m), m)


def multiply_add(m: Modifiers, a: Array, b: Array, c: Array) -> Array:
    product, addend = _product(m, a, b), widened(c, m)
    if m["round"]:
        return rounded(odd_sum(product, addend, m["round"]), m)
    total = product + addend
    result = total.astype(np.float32)
    # Rounding twice goes wrong only where an inexact sum is a tie for the second rounding.
    dropped = total.view(np.uint64).astype(np.uint32)
    dropped &= _DROPPED_BITS
    risky, ordinary = dropped == _TIE, _is_ordinary(result)
    if not ordinary:
        risky |= abs(result) <= _LEAST_NORMAL_VALUE  # a denormal's tie lies higher
    if np.count_nonzero(risky) and np.count_nonzero(
        risky & ((total - product != addend) | (total - addend != product))
    ):
        return rounded(odd_sum(product, addend), m)
    return result.view(np.uint32) if ordinary and not m.get("sat") else rounded(result, m)


def _radians(turns: Array) -> Array:
    return np.asarray((turns - (np.rint(turns) + 0.0)) * (2 * np.pi))  # -0 keeps its sign


def function(m: Modifiers, b: Array) -> Array:
    """MUFU, correctly rounded. The hardware's result may differ from it by a few ulp."""
    name = m["function"]
    flush = {} if name == "TANH" else {"flush": "FTZ"}
    x = single(b, flush) if name in ("RCP", "SQRT") else widened(b, flush)
    return rounded(FUNCTIONS[name](x), flush)


def needs_slow_division(a: Array, b: Array) -> Array:
    """FCHK. Its exact bounds are not published. These are wide: the slow path is always right."""
    x, y = ((bits >> 23 & 0xFF).view(np.int32) - 127 for bits in (a, b))
    return np.asarray((abs(x) > 100) | (abs(y) > 100) | (abs(x - y) > 100))

"""Double precision and 64-bit conversions, on arrays of bits. Each operation rounds once.

NumPy has no fused multiply-add and no directed rounding, so those go through Python's integers.
"""

import math

import numpy as np

from sassopt.semantics import floats
from sassopt.semantics.floats import Array, Modifiers

SIGN = np.uint64(1 << 63)
_EXPONENT = np.uint64(0x7FF << 52)
_QUIET = np.uint64(1 << 51)
_INVALID = SIGN | _EXPONENT | _QUIET  # the NaN of 0 * inf and its like
_ONE = np.ones(1).view(np.uint64)
_PRECISION, _LEAST_EXPONENT, _OVERFLOW_EXPONENT = 53, -1074, 1024


def _value(bits: Array) -> Array:
    return bits.view(np.float64)


def _bits(value: Array, *sources: Array) -> Array:
    """A NaN passes on the payload of a source that is one."""
    bits = np.where(np.isnan(value), _INVALID, value.view(np.uint64))
    for source in sources:
        bits = np.where(np.isnan(_value(source)), source | _QUIET, bits)
    return bits


def _rounded(number: int, exponent: int, mode: str, precision: int = _PRECISION) -> float:
    """number * 2**exponent, which is not zero."""
    size, sign = abs(number), -1.0 if number < 0 else 1.0
    outward = mode == ("RM" if number < 0 else "RP")
    dropped = max(size.bit_length() - precision, _LEAST_EXPONENT - exponent, 0)
    kept, rest = divmod(size, 1 << dropped)
    if rest:
        kept += outward if mode else 2 * rest + (kept & 1) > 1 << dropped
    if kept.bit_length() + exponent + dropped > _OVERFLOW_EXPONENT:
        return sign * (math.inf if outward or not mode else math.nextafter(math.inf, 0))
    return sign * math.ldexp(kept, exponent + dropped)


def _split(values: Array) -> tuple[list[int], list[int]]:
    """Finite values as integers and exponents."""
    fractions, exponents = np.frexp(values)
    whole = np.ldexp(fractions, _PRECISION).astype(np.int64)
    return whole.tolist(), (exponents - _PRECISION).tolist()


def _exact_sums(x: Array, y: Array, z: Array, mode: str) -> list[float]:
    """x * y + z, for finite values and products that are not zero."""
    sums = []
    for a, i, b, j, c, k in zip(*_split(x), *_split(y), *_split(z), strict=True):
        low = min(i + j, k)
        total = (a * b << i + j - low) + (c << k - low)
        sums.append(_rounded(total, low, mode) if total else -0.0 if mode == "RM" else 0.0)
    return sums


def _fused(x: Array, y: Array, z: Array, mode: str) -> Array:
    x, y, z = np.broadcast_arrays(x, y, z)
    ordinary = np.isfinite(x) & np.isfinite(y) & (x != 0) & (y != 0)
    product = np.where(ordinary, 0, x * y)  # it must not overflow beside an infinite addend
    result: Array = -(-product - z) if mode == "RM" else product + z  # the sign of an exact zero
    ordinary &= np.isfinite(z)
    result[ordinary] = _exact_sums(x[ordinary], y[ordinary], z[ordinary], mode)
    return result


def multiply_add(m: Modifiers, a: Array, b: Array, c: Array) -> Array:
    return _bits(_fused(_value(a), _value(b), _value(c), m["round"]), a, c, b)


def add(m: Modifiers, a: Array, c: Array) -> Array:
    return multiply_add(m, a, _ONE, c) if m["round"] else _bits(_value(a) + _value(c), a, c)


def multiply(m: Modifiers, a: Array, b: Array) -> Array:
    if not m["round"]:
        return _bits(_value(a) * _value(b), a, b)
    return multiply_add(m, a, b, (a ^ b) & SIGN)  # a zero of the product's sign changes nothing


def compare(m: Modifiers, a: Array, c: Array) -> Array:
    return floats.holds_or_unordered(m["compare"], _value(a), _value(c))


def estimate(m: Modifiers, b: Array) -> Array:
    """MUFU.RCP64H and RSQ64H: high word to high word, flushed, and correctly rounded."""
    x = _value(_flushed(b if b.dtype == np.uint64 else b.astype(np.uint64) << 32))
    result = 1 / (x if m["estimate"] == "RCP64H" else np.sqrt(x))
    high = (_flushed(result.view(np.uint64)) + (1 << 31)) >> 32
    return np.where(np.isnan(result), floats.NAN, high)


def _flushed(bits: Array) -> Array:
    return np.where(bits & _EXPONENT, bits, bits & SIGN)


def from_single(m: Modifiers, b: Array) -> Array:
    return floats.widened(b, m).view(np.uint64)


def to_single(m: Modifiers, b: Array) -> Array:
    return floats.rounded(_value(b), m)


def to_integral(m: Modifiers, b: Array) -> Array:
    return _bits(floats.TO_INTEGER[m["round"]](_value(b)), b)


def to_integer(m: Modifiers, b: Array) -> Array:
    """Saturates. With a 64-bit side, PTX's `cvt` turns a NaN into the top bit alone."""
    value = floats.TO_INTEGER[m["round"]](_value(b) if m["source"] else floats.widened(b, m))
    dtype = floats.integer_type(m["to"])
    limits = np.iinfo(dtype)
    inside = (value >= float(limits.min)) & (value < float(limits.max + 1))
    result = np.where(inside, value, 0).astype(dtype)
    result[~inside] = np.where(value[~inside] > 0, dtype.type(limits.max), dtype.type(limits.min))
    return np.where(np.isnan(value), np.uint64(1 << limits.bits - 1), result.astype(np.uint64))


def from_integer(m: Modifiers, b: Array) -> Array:
    numbers, precision = b.astype(floats.integer_type(m["source"])), _PRECISION if m["to"] else 24
    values = [n and _rounded(n, 0, m["round"], precision) for n in numbers.ravel().tolist()]
    result = np.array(values, np.float64).reshape(b.shape)
    return result.view(np.uint64) if m["to"] else result.astype(np.float32).view(np.uint32)

"""Double precision, on arrays of bits. Each operation rounds once.

NumPy has no fused multiply-add, so it is built from sums and products that lose nothing, after
Boldo and Melquiond. Lanes near the ends of the range go through Python's integers.
"""

import math

import numpy as np

from sassopt.semantics import floats
from sassopt.semantics.floats import Array, Modifiers, odd_sum, redirected, select, two_sum

SIGN = np.uint64(1 << 63)
_EXPONENT = np.uint64(0x7FF << 52)
_QUIET = np.uint64(1 << 51)
_INVALID = np.array([SIGN | _EXPONENT | _QUIET])  # the NaN of 0 * inf and its like
_ONE = np.ones(1).view(np.uint64)
_PRECISION, _LEAST_EXPONENT, _OVERFLOW_EXPONENT = 53, -1074, 1024
_LEAST_SAFE_PRODUCT = 2.0**-900  # well above where its low half would underflow


def _value(bits: Array) -> Array:
    return bits.view(np.float64)


def bits_of(value: Array, *sources: Array) -> Array:
    """A NaN passes on the payload of a source that is one."""
    bits, invalid = value.view(np.uint64), np.isnan(value)
    if np.count_nonzero(invalid):
        bits = select(invalid, _INVALID, bits)
        for source in sources:
            bits = select(np.isnan(_value(source)), source | _QUIET, bits)
    return bits


def _rounded(number: int, exponent: int, mode: str) -> float:
    """number * 2**exponent, which is not zero."""
    size, sign = abs(number), -1.0 if number < 0 else 1.0
    outward = mode == ("RM" if number < 0 else "RP")
    dropped = max(size.bit_length() - _PRECISION, _LEAST_EXPONENT - exponent, 0)
    kept, rest = divmod(size, 1 << dropped)
    past_half = 2 * rest + (kept & 1) > 1 << dropped  # a tie goes to the even neighbour
    if rest and (outward if mode else past_half):
        kept += 1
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
    sums, zero = [], -0.0 if mode == "RM" else 0.0
    for a, i, b, j, c, k in zip(*_split(x), *_split(y), *_split(z), strict=True):
        low = min(i + j, k)
        total = (a * b << (i + j - low)) + (c << (k - low))
        sums.append(_rounded(total, low, mode) if total else zero)
    return sums


def _fused_anywhere(x: Array, y: Array, z: Array, mode: str) -> Array:
    ordinary = np.isfinite(x) & np.isfinite(y) & (x != 0) & (y != 0)
    product = np.where(ordinary, 0, x * y)  # it must not overflow beside an infinite addend
    result: Array = -(-product - z) if mode == "RM" else product + z  # the sign of an exact zero
    ordinary &= np.isfinite(z)
    if ordinary.any():
        result[ordinary] = _exact_sums(x[ordinary], y[ordinary], z[ordinary], mode)
    return result


def _halves(x: Array) -> tuple[Array, Array]:
    """Two doubles of 26 bits each, whose sum is `x`."""
    high = _value((x.view(np.uint64) + (1 << 26)) & np.uint64(2**64 - 2**27))
    return high, x - high


def _fused(x: Array, y: Array, z: Array, mode: str) -> Array:
    (xh, xl), (yh, yl), product = _halves(x), _halves(y), x * y
    product_error = xh * yh - product + xh * yl + xl * yh + xl * yl
    total, total_error = two_sum(product, z)
    rest = odd_sum(total_error, product_error)
    if mode:
        result, error = two_sum(total, rest)
        result = np.where(result == 0, -0.0, result) if mode == "RM" else result
        result, finite = redirected(result, error, mode), np.isfinite(error)
    else:
        finite = np.isfinite(result := total + rest)
    if len(rare := np.flatnonzero(~finite | (abs(product) < _LEAST_SAFE_PRODUCT))):
        x, y, z = (np.broadcast_to(v, result.shape).ravel().take(rare) for v in (x, y, z))
        result.put(rare, _fused_anywhere(x, y, z, mode))
    return result


def multiply_add(m: Modifiers, a: Array, b: Array, c: Array) -> Array:
    return bits_of(_fused(_value(a), _value(b), _value(c), m["round"]), a, c, b)


def add(m: Modifiers, a: Array, c: Array) -> Array:
    return multiply_add(m, a, _ONE, c) if m["round"] else bits_of(_value(a) + _value(c), a, c)


def multiply(m: Modifiers, a: Array, b: Array) -> Array:
    if not m["round"]:
        return bits_of(_value(a) * _value(b), a, b)
    return multiply_add(m, a, b, (a ^ b) & SIGN)  # a zero of the product's sign changes nothing


def estimate(m: Modifiers, b: Array) -> Array:
    """MUFU.RCP64H and RSQ64H: high word to high word, flushed, and correctly rounded."""
    x = _value(_flushed(b if b.dtype == np.uint64 else b.astype(np.uint64) << 32))
    result = 1 / (x if m["estimate"] == "RCP64H" else np.sqrt(x))
    high = (_flushed(result.view(np.uint64)) + (1 << 31)) >> 32
    return np.where(np.isnan(result), floats.NAN, high)


def _flushed(bits: Array) -> Array:
    return select((bits & _EXPONENT) == 0, bits & SIGN, bits)

"""Floats of fewer than 32 bits, to and from doubles."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from sassopt.semantics.floats import Array, select


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    largest: int  # the bits of the largest finite value
    has_infinity: bool = True  # next above the largest. All else above it is a NaN

    @property
    def sign(self) -> int:
        return 1 << (self.exponent_bits + self.fraction_bits)

    @property
    def least_exponent(self) -> int:
        return 2 - (1 << (self.exponent_bits - 1))


FORMATS = {
    "TF32": Format(8, 10, 0x3FBFF),
    "BF16": Format(8, 7, 0x7F7F),
    "F16": Format(5, 10, 0x7BFF),
    "E5M2": Format(5, 2, 0x7B),
    "E4M3": Format(4, 3, 0x7E, has_infinity=False),
    "E3M2": Format(3, 2, 0x1F, has_infinity=False),
    "E2M3": Format(2, 3, 0x1F, has_infinity=False),
    "E2M1": Format(2, 1, 0x7, has_infinity=False),
}
TO_INTEGER: Mapping[str, Callable[[Array], Array]] = {
    "": np.rint,
    **dict.fromkeys(("FLOOR", "RM"), np.floor),
    **dict.fromkeys(("CEIL", "RP"), np.ceil),
    **dict.fromkeys(("TRUNC", "RZ"), np.trunc),
}
_BIAS, _FRACTION_BITS = 1023, 52
_HUGE = 2.0**200  # past every format's range


@cache
def _values(kind: Format) -> Array:
    """Of every pattern of bits."""
    exponent, fraction = np.divmod(np.arange(kind.sign), 1 << kind.fraction_bits)
    whole = fraction + (np.minimum(exponent, 1) << kind.fraction_bits)
    sizes = whole * 2.0 ** (np.maximum(exponent - 1, 0) + kind.least_exponent - kind.fraction_bits)
    sizes[kind.largest + 1 :] = np.nan
    if kind.has_infinity:
        sizes[kind.largest + 1] = np.inf
    return np.concatenate([sizes, -sizes])


def decoded(bits: Array, kind: Format) -> Array:
    """The value in the low bits of each word."""
    return _values(kind).take((bits & (2 * kind.sign - 1)).astype(np.intp))


def encoded(value: Array, kind: Format, mode: str = "", finite: bool = False) -> Array:
    """Rounds a double. A NaN becomes all ones but the sign; if `finite`, nothing overflows."""
    bounded = np.minimum(np.maximum(value, -_HUGE), _HUGE)
    least = _BIAS + kind.least_exponent
    exponent = np.maximum(abs(bounded).view(np.int64) >> _FRACTION_BITS, least)
    scale = ((2 * _BIAS + kind.fraction_bits - exponent) << _FRACTION_BITS).view(np.float64)
    whole = abs(TO_INTEGER[mode](bounded * scale)).astype(np.uint32)
    size = ((exponent - least).astype(np.uint32) << kind.fraction_bits) + whole
    limit = np.uint32(kind.largest) + (np.False_ if finite else _may_overflow(value, mode))
    bits = np.minimum(size, limit) | np.signbit(value).astype(np.uint32) * kind.sign
    if np.count_nonzero(invalid := np.isnan(value)):
        return select(invalid, np.array([kind.sign - 1], np.uint32), bits)
    return np.asarray(bits)


def _may_overflow(value: Array, mode: str) -> Array:
    if not mode:
        return np.ones(1, bool)
    return np.asarray(np.isinf(value) | {"RP": value > 0, "RM": value < 0, "RZ": False}[mode])


def flushed(bits: Array, kind: Format) -> Array:
    denormal = (bits & (kind.sign - (1 << kind.fraction_bits))) == 0
    return select(denormal, bits & kind.sign, bits)


def rectified(value: Array) -> Array:
    """.RELU: what is negative becomes +0, and a NaN stays one."""
    return np.asarray(np.maximum(value, 0) + 0.0)

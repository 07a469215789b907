"""PTX's types, in Python's integers and fractions. Nothing here comes from sassopt."""

import math
import re
from fractions import Fraction
from functools import cache

# The bits of the exponent and of the fraction, and the largest finite value.
FLOATS = {
    "f64": (11, 52, (2 - 2**-52) * 2.0**1023),
    "f32": (8, 23, (2 - 2**-23) * 2.0**127),
    "tf32": (8, 10, (2 - 2**-10) * 2.0**127),
    "bf16": (8, 7, (2 - 2**-7) * 2.0**127),
    "f16": (5, 10, 65504),
    "e5m2": (5, 2, 57344),
    "e4m3": (4, 3, 448),
    "e3m2": (3, 2, 28),
    "e2m3": (2, 3, 7.5),
    "e2m1": (2, 1, 6),
}
TYPE = re.compile(r"(ue8m0|[usb]\d+|b?f\d\d|tf32|e\dm\d|pred)(?:x(\d))?")


@cache
def layout(kind: str) -> tuple[str, int, int]:
    """The type of each element, the bits that it takes, and how many there are."""
    element, count = TYPE.fullmatch(kind).groups(1)
    bits = {"e2m1": 4, "ue8m0": 8, "pred": 1}.get(element) or (
        8 if element[0] == "e" else int(element.lstrip("usbtf"))
    )
    return element, bits, int(count)


def size(kind: str) -> int:
    return layout(kind)[1] * layout(kind)[2]


def elements(word: int, kind: str) -> list[int]:
    _, bits, count = layout(kind)
    return [word >> bits * at & ((1 << bits) - 1) for at in range(count)]


def join(values, kind: str) -> int:
    bits = layout(kind)[1]
    return sum(value % (1 << bits) << bits * at for at, value in enumerate(values))


def integer(word: int, kind: str) -> int:
    span = 1 << size(kind)
    return (word + span // 2) % span - span // 2 if kind[0] == "s" else word % span


def clamp(value, kind: str) -> int:
    span = 1 << size(kind)
    low = -span // 2 if kind[0] == "s" else 0
    return max(low, min(value, low + span - 1))


def real(word: int, kind: str, flush: bool = False) -> float:
    exponent_bits, fraction_bits, largest = FLOATS[kind]
    word >>= 13 if kind == "tf32" else 0
    rest, fraction = divmod(word, 1 << fraction_bits)
    sign, exponent = divmod(rest, 1 << exponent_bits)
    bias = (1 << (exponent_bits - 1)) - 1
    if exponent > 2 * bias and (kind == "e5m2" or kind[0] != "e"):
        value = math.nan if fraction else math.inf
    elif exponent:
        value = math.ldexp(fraction + (1 << fraction_bits), exponent - bias - fraction_bits)
        value = value if value <= largest else math.nan
    else:
        value = 0.0 if flush else math.ldexp(fraction, 1 - bias - fraction_bits)
    return -value if sign & 1 else value


def word_of(value, kind: str, mode: str = "rn", flush: bool = False, finite: bool = False) -> int:
    """Rounds a fraction or a float."""
    exponent_bits, fraction_bits, largest = FLOATS[kind]
    sign = 1 << (exponent_bits + fraction_bits)
    negative = math.copysign(1, value) < 0 if isinstance(value, float) else value < 0
    if value != value:
        word, negative = sign - 1, False
    else:
        outward = mode in ("rn", "rna", "rm" if negative else "rp")
        word = _magnitude(min(abs(value), 2**1100), kind, mode, outward)
        top = _magnitude(largest, kind, "rz", False)
        word = min(word, top + (not finite and (outward or abs(value) == math.inf)))
        word = 0 if flush and word >> fraction_bits == 0 else word
    return (word | sign * negative) << (13 if kind == "tf32" else 0)


def _magnitude(value, kind: str, mode: str, outward: bool) -> int:
    exponent_bits, fraction_bits, _ = FLOATS[kind]
    top, bottom = value.as_integer_ratio()
    least, exponent = 2 - (1 << (exponent_bits - 1)), top.bit_length() - bottom.bit_length()
    exponent -= top << max(-exponent, 0) < bottom << max(exponent, 0)
    exponent = max(exponent, least) if top else least
    shift = fraction_bits - exponent
    top, bottom = top << max(shift, 0), bottom << max(-shift, 0)
    whole, rest = divmod(top, bottom)
    if mode in ("rn", "rna"):
        whole += 2 * rest > bottom or (2 * rest == bottom and (mode == "rna" or whole % 2 == 1))
    else:
        whole += outward and rest > 0
    return ((exponent - least) << fraction_bits) + whole


def square_root(x: float) -> Fraction:
    """Close enough that any rounding of it is that of the true root."""
    top, bottom = x.as_integer_ratio()
    root = math.isqrt(top * bottom << 400)
    return Fraction(2 * root + (root * root < top * bottom << 400), bottom << 201)

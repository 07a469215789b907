"""Immediates as text, and back, by the style of their field."""

import math
import re
import struct
from contextlib import suppress

from sassopt.errors import EncodingError
from sassopt.isa.forms import Field

INTEGER = r"-?(?:0x[0-9a-f]{1,32}|\d{1,20})"
_FLOAT = r"0x[0-9a-f]{1,16}|[-+]?(?:INF|QNAN|(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)"
# The format whose top bits the field holds, and the bits of its exponent.
_FLOATS = {"f16": ("<e", 5), "bf16": ("<f", 8), "f32": ("<f", 8), "f64": ("<d", 11)}
_PATTERNS = {
    "barrier": r"B\d{1,2}",
    "set": r"\{(?:\d,)*\d\}",
    **dict.fromkeys(_FLOATS, _FLOAT),
}


def immediate_pattern(field: Field) -> str:
    return _PATTERNS.get(field.style, INTEGER)


def immediate_text(bits: int, field: Field, exact: bool) -> str:
    if field.style in _FLOATS:
        return _float_text(bits, field, exact)
    if field.style == "barrier":
        return f"B{bits}"
    if field.style == "set":
        return f"{{{','.join(str(n) for n in reversed(range(field.bits.size)) if bits >> n & 1)}}}"
    if field.style == "target":
        return hex(bits)
    value = (field.bits.signed(bits) if field.style == "signed" else bits) * field.scale
    return str(value) if field.style == "decimal" else hex(value)


def parse_immediate(text: str, field: Field) -> int:
    if field.style in _FLOATS and not text.lower().startswith("0x"):
        return _float_bits(text, field)
    if field.style == "set":
        return sum(1 << int(digit) for digit in set(re.findall(r"\d", text)))
    value = parse_integer(text.lstrip("Bb"))
    if field.style == "target":
        return value
    value, rest = divmod(value, field.scale)
    if rest:
        raise EncodingError(f"{text} is not a multiple of {field.scale}")
    # A whole word may be written as its bits; a wider offset would turn negative.
    if field.style == "signed" and 32 < field.bits.size < 64 and value >> field.bits.size - 1 > 0:
        raise EncodingError(f"{text} does not fit its field")
    if value >= 0:
        return value
    if value < -(1 << field.bits.size - 1) or (field.style != "signed" and field.bits.size < 32):
        raise EncodingError(f"{text} does not fit its field")
    return value + (1 << field.bits.size)


def parse_integer(text: str) -> int:
    return int(text, 16 if "x" in text.lower() else 10)


def _dropped_bits(field: Field) -> int:
    return 8 * struct.calcsize(_FLOATS[field.style][0]) - field.bits.size


def _float_text(bits: int, field: Field, exact: bool) -> str:
    (layout, exponent), size = _FLOATS[field.style], field.bits.size
    whole = (bits << _dropped_bits(field)).to_bytes(struct.calcsize(layout), "little")
    (value,) = struct.unpack(layout, whole)
    sign = "-" if bits >> size - 1 else "+"
    if math.isnan(value):
        quiet = bits >> size - exponent - 2 & 1
        return hex(bits) if exact else sign + ("QNAN" if quiet else "SNAN")
    if math.isinf(value):
        return sign + "INF"
    if value == 0:
        return "-0.0" if sign == "-" else "0"
    return f"{value:.20e}" if abs(value) >= 1e9 else f"{value:.20g}"


def _float_bits(text: str, field: Field) -> int:
    value = float(text.upper().replace("QNAN", "NAN"))
    if not math.isinf(value) or "INF" in text.upper():
        with suppress(OverflowError):
            whole = int.from_bytes(struct.pack(_FLOATS[field.style][0], value), "little")
            bits, rest = divmod(whole, 1 << _dropped_bits(field))
            if value and not bits & field.bits.full >> 1 and not rest:
                raise EncodingError(f"{text} is too small for {field.style}")
            if rest:
                raise EncodingError(f"{text} needs more bits than its field has")
            return bits
    raise EncodingError(f"{text} is too large for {field.style}")

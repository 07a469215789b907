"""Conversions between floats of all sizes, and to and from integers."""

import numpy as np

from sassopt.errors import Unsupported
from sassopt.semantics import doubles, floats, formats, halves, packed
from sassopt.semantics.floats import Array, Modifiers, integer_type, select
from sassopt.semantics.formats import FORMATS, TO_INTEGER
from sassopt.semantics.sources import Sources

_PART_SHIFTS = {"": 0, "B1": 8, "B2": 16, "B3": 24, "H1": 16}
_TF32_UNUSED_BITS = 13


def _float(s: Sources, m: Modifiers, b: Array, kind: str) -> Array:
    """The source `b` as a double. A type without a name is F32."""
    if kind in FORMATS:
        return halves.part(s, "b", m.get("part", ""), FORMATS[kind])
    return b.view(np.float64) if kind == "F64" else floats.widened(b, m)


def _stored(m: Modifiers, value: Array, kind: str) -> Array:
    if kind in FORMATS:
        return formats.encoded(value, FORMATS[kind], m.get("round", ""))
    return value.view(np.uint64) if kind == "F64" else floats.rounded(value, m)


def between_floats(s: Sources, m: Modifiers, b: Array) -> Array:
    to, source = (m.get("types") or f"F64.{halves.immediate_type(s, 'b')}").split(".")
    return _stored(m, _float(s, m, b, source), to)


def to_integral(s: Sources, m: Modifiers, b: Array) -> Array:
    whole = TO_INTEGER[m["round"]]
    if b.itemsize == 8:
        return doubles.bits_of(whole(b.view(np.float64)), b)
    kind = m.get("type") or halves.immediate_type(s, "b")
    return _stored({}, whole(_float(s, m, b, kind) if kind else floats.single(b, m)), kind)


def _integer(m: Modifiers, value: Array, kind: str) -> Array:
    """Saturates. A NaN becomes zero with .NTZ, and else the top bit alone."""
    dtype, value = integer_type(kind), TO_INTEGER[m["round"]](value)
    limits = np.iinfo(dtype)
    result = np.maximum(value, float(limits.min)).astype(dtype)
    if np.count_nonzero(outside := ~(value < float(limits.max + 1))):
        invalid = np.array([0 if m.get("ntz", "NTZ") else 1 << (limits.bits - 1)]).astype(dtype)
        bound = select(np.isnan(value), invalid, np.array([limits.max], dtype))
        result = select(outside, bound, result)
    return np.asarray(result)


def to_integer(s: Sources, m: Modifiers, b: Array) -> Array:
    kind = m.get("source", "")
    value = _float(s, m, b, kind) if kind else floats.single(b, m)
    return _integer(m, value, m.get("to") or m.get("signed", ""))


def to_bytes(m: Modifiers, a: Array, b: Array, c: Array) -> Array:
    pair = (_integer(m, floats.single(word, m), m["to"]) for word in (b, a))
    return np.asarray(packed.packed(pair, 8) | c << 16)


def from_integer(m: Modifiers, b: Array) -> Array:
    kind, to = m.get("source") or m.get("narrow") or m.get("signed", ""), m.get("to", "")
    shift = _PART_SHIFTS[m.get("part", "")]
    if "64" in kind and b.itemsize == 4:  # an immediate is the high word
        b = b.astype(np.uint64) << 32
    number = (b >> shift if shift else b).astype(integer_type(kind))
    if number.itemsize < 8:
        return _stored(m, number.astype(np.float64), to)
    high, low = (number >> 32) * 2.0**32, (number & 0xFFFFFFFF).astype(np.float64)
    if to != "F64":
        return _stored(m, floats.odd_sum(high, low), to)
    total, error = floats.two_sum(high, low)
    return _stored(m, floats.redirected(total, error, m["round"]) if m["round"] else total, to)


def _scale(m: Modifiers, value: Array) -> Array:
    """E8 is a single's exponent alone, where 0 stands for 2**-127 and all ones for a NaN."""
    if not m["round"] or m["relu"]:
        raise Unsupported("the emulator knows .E8 only with .RZ or .RP, and without .RELU")
    fraction, exponent = np.frexp(np.clip(abs(value), 2.0**-127, 2.0**127))
    bits = exponent + 126 + ((fraction > 0.5) & (m["round"] == "RP"))
    return np.where(np.isnan(value), 0xFF, bits)


def unpack_scales(m: Modifiers, b: Array) -> Array:
    scales = packed.parts(b >> _PART_SHIFTS[m["b_part"]], "U8")[:2]
    values = (np.where(bits == 0xFF, np.nan, 2.0 ** (bits - 127.0)) for bits in scales)
    return packed.packed((formats.encoded(value, FORMATS["BF16"]) for value in values), 16)


def _narrowed(m: Modifiers, value: Array, kind: str) -> Array:
    if kind == "E8":
        return _scale(m, value)
    value = formats.rectified(value) if m.get("relu") else value
    return formats.encoded(value, FORMATS[kind], m.get("round", ""), bool(m.get("finite")))


def pack_halves(m: Modifiers, a: Array | None, b: Array) -> Array:
    kind = "BF16" if m["types"].startswith("BF16") else "F16"
    values = (floats.widened(word, m) for word in (b, a) if word is not None)
    return packed.packed((_narrowed(m, value, kind) for value in values), 16)


def to_tf32(m: Modifiers, b: Array) -> Array:
    return np.asarray(_narrowed(m, floats.widened(b, m), "TF32") << _TF32_UNUSED_BITS)


def _stride(kind: str) -> int:
    return 4 if kind == "E2M1" else 8


def pack_narrow(m: Modifiers, a: Array | None, b: Array, c: Array) -> Array:
    """Two singles, or the halves of `b`, in a byte or a nibble each; then the low bits of `c`."""
    if a is None:
        values = [formats.decoded(b >> shift, FORMATS[m.get("wide", "F16")]) for shift in (0, 16)]
    else:
        values = [floats.widened(word, m) for word in (b, a)]
    kind = m["narrow"]
    pair = packed.packed((_narrowed(m, value, kind) for value in values), _stride(kind))
    return np.asarray(pair | c << 2 * _stride(kind))


def unpack_narrow(m: Modifiers, b: Array) -> Array:
    kind, start = m["source"], _PART_SHIFTS[m.get("b_part") or m.get("c_part", "")]
    values = (formats.decoded(b >> (start + at), FORMATS[kind]) for at in (0, _stride(kind)))
    return packed.packed((_narrowed(m, value, "F16") for value in values), 16)

"""Integer and logic operations, on arrays. Results may be wider than 32 bits, and are cut later."""

import numpy as np

from sassopt.semantics.floats import Array, Modifiers, holds


def as_number(m: Modifiers, bits: Array) -> Array:
    return (bits if m["signed"] == "U32" else bits.astype(np.int32)).astype(np.int64)


def total(*addends: Array | int) -> tuple[Array, Array, Array]:
    """A sum of unsigned words, and whether it carries once and twice."""
    result = sum((np.asarray(addend, np.int64) for addend in addends), np.zeros(1, np.int64))
    return result, result >> 32 >= 1, result >> 32 >= 2


def multiply_wide(m: Modifiers, a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    result = (as_number(m, a) * as_number(m, b)).view(np.uint64) + c
    return result, result < c


def multiply_wide_carried(
    m: Modifiers, a: Array, b: Array, c: Array, p: Array
) -> tuple[Array, Array]:
    partial, carry = multiply_wide(m, a, b, c)
    return partial + p, carry | (partial + p < partial)


def reverse_bits(b: Array) -> Array:
    return np.asarray(sum((b >> bit & 1) << 31 - bit for bit in range(32)))


def leading_one(m: Modifiers, b: Array) -> Array:
    """Its position, or with .SH its distance from the top; all ones if there is none."""
    position = np.frexp(b.astype(np.float64))[1] - 1
    return np.where(b == 0, -1, 31 - position if m["shift"] else position)


def extend(m: Modifiers, a: Array, b: Array) -> Array:
    """The low `b` bits of `a`, as a number."""
    unused = 32 - np.minimum(b, 32).astype(np.int64)
    return np.asarray(as_number(m, (a << unused).astype(np.uint32)) >> unused)


def shifted_high(low: Array, high: Array | None, shift: Array) -> Array:
    """The top word of (high:low) << shift. With no high word, low is sign-extended."""
    if high is None:
        high = (low.astype(np.int32) >> 31).astype(np.uint32)
    return np.asarray((high.astype(np.uint64) << 32 | low) << shift >> 32).astype(np.uint32)


def funnel_shift(m: Modifiers, a: Array, b: Array, c: Array) -> Array:
    width = int(m["type"][1:])
    count = (b & width - 1 if m["wrap"] else np.minimum(b, width)).astype(np.uint8)
    pair = c.astype(np.uint64) << 32 | a
    if m["direction"] == "L":
        result = pair << count
    else:
        result = (pair.view(np.int64) if m["type"][0] == "S" else pair) >> count
    return np.asarray(result >> 32 if m["high"] else result)


def look_up(table: Array, a: Array, b: Array, c: Array) -> Array:
    """Each result bit is the bit of `table` that the three source bits select, `a` the highest."""
    result = a & ~a
    for row in range(8):
        if int(table.item()) >> row & 1:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (
                c if row & 1 else ~c
            )
    return result


def permute(a: Array, selectors: Array, c: Array) -> Array:
    pair = c.astype(np.uint64) << 32 | a
    result = np.zeros(1, np.uint64)
    for position in range(4):
        selector = selectors >> 4 * position
        byte = pair >> 8 * (selector & 7) & 0xFF
        result = result | np.where(selector & 8, (byte >> 7) * 0xFF, byte) << 8 * position
    return result


def compare(m: Modifiers, a: Array, b: Array, low: Array | None) -> Array:
    x, y = as_number(m, a), as_number(m, b)
    result = holds(m["compare"], x, y)
    constant = m["compare"] in ("F", "T")
    return result if low is None or constant else np.where(x == y, low, result)


def min_or_max(m: Modifiers, a: Array, b: Array, p: Array) -> Array:
    return np.where((as_number(m, a) < as_number(m, b)) == p, a, b)


def dot_product(m: Modifiers, a: Array, b: Array, c: Array) -> Array:
    def byte(word: Array, position: int, kind: str) -> Array:
        return (word >> 8 * position).astype(np.uint8 if kind == "U8" else np.int8).astype(np.int64)

    return total(c, *(byte(a, i, m["a_type"]) * byte(b, i, m["b_type"]) for i in range(4)))[0]

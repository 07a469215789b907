"""Logic, shifts and bit fields, on arrays of unsigned words or of predicates."""

from collections import defaultdict
from functools import cache, reduce

import numpy as np

from sassopt.errors import Unsupported
from sassopt.semantics.floats import Array, Modifiers, is_signed, select
from sassopt.semantics.sources import FALSE, ZERO, Sources, joined

# The selectors that each mode of PRMT stands for, by the low two bits of `b`.
_PERMUTE_MODES = {
    "F4E": (0x3210, 0x4321, 0x5432, 0x6543),
    "B4E": (0x5670, 0x6701, 0x7012, 0x0123),
    "RC8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ECL": (0x3210, 0x3211, 0x3222, 0x3333),
    "ECR": (0x0000, 0x1110, 0x2210, 0x3210),
    "RC16": (0x1010, 0x3232, 0x1010, 0x3232),
}
_ALL = np.array([0xFFFFFFFF], np.uint32)


def look_up(table: int, x: Array, *rest: Array) -> Array:
    """Each result bit is the bit of `table` that the source bits select, `x` the highest.

    It splits the table on `x`, with a short cut for each case that saves an operation on arrays.
    """
    if not rest:
        if table in (0b01, 0b10):
            return x if table == 0b10 else ~x
        return x | ~x if table else x ^ x
    rows = 1 << len(rest)
    full = (1 << rows) - 1
    clear, other = table & full, table >> rows  # the tables where `x` is clear, and set
    if clear == other or x is ZERO:
        return look_up(clear, *rest)
    if {clear, other} == {0, full}:
        return x if other else ~x
    if clear in (0, full):
        return ~x | look_up(other, *rest) if clear else x & look_up(other, *rest)
    if other in (0, full):
        return x | look_up(clear, *rest) if other else ~x & look_up(clear, *rest)
    flips = x if (clear ^ other) == full else x & look_up(clear ^ other, *rest)
    return np.asarray(flips ^ look_up(clear, *rest))


def on_words(s: Sources, a: Array, b: Array, c: Array, table: Array, p: Array) -> tuple[Array, ...]:
    result = look_up(table.item(), a, b, c)
    if not s.keeps("pd"):
        return (result,)
    nonzero = result != 0
    return result, (nonzero if p is FALSE else nonzero | p)


def on_predicates(s: Sources, table: Array, table2: Array) -> tuple[Array, ...]:
    """An input is a predicate, or in its place the sign of a register."""
    inputs = [
        s.plain(register).view(np.int32) < 0
        if register in s.op.operands
        else (~s.plain(predicate) if s.negated(predicate) else s.plain(predicate))
        for register, predicate in ("ap", "bq", "cr")
    ]
    tables = (table, table2) if s.keeps("pe") else (table,)
    return tuple(look_up(each.item(), *inputs) for each in tables)


def _byte_shift(name: str) -> int:
    return 8 * int(name[1:] or 0)


def pack_predicates(s: Sources, m: Modifiers, a: Array, mask: Array) -> Array:
    if mask.item() >> 7:
        raise Unsupported("the emulator does not know P2R with a mask beyond P6")
    shift = _byte_shift(m["byte"])
    result = a & ~(mask << shift)
    for location, value in zip(s.op.locations("mask"), s.read("mask"), strict=False):
        result = result | value.astype(np.uint32) << (shift + location.number)
    return np.asarray(result)


def unpack_predicates(s: Sources, m: Modifiers, a: Array) -> list[Array]:
    return [(a & 1 << (_byte_shift(m["byte"]) + at.number)) != 0 for at in s.op.locations("mask")]


def window(low: Array, high: Array, start: int, signed: bool = False) -> Array:
    """The 32 bits of (high:low) from `start` up. Below it lie zeros; above, zeros or its sign."""
    if signed and start > 32:
        return np.asarray(high.view(np.int32) >> min(start - 32, 31)).view(np.uint32)
    parts = [
        _shifted_right(word, at)
        for word, at in ((low, start), (high, start - 32))
        if abs(at) < 32 and word is not ZERO
    ]
    return reduce(np.bitwise_or, parts) if parts else ZERO


def _shifted_right(word: Array, count: int) -> Array:
    if not count:
        return word
    return word >> count if count > 0 else word << -count


def funnel_shift(m: Modifiers, a: Array, b: Array, c: Array) -> Array:
    width, signed, left = int(m["type"][1:]), m["type"][0] == "S", m["direction"] == "L"
    count = b & (width - 1) if m["wrap"] else np.minimum(b, width)
    if count.size == 1:
        start = (32 if m["high"] else 0) + (-count.item() if left else count.item())
        return window(a, c, start, signed)
    pair = joined(a, c)
    result = pair << count if left else (pair.view(np.int64) if signed else pair) >> count
    return np.asarray(result >> 32 if m["high"] else result).astype(np.uint32)


def permute(m: Modifiers, a: Array, b: Array, c: Array) -> Array:
    selectors = np.array(_PERMUTE_MODES[m["mode"]], np.uint32)[b & 3] if m.get("mode") else b
    if selectors.size == 1:
        return _permute_alike(a, selectors.item() & 0xFFFF, c)
    pair, result = joined(a, c), ZERO
    for position in range(4):
        selector = selectors >> 4 * position
        byte = (pair >> 8 * (selector & 7)).astype(np.uint32) & 0xFF
        result = result | select((selector & 8) != 0, (byte >> 7) * 0xFF, byte) << 8 * position
    return result


def _permute_alike(a: Array, selectors: int, c: Array) -> Array:
    parts = []
    for (index, start, fill), mask in _byte_moves(selectors).items():
        if (word := (a, c)[index]) is not ZERO:
            moved = window(word, ZERO, start) & mask
            parts.append(moved * fill if fill > 1 else moved)
    return reduce(np.bitwise_or, parts) if parts else ZERO


@cache
def _byte_moves(selectors: int) -> dict[tuple[int, int, int], int]:
    """The bits that move together: by their source, their shift, and what spreads a sign."""
    moves: dict[tuple[int, int, int], int] = defaultdict(int)
    for position in range(4):
        selector = selectors >> 4 * position
        index, start = selector >> 2 & 1, 8 * ((selector & 3) - position)
        key, mask = ((index, start + 7, 0xFF), 1) if selector & 8 else ((index, start, 1), 0xFF)
        moves[key] |= mask << 8 * position
    return moves


def reverse_bits(b: Array) -> Array:
    for shift, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F)):
        b = (b >> shift & mask) | (b & mask) << shift
    return b.byteswap()


def leading_one(m: Modifiers, b: Array) -> Array:
    """The top bit that is not a sign: its position, or with .SH its distance from the top.

    All ones if there is none.
    """
    if is_signed(m):
        b = b ^ (b.view(np.int32) >> 31).view(np.uint32)
    # That is the exponent of the same number as a double.
    position = (b.astype(np.float64).view(np.uint64) >> 52).astype(np.uint32) - 1023
    return select(b == 0, _ALL, 31 - position if m["shift"] else position)


def _count(m: Modifiers, bits: Array) -> Array:
    return np.asarray(bits & 31 if m["wrap"] else np.minimum(bits, 32))


def bit_mask(m: Modifiers, a: Array, b: Array) -> Array:
    return np.asarray(~(_ALL << _count(m, b)) << _count(m, a))


def extend(m: Modifiers, a: Array, b: Array) -> Array:
    """The low `b` bits of `a`, as a number."""
    unused, kind = 32 - _count(m, b), np.int32 if is_signed(m) else np.uint32
    return np.asarray((a << unused).view(kind) >> unused.view(kind))

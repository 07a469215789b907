"""Integer operations that treat a register as one word, two halves or four bytes."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from sassopt.semantics.compares import COMPARES, extreme
from sassopt.semantics.floats import Array, Modifiers, integer_type
from sassopt.semantics.sources import Sources


def _kind(m: Modifiers) -> str:
    """The type of a part: S16 for .S16x2, U16 for .16x2, S32 for none."""
    name = (m.get("type") or m.get("signed") or "S32").partition("x")[0]
    return name if name[0] in "US" else f"U{name}"


def parts(word: Array, kind: str) -> list[Array]:
    """The lowest first."""
    dtype = integer_type(kind)
    if dtype.itemsize == 4:
        return [word.view(dtype)]
    return [(word >> shift).astype(dtype) for shift in range(0, 32, 8 * dtype.itemsize)]


def packed(values: Iterable[Array], bits: int) -> Array:
    """The low bits of each value, side by side, the first lowest."""
    if bits == 32:
        return next(iter(values))
    mask = (1 << bits) - 1
    words = ((value.astype(np.uint32) & mask) << bits * at for at, value in enumerate(values))
    return reduce(np.bitwise_or, words)


def clamped(value: Array, kind: str) -> Array:
    """Within the range of a type such as S4."""
    count = 1 << int(kind[1:])
    least = -count // 2 if kind[0] == "S" else 0
    return np.asarray(np.minimum(np.maximum(value, least), least + count - 1))


def _sums(s: Sources, kind: str, saturate: bool) -> list[Array]:
    """A minus applies to each part."""

    def terms(name: str) -> list[Array]:
        found = [x.astype(np.int64) if saturate else x for x in parts(s.plain(name), kind)]
        return [-x for x in found] if s.negated(name) else found

    sums = map(np.add, terms("a"), terms("b"))
    return [clamped(total, kind) for total in sums] if saturate else list(sums)


def add(s: Sources, m: Modifiers) -> Array:
    kind = _kind(m)
    return packed(_sums(s, kind, bool(m.get("saturate"))), int(kind[1:]))


def _extremes(m: Modifiers, least: Array, *sources: list[Array]) -> Array:
    found = [reduce(lambda x, y: extreme(x, y, least), each) for each in zip(*sources, strict=True)]
    return packed([np.maximum(x, 0) for x in found] if m.get("relu") else found, 32 // len(found))


def min_or_max(m: Modifiers, a: Array, b: Array, c: Array | None, p: Array) -> Array:
    return _extremes(m, p, *(parts(word, _kind(m)) for word in (a, b, c) if word is not None))


def add_min_or_max(s: Sources, m: Modifiers, c: Array, p: Array) -> Array:
    return _extremes(m, p, _sums(s, _kind(m), saturate=False), parts(c, _kind(m)))


def compare(m: Modifiers, a: Array, b: Array) -> Array:
    """Each part is all ones where the compare holds."""
    kind = _kind(m)
    holds = map(COMPARES[m["compare"]], parts(a, kind), parts(b, kind))
    return packed((-each.astype(np.uint32) for each in holds), int(kind[1:]))


def _distances(a: Array, b: Array, kind: str) -> list[Array]:
    pairs = zip(parts(a, kind), parts(b, kind), strict=True)
    return [np.maximum(x, y).astype(np.uint32) - np.minimum(x, y).astype("u4") for x, y in pairs]


def word_distance(m: Modifiers, a: Array, b: Array, c: Array) -> Array:
    return sum(_distances(a, b, m["signed"]), c)


def byte_distances(m: Modifiers, a: Array, b: Array, c: Array) -> Array:
    distances = _distances(a, b, "U8")
    return sum(distances, c) if m["sum"] else packed(distances, 8)


def dot_product(m: Modifiers, a: Array, b: Array, c: Array) -> Array:
    factors = parts(b, m["b_type"])[2 if m.get("half") == "HI" else 0 :]
    pairs = zip(parts(a, m["a_type"]), factors, strict=False)
    return sum((x.astype(np.uint32) * y.astype(np.uint32) for x, y in pairs), c)


def narrow(m: Modifiers, b: Array) -> Array:
    return packed([clamped(b.view(np.int32), m["to"])], int(m["to"][1:]))


def narrow_pair(m: Modifiers, a: Array, b: Array, c: Array) -> Array:
    """`b`, then `a`, then as much of `c` as there is room for."""
    bits = int(m["to"][1:])
    c = c >> 16 if m["part"] == "H1" else c
    return np.asarray(narrow(m, b) | narrow(m, a) << bits | c << 2 * bits)

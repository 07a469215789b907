"""Integer sums and products, on arrays of unsigned words. Carries are found only if kept."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from sassopt.semantics.floats import Array, Modifiers, is_signed
from sassopt.semantics.logic import window
from sassopt.semantics.sources import FALSE, WIDE_ZERO, ZERO, Sources

Results = tuple[Array, ...]


def as_wide_as(a: Array, b: Array) -> Array:
    """A 64-bit instruction extends the sign of its immediate."""
    return b if b.itemsize == a.itemsize else b.view(np.int32).astype(np.uint64)


def _total(s: Sources, addends: dict[str, Array | None]) -> Results:
    """The sum of the named sources, and whether it carries once and twice."""
    terms = [
        x.astype(np.uint32) if x.itemsize == 1 else x
        for x in addends.values()
        if not (x is None or x is ZERO or x is FALSE or x is WIDE_ZERO)
    ] or [ZERO]
    if not (s.keeps("pd") or s.keeps("pe")):
        terms.sort(key=attrgetter("size"))  # what the lanes share is added first
        return (sum(terms[1:], terms[0]),)
    # Minus is "not, plus one", so that -0 carries.
    carries = [x == 0 for name, x in addends.items() if x is not None and _is_minus(s, name)]
    total = terms[0]
    for term in terms[1:]:
        total = total + term
        carries.append(total < term)
    return total, *_once_and_twice(carries)


def _is_minus(s: Sources, name: str) -> bool:
    return s.negated(name) and s.op.form.fields[name].sign == "-"


def _once_and_twice(carries: Sequence[Array]) -> Results:
    once, twice = carries[0] if carries else FALSE, FALSE
    for carry in carries[1:]:
        again = once & carry
        once, twice = once | carry, (again if twice is FALSE else twice | again)
    return once, twice


def add(
    s: Sources, a: Array, b: Array, c: Array | None, p: Array | None, q: Array | None
) -> Results:
    total, *carries = _total(s, {"a": a, "b": as_wide_as(a, b), "c": c, "p": p, "q": q})
    return total.astype(a.dtype, copy=False), *carries


def shift_add(s: Sources, b: Array, shift: Array, p: Array | None) -> Results:
    return _add_shifted(s, window(s.plain("a"), ZERO, -shift.item()), b, p)


def shift_add_high(s: Sources, b: Array, c: Array | None, shift: Array, p: Array | None) -> Results:
    """Adds the top word of (c:a) << shift. With no `c`, the sign of `a` is extended."""
    a, start = s.plain("a"), 32 - shift.item()
    shifted = window(ZERO, a, 32 + start, signed=True) if c is None else window(a, c, start)
    return _add_shifted(s, shifted, b, p)


def _add_shifted(s: Sources, shifted: Array, b: Array, p: Array | None) -> Results:
    """The sign of `a` applies after the shift."""
    if s.negated("a"):
        shifted = -shifted if _is_minus(s, "a") else ~shifted
    return _total(s, {"a": shifted, "b": b, "p": p})


def multiply_add(s: Sources, a: Array, b: Array, c: Array, p: Array | None) -> Results:
    return _total(s, {"product": ZERO if a is ZERO or b is ZERO else a * b, "c": c, "p": p})


def multiply_wide(
    s: Sources, m: Modifiers, a: Array, b: Array, c: Array, p: Array | None
) -> Results:
    kind = np.int32 if is_signed(m) else np.uint32
    product = a.view(kind).astype(np.uint64) * b.view(kind).astype(np.uint64)
    return _total(s, {"product": product, "c": c, "p": p})


def multiply_high(
    s: Sources, m: Modifiers, a: Array, b: Array, c: Array, p: Array | None
) -> Results:
    total, *carries = multiply_wide(s, m, a, b, c, p)
    return total >> 32, *carries

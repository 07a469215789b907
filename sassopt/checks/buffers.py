"""Compares what two runs left in memory."""

from collections import Counter
from collections.abc import Mapping
from enum import Enum, auto

import numpy as np

from sassopt.binary.model import Function
from sassopt.inputs.bfloat16 import as_numbers
from sassopt.isa.codec import decode
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.instruction import Instruction
from sassopt.semantics.floats import Array

_ROUNDING = 2.0**-20  # 8 to 16 units in the last place of a single
_RAW = np.uint8, np.uint16, np.int16  # as a recording has all its floats, and NumPy has bfloat16


class Leeway(Enum):
    """How floats may differ. Each allows what the one before it does."""

    NONE = auto()
    SPECIALS = auto()  # a NaN or the sign of a zero may be lost
    ROUNDING = auto()  # and a single may be a little off


def leeway_between(old: Function, new: Function, float_mode: FloatMode) -> Leeway:
    """Only gathered constants and reciprocals round otherwise. Both use up or add a constant."""
    least = Leeway.SPECIALS if FloatMode.FAST_MATH in float_mode else Leeway.NONE
    if FloatMode.REASSOCIATE not in float_mode:
        return least
    before, after = _float_constants(old), _float_constants(new)
    return Leeway.ROUNDING if before - after or after.keys() - before.keys() else least


def _float_constants(function: Function) -> Counter[int]:
    return Counter(
        operand
        for op in decode(function.code, function.target)
        if isinstance(op, Instruction) and op.operation in ("FADD", "FMUL", "FFMA", "FSEL")
        for operand in op.operands.values()
        if isinstance(operand, int)
    )


def first_difference(
    expected: Mapping[str, Array], actual: Mapping[str, Array], leeway: Leeway = Leeway.NONE
) -> str | None:
    for name, buffer in expected.items():
        old, new = as_numbers(buffer.reshape(-1)), as_numbers(actual[name].reshape(-1))
        differs = (old.view(np.uint8) != new.view(np.uint8)).reshape(-1, old.itemsize).any(axis=1)
        if leeway in (Leeway.SPECIALS, Leeway.ROUNDING) and old.dtype.kind in "fc":
            with np.errstate(invalid="ignore", over="ignore"):
                differs &= (old != new) & ~np.isnan(old)
                if leeway is Leeway.ROUNDING and old.dtype in (np.float32, np.complex64):
                    differs[differs] = ~_are_near(old[differs], new[differs])
        elif leeway is not Leeway.NONE and old.dtype in _RAW and differs.any():
            differs &= ~_are_zeros(old, new)
        if differs.any():
            at = int(differs.argmax())
            place = ", ".join(map(str, np.unravel_index(at, buffer.shape)))
            values = f"{new[at]!s}, not {old[at]!s}"
            return f"{name}[{place}] is {values} ({differs.sum()} elements differ)"
    return None


def _are_zeros(old: Array, new: Array) -> Array:
    """For each element, whether it lies in 16 bits that are a float's zero, or its top, in both."""
    count, found = old.nbytes // 2, np.zeros(old.size, bool)
    units = [array.view(np.uint8)[: 2 * count].view("<u2") for array in (old, new)]
    zeros = ((units[0] | units[1]) & 0x7FFF == 0).repeat(2 // old.itemsize)
    found[: zeros.size] = zeros
    return found


def _are_near(old: Array, new: Array) -> Array:
    """A small value may be the difference of typical ones, and so have an error of their size.

    Only values that have changed count as typical, since the others may be filler, however large.
    """
    sizes = np.where(np.isfinite(old), abs(old), 0)
    typical = np.quantile(sizes[sizes > 0], 0.5, method="lower") if sizes.any() else 0
    return np.asarray(abs(new - old) <= _ROUNDING * np.maximum(sizes, typical))

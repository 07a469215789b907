"""Division by a known number.

For a variable `d`, ptxas estimates 2^32 / d with MUFU.RCP, refines that, multiplies, and then
corrects the quotient twice:

    t = F2I(MUFU.RCP(I2F.RP(d)) + 0xffffffe)
    z = t + high(t * (-d * t))
    q = high(z * x)             // at most 2 too small

The last bit of a MUFU is the hardware's, so nothing of this is folded. Instead `q` is replaced by
the exact quotient. The corrections then never apply, which the ranges show, and the rest is dead.
"""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from sassopt.ir.ssa import Op, Value
from sassopt.isa.operands import RZ
from sassopt.passes.specialize.sums import WORD, Sum

_ESTIMATE = (("F2I",), ("IADD3", "VIADD", "IMAD"), ("MUFU",))  # backwards from t
_LARGEST = 1 << 30


class Magic(NamedTuple):
    """x / d is x * factor / scale >> shift. The factor may be up to twice the scale."""

    factor: int
    shift: int


def magic_for(divisor: int, most: int, scale: int = WORD) -> Magic:
    """The least shift that is exact for every x up to `most` (Granlund and Montgomery, 1994)."""
    tries = (Magic(-(-(scale << shift) // divisor), shift) for shift in count())
    return next(
        m for m in tries if (m.factor * divisor - (scale << m.shift)) * most < scale << m.shift
    )


def divisor_of(op: Op, sum_of: Callable[[Value], Sum]) -> tuple[str, int] | None:
    """If this IMAD.HI is a `q`: the name of its operand `x`, and `d`."""
    is_plain = op.instruction.operands["c"] == RZ and op.instruction.modifiers["signed"] == "U32"
    if not is_plain or op.previous or op.is_pinned or [v.home.file for v in op.results] != ["R"]:
        return None
    for inverse, dividend in ("ab", "ba"):
        refined = _source(op, inverse)
        if refined and refined.instruction.operation == "IMAD_HI":
            divisor = _refines(refined, sum_of)
            if divisor and divisor <= _LARGEST:
                return dividend, divisor
    return None


def _refines(op: Op, sum_of: Callable[[Value], Sum]) -> int | None:
    """If this IMAD.HI is a `z`, its `d`."""
    if not op.inputs.keys() >= set("abc"):
        return None
    (a,), (b,), (low, high) = (map(sum_of, op.inputs[name]) for name in "abc")
    error = b if a == high else a
    if high not in (a, b) or low[:2] != ((), 0) or error.constant or len(error.terms) != 1:
        return None
    (atom, factor), reciprocal = error.terms[0], reciprocal_source(op.inputs["c"][1])
    if not reciprocal or high.terms != ((atom, 1),) or factor >= 0:
        return None
    rounded, exact = sum_of(reciprocal), np.float32(-factor)
    above = exact if float(exact) >= -factor else np.nextafter(exact, np.float32(np.inf))
    return -factor if rounded[:2] == ((), int(above.view(np.uint32))) else None


def reciprocal_source(estimate: Value) -> Value | None:
    """If it is a `t`, what the MUFU.RCP reads."""
    value: Value | None = estimate
    for operations in _ESTIMATE:
        op = _through_copies(value)
        if not op or op.instruction.operation not in operations or len(op.uses) != 1:
            return None
        value = op.uses[0]
    return value if op and op.instruction.modifiers["function"] == "RCP" else None


def _source(op: Op, name: str) -> Op | None:
    return _through_copies(op.inputs[name][0]) if name in op.inputs else None


def _through_copies(value: Value | None) -> Op | None:
    while value and isinstance(op := value.definition, Op):
        is_move = op.instruction.operation == "MOV" or op.instruction.operands.get("a") == RZ
        if not (
            op.is_copy
            or (is_move and len(op.uses) == 1 and op.instruction.operation in ("MOV", "IMAD"))
        ):
            return op
        value = op.uses[op.results.index(value)]
    return None

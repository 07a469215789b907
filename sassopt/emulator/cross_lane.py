"""Votes, shuffles and their kin, and the special registers."""

from collections.abc import Callable, Mapping

import numpy as np

from sassopt.emulator.access import query_space
from sassopt.emulator.footprint import Results
from sassopt.emulator.memory import BadAccess
from sassopt.emulator.specials import special
from sassopt.emulator.warps import LANES, Lanes, packed
from sassopt.errors import Unsupported
from sassopt.isa.instruction import Instruction
from sassopt.semantics.floats import Array, integer_type

_REDUCTIONS: Mapping[str, np.ufunc] = {
    "": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "SUM": np.add,
    "MIN": np.minimum,
    "MAX": np.maximum,
}


def _vote(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    yes = lanes.source(op, "p") & mask
    some, every = yes.any(axis=1, keepdims=True), (yes == mask).all(axis=1, keepdims=True)
    outcome = {"ALL": every, "ANY": some, "EQ": every | ~some}[op.modifiers["mode"]]
    return {"d": [packed(yes)[:, None]], "pd": [outcome]}


def _shuffle(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    lanes.settle()
    step, limits = (lanes.source(op, name).astype(np.int64) for name in ("lane", "clamp"))
    step, segment = step & 31, limits >> 8 & 31
    bound = LANES & segment | limits & 31 & ~segment
    mode = op.modifiers["mode"]
    chosen = {
        "IDX": LANES & segment | step & ~segment,
        "UP": LANES - step,
        "DOWN": LANES + step,
        "BFLY": LANES ^ step,
    }[mode]
    inside = chosen >= bound if mode == "UP" else chosen <= bound
    values = np.take_along_axis(lanes.source(op, "a"), np.where(inside, chosen, LANES), 1)
    return {"pd": [inside], "d": [values]}


def _reduce(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    values = lanes.source(op, "a").astype(integer_type(op.modifiers["type"] or "U32"))
    reduce = _REDUCTIONS[op.modifiers["reduce"]].reduce
    totals = [reduce(row[on]) if on.any() else 0 for row, on in zip(values, mask, strict=True)]
    return {"d": [np.array([int(total) for total in totals]).astype(np.uint32)[:, None]]}


def _to_uniform(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    values = lanes.source(op, "a")
    first = np.take_along_axis(values, mask.argmax(axis=1)[:, None], 1)
    if (mask & (values != first)).any():
        raise Unsupported("the emulator does not know which lane it reads where they differ")
    return {"d": [first]}


def _trap(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    if mask.any():
        raise BadAccess("the program trapped")
    return {}


def _special(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    return {"d": [special(op.modifiers["special"], lanes).astype(np.uint32)]}


WARP_OPERATIONS: Mapping[str, Callable[[Instruction, Lanes, Array], Results]] = {
    "VOTE": _vote,
    "SHFL": _shuffle,
    "S2R": _special,
    "nothing": lambda *_: {},
    "REDUX": _reduce,
    "R2UR": _to_uniform,
    "QSPC": query_space,
    "TRAP": _trap,
}

"""What needs the warp but no memory: votes, shuffles, reductions, special registers and traps."""

from collections.abc import Callable, Mapping

import numpy as np

from sassopt.emulator.access import query_space
from sassopt.emulator.footprint import Results
from sassopt.emulator.space import LaneFault
from sassopt.emulator.specials import special
from sassopt.emulator.warps import LANES, Lanes, packed
from sassopt.errors import Unsupported
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import Location
from sassopt.semantics.floats import NAN, Array

_REDUCTIONS: Mapping[str, np.ufunc] = {
    "": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "SUM": np.add,
    "MIN": np.minimum,
    "MAX": np.maximum,
}
_MAGNITUDE, _INFINITY = 0x7FFFFFFF, 0x7F800000  # of a single's bits


def _vote(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    yes, voters = packed(lanes.value(op, "p") & mask)[:, None], packed(mask)[:, None]
    some, every = yes != 0, yes == voters
    outcome = {"ALL": every, "ANY": some, "EQ": every | ~some}[op.modifiers["mode"]]
    return {"d": [yes], "pd": [outcome]}


def _shuffle(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    if not lanes.is_full:  # it may read an inactive lane, which until then holds junk
        lanes.settle()
    step, limits = (lanes.value(op, name).astype(np.int64) for name in ("lane", "clamp"))
    step, segment = step & 31, limits >> 8 & 31
    bound = (LANES & segment) | (limits & 31 & ~segment)
    mode = op.modifiers["mode"]
    if mode == "IDX":
        chosen = (LANES & segment) | (step & ~segment)
    else:
        chosen = LANES ^ step if mode == "BFLY" else LANES + (-step if mode == "UP" else step)
    inside = chosen >= bound if mode == "UP" else chosen <= bound
    chosen, values = np.where(inside, chosen, LANES), lanes.source(op, "a")
    if chosen.size == len(LANES):
        return {"pd": [inside], "d": [values.take(chosen.ravel(), axis=1)]}
    return {"pd": [inside], "d": [values.take(chosen + _row_starts(values))]}


def _row_starts(values: Array) -> Array:
    return np.arange(0, values.size, len(LANES))[:, None]


def _first(values: Array, mask: Array) -> Array:
    """What each warp's lowest lane of the mask holds."""
    return np.asarray(values.take(mask.argmax(axis=1, keepdims=True) + _row_starts(values)))


def _match(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    values, members = lanes.source(op, "a"), packed(mask)[:, None]
    if "pd" in op.operands:  # ALL
        same = packed(mask & (values == _first(values, mask)))[:, None] == members
        return {"pd": [same], "d": [members * same]}
    return {"d": [packed(values[:, :, None] == values[:, None, :]).reshape(mask.shape) & members]}


def _reduce(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    values, name = lanes.source(op, "a"), op.modifiers["reduce"]
    if op.modifiers["type"] == "F32":
        return {"d": [_extreme_float(values, mask, name, bool(op.modifiers["nan"]))]}
    if name not in _REDUCTIONS:
        raise Unsupported(f"the emulator does not know this instruction with .{name}")
    values = values.view(np.int32) if op.modifiers["type"] else values
    return {"d": [_reduced(values, mask, name).view(np.uint32)]}


def _reduced(values: Array, mask: Array, name: str) -> Array:
    if not mask.all():
        values = np.where(mask, values, 0 if name in ("SUM", "XOR") else _first(values, mask))
    return np.asarray(_REDUCTIONS[name].reduce(values, 1, values.dtype, keepdims=True))


def _extreme_float(bits: Array, mask: Array, name: str, keeps_nan: bool) -> Array:
    """-0 is below +0. A NaN wins if `keeps_nan`, or if there is nothing else."""

    def ordered(x: Array) -> Array:  # integers that sort as the floats do, and back again
        return np.asarray(x ^ (x >> 31 & _MAGNITUDE))

    numbers = mask & ((bits & _MAGNITUDE) <= _INFINITY)
    keys = ordered((bits & _MAGNITUDE if name.endswith("ABS") else bits).view(np.int32))
    result = ordered(_reduced(keys, numbers, name[:3])).view(np.uint32)
    is_nan = packed(numbers) != packed(mask) if keeps_nan else packed(numbers) == 0
    return np.where(is_nan[:, None], NAN, result)


def _elect(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    """The PTX manual promises only that the choice is always the same. Here it is the lowest."""
    named = (lanes.value(op, "a") >> LANES & 1) != 0 if "a" in op.operands else lanes.value(op, "p")
    leader = (mask & named).argmax(axis=1, keepdims=True)
    return {"pd": [named & (leader == LANES)], "d": [leader.astype(np.uint32)]}


def _to_uniform(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    """ptxas asks for the predicate where it does not know that the lanes agree."""
    values = lanes.source(op, "a")
    first = _first(values, mask)
    differs = values != first
    if not op.locations("pd") and (mask & differs).any():
        raise Unsupported("the emulator does not know which lane it reads where they differ")
    if op.merges:  # for the second word of a pair
        differs = differs | lanes.value(op, "pd")
    return {"d": [first], "pd": [differs]}


def _park(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    """RPCMOV, as a move to and from a spare register."""
    half = Location("Rpc", op.modifiers["half"] == "HI")
    if "b" in op.operands:
        lanes.put(half, lanes.value(op, "b"), mask)
        return {}
    lanes.settle()
    if half not in lanes.warps.registers:
        raise Unsupported("the emulator can read back only what RPCMOV wrote")
    return {"d": [lanes.get(half)]}


def _trap(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    if mask.any():
        raise LaneFault("the program trapped")
    return {}


def _special(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    value = special(op.modifiers["special"], lanes)
    return {"d": [(value >> 32 * word).astype(np.uint32) for word in range(op.width("d"))]}


WARP_OPERATIONS: Mapping[str, Callable[[Instruction, Lanes, Array], Results]] = {
    "VOTE": _vote,
    "SHFL": _shuffle,
    "S2R": _special,
    "nothing": lambda *_: {},
    "REDUX": _reduce,
    "MATCH": _match,
    "ELECT": _elect,
    "R2UR": _to_uniform,
    "RPCMOV": _park,
    "QSPC": query_space,
    "TRAP": _trap,
}

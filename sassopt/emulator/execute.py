"""Runs one instruction that is not control flow: arithmetic, memory, or across lanes."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sassopt.emulator.access import ACCESSES, Results, access, query_space
from sassopt.emulator.footprint import Footprint
from sassopt.emulator.memory import BadAccess
from sassopt.emulator.specials import special
from sassopt.emulator.warps import LANES, Lanes, packed
from sassopt.errors import Unsupported
from sassopt.isa.instruction import Instruction
from sassopt.semantics.evaluate import OPERATIONS, evaluate
from sassopt.semantics.floats import Array, integer_type

_REDUCTIONS: Mapping[str, np.ufunc] = {
    "": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "SUM": np.add,
    "MIN": np.minimum,
    "MAX": np.maximum,
}


def execute(op: Instruction, lanes: Lanes, mask: Array) -> Sequence[Footprint]:
    operation = op.form.operation
    footprints: Sequence[Footprint] = ()
    results: Results
    if operation in OPERATIONS:
        results = evaluate(op, lambda name: lanes.words(op, name))
    elif operation == "TEX":
        results, footprints = _sample(op, lanes, mask)
    elif operation in ACCESSES:
        results, footprints = access(op, lanes, mask)
    else:
        results = WARP_OPERATIONS[operation](op, lanes, mask)
    for name, words in results.items():
        for location, word in zip(op.locations(name), words, strict=False):
            lanes.put(location, word, mask)
    return footprints


def _sample(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, list[Footprint]]:
    """The nearest texel, at coordinates in texels that are clamped to the edges."""
    memory = lanes.warps.memory
    (handle,) = memory.constant(op.immediate("bank"), 4 * op.immediate("index"))
    image, base = memory.texture(int(handle.item()))
    rows, columns, channels = image.shape
    with np.errstate(all="ignore"):
        x, y = (
            np.clip(np.nan_to_num(word.view(np.float32)), 0, size - 1).astype(np.int64)
            for word, size in zip(lanes.words(op, "a"), (columns, rows), strict=True)
        )
    texels = np.zeros((*mask.shape, 4), np.float32)
    texels[..., 3] = 1
    texels[..., :channels] = image[y, x]
    wanted = int(op.modifiers["mask"] or "0xf", 16)
    words = [texels[..., channel].view(np.uint32) for channel in range(4) if wanted >> channel & 1]
    addresses = base + (y * columns + x) * 4 * channels
    return {"d": words[:2], "e": words[2:]}, [Footprint("global", addresses, mask, 4 * len(words))]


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

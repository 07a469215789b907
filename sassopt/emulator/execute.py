"""Runs one instruction that is not control flow: arithmetic, memory, or across lanes."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from sassopt.emulator.memory import STACK_BYTES, Space, element_type
from sassopt.emulator.warps import LANES, Lanes
from sassopt.isa.instruction import Instruction
from sassopt.isa.machine import WARP_SIZE
from sassopt.semantics.evaluate import OPERATIONS, evaluate
from sassopt.semantics.floats import Array

Results = Mapping[str, list[Array]]
_LOCAL_BASE = 1 << 56  # where the caches see local memory


class Footprint(NamedTuple):
    """What a memory instruction touched, for the timing model."""

    addresses: Array  # in each lane; -1 where the lane took no part
    size: int


def execute(op: Instruction, lanes: Lanes, mask: Array) -> Footprint | None:
    operation, footprint = op.form.operation, None
    results: Results
    if operation in OPERATIONS:
        results = evaluate(op, lambda name: lanes.words(op, name))
    elif operation == "TEX":
        results, footprint = _sample(op, lanes, mask)
    elif op.form.space:
        results, footprint = _access(op, lanes, mask)
    else:
        results = WARP_OPERATIONS[operation](op, lanes, mask)
    # A result may be a view of a register that an earlier result replaces.
    copies = [
        (location, word.copy())
        for name, words in results.items()
        for location, word in zip(op.locations(name), words, strict=False)
    ]
    for location, word in copies:
        lanes.put(location, word, mask)
    return footprint


def _access(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, Footprint]:
    addresses = _addresses(op, lanes)
    space, owners = _space(op, lanes)
    dtype = element_type(op.modifiers.get("size", ""))
    count = max([1, *(op.width(name) for name in ("d", "data") if name in op.operands)])
    first = space.indices(addresses[mask], dtype.itemsize, count)
    cells, owner = space.data.view(dtype), np.broadcast_to(owners, mask.shape)[mask]
    loaded = [np.zeros(mask.shape, np.uint32) for _ in range(count)]
    if op.form.operation == "load":
        for offset, word in enumerate(loaded):
            word[mask] = cells[owner, first + offset]
    elif op.form.operation == "store":
        for offset, word in enumerate(lanes.words(op, "data")):
            cells[owner, first + offset] = np.broadcast_to(word, mask.shape)[mask].astype(dtype)
    else:
        addends = lanes.source(op, "data")[mask] if "data" in op.operands else 0 * first + 1
        loaded[0][mask] = _add_in_lane_order(cells, owner, first, addends.astype(np.uint32))
    if op.form.space == "local":  # the words of a warp's threads are interleaved
        warp = lanes.rows[:, None] + lanes.warps.first_block * lanes.warps.per_block
        size = dtype.itemsize * count
        addresses = _LOCAL_BASE + (warp * STACK_BYTES + addresses) * WARP_SIZE + LANES * size
    results = {"d": loaded} if "d" in op.operands else {}
    return results, Footprint(np.where(mask, addresses, -1), dtype.itemsize * count)


def _addresses(op: Instruction, lanes: Lanes) -> Array:
    scale = int((op.modifiers.get("scale") or "X1")[1:])
    base, uniform = (lanes.source(op, name).astype(np.int64) for name in ("base", "uniform"))
    addresses: Array = base * scale + uniform + op.immediate("offset")
    return addresses if op.form.space == "global" else addresses & 0xFFFFFFFF


def _space(op: Instruction, lanes: Lanes) -> tuple[Space, Array | int]:
    """The memory that an instruction touches, and which copy of it each lane sees."""
    warps = lanes.warps
    if op.form.space == "constant":
        return warps.memory.bank(op.immediate("bank")), 0
    if op.form.space == "local":
        if "local" not in warps.spaces:
            warps.spaces["local"] = Space.flat("local", bytes(STACK_BYTES), warps.count * WARP_SIZE)
        return warps.spaces["local"], lanes.rows[:, None] * WARP_SIZE + LANES
    if op.form.space == "shared":
        return warps.spaces["shared"], warps.block[lanes.rows]
    return warps.spaces["global"], 0


def _add_in_lane_order(cells: Array, owners: Array, indices: Array, addends: Array) -> Array:
    """Adds to memory, and returns what each lane found there."""
    order = np.lexsort((indices, owners))
    keys = (owners * cells.shape[1] + indices)[order]
    before = np.cumsum(addends[order], dtype=np.uint32) - addends[order]
    found = cells[owners, indices]
    found[order] += before - before[np.searchsorted(keys, keys)]
    np.add.at(cells, (owners, indices), addends)
    return np.asarray(found)


def _sample(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, Footprint]:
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
    addresses = np.where(mask, base + (y * columns + x) * 4 * channels, -1)
    return {"d": words[:2], "e": words[2:]}, Footprint(addresses, 4 * len(words))


def _vote(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    yes = lanes.source(op, "p") & mask
    some, every = yes.any(axis=1, keepdims=True), (yes == mask).all(axis=1, keepdims=True)
    outcome = {"ALL": every, "ANY": some, "EQ": every | ~some}[op.modifiers["mode"]]
    ballot = (yes.astype(np.int64) << LANES).sum(axis=1, keepdims=True)
    return {"d": [ballot.astype(np.uint32)], "pd": [outcome]}


def _shuffle(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    step, (segment, clamp) = op.immediate("lane"), divmod(op.immediate("clamp"), 256)
    bound = LANES & segment | clamp & 31 & ~segment
    mode = op.modifiers["mode"]
    chosen = {
        "IDX": LANES & segment | step & ~segment,
        "UP": LANES - step,
        "DOWN": LANES + step,
        "BFLY": LANES ^ step,
    }[mode]
    inside = chosen >= bound if mode == "UP" else chosen <= bound
    return {"pd": [inside], "d": [lanes.source(op, "a")[:, np.where(inside, chosen, LANES)]]}


def _special(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    return {"d": [lanes.warps.special[op.modifiers["special"]][lanes.rows].astype(np.uint32)]}


WARP_OPERATIONS: Mapping[str, Callable[[Instruction, Lanes, Array], Results]] = {
    "VOTE": _vote,
    "SHFL": _shuffle,
    "S2R": _special,
    "NOP": lambda *_: {},
    "BMOV_CLEAR": lambda *_: {},  # the BSSY that follows sets the whole barrier
}

"""Loads, stores and atomics: from each lane's address to a space, and to the cells in it."""

from collections.abc import Mapping

import numpy as np

from sassopt.emulator import atomics
from sassopt.emulator.footprint import Footprint, Operation, Results
from sassopt.emulator.layout import WINDOW_BYTES, WINDOWS
from sassopt.emulator.memory import BadAccess, Space, element_type
from sassopt.emulator.warps import LANES, Lanes
from sassopt.isa.instruction import Instruction
from sassopt.isa.machine import WARP_SIZE
from sassopt.semantics.floats import Array


def access(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, list[Footprint]]:
    addresses = _addresses(op, lanes)
    count = max([1, *(op.width(name) for name in ("d", "data") if name in op.operands)])
    size = element_type(op.modifiers.get("size", "")).itemsize * count
    loaded = [np.zeros(mask.shape, np.uint32) for _ in range(count)]
    served, footprints = np.zeros(mask.shape, bool), []
    for space, part in _parts(op, addresses, mask).items():
        offsets = addresses - WINDOWS.get(space, 0) if op.form.space == "generic" else addresses
        try:
            words = _transfer(op, lanes, space, offsets[part], part, count)
        except BadAccess as error:
            raise BadAccess(str(error), int(np.flatnonzero(part[mask])[error.position])) from error
        for word, values in zip(loaded, words, strict=False):
            word[part] = values
        served |= part
        footprints.append(Footprint(space, offsets, part, size, op.stores))
    results: Results = {"d": loaded, "pd": [served]}
    return {k: v for k, v in results.items() if k in op.operands}, footprints


def query_space(op: Instruction, lanes: Lanes, mask: Array) -> Results:
    wanted = {"G": "global", "L": "local", "S": "shared"}[op.modifiers["window"]]
    return {"pd": [_windows(_addresses(op, lanes))[wanted]]}


def _addresses(op: Instruction, lanes: Lanes) -> Array:
    scale = int((op.modifiers.get("scale") or "X1")[1:])
    base, uniform = (lanes.source(op, name).astype(np.int64) for name in ("base", "uniform"))
    addresses: Array = base * scale + uniform + op.immediate("offset")
    return addresses & 0xFFFFFFFF if op.form.space in ("shared", "local", "constant") else addresses


def _windows(addresses: Array) -> dict[str, Array]:
    inside = {space: addresses & -WINDOW_BYTES == base for space, base in WINDOWS.items()}
    return {"global": ~(inside["shared"] | inside["local"]), **inside}


def _parts(op: Instruction, addresses: Array, mask: Array) -> dict[str, Array]:
    """The lanes that go to each space."""
    if op.form.space != "generic":
        return {str(op.form.space): mask}
    windows = _windows(addresses)
    if op.form.operation == "atomic" and op.locations("pd"):
        # It reports the other lanes as not served, and ptxas has a path for each space behind it.
        windows = {"global": windows["global"]}
    return {space: part for space, inside in windows.items() if (part := mask & inside).any()}


def _transfer(
    op: Instruction, lanes: Lanes, name: str, offsets: Array, mask: Array, count: int
) -> list[Array]:
    """Returns the words that the lanes of `mask` get."""
    space, owners = _space(op, lanes, name)
    owner = np.broadcast_to(owners, mask.shape)[mask]
    if op.form.operation not in ("load", "store"):
        return _atomic(op, lanes, space, owner, offsets, mask)
    dtype = element_type(op.modifiers.get("size", ""))
    cells, first = space.data.view(dtype), space.indices(offsets, dtype.itemsize, count)
    if op.form.operation == "load":
        if name == "global":
            lanes.warps.memory.check_set(offsets)
        return [cells[owner, first + offset] for offset in range(count)]
    for offset, word in enumerate(lanes.words(op, "data")):
        cells[owner, first + offset] = np.broadcast_to(word, mask.shape)[mask].astype(dtype)
    return []


def _atomic(
    op: Instruction, lanes: Lanes, space: Space, owner: Array, offsets: Array, mask: Array
) -> list[Array]:
    if space.name == "local":
        raise BadAccess("an atomic cannot reach local memory")
    dtype = atomics.cell_type(op)
    cells = space.data.view(dtype)
    indices = owner * cells.shape[1] + space.indices(offsets, dtype.itemsize, 1)
    names = [name for name in ("data", "new") if name in op.operands]
    operands = [lanes.source(op, name)[mask].astype(dtype) for name in names]
    operands = operands or [np.ones(len(indices), dtype)]  # ATOMS.POPC.INC
    found = atomics.update(op, cells.reshape(-1), indices, operands).astype(np.uint64)
    return [found.astype(np.uint32), (found >> 32).astype(np.uint32)]


def _space(op: Instruction, lanes: Lanes, name: str) -> tuple[Space, Array | int]:
    """A memory, and which copy of it each lane sees."""
    warps = lanes.warps
    if name == "constant":
        return warps.memory.bank(op.immediate("bank")), 0
    if name == "local":
        return warps.local, lanes.rows[:, None] * WARP_SIZE + LANES
    if name == "shared":
        return warps.shared, warps.block[lanes.rows]
    return warps.memory.global_space, 0


MEMORY_OPERATIONS: Mapping[str, Operation] = dict.fromkeys(
    ("load", "store", "atomic_add", "atomic"), access
)

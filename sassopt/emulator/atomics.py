"""Atomic updates of memory cells. Lanes that meet at one cell take turns, the lowest first."""

from collections.abc import Callable, Mapping

import numpy as np

from sassopt.emulator.space import BadAccess
from sassopt.emulator.transfer import cell_indices, checked_offsets, space_named
from sassopt.emulator.warps import Lanes
from sassopt.errors import Unsupported
from sassopt.isa.instruction import Instruction
from sassopt.semantics import doubles, floats
from sassopt.semantics.floats import Array

Update = Callable[..., Array]  # from what a cell holds and a lane's operands, to what it gets
_INTEGER: Mapping[str, Update] = {
    "ADD": np.add,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "INC": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "DEC": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "EXCH": lambda _, new: new,
    "CAS": lambda old, expected, new: np.asarray(np.where(old == expected, new, old)),
}
_FLOAT_ADD: Mapping[str, Update] = {
    "F32.FTZ.RN": lambda old, x: floats.add({"round": "", "flush": "FTZ"}, old, x),
    "F64.RN": lambda old, x: doubles.add({"round": ""}, old, x),
}


def update(
    op: Instruction, lanes: Lanes, space: str, addresses: Array, mask: Array, size: int
) -> list[Array]:
    """The words that each lane found in its cell; for CAST, whether it stored."""
    found = np.zeros(mask.shape, np.uint64)
    if mask.any():
        if space == "local":
            raise BadAccess("an atomic cannot reach local memory")
        memory = space_named(lanes, space)
        dtype = ("i" if op.modifiers.get("type", "").startswith("S") else "u") + str(size)
        indices = cell_indices(
            lanes, memory, checked_offsets(lanes, memory, addresses, mask, size), size
        )
        indices = np.broadcast_to(indices, mask.shape)[mask]
        names = [name for name in ("data", "new") if name in op.operands]
        operands = [lanes.source(op, name)[mask].astype(dtype) for name in names]
        operands = operands or [np.ones(len(indices), dtype)]  # ATOMS.POPC.INC
        found[mask] = _update(op, memory.data.reshape(-1).view(dtype), indices, operands)
    return [found.astype(np.uint32), (found >> 32).astype(np.uint32)]


def _update(op: Instruction, cells: Array, indices: Array, operands: list[Array]) -> Array:
    name = "CAS" if "new" in op.operands else op.modifiers.get("op", "ADD")
    kind = op.modifiers.get("type", "")
    if (kind in _FLOAT_ADD and name != "ADD") or (kind and name in ("INC", "DEC")):
        raise Unsupported(f"the emulator does not know this instruction with .{name}.{kind}")
    if name == "ADD" and kind not in _FLOAT_ADD:
        return _add(cells, indices, operands[0])
    found = _in_turns(_FLOAT_ADD.get(kind) or _INTEGER[name], cells, indices, operands)
    return found == operands[0] if op.modifiers.get("swap") == "CAST.SPIN" else found


def _add(cells: Array, indices: Array, addends: Array) -> Array:
    """Integer sums need no turns, which matters for a histogram."""
    order = np.argsort(indices, kind="stable")
    keys = indices[order]
    before = np.cumsum(addends[order], dtype=cells.dtype) - addends[order]
    found = cells[indices]
    found[order] += before - before[np.searchsorted(keys, keys)]
    np.add.at(cells, indices, addends)
    return np.asarray(found)


def _in_turns(function: Update, cells: Array, indices: Array, operands: list[Array]) -> Array:
    order = np.argsort(indices, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(indices[order], indices[order])
    found = np.zeros(len(order), cells.dtype)
    for turn in range(turns.max(initial=-1) + 1):
        lanes = order[turns == turn]
        found[lanes] = cells[indices[lanes]]
        with np.errstate(all="ignore"):
            cells[indices[lanes]] = function(found[lanes], *(x[lanes] for x in operands))
    return found

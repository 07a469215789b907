"""Copies of many bytes between global and shared memory. One into shared signals an mbarrier."""

from collections.abc import Mapping

import numpy as np

from sassopt.emulator.footprint import Effects, Footprint, Operation
from sassopt.emulator.mbarriers import Signal, barriers_at, first_lanes, signal
from sassopt.emulator.space import WORD, blaming
from sassopt.emulator.transfer import cell_indices, load, store
from sassopt.emulator.warps import Lanes
from sassopt.isa.instruction import Instruction
from sassopt.semantics.floats import Array

_CHUNK = 16  # bytes: the unit of a copy's size


def _copy(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    """Here a column is a chunk of the copy, and not a lane."""
    chunks = np.broadcast_to(lanes.value(op, "extra") & 0xFFFF, (len(mask), 1))
    chunks = chunks * mask.any(axis=1, keepdims=True)
    steps = np.arange(max(1, chunks.max()))
    moved = steps < chunks

    def side(space: str, start: Array, stores: bool = False) -> Footprint:
        addresses = np.broadcast_to(start.astype(np.int64), chunks.shape) + _CHUNK * steps
        return Footprint(space, addresses, moved, _CHUNK, stores)

    # For a copy into shared memory, `to` has the address and then that of the mbarrier.
    inward, source = op.modifiers["spaces"] == "S.G", lanes.value(op, "source")
    if inward:
        read = side("global", source)
        written = side("shared", lanes.words(op, "to")[0], stores=True)
    else:
        read = side("shared", source)
        written = side("global", lanes.value(op, "to"), stores=True)
    with blaming(moved, mask):
        words = load(lanes, read.space, read.addresses, moved, _CHUNK)
        store(lanes, written.space, written.addresses, moved, _CHUNK, words)
    if inward:
        _deliver(lanes, written, lanes.words(op, "to")[1].astype(np.int64), mask)
    return {}, [read, written]


def _deliver(lanes: Lanes, written: Footprint, barriers: Array, mask: Array) -> None:
    warps, first = lanes.warps, first_lanes(mask)
    starts = cell_indices(lanes, warps.shared, written.addresses, WORD)[:, 0]
    with blaming(first, mask):
        for position, row, barrier in barriers_at(lanes, barriers, first):
            size = _CHUNK * int(written.mask[row].sum())
            warps.start_flights().tie_bulk(barrier, starts[row] + np.arange(size // WORD))
            signal(warps, barrier, Signal(bytes=-size), position)


BULK_OPERATIONS: Mapping[str, Operation] = {"UBLKCP": _copy}

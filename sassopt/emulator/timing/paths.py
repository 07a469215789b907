"""Each warp's path and memory traffic, gathered while values are computed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sassopt.emulator.footprint import Footprint
from sassopt.emulator.warps import LANES
from sassopt.isa.machine import WARP_SIZE
from sassopt.semantics.floats import Array

SECTOR_BYTES = 32
SHARED_PASS_BYTES = 128  # a word from each of 32 banks
_ABSENT = np.iinfo(np.int32).max


class Trace(NamedTuple):
    """The paths of many warps in flat arrays, each warp's part in one piece."""

    # A run is the instructions from `starts` up to `stops`. A negative start is a block barrier:
    # it is the meeting's number, inverted, and `stops` then has how many warps meet.
    first_run: Array  # for each warp, and one more for the end
    starts: Array
    stops: Array
    # An access takes some passes of shared memory, and some of `sectors`. A sector counts from
    # the start of global memory, or inverted, from the start of the warp's local memory.
    first_access: Array
    passes: Array
    first_sector: Array
    sector_count: Array
    sectors: Array


@dataclass
class _Log:
    """Events in the order that they happened, each for many warps."""

    columns: int
    events: list[Sequence[Array | int]] = field(default_factory=list)

    def by_warp(self, warps: int) -> list[Array]:
        """Where each warp's events start, and then each column."""
        sizes = [np.size(event[0]) for event in self.events]
        owners, *columns = (self._column(n, sizes) for n in range(self.columns + 1))
        owners += 1  # those that are not timed come first, and are never looked at
        order = np.argsort(owners.astype(np.min_scalar_type(warps)), kind="stable")
        first = np.cumsum(np.bincount(owners, minlength=warps + 1))
        return [first.astype(np.int32), *(column[order] for column in columns)]

    def _column(self, number: int, sizes: Sequence[int]) -> Array:
        column, at = np.empty(sum(sizes), np.int32), 0
        for event, size in zip(self.events, sizes, strict=True):
            column[at : at + size] = event[number]
            at += size
        return column


class Paths:
    """Takes one batch of blocks after another. A row is a warp's place in its batch."""

    def __init__(self, per_block: int, global_base: int) -> None:
        self.per_block, self.global_base = per_block, global_base
        self.warps = self.instructions = self.meetings = 0
        self.size = 0  # the entries kept, as a measure of memory
        self._numbers = np.zeros(0, int)  # of each row in the trace; -1 if it is not timed
        self._sector_total = 0
        self._runs, self._accesses = _Log(2), _Log(3)
        self._sectors = [np.zeros(0, np.int32)]

    def start_batch(self, timed: Array) -> None:
        self._numbers = np.where(timed, self.warps + np.cumsum(timed) - 1, -1)
        self.warps += int(timed.sum())

    def run(self, rows: Array, indices: range) -> None:
        self._runs.events.append((self._numbers[rows], indices.start, indices.stop))
        self.instructions += len(rows) * len(indices)
        self.size += 4 * len(rows)

    def meet(self, rows: Array) -> None:
        _, block, sizes = np.unique(rows // self.per_block, return_inverse=True, return_counts=True)
        self._runs.events.append((self._numbers[rows], ~(self.meetings + block), sizes[block]))
        self.meetings += len(sizes)

    def access(self, rows: Array, footprints: Sequence[Footprint]) -> None:
        passes = sum(_shared_passes(part) for part in footprints if part.space == "shared")
        parts = [self._sectors_of(part) for part in footprints if part.space in ("global", "local")]
        counts = np.zeros(1, np.int64)
        if parts:
            sectors, new = _distinct(np.hstack(parts) if parts[1:] else parts[0])
            counts = np.count_nonzero(new, axis=1)
            self._sectors.append(sectors[new])
        first = self._sector_total + np.cumsum(counts) - counts
        self._accesses.events.append((self._numbers[rows], passes, first, counts))
        self._sector_total += (total := int(counts.sum()))
        self.size += 6 * len(rows) + total

    def trace(self) -> Trace:
        runs, accesses = self._runs.by_warp(self.warps), self._accesses.by_warp(self.warps)
        return Trace._make([*runs, *accesses, np.concatenate(self._sectors)])

    def _sectors_of(self, part: Footprint) -> Array:
        if part.space == "global":
            return _present((part.addresses - self.global_base) >> 5, part.mask)
        # The caches see the local words of a warp's threads side by side.
        return _present(~((part.addresses * WARP_SIZE + LANES * part.size) >> 5), part.mask)


def _present(units: Array, mask: Array) -> Array:
    units = np.broadcast_to(units, mask.shape).astype(np.int32)
    return units if mask.all() else np.where(mask, units, _ABSENT)


def _distinct(units: Array) -> tuple[Array, Array]:
    """Each row sorted, and a mask that leaves out repeats and absent lanes."""
    units.sort(axis=1)
    flat, new = units.ravel(), np.ones(units.shape, bool)
    np.not_equal(flat[1:], flat[:-1], out=new.ravel()[1:])
    new[:, 0] = True
    return units, new & (units != _ABSENT)


def _shared_passes(part: Footprint) -> Array:
    """The different words that a warp wants from its busiest bank. A wide access spans several."""
    unit = max(part.size, 4)
    units, banks = _present(part.addresses // unit, part.mask), SHARED_PASS_BYTES // unit
    if len(units) > 1 and (units == units[0]).all():
        units = units[:1]
    units, new = _distinct(units)
    cells = (units & banks - 1) + banks * np.arange(len(units))[:, None]
    counts = np.bincount(cells[new], minlength=banks * len(units))
    return np.asarray(counts.reshape(-1, banks).max(axis=1))

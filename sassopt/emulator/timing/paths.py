"""Each warp's path and memory traffic, gathered while values are computed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sassopt.emulator.footprint import Footprint
from sassopt.emulator.warps import LANES, packed
from sassopt.isa.machine import WARP_SIZE
from sassopt.semantics.floats import Array

_SECTOR_SHIFT = 5
SECTOR_BYTES = 1 << _SECTOR_SHIFT
SHARED_PASS_BYTES = 128  # a word from each of 32 banks
_MOST_ENTRIES = 1 << 29  # of four bytes. This also keeps each index of a trace within 32 bits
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
    """Events in the order that they happened. Each has its warps, and two figures for them."""

    events: list[tuple[Array, Array | int, Array | int]] = field(default_factory=list)

    def columns(self) -> Array:
        table, at = np.empty((3, sum(len(event[0]) for event in self.events)), np.int32), 0
        for owners, first, second in self.events:
            part = table[:, at : at + len(owners)]
            part[0], part[1], part[2] = owners, first, second
            at += len(owners)
        return table


def _by_warp(warps: int, owners: Array, *columns: Array) -> list[Array]:
    """Where each warp's events start, and then each column in that order."""
    owners = owners + 1  # those that are not timed come first, and are never looked at
    order = np.argsort(owners.astype(np.min_scalar_type(warps)), kind="stable")
    first = np.cumsum(np.bincount(owners, minlength=warps + 1), dtype=np.int32)
    return [first, *(column[order] for column in columns)]


class Paths:
    """Takes one batch of blocks after another. A row is a warp's place in its batch."""

    def __init__(self, per_block: int, global_base: int) -> None:
        self.per_block, self.global_base = per_block, global_base
        self.warps = self.instructions = self.meetings = 0
        self.size = 0  # the entries kept, as a measure of memory
        self._numbers = np.zeros(0, int)  # of each row in the trace; -1 if it is not timed
        self._runs, self._accesses = _Log(), _Log()
        self._sectors = [np.zeros(0, np.int32)]

    @property
    def is_full(self) -> bool:
        """It then keeps no more, so that a runaway loop can go on to its fault."""
        return self.size > _MOST_ENTRIES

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
        counts: Array | int = 0
        if parts:
            sectors, new = _distinct(np.hstack(parts) if parts[1:] else parts[0])
            # A bulk copy has a column for each chunk, and not for each lane.
            is_warp = new.shape[1] == WARP_SIZE
            counts = np.bitwise_count(packed(new)) if is_warp else new.sum(axis=1)
            self._sectors.append(sectors.ravel().compress(new.ravel()))
            self.size += len(self._sectors[-1])
        self._accesses.events.append((self._numbers[rows], passes, counts))
        self.size += 6 * len(rows)

    def trace(self) -> Trace:
        owners, passes, counts = self._accesses.columns()
        first_sectors = np.cumsum(counts, dtype=np.int32) - counts
        runs = _by_warp(self.warps, *self._runs.columns())
        accesses = _by_warp(self.warps, owners, passes, first_sectors, counts)
        return Trace._make([*runs, *accesses, np.concatenate(self._sectors)])

    def _sectors_of(self, part: Footprint) -> Array:
        if part.space == "global":
            return _present((part.addresses - self.global_base) >> _SECTOR_SHIFT, part.mask)
        # The caches see the local words of a warp's threads side by side.
        interleaved = part.addresses * WARP_SIZE + LANES * part.size
        return _present(~(interleaved >> _SECTOR_SHIFT), part.mask)


def _present(units: Array, mask: Array) -> Array:
    """A copy with the shape of the mask, and `_ABSENT` outside it."""
    present = np.empty(mask.shape, np.int32)
    present[:] = units
    return present if mask.all() else (present - _ABSENT) * mask + _ABSENT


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
    banks = SHARED_PASS_BYTES // unit
    units = _present(part.addresses >> (unit.bit_length() - 1), part.mask)
    if len(units) > 1 and (units == units[0]).all():
        units = units[:1]
    units, new = _distinct(units)
    cells = (units & (banks - 1)) + banks * np.arange(len(units))[:, None]
    counts = np.bincount(cells[new], minlength=banks * len(units))
    return np.asarray(counts.reshape(-1, banks).max(axis=1))

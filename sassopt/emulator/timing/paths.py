"""Each warp's path and memory traffic, gathered while values are computed."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sassopt.emulator.footprint import Footprint
from sassopt.emulator.timing.coalescing import Coalescer, row_counts
from sassopt.emulator.timing.contention import Contention
from sassopt.emulator.timing.residency import ORIGIN_BITS, Residency
from sassopt.emulator.warps import packed
from sassopt.isa.instruction import Instruction
from sassopt.semantics.floats import Array

_MOST_ENTRIES = 1 << 29  # of four bytes. This also keeps each index of a trace within 32 bits


class Trace(NamedTuple):
    """The paths of many warps in flat arrays, each warp's part in one piece."""

    # A run is the instructions from `starts` up to `stops`. A negative start is a block barrier:
    # it is the meeting's number, inverted, and `stops` then has how many warps meet.
    first_run: Array  # for each warp, and one more for the end
    starts: Array
    stops: Array
    # An access takes some passes through L1's banks, and some of `sectors`. A sector counts from
    # the start of global memory, or inverted, from the start of the warp's local memory. Its entry
    # has that above ORIGIN_BITS, which say who has brought it into L2.
    first_access: Array
    passes: Array
    first_sector: Array
    sector_count: Array
    sectors: Array


@dataclass
class _Log:
    """Events in the order that they happened. Each has its warps, and two figures for them."""

    events: list[tuple[Array, Array | int, Array | int]] = field(default_factory=list)

    def add(self, warps: Array, first: Array | int, second: Array | int, sifts: bool) -> int:
        """Returns how many it has kept. If it `sifts`, those of warps that are not timed go."""
        if sifts:
            timed = np.flatnonzero(warps >= 0)
            warps = warps[timed]
            first, second = (x[timed] if np.size(x) > 1 else x for x in (first, second))  # type: ignore[index]
        if len(warps):
            self.events.append((warps, first, second))
        return len(warps)

    def columns(self) -> Array:
        table, at = np.empty((3, sum(len(event[0]) for event in self.events)), np.int32), 0
        for owners, first, second in self.events:
            part = table[:, at : at + len(owners)]
            part[0], part[1], part[2] = owners, first, second
            at += len(owners)
        return table


def _by_warp(warps: int, owners: Array, *columns: Array) -> list[Array]:
    """Where each warp's events start, and then each column in that order."""
    order = np.argsort(owners.astype(np.min_scalar_type(warps)), kind="stable")
    first = np.cumsum(np.bincount(owners + 1, minlength=warps + 1), dtype=np.int32)
    return [first, *(column[order] for column in columns)]


class Paths:
    """Takes one batch of blocks after another. A row is a warp's place in its batch."""

    def __init__(
        self,
        per_block: int,
        global_base: int,
        residency: Residency | None,
        contention: Contention,
        guarded: Container[int],
    ) -> None:
        self.per_block, self.residency, self._contention = per_block, residency, contention
        self.guarded = guarded  # the instructions whose guards are to be noted
        self._coalesce = Coalescer(global_base)
        self.warps = self.instructions = self.meetings = 0
        self.size = 0  # the entries kept, as a measure of memory
        self._numbers = np.zeros(0, int)  # of each row in the trace; -1 if it is not timed
        self._owners = np.zeros(0, int)  # of each row, for `residency`
        self._has_untimed = False
        self._runs, self._accesses = _Log(), _Log()
        self._sectors = [np.zeros(0, np.int32)]

    @property
    def is_full(self) -> bool:
        """It then keeps no more, so that a runaway loop can go on to its fault."""
        return self.size > _MOST_ENTRIES

    def start_batch(self, timed: Array, owners: Array) -> None:
        self._owners, self._has_untimed = owners, not timed.all()
        self._numbers = np.where(timed, self.warps + np.cumsum(timed) - 1, -1)
        self.warps += int(timed.sum())

    def run(self, rows: Array, indices: range) -> None:
        kept = self._runs.add(self._numbers[rows], indices.start, indices.stop, self._has_untimed)
        self.instructions += kept * len(indices)
        self.size += 4 * kept

    def meet(self, rows: Array) -> None:
        _, block, sizes = np.unique(rows // self.per_block, return_inverse=True, return_counts=True)
        meetings = ~(self.meetings + block)
        self._runs.add(self._numbers[rows], meetings, sizes[block], self._has_untimed)
        self.meetings += len(sizes)

    def access(self, rows: Array, footprints: Sequence[Footprint], words: int) -> None:
        """`words` is the registers that the instruction moves for each lane."""
        numbers = self._numbers[rows]
        passes, sectors, new = self._coalesce(footprints, words)
        counts: Array | int = 0
        if sectors.size:
            counts = row_counts(new)
            found = sectors.ravel().compress(new.ravel())
            found = (found << ORIGIN_BITS) + self._brought(found, rows, counts)
            if self._has_untimed:
                found, counts = found[(numbers >= 0).repeat(counts)], counts * (numbers >= 0)
            self._sectors.append(found)
            self.size += len(found)
        self.size += 6 * self._accesses.add(numbers, passes, counts, self._has_untimed)

    def guard(self, rows: Array, enabled: Array) -> None:
        """Notes in which warps any lane runs an instruction."""
        runs = packed(enabled) != 0
        self.size += 6 * self._accesses.add(self._numbers[rows], runs, 0, self._has_untimed)

    def contend(self, op: Instruction, rows: Array, footprints: Sequence[Footprint]) -> None:
        """The blocks of a card all count, and otherwise those that are timed."""
        counted = (self._numbers[rows] >= 0)[:, None] | self._contention.is_on_card
        for part in footprints:
            if part.space == "global":
                self._contention.add(op, part.addresses[part.mask & counted])

    def _brought(self, sectors: Array, rows: Array, counts: Array) -> Array | int:
        if not self.residency:
            return 0
        brought, is_global = np.zeros(len(sectors), np.int32), sectors >= 0
        owners = self._owners[rows].repeat(counts)
        brought[is_global] = self.residency.touch(sectors[is_global], owners[is_global])
        return brought

    def trace(self) -> Trace:
        owners, passes, counts = self._accesses.columns()
        first_sectors = np.cumsum(counts, dtype=np.int32) - counts
        runs = _by_warp(self.warps, *self._runs.columns())
        accesses = _by_warp(self.warps, owners, passes, first_sectors, counts)
        return Trace._make([*runs, *accesses, np.concatenate(self._sectors)])

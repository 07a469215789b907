"""Block barriers, as the PTX manual defines them.

A warp arrives once all its live lanes have, and then counts as 32 threads. A barrier without a
count waits for every warp that has not exited.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sassopt.emulator.flow.lane_sets import (
    ALL_LANES,
    LaneSet,
    Places,
    add,
    in_warps,
    lane_set,
    split,
    take,
    union,
)
from sassopt.emulator.space import LaneFault
from sassopt.emulator.trace import Recorder
from sassopt.emulator.warps import Lanes, Warps
from sassopt.isa.instruction import Instruction
from sassopt.isa.machine import WARP_SIZE
from sassopt.semantics.floats import Array

_NUMBERS = 16  # of barriers in a block


@dataclass
class Outcomes:
    """Each lane's predicate at its last BAR.RED, and each warp's result for B2R."""

    votes: LaneSet
    results: Array


def barriers_named(
    op: Instruction, lanes: Lanes, mask: Array
) -> Iterator[tuple[int, int, LaneSet]]:
    """Each barrier's number and count of warps, which is 0 for all, with the lanes that name it."""
    numbers, counts = lanes.value(op, "number"), lanes.value(op, "threads")
    if "packed" in op.operands:
        numbers = lanes.value(op, "packed")
        counts = numbers >> 16
    elif "register" in op.operands:  # it holds whichever of the two the form lacks
        register = lanes.value(op, "register")
        numbers, counts = (numbers, register) if "number" in op.operands else (register, counts)
    for key, same in split(lanes, (counts & 0xFFF) * _NUMBERS + numbers % _NUMBERS, mask):
        threads, number = divmod(key, _NUMBERS)
        if threads % WARP_SIZE:
            raise LaneFault(f"a barrier's count must be a multiple of 32, and this is {threads}")
        yield number, threads // WARP_SIZE, same


class BlockBarrier:
    """One barrier with one count, in all blocks of a batch."""

    def __init__(self, warps: Warps, count: int, recorder: Recorder, outcomes: Outcomes) -> None:
        self.members = np.full(1, ALL_LANES, np.uint32)
        self.places: Places = {}
        self._warps, self._count, self._recorder, self._outcomes = warps, count, recorder, outcomes
        self._reductions: dict[int, str] = {}  # by instruction index
        self._passing = np.zeros(warps.count, bool)  # the warps at a BAR.ARV, which do not wait
        self._counted = np.zeros(warps.count, bool)
        self._arrivals = [0] * len(warps.blocks)
        self._waiting: list[list[int]] = [[] for _ in warps.blocks]

    def arrive(self, index: int, op: Instruction, lanes: Lanes, arriving: LaneSet) -> None:
        add(self.places, index, arriving)
        if op.form.operation == "BAR_ARRIVE" or op.modifiers.get("action") == "ARV":
            self._passing |= arriving != 0
        if "reduce" in op.modifiers:
            self._reductions[index] = op.modifiers["reduce"]
            yes = lane_set(lanes, lanes.active & lanes.value(op, "p"))
            self._outcomes.votes = (self._outcomes.votes & ~arriving) | (yes & arriving)

    def release(self, alive: LaneSet) -> Places:
        here = union(self.places)
        teams = self._by_count(here, alive) if self._count else self._by_block(here, alive)
        met = teams >= 0
        self._recorder.meet(np.flatnonzero(met))
        passing = self._passing & (here == alive)
        self._passing ^= passing
        going = take(self.places, in_warps(met | passing))
        for index in going.keys() & self._reductions.keys():
            self._reduce(self._reductions[index], teams, here, going[index])
        return going

    def _by_block(self, here: LaneSet, alive: LaneSet) -> Array:
        """For each warp that leaves, a number that it shares with those it met; else -1."""
        complete = (here == alive).reshape(-1, self._warps.per_block).all(axis=1)
        blocks = self._warps.block[:, 0]
        return np.where(complete[blocks] & (here != 0), blocks, -1)

    def _by_count(self, here: LaneSet, alive: LaneSet) -> Array:
        teams = np.full(len(here), -1)
        for row in np.flatnonzero((here != 0) & (here == alive) & ~self._counted).tolist():
            block = row // self._warps.per_block
            if not self._passing[row]:
                self._waiting[block].append(row)
                self._counted[row] = True
            self._arrivals[block] += 1
            if self._arrivals[block] == self._count:
                teams[self._waiting[block]] = row
                self._arrivals[block], self._waiting[block] = 0, []
        self._counted &= teams < 0
        return teams

    def _reduce(self, kind: str, teams: Array, here: LaneSet, going: LaneSet) -> None:
        outcomes = self._outcomes
        counted = here & (~outcomes.votes if kind == "AND" else outcomes.votes)
        totals = np.bincount(teams + 1, np.bitwise_count(counted))[teams + 1]
        results = {"POPC": totals, "AND": totals == 0, "OR": totals != 0}[kind]
        outcomes.results = np.where(going, results, outcomes.results).astype(np.uint32)

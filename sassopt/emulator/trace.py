"""What a run leaves behind: each warp's path and memory traffic, and the counts for a profile."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from sassopt.emulator.access import Footprint
from sassopt.emulator.warps import Lanes
from sassopt.inputs.profile import Profile
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.semantics.floats import Array

SECTOR_BYTES = 32
_BANKS = 32


@dataclass
class WarpTrace:
    runs: list[range] = field(default_factory=list)  # of instruction indices
    # For each memory instruction in turn, the sectors that it touched, or for shared memory the
    # words in its busiest bank.
    traffic: list[list[int]] = field(default_factory=list)


class Recorder:
    def __init__(self, profile: Profile | None) -> None:
        self.profile = profile
        self.traces: list[WarpTrace] = []  # of the blocks that are running now
        self.executed: Counter[int] = Counter()  # warps, by instruction index
        self.edges: set[tuple[int, int]] = set()
        self.bytes_loaded = 0

    def run(self, lanes: Lanes, indices: range) -> None:
        self.executed.update(dict.fromkeys(indices, len(lanes.rows)))
        self.edges.update(pairwise(indices))
        for row in lanes.rows.tolist():
            self.traces[row].runs.append(indices)

    def memory(self, op: Instruction, lanes: Lanes, footprint: Footprint) -> None:
        if op.form.space == "constant":
            return
        if not op.stores and op.form.space != "shared":
            self.bytes_loaded += int((footprint.addresses >= 0).sum()) * footprint.size
        if op.form.space == "shared":
            units = _busiest_bank(_distinct(footprint.addresses // 4))
        else:
            units = _distinct(footprint.addresses // SECTOR_BYTES)
        flat, start = units[units >= 0].tolist(), 0
        for row, count in zip(lanes.rows.tolist(), (units >= 0).sum(axis=1).tolist(), strict=True):
            self.traces[row].traffic.append(flat[start : start + count])
            start += count

    def zeros(self, op: Instruction, index: int, lanes: Lanes) -> None:
        """Counts just what AZP's check tests: that all bits are clear in every active lane."""
        if not self.profile:
            return
        zero: dict[tuple[int, ...], Array] = {
            (location.number,): ~((lanes.get(location) != 0) & lanes.active).any(axis=1)
            for location, _, _ in op.writes
            if location.file == "R"
        }
        if op.form.space and len(zero) > 1:  # a wide load is also one vector
            zero[sum(zero, ())] = np.logical_and.reduce(list(zero.values()))
        for registers, warps in zero.items():
            if warps.any():
                self.profile.zeros[index * WORD_BYTES, registers] += int(warps.sum())


def _distinct(units: Array) -> Array:
    """Each row sorted, with -1 in place of repeats."""
    units = np.sort(units, axis=1)
    units[:, 1:][units[:, 1:] == units[:, :-1]] = -1
    return units


def _busiest_bank(words: Array) -> Array:
    banks = np.where(words >= 0, words % _BANKS, -1)
    busiest = (banks[..., None] == np.arange(_BANKS)).sum(axis=1).argmax(axis=1)
    return np.where(banks == busiest[:, None], words, -1)

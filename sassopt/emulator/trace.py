"""What a run leaves behind: counts, a profile, and each warp's path and traffic for the timer."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from sassopt.emulator.footprint import Footprint, has_traffic
from sassopt.emulator.image import Image
from sassopt.emulator.timing.paths import Paths
from sassopt.emulator.warps import Lanes, packed
from sassopt.inputs.profile import Profile
from sassopt.isa.instruction import WORD_BYTES
from sassopt.semantics.floats import Array


class Recorder:
    def __init__(self, image: Image, profile: Profile | None) -> None:
        self.image, self.profile = image, profile
        self.paths: Paths | None = None  # of the blocks that are running now, if they are timed
        self.runs: Counter[range] = Counter()  # the warps that ran each
        self.bytes_loaded = 0

    def run(self, lanes: Lanes, indices: range) -> None:
        self.runs[indices] += len(lanes.rows)
        if self.paths:
            self.paths.run(lanes.rows, indices)

    def meet(self, rows: Array) -> None:
        """These warps leave a block barrier, each with the others of its block."""
        if self.paths and len(rows):
            self.paths.meet(rows)

    def executed(self, index: int, lanes: Lanes, footprints: Sequence[Footprint]) -> None:
        op = self.image.code[index]
        for part in footprints:
            if part.space in ("global", "local") and not part.stores:
                self.bytes_loaded += int(np.count_nonzero(part.mask)) * part.size
        if self.paths and has_traffic(op):
            self.paths.access(lanes.rows, footprints)
        if self.profile:
            self._count_zeros(self.profile, index, lanes)

    def counts(self) -> list[int]:
        """The warps that ran each instruction."""
        counts = np.zeros(len(self.image.code), np.int64)
        for indices, warps in self.runs.items():
            counts[indices.start : indices.stop] += warps
        return list(map(int, counts))

    def _count_zeros(self, profile: Profile, index: int, lanes: Lanes) -> None:
        """Counts just what AZP's check tests: that all bits are clear in every active lane."""
        op = self.image.code[index]
        zero: dict[tuple[int, ...], Array] = {
            (location.number,): packed((lanes.get(location) != 0) & lanes.active) == 0
            for location, _, _ in op.writes
            if location.file == "R"
        }
        if op.form.space and len(zero) > 1:  # a wide load is also one vector
            zero[sum(zero, ())] = np.logical_and.reduce(list(zero.values()))
        for registers, warps in zero.items():
            if count := int(np.count_nonzero(warps)):
                profile.zeros[index * WORD_BYTES, registers] += count

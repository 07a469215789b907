"""What a run leaves behind: counts, a profile, and each warp's path and traffic for the timer."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from sassopt.emulator.footprint import Footprint, has_traffic, moved_words
from sassopt.emulator.image import Image
from sassopt.emulator.timing.contention import is_atomic
from sassopt.emulator.timing.paths import Paths
from sassopt.emulator.warps import Lanes
from sassopt.emulator.zeros import ZeroCounter
from sassopt.inputs.profile import Profile
from sassopt.semantics.floats import Array


class Recorder:
    def __init__(self, image: Image, profile: Profile | None) -> None:
        self.image = image
        self._zeros = ZeroCounter(image, profile) if profile else None
        self.paths: Paths | None = None  # of the blocks that are running now, if they are timed
        self.runs: Counter[range] = Counter()  # the warps that ran each
        self.bytes_loaded = 0

    def run(self, lanes: Lanes, indices: range) -> None:
        self.runs[indices] += len(lanes.rows)
        if self.paths:
            self.paths.run(lanes.rows, indices)
            self.paths = None if self.paths.is_full else self.paths

    def meet(self, rows: Array) -> None:
        """These warps leave a block barrier, each with the others of its block."""
        if self.paths and len(rows):
            self.paths.meet(rows)

    def executed(
        self, index: int, lanes: Lanes, enabled: Array, footprints: Sequence[Footprint]
    ) -> None:
        op = self.image.code[index]
        if self.paths and (space := lanes.warps.memory.global_space).is_scattered:
            footprints = [
                f._replace(addresses=space.flattened(f.addresses)) if f.space == "global" else f
                for f in footprints
            ]
        for part in footprints:
            if part.space in ("global", "local") and not part.stores:
                self.bytes_loaded += int(np.count_nonzero(part.mask)) * part.size
        if self.paths and has_traffic(op):
            self.paths.access(lanes.rows, footprints, moved_words(op))
            if is_atomic(op):
                self.paths.contend(op, lanes.rows, footprints)
        elif self.paths and index in self.paths.guarded:
            self.paths.guard(lanes.rows, enabled)
        if self._zeros:
            self._zeros.count(index, lanes)

    def counts(self) -> list[int]:
        """The warps that ran each instruction."""
        counts = np.zeros(len(self.image.code), np.int64)
        for indices, warps in self.runs.items():
            counts[indices.start : indices.stop] += warps
        return list(map(int, counts))

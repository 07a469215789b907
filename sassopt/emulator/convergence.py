"""Holds lanes at BSYNC, WARPSYNC and BAR until those that they wait for have come.

Each lane has its own copy of a convergence barrier, which holds the number of the group that BSSY
formed. So a callee can save, use and restore a barrier at which other lanes are waiting.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sassopt.emulator.image import Image
from sassopt.emulator.memory import BadAccess
from sassopt.emulator.trace import Recorder
from sassopt.emulator.warps import LANES, Lanes, Warps, by_value, packed
from sassopt.errors import Unsupported
from sassopt.isa.instruction import Instruction
from sassopt.semantics.floats import Array

HOLDS = ("BSYNC", "BAR", "WARPSYNC", "COLLECTIVE")
BARRIER_UPDATES = ("BSSY", "BREAK", "BMOV_CLEAR", "BMOV_READ", "BMOV_WRITE")
_ALL_LANES = 0xFFFFFFFF


class Meeting(NamedTuple):
    operation: str
    key: int  # BSYNC's group, or WARPSYNC's mask


class Convergence:
    """Masks here cover all warps."""

    def __init__(self, image: Image, warps: Warps, recorder: Recorder) -> None:
        self.image, self.warps, self.recorder = image, warps, recorder
        self.held: dict[Meeting, dict[int, Array]] = defaultdict(dict)  # by instruction index
        self._groups = [np.zeros(warps.count, np.uint32)]  # the members in each warp; 0 is empty
        self._barriers: dict[int, Array] = defaultdict(lambda: np.zeros(warps.alive.shape, "u4"))

    def update(self, op: Instruction, lanes: Lanes, enabled: Array) -> None:
        operation, state = op.form.operation, op.modifiers.get("state")
        barrier = self._barriers[int(state[1:]) if state else op.immediate("barrier")]
        mask = lanes.spread(enabled & lanes.source(op, "p") if "p" in op.operands else enabled)
        if operation == "BSSY":
            barrier[mask] = len(self._groups)
            self._groups.append(packed(mask))
        elif operation == "BREAK":
            for group, leaving in by_value(barrier, mask):
                self._groups[group] &= ~packed(leaving)
        elif operation == "BMOV_WRITE":
            barrier[mask] = self._saved_groups(op, lanes, enabled)
        else:
            for location in op.locations("d") if "d" in op.operands else ():
                lanes.put(location, barrier[lanes.rows], enabled)
            if operation == "BMOV_CLEAR" or op.modifiers["clear"]:
                barrier[mask] = 0

    def _saved_groups(self, op: Instruction, lanes: Lanes, enabled: Array) -> Array:
        groups = lanes.source(op, "b")[enabled]
        if not op.locations("b") or (groups >= len(self._groups)).any():
            raise Unsupported("the emulator can restore only a barrier that BMOV saved")
        return np.asarray(groups)

    def hold(self, index: int, lanes: Lanes, enabled: Array) -> None:
        op = self.image.code[index]
        for key, same in by_value(self._keys(op, lanes, enabled), enabled):
            places = self.held[Meeting(op.form.operation, key)]
            places[index] = places.get(index, False) | lanes.spread(same)

    def _keys(self, op: Instruction, lanes: Lanes, enabled: Array) -> Array:
        if op.form.operation == "BSYNC":
            return np.asarray(self._barriers[op.immediate("barrier")][lanes.rows])
        if "mask" not in op.operands:
            return np.full(1, _ALL_LANES)
        masks = lanes.source(op, "mask")
        if (outside := (masks >> LANES & 1 == 0)[enabled]).any():
            raise BadAccess("the lane is not in its own mask", int(outside.argmax()))
        return masks

    def release(self, ready: Mapping[int, Array]) -> Iterator[tuple[int, Array]]:
        """The lanes that may go on, and where they were held. `ready` must keep up with it."""
        for meeting, places in list(self.held.items()):
            arrived = np.logical_or.reduce(list(places.values()))
            waiting = self._waiting(meeting, arrived)
            if meeting.operation == "BAR":
                self.recorder.meet(np.flatnonzero(packed(arrived & ~waiting)))
            for index, mask in list(places.items()):
                going = mask & ~waiting
                if meeting.operation == "COLLECTIVE":
                    going = self._alone(index, going, places, ready)
                yield index, going
                places[index] = mask & ~going
                if not places[index].any():
                    del places[index]
            if not places:
                del self.held[meeting]

    def _waiting(self, meeting: Meeting, arrived: Array) -> Array:
        """A column that says in which warps some lane is still missing."""
        warps, missing = self.warps, self.warps.alive & ~arrived
        if meeting.operation == "BAR":
            in_block = missing.reshape(-1, warps.per_block * len(LANES)).any(axis=1)
            return np.asarray(in_block)[warps.block]
        members = self._groups[meeting.key] if meeting.operation == "BSYNC" else meeting.key
        return np.reshape(packed(missing) & members != 0, (-1, 1))

    def _alone(
        self, index: int, going: Array, places: Mapping[int, Array], ready: Mapping[int, Array]
    ) -> Array:
        """A collective runs with just the lanes of its mask, so other masks wait their turn."""
        warps = going.any(axis=1, keepdims=True)
        if any((warps & mask).any() for other, mask in places.items() if other != index):
            cause = "the emulator cannot join lanes that are at different collectives"
            raise Unsupported(f"{self.image.describe(index)}: {cause}")
        return going & ~ready[index + 1].any(axis=1, keepdims=True) if index + 1 in ready else going

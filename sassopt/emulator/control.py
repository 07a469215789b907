"""Where each lane goes next: branches, calls, exits, and the order in which lanes get their turn.

The lowest address goes first, so lanes that parted at a branch tend to meet again. Where the
program demands it, they are held until they do. Masks here cover all warps.
"""

from collections.abc import Iterator
from typing import NoReturn

import numpy as np
from sortedcontainers import SortedDict

from sassopt.emulator.convergence import HOLDS, Convergence
from sassopt.emulator.image import Image
from sassopt.emulator.layout import CODE_BASE
from sassopt.emulator.trace import Recorder
from sassopt.emulator.warps import Lanes, Warps, by_value, packed
from sassopt.errors import Fault, Unsupported
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.semantics.floats import Array


def ends_run(op: Instruction) -> bool:
    """Whether some lanes may not come straight to the next instruction."""
    return bool(op.form.flow) or op.form.operation in HOLDS


class Control:
    def __init__(self, image: Image, warps: Warps, recorder: Recorder) -> None:
        self.image, self.warps, self.recorder = image, warps, recorder
        self.convergence = Convergence(image, warps, recorder)
        # The lanes that can run, by instruction index.
        self.ready: SortedDict[int, Array] = SortedDict({0: warps.alive.copy()})

    def turns(self) -> Iterator[tuple[int, Array]]:
        """Each index to run from, with its lanes, until all have exited."""
        while self.ready:
            yield self.ready.popitem(0)
            for index, going in self.convergence.release(self.ready):
                self.go_on(index, going)
        for places in self.convergence.held.values():
            self.fault(*places.popitem(), "deadlock: the lanes that it waits for never come")

    def leave(self, index: int, lanes: Lanes, enabled: Array) -> None:
        """Runs an instruction that ends a run."""
        op = self.image.code[index]
        if "p" in op.operands:
            enabled = enabled & lanes.value(op, "p")
        if "condition" in op.operands:
            enabled = enabled & lanes.value(op, "condition")
        staying = lanes.active & ~enabled
        if (
            op.modifiers.get("mode") == "U"
            and ((packed(enabled) != 0) & (packed(staying) != 0)).any()
        ):
            raise Unsupported("the emulator does not know what it does where lanes disagree")
        self.go_on(index, lanes.spread(staying))
        if op.form.operation in HOLDS:
            self.convergence.hold(index, lanes, enabled)
        elif op.form.flow == "exit":
            self.warps.alive &= ~lanes.spread(enabled)
        else:
            for address, going in by_value(_destinations(op, lanes), enabled):
                self._jump(index, address, lanes.spread(going))

    def go_on(self, index: int, mask: Array) -> None:
        if mask.any():
            if index + 1 not in self.image.part_of(index).indices:
                self.fault(index, mask, "control runs off the end of the code")
            self._send(index, index + 1, mask)

    def fault(self, index: int, mask: Array, cause: str, position: int = 0) -> NoReturn:
        raise Fault(f"{self.image.describe(index)}: {cause} ({self.warps.place(mask, position)})")

    def _jump(self, index: int, address: int, mask: Array) -> None:
        op = self.image.code[index]
        if op.form.operation in ("CALL_ABSOLUTE", "RET_ABSOLUTE"):
            offset, scope = address - CODE_BASE, range(len(self.image.code))
        else:
            scope = self.image.part_of(index).indices
            offset = address + scope.start * WORD_BYTES
        target, rest = divmod(offset, WORD_BYTES)
        returns = op.form.flow == "return"
        if rest or target not in scope or (returns and target not in self.image.leaders):
            what = "a return address" if returns else "the address of an instruction"
            self.fault(index, mask, f"{address:#x} is not {what}")
        self._send(index, target, mask)

    def _send(self, source: int, index: int, mask: Array) -> None:
        self.recorder.edges.add((source, index))
        self.ready[index] = self.ready[index] | mask if index in self.ready else mask


def _destinations(op: Instruction, lanes: Lanes) -> Array:
    """Where each lane goes: an absolute address, or one from the start of the function."""
    base = op.immediate("absolute") if "absolute" in op.operands else op.target or 0
    if "anchor" in op.operands:
        base = (op.origin or 0) + WORD_BYTES + op.immediate("anchor")
    return lanes.value(op, "a" if op.form.flow == "return" else "pointer").astype(np.int64) + base

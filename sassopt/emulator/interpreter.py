"""Steps whole blocks through the code. All warps at one address run together, as arrays.

The lowest address goes first, so lanes that parted at a branch tend to meet again. Where the
program demands it, they are held until they do.
"""

from typing import NoReturn

import numpy as np
from sortedcontainers import SortedDict

from sassopt.emulator.convergence import BARRIER_UPDATES, HOLDS, Convergence
from sassopt.emulator.execute import execute
from sassopt.emulator.image import Image
from sassopt.emulator.layout import CODE_BASE
from sassopt.emulator.memory import BadAccess
from sassopt.emulator.trace import Recorder
from sassopt.emulator.warps import Lanes, Warps
from sassopt.errors import Fault, Unsupported
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.semantics.floats import Array

MAX_STEPS = 500_000  # instructions stepped for one batch of blocks; a runaway loop ends here


class Interpreter:
    def __init__(self, image: Image, warps: Warps, recorder: Recorder) -> None:
        self.image = image
        self.warps = warps
        self.recorder = recorder
        self.convergence = Convergence(image, warps)
        # The lanes that can run, as masks over all warps, by instruction index.
        self.ready: SortedDict[int, Array] = SortedDict({0: warps.alive.copy()})

    def run(self) -> None:
        steps = 0
        while self.ready:
            start, mask = self.ready.popitem(0)
            rows = np.flatnonzero(mask.any(axis=1))
            lanes = Lanes(self.warps, rows, mask[rows])
            steps += self._run_straight(start, lanes)
            if steps > MAX_STEPS:
                self._fault(start, mask, f"still running after {MAX_STEPS} instructions")
            for index, going in self.convergence.release(self.ready):
                self._go_on(index, going)
        for places in self.convergence.held.values():
            self._fault(*places.popitem(), "deadlock: the lanes that it waits for never come")

    def _run_straight(self, start: int, lanes: Lanes) -> int:
        """Runs to the end of the basic block, or to a barrier. Returns the instructions run."""
        index = start
        while self._step(index, lanes):
            if index + 1 in self.image.leaders:
                self._go_on(index, lanes.spread(lanes.active))
                break
            index += 1
        self.recorder.run(lanes, range(start, index + 1))
        return index + 1 - start

    def _step(self, index: int, lanes: Lanes) -> bool:
        """Returns whether all the lanes come to the next instruction."""
        op = self.image.code[index]
        enabled = lanes.enabled(op)
        leaves = op.form.flow or op.form.operation in HOLDS
        try:
            if index in self.image.obstacles:
                raise Unsupported(self.image.obstacles[index])
            if leaves:
                self._leave(index, lanes, enabled)
            elif op.form.operation in BARRIER_UPDATES:
                self.convergence.update(op, lanes, enabled)
            else:
                self._execute(index, lanes, enabled)
        except BadAccess as error:
            self._fault(index, lanes.spread(enabled), str(error), error.position)
        except Unsupported as reason:
            raise Unsupported(f"{self.image.describe(index)}: {reason}") from reason
        return not leaves

    def _execute(self, index: int, lanes: Lanes, enabled: Array) -> None:
        op = self.image.code[index]
        if footprint := execute(op, lanes, enabled):
            self.recorder.memory(op, lanes, footprint)
        self.recorder.zeros(op, index, lanes)

    def _leave(self, index: int, lanes: Lanes, enabled: Array) -> None:
        op = self.image.code[index]
        if "p" in op.operands:
            enabled = enabled & lanes.source(op, "p")
        staying = lanes.active & ~enabled
        if op.modifiers.get("mode") == "U" and (enabled.any(axis=1) & staying.any(axis=1)).any():
            raise Unsupported("the emulator does not know what it does where lanes disagree")
        self._go_on(index, lanes.spread(staying))
        if op.form.operation in HOLDS:
            self.convergence.hold(index, lanes, enabled)
        elif op.form.flow == "exit":
            self.warps.alive &= ~lanes.spread(enabled)
        else:
            addresses = _destinations(op, lanes)
            for address in np.unique(addresses[enabled]).tolist():
                self._jump(index, address, lanes.spread(enabled & (addresses == address)))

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
            self._fault(index, mask, f"{address:#x} is not {what}")
        self._send(index, target, mask)

    def _go_on(self, index: int, mask: Array) -> None:
        if mask.any():
            if index + 1 not in self.image.part_of(index).indices:
                self._fault(index, mask, "control runs off the end of the code")
            self._send(index, index + 1, mask)

    def _send(self, source: int, index: int, mask: Array) -> None:
        self.recorder.edges.add((source, index))
        self.ready[index] = self.ready.get(index, False) | mask

    def _fault(self, index: int, mask: Array, cause: str, position: int = 0) -> NoReturn:
        rows, lanes = np.nonzero(mask) if mask.any() else ([0], [0])
        block, warp = divmod(int(rows[position]), self.warps.per_block)
        where = f"block {self.warps.first_block + block}, warp {warp}, lane {lanes[position]}"
        raise Fault(f"{self.image.describe(index)}: {cause} ({where})")


def _destinations(op: Instruction, lanes: Lanes) -> Array:
    """Where each lane goes: an absolute address, or one from the start of the function."""
    base = op.immediate("absolute") if "absolute" in op.operands else op.target or 0
    if "anchor" in op.operands:
        base = (op.origin or 0) + WORD_BYTES + op.immediate("anchor")
    return lanes.source(op, "a" if op.form.flow == "return" else "pointer").astype(np.int64) + base

"""Steps whole blocks through the code. All warps at one address run together, as arrays.

The lowest address goes first, so lanes that parted at a branch tend to meet again. Where the
program demands it, with BSYNC or BAR, they are held until they do.
"""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np
from sortedcontainers import SortedDict

from sassopt.emulator.execute import execute
from sassopt.emulator.memory import BadAccess
from sassopt.emulator.trace import Recorder
from sassopt.emulator.warps import Lanes, Warps
from sassopt.errors import Fault
from sassopt.ir.flow import Flow
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.printer import instruction_text
from sassopt.semantics.floats import Array

MAX_STEPS = 500_000  # instructions stepped for one batch of blocks; a runaway loop ends here
HOLDS = ("BSYNC", "BAR")
BARRIER_UPDATES = ("BSSY", "BREAK")


class Interpreter:
    def __init__(self, flow: Flow, warps: Warps, recorder: Recorder) -> None:
        self.code: Sequence[Instruction] = flow.code
        self.leaders = flow.leaders
        self.warps = warps
        self.recorder = recorder
        # Masks over all warps, by instruction index: lanes that can run, and lanes that are held.
        self.ready: SortedDict[int, Array] = SortedDict({0: warps.alive.copy()})
        self.held: dict[int, Array] = {}
        self.members: dict[int, Array] = {}  # of each convergence barrier

    def run(self) -> None:
        steps = 0
        while self.ready:
            start, mask = self.ready.popitem(0)
            rows = np.flatnonzero(mask.any(axis=1))
            lanes = Lanes(self.warps, rows, mask[rows])
            steps += self._run_straight(start, lanes)
            if steps > MAX_STEPS:
                self._fault(start, mask, f"still running after {MAX_STEPS} instructions")
            self._release()
        for index, mask in self.held.items():
            self._fault(index, mask, "deadlock: the lanes that it waits for never come")

    def _run_straight(self, start: int, lanes: Lanes) -> int:
        """Runs to the end of the basic block, or to a barrier. Returns the instructions run."""
        index = start
        while True:
            op = self.code[index]
            enabled = lanes.enabled(op)
            if op.form.flow or op.form.operation in HOLDS:
                self._leave(index, lanes, enabled)
                break
            if op.form.operation in BARRIER_UPDATES:
                self._update_barrier(op, lanes, enabled)
            else:
                self._execute(index, lanes, enabled)
            if index + 1 in self.leaders:
                self._send(index, index + 1, self._spread(lanes, lanes.active))
                break
            index += 1
        self.recorder.run(lanes, range(start, index + 1))
        return index + 1 - start

    def _execute(self, index: int, lanes: Lanes, enabled: Array) -> None:
        op = self.code[index]
        try:
            footprint = execute(op, lanes, enabled)
        except BadAccess as error:
            self._fault(index, self._spread(lanes, enabled), str(error), error.position)
        if footprint:
            self.recorder.memory(op, lanes, footprint)
        self.recorder.zeros(op, index, lanes)

    def _update_barrier(self, op: Instruction, lanes: Lanes, enabled: Array) -> None:
        mask, number = self._spread(lanes, enabled), op.immediate("barrier")
        members = self.members.get(number, np.zeros_like(mask))
        if op.form.operation == "BREAK":
            self.members[number] = members & ~mask
        else:
            self.members[number] = np.where(mask.any(axis=1, keepdims=True), mask, members)

    def _leave(self, index: int, lanes: Lanes, enabled: Array) -> None:
        op = self.code[index]
        if "p" in op.operands:
            enabled = enabled & lanes.source(op, "p")
        mask = self._spread(lanes, enabled)
        self._send(index, index + 1, self._spread(lanes, lanes.active & ~enabled))
        if op.form.operation in HOLDS:
            self.held[index] = self.held.get(index, False) | mask
        elif op.form.flow == "exit":
            self.warps.alive &= ~mask
        elif op.form.flow == "return":
            addresses = lanes.source(op, "a")
            for address in np.unique(addresses[enabled]).tolist():
                going = self._spread(lanes, enabled & (addresses == address))
                if address % WORD_BYTES or address // WORD_BYTES not in self.leaders:
                    self._fault(index, going, f"{address:#x} is not a return address")
                self._send(index, address // WORD_BYTES, going)
        else:
            self._send(index, op.immediate("target") // WORD_BYTES, mask)

    def _release(self) -> None:
        """Lets held lanes go on, in each warp or block where none that matters is missing."""
        holders = {index: self.code[index] for index in self.held}
        for index, op in holders.items():
            same = [i for i, other in holders.items() if _barrier(other) == _barrier(op)]
            missing = self.warps.alive & ~np.logical_or.reduce([self.held[i] for i in same])
            if op.form.operation == "BAR":
                in_block = missing.reshape(-1, self.warps.per_block * missing.shape[1]).any(axis=1)
                waiting = in_block[self.warps.block]
            else:
                members = self.members.get(op.immediate("barrier"), False)
                waiting = (missing & members).any(axis=1, keepdims=True)
            self._send(index, index + 1, self.held[index] & ~waiting)
        going = np.logical_or.reduce(list(self.ready.values())) if self.held else False
        self.held = {i: rest for i, mask in self.held.items() if (rest := mask & ~going).any()}

    def _send(self, source: int, index: int, mask: Array) -> None:
        if mask.any():
            self.recorder.edges.add((source, index))
            self.ready[index] = self.ready.get(index, False) | mask

    def _spread(self, lanes: Lanes, mask: Array) -> Array:
        """A mask over some rows, as one over all."""
        whole = np.zeros_like(self.warps.alive)
        whole[lanes.rows] = mask
        return whole

    def _fault(self, index: int, mask: Array, cause: str, position: int = 0) -> NoReturn:
        rows, lanes = np.nonzero(mask) if mask.any() else ([0], [0])
        block, warp = divmod(int(rows[position]), self.warps.per_block)
        where = f"block {self.warps.first_block + block}, warp {warp}, lane {lanes[position]}"
        text = instruction_text(self.code[index])
        raise Fault(f"{index * WORD_BYTES:#06x}: {text}: {cause} ({where})")


def _barrier(op: Instruction) -> int | None:
    return op.immediate("barrier") if op.form.operation == "BSYNC" else None

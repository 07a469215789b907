"""What asynchronous instructions have started, and nothing has waited for yet.

Their results are written at once. Whatever touches one too early is a fault, so a missing wait
cannot pass for right. The marks exist only once a kernel has started something.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from sassopt.emulator.space import WORD, LaneFault, Space, position_of
from sassopt.emulator.tensors.tensor_store import TensorMemory
from sassopt.isa.control import SCOREBOARDS
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import Location
from sassopt.semantics.floats import Array

_DEPTH = 64  # of a scoreboard
_NO_GROUP = 2**31 - 1  # of a bulk copy, which only its mbarrier reports
Landing = Callable[[], None]


class Groups:
    """Each warp numbers its groups from 1, and they complete in that order."""

    def __init__(self, warps: int) -> None:
        self.open, self.done = np.ones(warps, np.int32), np.zeros(warps, np.int32)
        # The groups that raised each scoreboard, the latest first.
        self._raised: dict[int, Array] = defaultdict(lambda: np.zeros((warps, _DEPTH), np.int32))

    def close(self, rows: Array, scoreboard: int | None) -> None:
        if scoreboard is not None:
            raised = self._raised[scoreboard]
            raised[rows] = np.column_stack([self.open[rows], raised[rows, :-1]])
        self.open[rows] += 1

    def wait(self, rows: Array, scoreboard: int, left: int) -> None:
        """Until at most `left` of a scoreboard's groups are still in flight."""
        if scoreboard in self._raised:
            self.finish(rows, self._raised[scoreboard][rows, left])

    def finish(self, rows: Array | int, groups: Array | int) -> None:
        self.done[rows] = np.maximum(self.done[rows], groups)


class InFlight:
    """A row is a warp's number in its batch."""

    def __init__(self, warps: int, shared: Space) -> None:
        self.copies, self.multiplies = Groups(warps), Groups(warps)
        # For each word of shared memory, the warp and the group of the last copy into it.
        self._warp, self._group = np.zeros((2, shared.data.size // WORD), np.int32)
        self._block_bytes = shared.data.shape[1]
        self._sums: dict[Location, Array] = {}  # each warp's last group that writes a register
        self.tensor_memories: dict[int, TensorMemory] = defaultdict(TensorMemory)  # by block
        # By mbarrier: what lands with its current phase, and with those that nobody has seen end.
        self._tied: dict[int, list[Landing]] = defaultdict(list)
        self._ended: dict[int, list[Landing]] = defaultdict(list)

    def start_copies(self, cells: Array, rows: Array) -> None:
        """Cells are words, numbered through the shared memory of all blocks."""
        self._warp[cells], self._group[cells] = rows, self.copies.open[rows]

    def check_shared(self, first_cells: Array, mask: Array, size: int) -> None:
        cells = first_cells[..., None] + np.arange(-(-size // WORD))
        early = self._group.take(cells) > self.copies.done.take(self._warp.take(cells))
        if early.any() and (lanes := early.any(axis=-1) & mask).any():
            position = position_of(lanes, mask)
            cell = np.broadcast_to(first_cells, mask.shape)[mask][position]
            place = f"{cell * WORD % self._block_bytes:#x} in shared memory"
            raise LaneFault(f"nothing has waited for the asynchronous copy to {place}", position)

    def tie(self, barrier: int, landing: Landing) -> None:
        self._tied[barrier].append(landing)

    def tie_copies(self, barrier: int, row: int) -> None:
        """All that a warp has started so far."""
        self.tie(barrier, partial(self.copies.finish, row, int(self.copies.open[row])))
        self.copies.close(np.array([row]), None)

    def tie_bulk(self, barrier: int, cells: Array) -> None:
        self._group[cells] = _NO_GROUP
        self.tie(barrier, partial(self._group.put, cells, 0))

    def end_phase(self, barrier: int) -> None:
        self._ended[barrier] += self._tied.pop(barrier, [])

    def observe(self, barrier: int) -> None:
        for landing in self._ended.pop(barrier, []):
            landing()

    def start_sums(self, registers: Iterable[Location], rows: Array) -> None:
        groups = self.multiplies.open
        for register in registers:
            self._sums.setdefault(register, np.zeros_like(groups))[rows] = groups[rows]

    def wait_for_sums(self, rows: Array, left: int) -> None:
        self.multiplies.wait(rows, 0, left)
        done = self.multiplies.done
        self._sums = {at: groups for at, groups in self._sums.items() if (groups > done).any()}

    def wait_for_all(self, rows: Array, scoreboards: int) -> None:
        for scoreboard in range(SCOREBOARDS):
            if scoreboards >> scoreboard & 1:
                self.copies.wait(rows, scoreboard, 0)

    def before(self, op: Instruction, rows: Array, mask: Array) -> None:
        """Does what any instruction may wait for, and checks the registers that it uses."""
        if op.control.waits:
            self.wait_for_all(rows, op.control.waits)
        if not self._sums:
            return
        for register, operand, _ in (*op.reads, *op.writes):
            chained = op.form.operation == "GMMA" and operand in ("c", "d")
            if register in self._sums and not chained:
                early = (self._sums[register] > self.multiplies.done)[rows, None] & mask
                if early.any():
                    cause = f"nothing has waited for the multiply into R{register.number}"
                    raise LaneFault(cause, position_of(early, mask))

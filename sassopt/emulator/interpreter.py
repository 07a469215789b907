"""Steps whole blocks through the code. All warps at one address run together, as arrays."""

import numpy as np

from sassopt.emulator.execute import execute
from sassopt.emulator.flow.control import Control, ends_run
from sassopt.emulator.flow.convergence import BARRIER_UPDATES
from sassopt.emulator.flow.stuck import Stuck, StuckCheck
from sassopt.emulator.image import Image
from sassopt.emulator.monitor.watch import Monitor, lane_bits
from sassopt.emulator.space import LaneFault
from sassopt.emulator.trace import Recorder
from sassopt.emulator.warps import Lanes, Warps
from sassopt.errors import Unsupported

MAX_STEPS = 500_000  # instructions stepped for one batch of blocks, unless the launch says


class Interpreter:
    def __init__(self, image: Image, warps: Warps, recorder: Recorder, monitor: Monitor) -> None:
        self.image, self.warps, self.recorder = image, warps, recorder
        self.control, self.monitor = Control(image, warps, recorder), monitor
        self._enabled: dict[int, int] = {}  # the lanes of each guarded instruction of this run

    def run(self) -> None:
        steps, lanes = 0, Lanes(self.warps, self.warps.present)
        limit, stuck = self.warps.launch.max_steps or MAX_STEPS, StuckCheck(self.control)
        self.monitor.start_batch()
        with np.errstate(all="ignore"):
            for start, mask in self.control.turns():
                if mask.tobytes() != lanes.whole.tobytes():
                    lanes.settle()
                    lanes = Lanes(self.warps, mask)
                if stuck.is_stuck(start, lanes, steps):
                    cause = "runaway loop: its trips change nothing"
                    raise Stuck(f"{self.image.describe(start)}: {cause} ({self.warps.place(mask)})")
                stuck.ran(indices := self._run_straight(start, lanes))
                if (steps := steps + len(indices)) > limit:
                    cause = f"still running after {limit} instructions"
                    way_out = "if it is no runaway loop, raise max_steps in the launch file"
                    self.control.fault(start, mask, f"{cause}; {way_out}")

    def _run_straight(self, start: int, lanes: Lanes) -> range:
        """Runs to the end of the basic block, or to a barrier. Returns the instructions run."""
        index, self._enabled = start, {}
        while self._step(index, lanes):
            if index + 1 in self.image.leaders:
                self.control.go_on(index, lanes.whole)
                break
            index += 1
        indices = range(start, index + 1)
        self.monitor.ran(indices, self.warps, lanes.whole, self._enabled)
        self.recorder.run(lanes, indices)
        return indices

    def _step(self, index: int, lanes: Lanes) -> bool:
        """Returns whether all the lanes come to the next instruction."""
        op = self.image.code[index]
        enabled, leaves = lanes.enabled(op), ends_run(op)
        if op.is_guarded:
            self._enabled[index] = lane_bits(lanes.spread(enabled))
        try:
            if index in self.image.obstacles:
                raise Unsupported(self.image.obstacles[index])
            if self.warps.in_flight:
                self.warps.in_flight.before(op, lanes.rows, enabled)
            if leaves:
                self.control.leave(index, lanes, enabled)
            elif op.form.operation in BARRIER_UPDATES:
                self.control.convergence.update(op, lanes, enabled)
            else:
                self.recorder.executed(index, lanes, enabled, execute(op, lanes, enabled))
        except LaneFault as error:
            self.control.fault(
                index, lanes.spread(enabled), str(error), error.position, error.advice
            )
        except Unsupported as reason:
            raise Unsupported(f"{self.image.describe(index)}: {reason}") from reason
        return not leaves

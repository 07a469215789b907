"""The content of one block's tensor memory."""

import numpy as np

from sassopt.emulator.space import LaneFault
from sassopt.semantics.floats import NAN, Array

COLUMN_UNIT = 32  # of an allocation
_LANES, _COLUMNS = 128, 512


class TensorMemory:
    def __init__(self) -> None:
        self.words = np.full((_LANES, _COLUMNS), NAN)  # zeros would hide a missing store
        self.allocated = np.zeros(_COLUMNS // COLUMN_UNIT, bool)
        self.started = self._finished = 0  # multiplies
        self._last_multiply = np.zeros(_COLUMNS, int)  # into each column

    def check(self, columns: Array, position: int, settled: bool) -> None:
        if columns.max() >= _COLUMNS or not self.allocated[columns // COLUMN_UNIT].all():
            raise LaneFault("these columns of tensor memory are not allocated", position)
        if settled and self._last_multiply[columns].max() > self._finished:
            raise LaneFault("nothing has waited for the multiply into tensor memory", position)

    def start_multiply(self, columns: Array) -> None:
        self.started += 1
        self._last_multiply[columns] = self.started

    def finish(self, multiplies: int) -> None:
        self._finished = max(self._finished, multiplies)

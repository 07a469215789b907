"""Atomics on one address of global memory take turns, so the busiest address bounds a launch."""

from collections.abc import Mapping

import numpy as np

from sassopt.emulator.space import WORD, Space
from sassopt.isa.instruction import Instruction
from sassopt.semantics.floats import Array


def is_atomic(op: Instruction) -> bool:
    return op.form.operation in ("atomic", "atomic_add")


class Contention:
    def __init__(self, memory: Space, turns: Mapping[str, int], is_on_card: bool) -> None:
        """`turns` has the cycles that one update takes, for integers and for floats."""
        self._base, self._turns, self.is_on_card = memory.base, turns, is_on_card
        # The system maps these zeros only when they are touched.
        self._cycles = np.zeros(memory.data.size // WORD + 1, np.int64)
        self.busiest = 0  # cycles

    def add(self, op: Instruction, addresses: Array) -> None:
        is_float = op.modifiers.get("type", "").startswith(("F", "BF"))
        words = (addresses - self._base) // WORD
        np.add.at(self._cycles, words, self._turns["float" if is_float else "integer"])
        self.busiest = int(self._cycles[words].max(initial=self.busiest))

"""Which values must be renamed together.

Wide operands, guarded writes and phis tie values into a group. Their homes already meet every such
constraint, so a group is renamed by shifting all of its homes by the same amount.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sassopt.ir.disjoint import leader
from sassopt.ir.ssa import Op, Phi, Value
from sassopt.isa.operands import STACK_POINTER, Location


class Slot(NamedTuple):
    """Values with the same slot share a register, whatever the allocator does."""

    group: Value | None  # None for all that must stay at home
    home: Location


class Groups:
    def __init__(self, ops: Sequence[Op], phis: Iterable[Phi], pinned: Iterable[Value]) -> None:
        self._parents: dict[Value, Value] = {}
        for op in ops:
            for values in (*op.inputs.values(), *op.outputs.values()):
                self._join(values)
            for pair in zip(op.results, op.previous, strict=False):
                self._join(pair)
        for phi in phis:
            self._join((phi.result, *phi.inputs.values()))
        stack = (value for op in ops for value in op.results if value.home == STACK_POINTER)
        nested = (value for op in ops if op.body for value in (*op.uses, *op.results))
        self._pinned = {leader(self._parents, value) for value in (*pinned, *stack, *nested)}

    def slot(self, value: Value) -> Slot:
        group = leader(self._parents, value)
        return Slot(None if group in self._pinned else group, value.home)

    def _join(self, values: Sequence[Value]) -> None:
        for value in values[1:]:
            first, second = leader(self._parents, values[0]), leader(self._parents, value)
            if first is not second:
                self._parents[second] = first

"""Moves loads down past a shuffle, so that they join the chain of the work that reads them.

ptxas starts loads as early as it can. A shuffle ends a chain, but it touches no memory.
"""

from itertools import takewhile

from sassopt.ir.body import Body
from sassopt.ir.cost import is_load
from sassopt.ir.ssa import Block, Op, Value
from sassopt.passes.statistics import Statistics

_LEAST_LOADS = 4  # fewer would hardly pay for a check


def sink_loads(body: Body, statistics: Statistics) -> None:
    """Only where one of the loads gives zeros."""
    for block in body.blocks:
        for shuffle in [op for op in block.ops if op.instruction.operation == "SHFL"]:
            moved = _sinkable(block, shuffle)
            loads = [op.instruction for op in moved if _is_global_load(op)]
            if len(loads) >= _LEAST_LOADS and any(map(statistics.has_zeros, loads)):
                _move_behind(body, block, shuffle, moved)


def _sinkable(block: Block, shuffle: Op) -> list[Op]:
    """The global loads before it and all that reads them. None if the shuffle needs one."""
    earlier = block.ops[: block.ops.index(shuffle)]
    moved, loaded = [], set[Value]()
    for op in reversed(list(takewhile(_may_be_passed, reversed(earlier)))):
        if _is_global_load(op) or not loaded.isdisjoint(op.uses):
            moved.append(op)
            loaded.update(op.results)
    is_free = all(op.is_lane_local or _is_global_load(op) for op in moved)
    return moved if is_free and loaded.isdisjoint(shuffle.uses) else []


def _may_be_passed(op: Op) -> bool:
    is_generic = op.instruction.form.space == "generic"
    return not (op.is_pinned or op.has_side_effects or op.instruction.stores or is_generic)


def _is_global_load(op: Op) -> bool:
    return is_load(op.instruction) and op.instruction.form.space == "global"


def _move_behind(body: Body, block: Block, shuffle: Op, moved: list[Op]) -> None:
    others = [node for node in block.nodes if node not in moved]
    place = others.index(shuffle) + 1
    body.place(block, [*others[:place], *moved, *others[place:]])
    body.update(block, zone=block)
    for op in moved:
        body.update(op, index=None)

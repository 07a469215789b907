"""Brings the data of a load into L1 early, where a store keeps the load itself from rising.

A binary has no `restrict`, so `out[i] = in[j]` twice in a row waits for memory twice. A second load
of the same address, whose result nothing reads, may stand above the store whatever that writes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, groupby, takewhile

from sassopt.ir.body import Body
from sassopt.ir.ssa import Block, Op, Operands, Value

_MOST = 7  # above one store; each takes a register, and keeps its address in two more
_SECTOR_BYTES = 32
_PLAIN = ("", "E", "SYS")  # as modifiers. Any other is a hint for the caches, or frees the load
_WIDEST = 2  # words. Wider loads fill the bandwidth as they are


def prefetch_over_stores(body: Body, blocks: Sequence[Block]) -> None:
    for block in blocks:
        for store, later in _stretches(block.ops):
            _prefetch(body, block, store, later)


def _stretches(ops: Sequence[Op]) -> Iterator[tuple[Op, list[Op]]]:
    """The first store after each side effect, and what follows it up to the next."""
    for is_wall, group in groupby(ops, _is_wall):
        stretch = list(dropwhile(lambda op: not _is_global_store(op), group))
        if stretch and not is_wall:
            yield stretch[0], stretch[1:]


def _is_wall(op: Op) -> bool:
    is_atomic = op.instruction.stores and op.results
    return bool(op.has_side_effects or op.is_pinned or op.callee or is_atomic)


def _is_global_store(op: Op) -> bool:
    return op.instruction.stores and op.instruction.form.space == "global"


def _prefetch(body: Body, block: Block, store: Op, later: list[Op]) -> None:
    earlier = takewhile(lambda op: op is not store, block.ops)
    fetched, count = [op for op in earlier if _is_load(op)], 0
    for load in [op for op in later if _is_load(op)]:
        if count == _MOST or any(_shares_a_sector(load, other) for other in fetched):
            continue
        if (address := _slice(load, later)) is not None:
            outputs: Operands = {"d": tuple(Value(value.home) for value in load.results)}
            copy = replace(load, outputs=outputs, previous=(), index=None)
            rest = [op for op in block.ops if op not in address]
            at = rest.index(store)
            body.place(block, [*block.phis, *rest[:at], *address, copy, *rest[at:]])
            later, count = [op for op in later if op not in address], count + 1
            fetched.append(load)


def _is_load(op: Op) -> bool:
    """One that a store holds back, and that goes through L1."""
    instruction = op.instruction
    is_plain = instruction.operation == "load" and all(
        name in _PLAIN for key, name in instruction.modifiers.items() if key != "size"
    )
    is_narrow = op.outputs.keys() == {"d"} and len(op.results) <= _WIDEST
    return is_plain and is_narrow and instruction.form.space == "global" and "base" in op.inputs


def _shares_a_sector(load: Op, other: Op) -> bool:
    first, second = (op.instruction.immediate("offset") for op in (load, other))
    return load.inputs["base"] == other.inputs["base"] and abs(first - second) < _SECTOR_BYTES


def _slice(load: Op, ops: Sequence[Op]) -> list[Op] | None:
    """Those that make its address and its guard. None if one of them cannot rise."""
    needed, found = {value for values in load.inputs.values() for value in values}, []
    for op in (op for op in reversed(ops) if not needed.isdisjoint(op.results)):
        is_pure = op.is_lane_local or op.instruction.has("loads_constants")
        if not is_pure or any(value.is_shared for value in op.results):
            return None
        found.append(op)
        needed.update(op.uses)
    return found[::-1]

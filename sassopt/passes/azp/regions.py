"""Regions: the straight runs of ops, inside the config's ranges, that AZP may reorder."""

from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from itertools import groupby

from sassopt.ir.dependences import Dependences
from sassopt.ir.groups import Groups
from sassopt.ir.ssa import Block, Graph, Op, Value, live_before
from sassopt.isa.operands import STACK_POINTER, UNIFORM_FILES

# Reachability takes a bit for each pair of ops, so a longer run is cut into several regions.
MAX_OPS = 2000


class Region:
    """A set of its ops is an integer, with a bit for each position."""

    def __init__(self, graph: Graph, block: Block, span: range) -> None:
        self.graph, self.block, self.span = graph, block, span
        self.ops = block.ops[span.start : span.stop]
        self.addresses = frozenset(op.instruction.origin or 0 for op in self.ops)
        self.start = self.ops[0].instruction.origin or 0

    @cached_property
    def live_out(self) -> frozenset[Value]:
        return live_before(self.block.ops[self.span.stop :], self.graph.live_out[self.block.label])

    @cached_property
    def dependences(self) -> Dependences:
        edges = self.live_out | live_before(self.ops, self.live_out)
        return Dependences(self.ops, Groups(self.ops, (), pinned=edges))

    @cached_property
    def essential(self) -> int:
        """The ops that never die: stores, writes that the warp or the ABI owns, and ops that
        looked dead already, since ptxas must have had a reason for them."""
        used = self.live_out.union(*(op.uses for op in self.ops))
        return as_set(
            position
            for position, op in enumerate(self.ops)
            if op.instruction.stores or used.isdisjoint(op.results) or _writes_shared_state(op)
        )

    def with_ancestors(self, ops: int) -> int:
        for position in members(ops):
            ops |= self._ancestors[position]
        return ops

    def with_descendants(self, ops: int) -> int:
        return ops | as_set(i for i, ancestors in enumerate(self._ancestors) if ancestors & ops)

    @cached_property
    def _ancestors(self) -> list[int]:
        found: list[int] = []
        for before in self.dependences.before:
            ancestors = 0
            for position in before:
                ancestors |= found[position] | 1 << position
            found.append(ancestors)
        return found


def _writes_shared_state(op: Op) -> bool:
    return any(v.home.file in UNIFORM_FILES or v.home == STACK_POINTER for v in op.results)


def as_set(positions: Iterable[int]) -> int:
    return sum(1 << position for position in set(positions))


def members(ops: int) -> list[int]:
    return [position for position, bit in enumerate(reversed(f"{ops:b}")) if bit == "1"]


def find_regions(graph: Graph, addresses: Container[int | None]) -> Iterator[Region]:
    for block in graph.blocks:
        start = 0
        for free, run in groupby(
            block.ops, lambda op: op.instruction.origin in addresses and not op.is_wall
        ):
            stop = start + len(list(run))
            for first in range(start, stop, MAX_OPS) if free else ():
                yield Region(graph, block, range(first, min(first + MAX_OPS, stop)))
            start = stop

"""The loop nest of a graph given as successor lists, by Havlak's algorithm.

A loop is a largest set of nodes that all reach each other, and its inner loops are those that
remain without its header. One that is entered elsewhere than at its header is irreducible; its
header is then the entry that a depth-first walk meets first.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sassopt.ir.disjoint import leader
from sassopt.ir.dominators import DepthFirst, Successors


@dataclass(eq=False)
class Loop:
    header: int
    latches: list[int]  # the nodes with an edge back to the header
    own: list[int] = field(default_factory=list)  # its nodes that are in no inner loop
    children: list["Loop"] = field(default_factory=list, repr=False)
    parent: "Loop | None" = field(default=None, repr=False)
    depth: int = 1
    irreducible: bool = False

    def nodes(self) -> Iterator[int]:
        """All of it, inner loops included."""
        work = [self]
        while work:
            loop = work.pop()
            yield from loop.own
            work += loop.children


class Loops:
    def __init__(self, successors: Successors, entry: int = 0) -> None:
        self._walk = walk = DepthFirst(successors, entry)
        self.innermost: dict[int, Loop] = {}  # of each node that is in a loop
        self._merged: dict[int, int] = {}  # into the header of the outermost loop found so far
        self._sources = {node: set(sources) for node, sources in walk.predecessors.items()}
        found = (self._collapse(node) for node in reversed(walk.number))
        self.all = [loop for loop in found if loop][::-1]  # outer loops before their inner ones
        for loop in self.all:
            loop.depth = loop.parent.depth + 1 if loop.parent else 1

    def depth(self, node: int) -> int:
        return self.innermost[node].depth if node in self.innermost else 0

    def _collapse(self, header: int) -> Loop | None:
        """Merges the loop with this header, if there is one, into one node."""
        walk = self._walk
        latches = [node for node in walk.predecessors[header] if walk.is_ancestor(header, node)]
        if not latches:
            return None
        loop = self.innermost[header] = Loop(header, latches, [header])
        work = [leader(self._merged, latch) for latch in latches]
        while work:
            if (node := leader(self._merged, work.pop())) == header:
                continue
            self._merged[node] = header
            if inner := self.innermost.get(node):
                inner.parent = loop
                loop.children.append(inner)
            else:
                self.innermost[node] = loop
                loop.own.append(node)
            for source in [leader(self._merged, other) for other in self._sources.pop(node)]:
                if walk.is_ancestor(header, source):
                    work.append(source)
                else:
                    loop.irreducible = True
                    self._sources[header].add(source)
        return loop

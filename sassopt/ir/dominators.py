"""Dominators of a graph given as successor lists, by Lengauer and Tarjan's simple algorithm.

Nodes are integers: the keys of a mapping, or the indices of a sequence. For post-dominators, pass
the reversed edges and one exit.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

Successors = Mapping[int, Sequence[int]] | Sequence[Sequence[int]]


class DepthFirst:
    """A depth-first walk. Nodes that the entry does not reach appear nowhere."""

    def __init__(self, successors: Successors, entry: int) -> None:
        self.number = {entry: 0}  # in preorder
        self.parent: dict[int, int] = {}
        self.predecessors: dict[int, list[int]] = {entry: []}
        self.postorder: list[int] = []
        self._end: dict[int, int] = {}  # the first number past each node's descendants
        stack = [(entry, iter(successors[entry]))]
        while stack:
            node, rest = stack[-1]
            for successor in rest:
                self.predecessors.setdefault(successor, []).append(node)
                if successor not in self.number:
                    self.number[successor], self.parent[successor] = len(self.number), node
                    stack.append((successor, iter(successors[successor])))
                    break
            else:
                stack.pop()
                self.postorder.append(node)
                self._end[node] = len(self.number)

    def is_ancestor(self, above: int, below: int) -> bool:
        """A node is its own ancestor."""
        return self.number[above] <= self.number[below] < self._end[above]


class Dominators:
    def __init__(self, successors: Successors, entry: int = 0) -> None:
        walk = DepthFirst(successors, entry)
        self.order = walk.postorder[::-1]  # each node comes after those that dominate it
        self.immediate = _immediate_dominators(walk)  # of each reachable node but the entry
        self.children: dict[int, list[int]] = {node: [] for node in self.order}
        for node in self.order[1:]:
            self.children[self.immediate[node]].append(node)
        self._tree = DepthFirst(self.children, entry)

    def dominates(self, above: int, below: int) -> bool:
        """Whether every path to `below` has `above` on it. False if either is unreachable."""
        reachable = above in self.children and below in self.children
        return reachable and self._tree.is_ancestor(above, below)


def _immediate_dominators(walk: DepthFirst) -> dict[int, int]:
    nodes = list(walk.number)
    semi = dict(walk.number)
    best = {node: node for node in nodes}  # of least semidominator on its compressed path
    ancestor: dict[int, int] = {}
    buckets: dict[int, list[int]] = defaultdict(list)
    immediate = {}

    def evaluate(node: int) -> int:
        path = [node]
        while ancestor.get(path[-1]) in ancestor:
            path.append(ancestor[path[-1]])
        for lower in reversed(path[:-1]):
            upper = ancestor[lower]
            if semi[best[upper]] < semi[best[lower]]:
                best[lower] = best[upper]
            ancestor[lower] = ancestor[upper]
        return best[node]

    for node in reversed(nodes[1:]):
        semi[node] = min(semi[evaluate(source)] for source in walk.predecessors[node])
        buckets[nodes[semi[node]]].append(node)
        parent = ancestor[node] = walk.parent[node]
        for waiting in buckets.pop(parent, ()):
            least = evaluate(waiting)
            immediate[waiting] = least if semi[least] < semi[waiting] else parent
    for node in nodes[1:]:
        if immediate[node] != nodes[semi[node]]:
            immediate[node] = immediate[immediate[node]]
    return immediate

"""Solves equations between sets, which are the bits of integers, for their largest solution.

That solution is unique, so it does not depend on the order in which nodes are asked for.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

ALL = -1
Node = TypeVar("Node", bound=Hashable)


class Equation(NamedTuple, Generic[Node]):
    """A node has its own bits, and each bit that some node has in every one of its cases."""

    cases: Sequence[Sequence[Node]]
    own: int = 0
    only: int = ALL  # the bits that its cases can give it
    absurd: int = 0  # a set that has all of these bits has every other too


class Solution(Generic[Node]):
    """Finds only the nodes that are asked for, and those that they depend on."""

    def __init__(self, equation_of: Callable[[Node], Equation[Node]]) -> None:
        self._equation_of = equation_of
        self._sets: dict[Node, int] = {}
        self._open: dict[Node, Equation[Node]] = {}

    def __getitem__(self, node: Node) -> int:
        if node not in self._sets:
            for component in self._components(node):
                self._solve(component)
        return self._sets[node]

    def _components(self, root: Node) -> Iterator[list[Node]]:
        """Tarjan's strongly connected components, each after those that it depends on."""
        number: dict[Node, int] = {}
        low: dict[Node, int] = {}
        finished: list[Node] = []

        def enter(node: Node) -> tuple[Node, Iterator[Node], int]:
            number[node] = low[node] = len(number)
            equation = self._open[node] = self._equation_of(node)
            return node, (other for case in equation.cases for other in case), len(finished)

        path = [enter(root)]
        while path:
            node, others, start = path[-1]
            for other in others:
                if other not in self._sets:
                    if other not in number:
                        path.append(enter(other))
                        break
                    low[node] = min(low[node], number[other])
            else:
                path.pop()
                finished.append(node)
                if low[node] == number[node]:
                    yield finished[start:]
                    del finished[start:]
                else:
                    low[path[-1][0]] = min(low[path[-1][0]], low[node])

    def _solve(self, component: Sequence[Node]) -> None:
        """Starts from everything, and takes away what an equation does not bear out."""
        equations = {node: self._open.pop(node) for node in component}
        dependents: dict[Node, list[Node]] = {node: [] for node in component}
        for node, equation in equations.items():
            for other in (other for case in equation.cases for other in case):
                if other in dependents:
                    dependents[other].append(node)
        place = {node: position for position, node in enumerate(component)}
        self._sets.update(dict.fromkeys(component, ALL))
        stale = set(component)
        while stale:
            for node in sorted(stale, key=place.__getitem__):
                stale.remove(node)
                if (found := self._evaluate(equations[node])) != self._sets[node]:
                    self._sets[node] = found
                    stale.update(dependents[node])

    def _evaluate(self, equation: Equation[Node]) -> int:
        common = equation.only
        for case in equation.cases:
            found = 0
            for other in case:
                found |= self._sets[other]
            common &= found
        if equation.absurd and common & equation.absurd == equation.absurd:
            return ALL
        return common | equation.own

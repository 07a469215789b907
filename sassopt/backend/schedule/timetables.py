"""When each instruction of a window would issue. It hands the graph to `annealing` as numbers."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sassopt.backend.schedule.annealing import ISSUE, Numbers, anneal
from sassopt.backend.schedule.graph import Graph
from sassopt.backend.schedule.model import Cost
from sassopt.compiled import Allowance, compiled
from sassopt.isa.control import Control

ALLOWANCE = Allowance(anneal, 400_000)  # instructions timed
_SHORT = 4  # instructions, which take less time than making the arrays does


class Timetable(NamedTuple):
    """An order, timed as if there were any number of scoreboards."""

    order: Sequence[int]
    issues: Sequence[int]  # in issue cycles, by old position
    times: Sequence[int]
    issue: int  # of the window's end
    time: int
    done: int


class Timetables:
    """`last_stall` is the least that the last instruction may have."""

    def __init__(self, graph: Graph, old: Sequence[Control], last_stall: int) -> None:
        owed, settles = [0] * len(old), 0
        for debt in (debt for debt in graph.debts if debt.settled is not None):
            if debt.producer < 0:
                settles = max(settles, graph.falls(debt))
            else:
                owed[debt.producer] = max(owed[debt.producer], graph.latency(debt))
        rows, edges = [], list[tuple[int, int, int]]()
        for n, row in enumerate(graph.rows):
            first, lands = len(edges), 0 if old[n].write is None else row.latency
            edges += graph.before[n]
            margins = graph.heads[n], graph.arrivals[n], graph.tails[n]
            rows.append((*margins, row.pipe, row.interval, lands, owed[n], first, len(edges)))
        self._graph, self._terms = graph, [last_stall, settles]
        self._rows, self._edges = rows, edges or [(0, 0, 0)]

    def of(self, order: Sequence[int], limit: Cost, steps: int = 0, seed: int = 1) -> Timetable:
        """The best order within the limit that so many steps of annealing find from this one."""
        count, pipes = len(order), self._graph.clock.pipes
        terms: Numbers = [*self._terms, limit.issue, limit.time, limit.done, steps, seed, 0, 0, 0]
        room = max(count, len(pipes))
        if (steps or count > _SHORT) and ALLOWANCE.should_compile((1 + steps) * count):
            work: Numbers = np.empty((5, room), np.int64)
            work[0, :count] = order
            compiled(anneal)(*self._arrays, terms := np.array(terms), work)
            terms, work = terms.tolist(), work[:3, :count].tolist()
        else:
            tied = self._arrays[2].tolist() if steps else ()
            work = [list(order), [0] * count, [0] * count, [0] * room, [0] * count]
            anneal(self._rows, self._edges, tied, pipes, terms, work)
        return Timetable(work[0], work[1], work[2], *terms[ISSUE:])

    @cached_property
    def _arrays(self) -> tuple[Numbers, ...]:
        rows, edges = np.array(self._rows), np.array(self._edges)
        tied = np.zeros((len(rows), len(rows)), np.int8)
        later = np.arange(len(rows)).repeat(rows[:, -1] - rows[:, -2])
        earlier = edges[: len(later), 0]
        tied[earlier, later] = tied[later, earlier] = 1
        return rows, edges, tied, np.array(self._graph.clock.pipes)

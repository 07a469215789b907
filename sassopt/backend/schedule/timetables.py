"""When each instruction of a window would issue. It hands the graph to `annealing` as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from sassopt.backend.schedule.annealing import ISSUE, STEPS, Numbers, anneal
from sassopt.backend.schedule.graph import Edge, Graph
from sassopt.backend.schedule.model import Cost
from sassopt.backend.stalls import longest_stall
from sassopt.compiled import Allowance, compiled
from sassopt.isa.control import Control

ALLOWANCE = Allowance(anneal, 200_000)  # instructions timed
_INDEX = np.uint32  # unsigned, or Numba would test each index for being negative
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
    """`last_stall` is the least that the last instruction may have.

    An instruction's row has: its earliest issue cycle and time; its least distance to the end; its
    pipe, interval and longest stall; how long its result takes, and how long until the window may
    end for it; and the range of the edges that lead to it.
    """

    def __init__(self, graph: Graph, old: Sequence[Control], last_stall: int) -> None:
        owed, settles = [0] * len(old), 0
        for debt in (debt for debt in graph.debts if debt.settled is not None):
            if debt.producer < 0:
                settles = max(settles, graph.falls(debt))
            else:
                owed[debt.producer] = max(owed[debt.producer], graph.latency(debt))
        rows, edges = [], list[Edge]()
        for n, row in enumerate(graph.rows):
            first, lands = len(edges), 0 if old[n].write is None else row.latency
            edges += graph.before[n]
            margins = graph.heads[n], graph.arrivals[n], graph.tails[n]
            pace = row.pipe, row.interval, longest_stall(row, old[n])
            rows.append((*margins, *pace, lands, owed[n], first, len(edges)))
        self._terms = last_stall, settles
        self._problem = _Problem(tuple(rows), tuple(edges), tuple(graph.clock.pipes))

    def of(self, order: Sequence[int], limit: Cost, steps: int = 0, seed: int = 1) -> Timetable:
        """The best order within the limit that so many steps of annealing find from this one."""
        terms = *self._terms, limit.issue, limit.time, limit.done, steps, seed
        return (_remembered if steps else _solved)(self._problem, tuple(order), terms)


@dataclass(frozen=True)
class _Problem:
    rows: tuple[tuple[int, ...], ...]
    edges: tuple[Edge, ...]
    pipes: tuple[int, ...]

    @cached_property
    def arrays(self) -> tuple[Numbers, Numbers, Numbers, Numbers]:
        rows, edges, pipes = (np.array(a, _INDEX) for a in (self.rows, self.edges, self.pipes))
        edges, tied = edges.reshape(-1, 3), np.zeros((len(rows), len(rows)), np.int8)
        later = np.arange(len(rows)).repeat(rows[:, -1] - rows[:, -2])
        tied[edges[:, 0], later] = tied[later, edges[:, 0]] = 1
        return rows, edges, tied, pipes


def _solved(problem: _Problem, order: Sequence[int], given: Sequence[int]) -> Timetable:
    count, steps, room = len(order), given[STEPS], max(len(order) + 1, len(problem.pipes))
    terms: Numbers = [*given, 0, 0, 0]
    if (steps or count > _SHORT) and ALLOWANCE.should_compile((1 + steps) * count):
        work: Numbers = np.empty((6, room), _INDEX)
        work[0, :count] = order
        compiled(anneal)(*problem.arrays, terms := np.array(terms, np.int64), work)
        terms, work = terms.tolist(), work[:3, :count].tolist()
    else:
        tied = problem.arrays[2].tolist() if steps else ()
        work = [list(order), [0] * count, [0] * count, [0] * room, [0] * count, [0] * room]
        anneal(problem.rows, problem.edges, tied, problem.pipes, terms, work)
    return Timetable(work[0], work[1], work[2], *terms[ISSUE:])


_remembered = lru_cache(maxsize=512)(_solved)  # a library has many copies of a window

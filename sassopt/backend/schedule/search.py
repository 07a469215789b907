"""Looks for a better version of one window."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from sassopt.backend.rows import Row
from sassopt.backend.schedule.graph import Graph
from sassopt.backend.schedule.margins import Margins
from sassopt.backend.schedule.model import Clock, Cost, window_cost
from sassopt.backend.schedule.orders import FOREVER, Timetable, list_order, timetable
from sassopt.backend.schedule.renaming import renamed
from sassopt.backend.schedule.windows import Routine, Window
from sassopt.backend.schedule.wiring import wire
from sassopt.backend.stalls import keeps_stall
from sassopt.isa.control import Control

_WAITS = (FOREVER, 24, 0)  # the longest that a list schedule expects a scoreboard to hold it


class Rewrite(NamedTuple):
    """A window's instructions in their new order."""

    order: Sequence[int]
    words: Sequence[int]  # with their old control words
    rows: Sequence[Row]
    controls: Sequence[Control]
    cost: Cost


class Search:
    def __init__(self, routine: Routine, window: Window, margins: Margins, clock: Clock) -> None:
        self.routine, self.window, self.margins, self.clock = routine, window, margins, clock
        part = slice(window.span.start, window.span.stop)
        words, rows, self.old = routine.words[part], routine.rows[part], routine.controls[part]
        self.limit = window_cost(window, rows, self.old, clock, routine.table)
        self.best: Rewrite | None = None
        self._score = self.limit.score
        self._last_stall = self.old[-1].cycles if keeps_stall(rows[-1], self.old[-1]) else 1
        self._graphs = [(Graph(rows, window.debts, margins, clock), words)]
        self._tried: set[tuple[int, ...]] = set()

    def retime(self) -> None:
        self._consider(0, range(len(self.old)))

    def rename(self, registers: int) -> None:
        graph, old = self._graphs[0]
        if (words := renamed(self.window, old, graph.rows, registers)) != old:
            rows = self.routine.table.read(words)
            self._graphs.append((Graph(rows, self.window.debts, self.margins, self.clock), words))

    def reorder(self) -> None:
        for number, (graph, _) in enumerate(self._graphs):
            ranks = [-height for height in graph.heights(FOREVER)]
            for wait in _WAITS if any(graph.users.values()) else _WAITS[:1]:
                self._consider(number, list_order(graph, ranks, wait))

    def explore(self, tries: int, rng: random.Random) -> None:
        """List schedules from blurred ranks."""
        for _ in range(tries):
            number, wait = rng.randrange(len(self._graphs)), rng.choice(_WAITS)
            graph, blur = self._graphs[number][0], rng.choice((2, 4, 8, 16))
            ranks = [blur * rng.random() - height for height in graph.heights(rng.choice(_WAITS))]
            self._consider(number, list_order(graph, ranks, wait))

    def _consider(self, number: int, order: Sequence[int]) -> None:
        if (key := (number, *order)) in self._tried:
            return
        self._tried.add(key)
        graph, words = self._graphs[number]
        plan = timetable(graph, order, self._last_stall)
        if not self._may_win(plan):
            return
        controls = wire(
            graph, plan, self.old, self.window.balance, self.routine.counted_boards, number > 0
        )
        if controls is None:
            return
        rows = [graph.rows[position] for position in order]
        cost = window_cost(self.window, rows, controls, self.clock, self.routine.table)
        if cost.is_within(self.limit) and cost.score < self._score:
            self._score = cost.score
            self.best = Rewrite(
                order, [words[position] for position in order], rows, controls, cost
            )

    def _may_win(self, plan: Timetable) -> bool:
        time = plan.issue if self.window in self.window.successors else plan.time
        return (
            plan.issue <= self.limit.issue
            and time <= self.limit.time
            and plan.issue + time < self._score
        )

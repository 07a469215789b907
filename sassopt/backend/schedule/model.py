"""Times a run of code for one warp, with and without the waits on its scoreboards."""

from collections.abc import Iterable, Mapping, Sequence
from operator import le
from typing import NamedTuple

from sassopt.backend.rows import Row, Table
from sassopt.backend.schedule.windows import Routine, Window
from sassopt.isa.control import SCOREBOARDS, Control
from sassopt.isa.usage import bits_of

_READ_WINDOW = 3  # the cycles that an instruction has to read its registers


class Clock(NamedTuple):
    """How much longer each scoreboard and each pipe is busy."""

    boards: Sequence[int]
    pipes: Sequence[int]  # in issue cycles


class Cost(NamedTuple):
    issue: int  # as in `ir.cost`
    time: int  # with the waits for scoreboards and register banks
    done: int  # until its results have landed too
    conflicts: int  # the cycles of bank reads beyond each instruction's own interval
    clock: Clock  # at its end

    @property
    def score(self) -> int:
        return self.issue + self.time + self.conflicts

    def is_within(self, other: "Cost") -> bool:
        """Other warps can hide a stall but not a conflict, so no measure pays for another."""
        return all(map(le, self[:4], other[:4]))


def run(rows: Sequence[Row], controls: Sequence[Control], start: Clock, table: Table) -> Cost:
    falls, pipes, issue_pipes = list(start.boards), list(start.pipes), list(start.pipes)
    now = issue = conflicts = done = 0
    banks, source_read = [0, 0], table.target.machine.source_read
    cached: dict[int, int] = {}  # by slot and bank
    for row, control in zip(rows, controls, strict=True):
        if control.waits or row.waits:
            now = max(now, *[falls[board] for board in bits_of(control.waits | row.waits)])
        if pipe := row.pipe:
            if pipes[pipe] > now:
                now = pipes[pipe]
            if issue_pipes[pipe] > issue:
                issue = issue_pipes[pipe]
            pipes[pipe], issue_pipes[pipe] = now + row.interval, issue + row.interval
        if control.write is not None:
            falls[control.write] = max(falls[control.write], now + row.latency)
            done = max(done, now + row.latency)
        if control.read is not None:
            falls[control.read] = max(falls[control.read], now + source_read)
        stall = control.stall if control.stall > 1 else max(control.cycles, 1 + control.yields)
        issue += stall
        if len(row.ports) > 1 or cached or control.reuse:
            reads = [0, 0]
            for flag, bank, register in row.ports:
                if cached.pop(2 * flag + bank, 0) != register:
                    reads[bank] += 1
                    banks[bank] = (banks[bank] if banks[bank] > now else now) + 1
                if control.reuse & flag:
                    cached[2 * flag + bank] = register
            conflicts += max(0, reads[0] - row.interval, reads[1] - row.interval)
            now = max(now + stall, banks[0] - _READ_WINDOW + 1, banks[1] - _READ_WINDOW + 1)
        else:
            now += stall
    clock = Clock(_left(falls, now), _left(issue_pipes, issue))
    return Cost(issue, now, max(now, done), conflicts, clock)


def _left(times: Iterable[int], now: int) -> list[int]:
    return [time - now if time > now else 0 for time in times]


def window_cost(
    window: Window, rows: Sequence[Row], controls: Sequence[Control], start: Clock, table: Table
) -> Cost:
    """A window that loops to itself is timed in its steady state."""
    cost = run(rows, controls, start, table)
    if window not in window.successors:
        return cost
    steady = run(rows, controls, cost.clock, table)
    return steady._replace(issue=cost.issue, done=steady.time)


def entry_clock(window: Window, costs: Mapping[Window, Cost], table: Table) -> Clock:
    """The worst that the windows timed so far leave behind."""
    boards: Sequence[int] = [0] * SCOREBOARDS
    pipes: Sequence[int] = [0] * len(table.pipes)
    for earlier in window.predecessors:
        if earlier is not window and (cost := costs.get(earlier)):
            boards = list(map(max, boards, cost.clock.boards)) if any(boards) else cost.clock.boards
            pipes = cost.clock.pipes if earlier.span.stop == window.span.start else pipes
    return Clock(boards, pipes)


def all_costs(
    routine: Routine, rows: Sequence[Row], controls: Sequence[Control]
) -> dict[Window, Cost]:
    costs: dict[Window, Cost] = {}
    for window in routine.windows:
        part = slice(window.span.start, window.span.stop)
        start = entry_clock(window, costs, routine.table)
        costs[window] = window_cost(window, rows[part], controls[part], start, routine.table)
    return costs

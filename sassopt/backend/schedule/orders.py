"""Orders for the instructions of a window, and when each would then issue."""

from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from sassopt.backend.rows import Row
from sassopt.backend.schedule.graph import Edge, Graph

FOREVER = 1 << 30


class Timetable(NamedTuple):
    """An order, timed as if there were any number of scoreboards."""

    order: Sequence[int]
    issues: Sequence[int]  # in issue cycles, by old position
    times: Sequence[int]
    issue: int  # of the window's end
    time: int


def forwards(graph: Graph, ranks: Sequence[float], longest_wait: int) -> list[int]:
    pairs = zip(graph.heads, graph.arrivals, strict=True)
    ready = [max(head, min(arrival, longest_wait)) for head, arrival in pairs]
    return _list_order(
        graph.rows, (graph.before, graph.after), ready, graph.clock.pipes, ranks, longest_wait
    )


def backwards(graph: Graph, ranks: Sequence[float], longest_wait: int) -> list[int]:
    """From the end, so that spare work fills the last stalls, and not the first."""
    pairs = zip(graph.rows, graph.tails, strict=True)
    ready = [max(tail, min(row.latency, longest_wait) if row.writes else 0) for row, tail in pairs]
    idle = [0] * len(graph.clock.pipes)
    return _list_order(graph.rows, (graph.after, graph.before), ready, idle, ranks, longest_wait)[
        ::-1
    ]


def _list_order(
    rows: Sequence[Row],
    edges: tuple[Sequence[Sequence[Edge]], Sequence[Sequence[Edge]]],
    ready: list[int],
    pipes: Sequence[int],
    ranks: Sequence[float],
    longest_wait: int,
) -> list[int]:
    """Takes whatever can issue first, and of those the lowest rank."""
    blockers, after = list(map(len, edges[0])), edges[1]
    coming = sorted([(ready[n], n) for n, count in enumerate(blockers) if not count])
    queues: dict[int, list[tuple[float, int]]] = {}  # for each pipe, what waits only for it
    free, now, order = list(pipes), 0, list[int]()
    while coming or queues:
        while coming and coming[0][0] <= now:
            _, position = heappop(coming)
            heappush(queues.setdefault(rows[position].pipe, []), (ranks[position], position))
        best, soonest = None, coming[0][0] if coming else FOREVER
        for pipe, queue in queues.items():
            if free[pipe] > now:
                soonest = free[pipe] if free[pipe] < soonest else soonest
            elif best is None or queue[0] < best[0]:
                best = queue
        if best is None:
            now = soonest
            continue
        order.append(position := heappop(best)[1])
        row = rows[position]
        if not best:
            del queues[row.pipe]
        if row.pipe:
            free[row.pipe] = now + row.interval
        for later, distance, time in after[position]:
            time = now + (time if time <= longest_wait else max(distance, longest_wait))
            if time > ready[later]:
                ready[later] = time
            blockers[later] -= 1
            if not blockers[later]:
                heappush(coming, (ready[later], later))
        now += 1
    return order


def timetable(graph: Graph, order: Sequence[int], last_stall: int) -> Timetable:
    """`last_stall` is the least that the last instruction may have."""
    rows, before, tails = graph.rows, graph.before, graph.tails
    issues, times = list(graph.heads), list(graph.arrivals)
    issue_pipes = list(graph.clock.pipes)
    issue = now = end = 0
    for position in order:
        row, due, arrival = rows[position], issues[position], times[position]
        for earlier, distance, time in before[position]:
            if issues[earlier] + distance > due:
                due = issues[earlier] + distance
            if times[earlier] + time > arrival:
                arrival = times[earlier] + time
        if issue_pipes[row.pipe] > due:
            due = issue_pipes[row.pipe]
        if due > issue:  # a stall count runs in full, even behind a wait
            issue, now = due, now + due - issue
        if arrival > now:
            now = arrival
        if row.pipe:
            issue_pipes[row.pipe] = issue + row.interval
        issues[position], times[position] = issue, now
        if issue + tails[position] > end:
            end = issue + tails[position]
        issue, now = issue + 1, now + 1
    end = max(end, issue - 1 + last_stall)
    return Timetable(order, issues, times, end, now + end - issue)

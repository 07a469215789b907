"""A function as words, cut into windows: straight runs that may each be replaced on their own."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from heapq import heappop, heappush

from sassopt.backend.rows import Row, table_of
from sassopt.backend.schedule.pending import Pending, Tracker, clash
from sassopt.binary.model import Function
from sassopt.ir.flow import Flow
from sassopt.ir.liveness import solve_backwards
from sassopt.ir.relocated import passed_registers
from sassopt.isa.codec import words_of
from sassopt.isa.control import Control, control_of
from sassopt.isa.counters import counted_waits
from sassopt.isa.forms import union
from sassopt.isa.usage import mask_of_registers

MAX_WINDOW = 384  # instructions; it keeps the work linear however long a block is


@dataclass(eq=False)
class Window:
    span: range
    successors: list["Window"] = field(default_factory=list, repr=False)
    predecessors: list["Window"] = field(default_factory=list, repr=False)
    incoming: dict[tuple[bool, str, int, int, bool], int] = field(default_factory=dict)  # on entry
    pending: Sequence[Pending] = ()  # those and its own, each with the wait that retires it
    live_out: int = 0


class Routine:
    """A window ends with its block, at a barrier, and where `chosen` begins or ends."""

    def __init__(self, function: Function, flow: Flow, chosen: Collection[int]) -> None:
        self.function, self.flow, self.chosen = function, flow, chosen
        self.table = table_of(function.target)
        self.words = [word for _, word in words_of(function.code)]
        self.rows: Sequence[Row] = self.table.read(self.words)
        self.controls: Sequence[Control] = list(map(control_of, self.words))
        self.windows = [Window(span) for span in self._spans()]
        starts = {window.span.start: window for window in self.windows}
        for window in self.windows:
            window.successors = [starts[index] for index in flow.successors[window.span[-1]]]
            for successor in window.successors:
                successor.predecessors.append(window)
        self._find_pending()
        self._find_live()

    @cached_property
    def counted_boards(self) -> set[int]:
        """Those that a DEPBAR counts on. Another user would change what it waits for."""
        waiters = (row.like for row in self.rows if row.is_barrier)
        return {board for op in waiters for board, _ in counted_waits(op)}

    def _spans(self) -> Iterator[range]:
        rows, chosen = self.rows, self.chosen
        for block in self.flow.blocks:
            start = block.start
            for index in block if start in self.flow.reachable else ():
                ends = rows[index].is_barrier or (index in chosen) != (index + 1 in chosen)
                if ends or index + 1 == block.stop:
                    parts = -((start - index - 1) // MAX_WINDOW)
                    cuts = [start + (index + 1 - start) * n // parts for n in range(parts + 1)]
                    yield from map(range, cuts, cuts[1:])
                    start = index + 1

    def _find_pending(self) -> None:
        work = [(window.span.start, window) for window in self.windows]
        waiting = set(self.windows)
        while work:
            _, window = heappop(work)
            waiting.remove(window)
            tracker = self._tracked(window)
            window.pending = tracker.all
            for successor in window.successors:
                if tracker.merge_into(successor.incoming) and successor not in waiting:
                    waiting.add(successor)
                    heappush(work, (successor.span.start, successor))

    def _tracked(self, window: Window) -> Tracker:
        tracker = Tracker(window.incoming)
        for position, index in enumerate(window.span):
            row, control = self.rows[index], self.controls[index]
            if control.waits or row.waits:
                tracker.wait(control.waits | row.waits, position)
            # The code has no hazard, so a count or a known predicate has retired these.
            for item in tracker.clashes(row):
                item.registers &= ~clash(item, row)
            if (row.timing.variable or row.writes & tracker.guards) and not control.runs_alone:
                tracker.issue(row, control.write, control.read, position)
        return tracker

    def _find_live(self) -> None:
        effects = {w: live_effect(self.rows[w.span.start : w.span.stop]) for w in self.windows}
        live_in: dict[Window, int] = {}

        def live_before(window: Window) -> int:
            window.live_out = union(live_in.get(later, 0) for later in window.successors)
            window.live_out |= mask_of_registers(passed_registers(self.flow, window.span[-1]) or ())
            reads, kills = effects[window]
            return reads | window.live_out & ~kills

        solve_backwards(self.windows, lambda window: window.successors, live_before, live_in)


def live_effect(rows: Sequence[Row]) -> tuple[int, int]:
    """The registers whose old values a run may use, and those that it surely replaces."""
    reads = kills = 0
    for row in rows:
        reads |= (row.reads if row.kills else row.touches) & ~kills
        kills |= row.kills
    return reads, kills

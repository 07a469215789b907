"""Gives each free instruction the least stall count that the tables and the pipes allow.

Any other stall only grows, and only where the free ones cannot cover a distance. Stalls start at
their floors, and each instruction then looks back along every path for what it must wait on.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import cache

from sassopt.backend.rows import Row, Table, table_of
from sassopt.errors import Unsupported
from sassopt.ir.flow import Flow
from sassopt.isa.control import MAX_STALL, MAX_STALL_WITHOUT_YIELD, SCOREBOARD_DELAY, Control
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.targets import Target

MAX_STALL_WITH_REUSE = 2  # ptxas sets reuse flags with no longer stall, and with no yield


class StallsTooShort(Unsupported):
    """An instruction needs more cycles than the counts of those before it can hold."""

    def __init__(self, index: int) -> None:
        super().__init__(f"no stall count is long enough before {index * WORD_BYTES:#06x}")
        self.index = index


def keeps_stall(row: Row, control: Control) -> bool:
    """A scheduling barrier's may cover what no table knows. So may the long one, written as 0."""
    return (row.is_barrier and not row.like.form.flow) or control.cycles > MAX_STALL


def longest_stall(row: Row, control: Control) -> int:
    """The longest ones yield, which ptxas seldom lets a queued instruction or a barrier do."""
    never_yields = row.timing.variable or keeps_stall(row, control)
    return MAX_STALL_WITHOUT_YIELD if never_yields and not control.yields else MAX_STALL


def tightened(flow: Flow, chosen: Collection[int], target: Target) -> list[Instruction]:
    """The code with new stalls on the chosen instructions, and nothing moved."""
    code, table = list(flow.code), table_of(target)
    indices = flow.reachable.intersection(chosen)
    free = {i for i in indices if not keeps_stall(table.row_of(code[i]), code[i].control)}
    assign_stalls(code, flow, free, target)
    return code


def assign_stalls(
    code: list[Instruction],
    flow: Flow,
    free: Collection[int],
    target: Target,
    changed: Collection[int] | None = None,
) -> None:
    table = table_of(target)
    rows, controls = list(map(table.row_of, code)), [op.control for op in code]
    controls = least_stalls(rows, controls, flow, free, table, changed)
    code[:] = map(Instruction.with_control, code, controls)


def least_stalls(
    rows: Sequence[Row],
    controls: Sequence[Control],
    flow: Flow,
    free: Collection[int],
    table: Table,
    changed: Collection[int] | None = None,
) -> list[Control]:
    """With `changed`, the code had no hazard before those did, so other paths are left alone."""
    solver = _Solver(rows, controls, flow, free, table, changed)
    # Back edges come last, once the stalls behind them are known, or branches grow for nothing.
    indices = sorted(flow.reachable if changed is None else solver.behind(changed))
    for index in [index for index in indices if solver.protect(index, back_edges=False)]:
        solver.protect(index, back_edges=True)
    return [
        control if stall == control.cycles else with_stall(control, stall)
        for control, stall in zip(controls, solver.stalls, strict=True)
    ]


@cache
def with_stall(control: Control, stall: int) -> Control:
    yields = stall > MAX_STALL_WITHOUT_YIELD or (control.yields and stall > 1)
    reuse = 0 if yields or stall > MAX_STALL_WITH_REUSE else control.reuse
    return Control(stall, yields, control.write, control.read, control.waits, reuse)


class _Solver:
    def __init__(
        self,
        rows: Sequence[Row],
        controls: Sequence[Control],
        flow: Flow,
        free: Collection[int],
        table: Table,
        changed: Collection[int] | None,
    ) -> None:
        self.rows, self.controls, self.flow, self.table = rows, controls, flow, table
        self.free, self.changed, self.checks_all = free, changed or free, changed is None
        self.falls_in = [own == [index - 1] for index, own in enumerate(flow.predecessors)]
        apart = (cycles for own in table.latencies.apart.values() for cycles in own.values())
        self.reach = max([*apart, *[row.reach for row in rows]])
        self.drain_reach = max(
            self.reach,
            max(row.lands for row in rows) + max(row.closes or 0 for row in rows),
            *table.latencies.safe_drain.values(),
        )
        self.stalls = [
            row.timing.floor if index in free else control.cycles
            for index, (row, control) in enumerate(zip(rows, controls, strict=True))
        ]

    def behind(self, indices: Iterable[int]) -> set[int]:
        """Those, and all that come soon enough after one to depend on its stall."""
        soonest = dict.fromkeys(indices, 0)
        work = list(soonest)
        while work:
            index = work.pop()
            distance = soonest[index] + max(1, self.stalls[index])
            for later in self.flow.successors[index]:
                if distance < soonest.get(later, self.drain_reach):
                    soonest[later] = distance
                    work.append(later)
        return set(soonest)

    def protect(self, index: int, back_edges: bool) -> bool:
        """Returns whether it has met a back edge. A path has the nearest instruction first."""
        met, work = False, [[index, index - 1] if self.falls_in[index] else [index]]
        while work:
            path = work.pop()
            if len(path) > 1 and not self._follow(path):
                continue
            for earlier in self.flow.predecessors[path[-1]]:
                met = met or earlier >= path[-1]
                if back_edges or earlier < path[-1]:
                    work.append([*path, earlier])
        return met

    def _follow(self, path: list[int]) -> bool:
        """Meets the needs of its first on its last, and so on back to a join, if one is near."""
        rows, stalls = self.rows, self.stalls
        index, earlier, second = path[0], path[-1], rows[path[0]]
        leaves = second.like.form.flow == "return" and not self.flow.successors[index]
        drains = leaves or rows[path[1]].timing.drains
        horizon = self.drain_reach if drains or second.closes is not None else self.reach
        distance = sum([stalls[between] for between in path[1:-1]]) if path[2:] else 0
        touches, writes, pipe, keeps_apart = (
            second.touches,
            second.writes,
            second.pipe,
            second.keeps_apart,
        )
        while (distance := distance + stalls[earlier]) < horizon and len(path) <= horizon:
            first = rows[earlier]
            if (
                drains
                or (keeps_apart and distance < self.table.lead(first, second))
                or (
                    distance < first.reach
                    and (
                        first.writes & touches
                        or first.reads & writes
                        or first.timing.variable
                        or (first.pipe == pipe and distance < first.interval)
                    )
                )
            ):
                distance += self._meet(path, distance, drains)
            if not self.falls_in[earlier]:
                return True
            path.append(earlier := earlier - 1)
        return False

    def _meet(self, path: list[int], distance: int, drains: bool) -> int:
        """Returns the cycles that it has added."""
        rows, first, second = self.rows, self.rows[path[-1]], self.rows[path[0]]
        # Where nothing has changed, the compiler's own distance stands.
        safe = path[0] in self.changed or any(index in self.changed for index in path)
        if not (safe or self.checks_all):
            return 0
        dead = written = 0
        for index in path[1:-1]:
            dead, written = dead | rows[index].kills, written | rows[index].writes
        # ptxas keeps its distances between opposite guards too, and so does new code.
        excludes = not safe and first.guard and first.guard == -second.guard
        if excludes and not abs(first.guard) & (written | first.writes):
            needed = 0
        else:
            needed = self.table.gap(first, second, dead, safe)
        if drains:
            needed = max(needed, self.table.drain(first, safe))
        if safe and second.keeps_apart:
            needed = max(needed, self.table.lead(first, second))
        if first.timing.variable:
            if self.controls[path[-1]].sets & self.controls[path[0]].waits:
                needed = max(needed, SCOREBOARD_DELAY)
            if second.timing.pipe == "memory":
                needed = max(needed, first.timing.before_memory)
        added = self._lengthen(path, needed - distance) if needed > distance else 0
        # Hardware would hold the instruction this long anyway, so a shorter stall is no gain.
        if first.pipe and first.pipe == second.pipe and path[1] in self.free:
            idle = min(first.interval - distance - added, MAX_STALL - self.stalls[path[1]])
            self.stalls[path[1]] += max(idle, 0)
            added += max(idle, 0)
        return added

    def _lengthen(self, path: Sequence[int], cycles: int) -> int:
        short = cycles
        for earlier in sorted(path[1:], key=lambda earlier: earlier not in self.free):
            added = min(short, max(0, MAX_STALL - self.stalls[earlier]))
            self.stalls[earlier] += added
            if not (short := short - added):
                return cycles
        raise StallsTooShort(path[0])

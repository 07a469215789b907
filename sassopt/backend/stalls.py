"""Gives each free instruction the least stall count that the tables and the pipes allow.

Any other stall only grows, and only where the free ones cannot cover a distance. Stalls start at
their floors, and each instruction then looks back along every path for what it must wait on.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from sassopt.errors import Unsupported
from sassopt.ir.flow import Flow
from sassopt.isa.control import MAX_STALL, MAX_STALL_WITHOUT_YIELD, SCOREBOARD_DELAY
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.latencies import Latencies

MAX_STALL_WITH_REUSE = 2  # ptxas sets reuse flags with no longer stall, and with no yield
Path = tuple[int, ...]  # the instructions before one, the nearest first


def tightened(flow: Flow, chosen: Collection[int], latencies: Latencies) -> list[Instruction]:
    """The code with new stalls on the chosen instructions, and nothing moved.

    A wall that is not a branch keeps its stall, which may cover something that no table knows.
    So does the long stall that is written as 0.
    """
    code = list(flow.code)
    free = {
        index
        for index in flow.reachable.intersection(chosen)
        if (code[index].form.flow or not code[index].is_wall)
        and code[index].control.cycles <= MAX_STALL
    }
    assign_stalls(code, flow, free, latencies)
    return code


def assign_stalls(
    code: list[Instruction],
    flow: Flow,
    free: Collection[int],
    latencies: Latencies,
    exposed: Collection[int] | None = None,
) -> None:
    """`exposed` are the only instructions that may have come too early, if that is known."""
    solver = _Solver(code, flow, free, latencies)
    # Back edges come last, once the stalls behind them are known, or branches grow for nothing.
    for back_edges in (False, True):
        for index in sorted(flow.reachable if exposed is None else exposed):
            solver.protect(index, back_edges)
    for index, stall in enumerate(solver.stalls):
        if stall != code[index].control.cycles:
            code[index] = _with_stall(code[index], stall)


def _with_stall(op: Instruction, stall: int) -> Instruction:
    yields = stall > MAX_STALL_WITHOUT_YIELD or (op.control.yields and stall > 1)
    reuse = 0 if yields or stall > MAX_STALL_WITH_REUSE else op.control.reuse
    return op.with_control(replace(op.control, stall=stall, yields=yields, reuse=reuse))


class _Solver:
    def __init__(
        self, code: Sequence[Instruction], flow: Flow, free: Collection[int], latencies: Latencies
    ) -> None:
        self.code, self.flow, self.free, self.latencies = code, flow, free, latencies
        self.horizon = latencies.horizon_of(code)
        self.stalls = [
            latencies.of(op).floor if index in free else op.control.cycles
            for index, op in enumerate(code)
        ]

    def protect(self, index: int, back_edges: bool) -> None:
        for path in self._paths(index, back_edges):
            needed = self._required(path, index)
            if path[0] in self.free:
                needed = max(needed, self._spacing(path, index))
            if (short := needed - self._distance(path)) > 0:
                self._lengthen(path, short, index)

    def _paths(self, index: int, back_edges: bool) -> Iterator[Path]:
        work: list[Path] = [()]
        while work:
            path = work.pop()
            later = path[-1] if path else index
            for earlier in self.flow.predecessors[later]:
                longer = (*path, earlier)
                near = max(len(longer), self._distance(longer)) < self.horizon
                if near and (back_edges or earlier < later):
                    yield longer
                    work.append(longer)

    def _distance(self, path: Path) -> int:
        return sum(self.stalls[index] for index in path)

    def _required(self, path: Path, index: int) -> int:
        first, second, latencies = self.code[path[-1]], self.code[index], self.latencies
        needs = list(latencies.needs(first, second))
        if needs and self._exclusive(path, second):
            needs = []
        leaves = second.form.flow == "return" and not self.flow.successors[index]
        if leaves or (len(path) > 1 and latencies.of(self.code[path[0]]).drains):
            needs += filter(None, [latencies.drain_need(first)])
        # Where nothing has changed, the compiler's own distance stands.
        changed = index in self.free or any(earlier in self.free for earlier in path)
        cycles = [0, *(need.safe if changed else need.cycles for need in needs)]
        if first.control.sets & second.control.waits:
            cycles.append(SCOREBOARD_DELAY)
        if latencies.of(second).pipe == "memory":
            cycles.append(latencies.of(first).before_memory)
        return max(cycles)

    def _exclusive(self, path: Path, second: Instruction) -> bool:
        guard = second.locations("guard")
        changed = any(access.location in guard for i in path for access in self.code[i].writes)
        return self.code[path[-1]].excludes(second) and not changed

    def _spacing(self, path: Path, index: int) -> int:
        """Hardware would hold the instruction this long anyway, so a shorter stall is no gain."""
        first, second = (self.latencies.of(self.code[i]) for i in (path[-1], index))
        shared = first.pipe and first.pipe == second.pipe
        return self.latencies.interval(self.code[path[-1]]) if shared else 0

    def _lengthen(self, path: Path, short: int, index: int) -> None:
        for earlier in sorted(path, key=lambda earlier: earlier not in self.free):
            added = min(short, max(0, MAX_STALL - self.stalls[earlier]))
            self.stalls[earlier] += added
            short -= added
        if short:
            raise Unsupported(f"no stall count is long enough before {index * WORD_BYTES:#06x}")

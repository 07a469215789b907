"""Adds the waits that edited code needs, by forward dataflow over the whole function.

A wait may sit blocks away from its load, so an edit can uncover a clash anywhere. But it adds none
on a path that has no edit, and it never takes an old one away.
"""

from collections.abc import Iterator, Set
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from sortedcontainers import SortedSet

from sassopt.ir.cost import is_load
from sassopt.ir.flow import Flow
from sassopt.isa.control import SCOREBOARDS, mask_of
from sassopt.isa.counters import counted_waits
from sassopt.isa.forms import union
from sassopt.isa.instruction import Instruction
from sassopt.isa.latencies import ACCUMULATOR
from sassopt.isa.targets import Target
from sassopt.isa.usage import UNIFORM_MASK, mask_of_registers


class _Pending(NamedTuple):
    """A variable-latency instruction that may not have finished."""

    producer: int
    edited: bool  # it, or something since
    steady: bool  # its guard has not been written since
    reading: bool = True
    # The scoreboards of later instructions in its queues, which ptxas lets stand in for its own.
    landed: int = 0
    read: int = 0


def add_waits(
    code: list[Instruction], flow: Flow, fresh: Set[int], edited: Set[int], target: Target
) -> set[int]:
    """Returns the instructions whose control words it has changed."""
    walker = _Walker(code, flow, fresh, edited, target)
    spans = {span.start: span for span in flow.blocks}
    entering: dict[int, set[_Pending]] = {}
    work = SortedSet([0])
    while work:
        span = spans[start := work.pop(0)]
        pending = entering.setdefault(start, set())
        for index in span:
            pending = walker.step(index, pending)
        for successor in flow.successors[span[-1]]:
            if successor not in entering or not pending <= entering[successor]:
                entering.setdefault(successor, set()).update(pending)
                work.add(successor)
    return walker.changed


class _Walker:
    def __init__(
        self, code: list[Instruction], flow: Flow, fresh: Set[int], edited: Set[int], target: Target
    ) -> None:
        self.code, self.flow, self.fresh, self.edited = code, flow, fresh, edited
        self.usages, self.timings = flow.usages(target), list(map(target.latencies.of, code))
        self.sources = cache(lambda i: mask_of_registers(target.latencies.late_reads(code[i])))
        self.changed: set[int] = set()

    def step(self, index: int, pending: set[_Pending]) -> set[_Pending]:
        if not pending and not self.timings[index].variable:
            return pending
        if index in self.edited:
            pending = {item if item.edited else item._replace(edited=True) for item in pending}
        suspects = sorted([item for item in pending if item.edited])
        for item in suspects:  # Results first, since a wait for one also frees its sources.
            if self._needs_results(item, index):
                self._wait(index, item, "write")
        for item in suspects:
            if self._needs_sources(item, index):
                self._wait(index, item, "read")
        timing, usage = self.timings[index], self.usages[index]
        is_idle = not (timing.variable or timing.frees or self._waits(index))
        if is_idle and not any(usage.writes & self.usages[i.producer].guard for i in pending):
            return pending
        return set(self._after(index, pending))

    def _needs_results(self, item: _Pending, index: int) -> bool:
        if self._may_be_ordered(item.producer, index):
            return True
        usage = self.usages[index]
        clashes = self.usages[item.producer].writes & (usage.reads | usage.writes)
        if clashes and self._same_queue(item, index, "results"):
            chained = ACCUMULATOR if self.timings[index].chains else None
            clashes &= union(mask for mask, _, kind, _ in usage.read_parts if kind != chained)
        return self._matters(clashes, item, index)

    def _may_be_ordered(self, first: int, second: int) -> bool:
        """A wait that no register explains may order memory, and an edit may have dropped it."""
        if not self._lands(first) or self.code[first].timing == "commit":
            return False
        if self._leaves(second):
            return True
        if self._orders(first):
            later = self.code[second]
            is_access = later.form.space not in (None, "constant") or later.timing == "commit"
            return self._orders(second) or is_access
        return self._orders(second) and is_load(self.code[first])

    def _lands(self, index: int) -> bool:
        return bool(self.usages[index].writes) or self.code[index].control.write is not None

    def _orders(self, index: int) -> bool:
        """Barriers, fences, atomics, strong accesses and their like."""
        op = self.code[index]
        return self.timings[index].orders_memory or (bool(op.form.space) and op.has_side_effects)

    def _leaves(self, index: int) -> bool:
        """Whether the next instruction is another function's, which may use any register."""
        flow = self.code[index].form.flow
        return flow == "external_call" or (flow == "return" and not self.flow.successors[index])

    def _needs_sources(self, item: _Pending, index: int) -> bool:
        sources = self.sources(item.producer) if item.reading else 0
        clashes = sources if self._leaves(index) else sources & self.usages[index].writes
        return self._matters(clashes, item, index) and not self._same_queue(item, index, "sources")

    def _matters(self, clashes: int, item: _Pending, index: int) -> bool:
        if clashes and item.steady and self.usages[item.producer].excludes(self.usages[index]):
            return bool(clashes & UNIFORM_MASK)
        return bool(clashes)

    def _same_queue(self, item: _Pending, index: int, kind: str) -> bool:
        """Whether hardware keeps the two in order. New code does not lean on that."""
        first, second = self.timings[item.producer], self.timings[index]
        follows = second.lands_after if kind == "results" else second.safely_reads_after
        return follows(first) and item.producer not in self.fresh

    def _covers(self, item: _Pending, kind: str) -> int:
        control = self.code[item.producer].control
        return item.landed | mask_of(control.write) | (kind == "read") * (item.read | control.sets)

    def _waits(self, index: int) -> int:
        """A DEPBAR that lets a count stand proves nothing, since an edit may change the count."""
        op = self.code[index]
        return op.control.waits | sum({1 << board for board, n in counted_waits(op) if not n})

    def _wait(self, index: int, item: _Pending, kind: str) -> None:
        if self._waits(index) & self._covers(item, kind):
            return
        producer = self.code[item.producer]
        board = getattr(producer.control, kind)
        if board is None and item.producer not in self.fresh:
            board = producer.control.write  # a longer wait, but old code keeps its word
        if board is None:
            board = (producer.control.write or SCOREBOARDS) - 1  # any is right
            self._change(item.producer, **{kind: board})
        self._change(index, waits=self.code[index].control.waits | 1 << board)

    def _change(self, index: int, **fields: Any) -> None:
        op = self.code[index]
        self.code[index] = op.with_control(replace(op.control, **fields))
        self.changed.add(index)

    def _after(self, index: int, pending: set[_Pending]) -> Iterator[_Pending]:
        op, timing, writes = self.code[index], self.timings[index], self.usages[index].writes
        waits = self._waits(index)
        for item in pending:
            freed = timing.frees and timing.frees == self.timings[item.producer].safe_sources
            reading = item.reading and not freed and not waits & self._covers(item, "read")
            if waits & self._covers(item, "write") or not (reading or self._lands(item.producer)):
                continue
            yield _Pending(
                item.producer,
                item.edited,
                item.steady and not writes & self.usages[item.producer].guard,
                reading,
                item.landed | self._same_queue(item, index, "results") * mask_of(op.control.write),
                item.read | self._same_queue(item, index, "sources") * op.control.sets,
            )
        # The warpgroup counter is left to the check, since new code cannot wait on it.
        if timing.variable and not op.control.runs_alone and op.timing != "gmma":
            yield _Pending(index, index in self.edited, not writes & self.usages[index].guard)

"""Replays the warps' traces on one SM at the kernel's occupancy, and counts the cycles.

A warp becomes ready after its stall count and its scoreboards. It then takes the first cycle in
which its scheduler and its pipe are both free, so warps are served in the order they got ready.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from sassopt.binary.model import Function
from sassopt.emulator.caches import Caches
from sassopt.emulator.image import Image
from sassopt.emulator.memory import shared_bytes
from sassopt.emulator.trace import SECTOR_BYTES, WarpTrace
from sassopt.emulator.warps import warps_per_block
from sassopt.inputs.launch import Launch
from sassopt.isa.control import SCOREBOARDS
from sassopt.isa.instruction import Instruction
from sassopt.isa.latencies import Timing
from sassopt.isa.targets import Target

_SHARED_PASS_BYTES = 128  # one word from each bank
# A form that is not modelled keeps no pipe busy, and takes the latency of a class by its space.
_UNMODELLED = Timing(variable=True)
_CLASS_BY_SPACE = {None: "xu", "constant": "constant", "shared": "shared"}


class _Step(NamedTuple):
    """All that the model needs of one instruction."""

    op: Instruction
    waits: tuple[int, ...]
    stall: int
    pipe: str
    interval: int
    variable: bool
    is_barrier: bool


@dataclass
class _Scheduler:
    pipes: dict[str, int] = field(default_factory=dict)  # when each is free
    taken: set[int] = field(default_factory=set)  # the cycles in which it issues


@dataclass
class _Block:
    slot: int
    running: int
    at_barrier: list["_Warp"] = field(default_factory=list)
    time: int = 0  # of its latest barrier arrival or exit


@dataclass
class _Warp:
    block: _Block
    scheduler: _Scheduler
    path: Iterator[int]
    traffic: Iterator[list[int]]
    index: int = -1
    scoreboards: list[int] = field(default_factory=lambda: [0] * 8)  # when each is back to zero


class Timer:
    def __init__(self, function: Function, image: Image, launch: Launch) -> None:
        self.machine = machine = function.target.machine
        self.steps = _steps(image, function.target)
        shared = shared_bytes(function, launch)
        self.resident = min(
            machine.max_blocks,
            machine.resident_warps(function.registers) // warps_per_block(launch),
            machine.shared_bytes // max(shared, 1),
        )
        self.caches = Caches(machine, shared * self.resident)
        self.schedulers = [_Scheduler() for _ in range(machine.schedulers)]
        self.queue: list[tuple[int, int, _Warp]] = []
        self.tickets = count()  # break ties in the queue
        self.end = 0

    def cycles(self, blocks: Iterable[list[WarpTrace]]) -> int:
        self.waiting = iter(blocks)
        for slot in range(self.resident):
            self._start_block(slot, 0)
        while self.queue:
            ready, _, warp = heapq.heappop(self.queue)
            self._issue(warp, ready)
        return math.ceil(max(self.end, self.caches.drained))

    def _start_block(self, slot: int, now: int) -> None:
        traces = next(self.waiting, [])
        block = _Block(slot, len(traces))
        for number, trace in enumerate(traces, slot * len(traces)):
            path = (index for run in trace.runs for index in run)
            scheduler = self.schedulers[number % len(self.schedulers)]
            self._advance(_Warp(block, scheduler, path, iter(trace.traffic)), now)
        for scheduler in self.schedulers:
            if len(scheduler.taken) > 1 << 16 and self.queue:  # forget the past
                scheduler.taken = {cycle for cycle in scheduler.taken if cycle >= self.queue[0][0]}

    def _issue(self, warp: _Warp, now: int) -> None:
        op, _, stall, pipe, interval, variable, is_barrier = self.steps[warp.index]
        scheduler = warp.scheduler
        if pipe:
            now = max(now, scheduler.pipes.get(pipe, 0))
        while now in scheduler.taken:
            now += 1
        scheduler.taken.add(now)
        scheduler.pipes[pipe] = now + interval
        if variable:
            self._raise_scoreboards(warp, op, now)
        if is_barrier:
            warp.block.at_barrier.append(warp)
            self._settle(warp.block, now + stall)
        else:
            self._advance(warp, now + stall)

    def _advance(self, warp: _Warp, ready: int) -> None:
        """Moves a warp to its next instruction, and queues it for when that can issue."""
        index = next(warp.path, None)
        if index is None:
            warp.block.running -= 1
            self._settle(warp.block, ready)
            return
        if index != warp.index + 1:
            ready += self.machine.taken_branch
        warp.index = index
        for scoreboard in self.steps[index].waits:
            ready = max(ready, warp.scoreboards[scoreboard])
        heapq.heappush(self.queue, (ready, next(self.tickets), warp))

    def _settle(self, block: _Block, now: int) -> None:
        """After a warp exits or reaches a barrier: opens the barrier, or starts the next block."""
        block.time = max(block.time, now)
        self.end = max(self.end, now)
        if not block.running:
            self._start_block(block.slot, block.time)
        elif len(block.at_barrier) == block.running:
            released, block.at_barrier = block.at_barrier, []
            for warp in released:
                self._advance(warp, block.time)

    def _raise_scoreboards(self, warp: _Warp, op: Instruction, now: int) -> None:
        start, done = self._serve(warp, op, now)
        read = start + self.machine.source_read
        for scoreboard, time in ((op.control.read, read), (op.control.write, max(read, done))):
            if scoreboard is not None:
                warp.scoreboards[scoreboard] = max(warp.scoreboards[scoreboard], math.ceil(time))

    def _serve(self, warp: _Warp, op: Instruction, now: int) -> tuple[float, float]:
        """When a variable-latency instruction leaves its queue, and when its result lands."""
        latency = self.machine.latency.get(
            op.form.timing or _CLASS_BY_SPACE.get(op.form.space, "global"), 0
        )
        if op.form.space in (None, "constant") or op.form.operation in ("NOP", "QSPC"):
            return now, now + latency
        units = next(warp.traffic)
        lane_bytes = 4 * (op.width("data") if "data" in op.operands else len(op.writes))
        unit_bytes = _SHARED_PASS_BYTES if op.form.space == "shared" else SECTOR_BYTES
        start = self.caches.enter(now, lane_bytes if units else 0, len(units) * unit_bytes)
        if op.form.space == "shared":
            return start, start + latency
        if op.stores:
            self.caches.store(start, units)
            return start, start
        return start, self.caches.load(start, units) + latency


def _steps(image: Image, target: Target) -> list[_Step]:
    steps = []
    cached: dict[tuple[int, int], int] = {}  # the reuse cache: a register for each slot and bank
    for index, op in enumerate(image.code):
        if index in image.leaders:
            cached = {}
        control, timing = op.control, target.latencies.of(op) if op.form.timing else _UNMODELLED
        steps.append(
            _Step(
                op=op,
                waits=tuple(n for n in range(SCOREBOARDS) if control.waits >> n & 1),
                stall=max(control.cycles, 2 if control.yields else 1),
                pipe=timing.pipe,
                interval=max(timing.interval, _bank_cycles(op, cached)),
                variable=timing.variable,
                is_barrier=op.form.operation == "BAR",
            )
        )
    return steps


def _bank_cycles(op: Instruction, cached: dict[tuple[int, int], int]) -> int:
    """The cycles to read the sources: one register a cycle from each of two banks, by parity."""
    fetched: tuple[set[int], set[int]] = set(), set()
    for name, operand in op.form.fields.items():
        for _, number in op.locations(name) if operand.reuse else ():
            if cached.pop((operand.reuse, number % 2), None) != number:
                fetched[number % 2].add(number)
            if op.control.reuse & operand.reuse:
                cached[operand.reuse, number % 2] = number
    return max(map(len, fetched))

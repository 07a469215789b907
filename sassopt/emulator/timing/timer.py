"""Sets up one SM at the kernel's occupancy, feeds it traces, and reads off the cycles."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import fields
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from sassopt.binary.model import Function
from sassopt.compiled import Allowance, compiled
from sassopt.emulator.fit import occupied_shared_bytes, warps_per_block
from sassopt.emulator.image import Image
from sassopt.emulator.memory import Memory
from sassopt.emulator.timing import state
from sassopt.emulator.timing.paths import SECTOR_BYTES, Paths, Trace
from sassopt.emulator.timing.replay import replay
from sassopt.emulator.timing.state import Block, Cache, Link, Scheduler, Settings, Sm, Step, Warp
from sassopt.emulator.timing.steps import step_of
from sassopt.errors import Unsupported
from sassopt.inputs.launch import Launch
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.machine import WARP_SIZE
from sassopt.semantics.floats import Array

# Entries of four bytes. Past this the paths are replayed and dropped, and the SM drains once.
_MOST_KEPT = 1 << 25
ALLOWANCE = Allowance(replay, 150_000)  # instructions


class Time(NamedTuple):
    cycles: int
    share: float  # of the launch's blocks, from which the cycles were scaled up
    resident_warps: int
    spent: Array  # warp cycles, with a row for each instruction and a column for each of REASONS
    diaries: dict[int, Array]  # of the watched warps: rows of an index into `spent`, and cycles


class Batches(NamedTuple):
    """Those that are replayed in one go."""

    trace: Trace
    meetings: int
    instructions: int


class Timer:
    def __init__(
        self, function: Function, image: Image, launch: Launch, memory: Memory, watched: int
    ) -> None:
        self.watched = watched
        self.machine = machine = function.target.machine
        self.steps = [step_of(op, function.target) for op in image.code]
        self.per_block, self.memory = warps_per_block(launch), memory
        self.shared = occupied_shared_bytes(function, launch)
        self.resident = min(
            machine.max_blocks,
            machine.resident_warps(function.registers) // self.per_block,
            machine.shared_bytes // max(self.shared, 1),
        )
        self._paths = self._new_paths()
        self._sm: Sm | None = None
        self._compiles = False  # decided with each new SM, whose state takes a form to suit
        self.whole: Batches | None = None  # of a finished run, if it was replayed in one piece

    def paths_for(self, timed: Array) -> Paths:
        """Where the next batch is to be recorded, given a mask of its warps that count."""
        if self._paths.size > _MOST_KEPT:
            self._replay(self._take_batches())
        self._paths.start_batch(timed)
        return self._paths

    def finish(self, share: float) -> Time:
        batches = self._take_batches()
        self.whole = None if self._sm else batches
        sm = self._replay(batches)
        spent = np.asarray(sm.spent).reshape(len(self.steps), -1)
        every = _get(sm.settings, "watch_every")
        pages = np.asarray(sm.diaries).reshape(self.watched, state.DIARY // 2, 2)
        diaries = {n * every: page[page[:, 1] > 0] for n, page in enumerate(pages) if page[0, 1]}
        return Time(round(_cycles(sm) / share), share, len(sm.warps), spent, diaries)

    def again(self, steps: list[Step], batches: Batches) -> int:
        """The cycles of other code, on an SM that is cold again."""
        other = copy(self)
        other.steps, other._sm = steps, None
        return _cycles(other._replay(batches))

    def _new_paths(self) -> Paths:
        return Paths(self.per_block, self.memory.global_space.base)

    def _take_batches(self) -> Batches:
        paths, self._paths = self._paths, self._new_paths()
        if paths.is_full:
            raise Unsupported("it runs too long to be timed; try `run --values-only`")
        return Batches(paths.trace(), paths.meetings, paths.instructions)

    def _replay(self, batches: Batches) -> Sm:
        if not self._sm:
            self._compiles = ALLOWANCE.should_compile(batches.instructions)
        # A memoryview gives plain integers, where an array would give slow NumPy ones.
        numbers: Callable[[Any], Any] = np.asarray if self._compiles else memoryview
        met = numbers(np.zeros(batches.meetings, np.int32))
        trace = Trace(*map(numbers, batches.trace))
        if self._sm:
            self._sm = self._sm._replace(met=met, trace=trace)
        else:
            self._sm = self._new_sm(numbers, met, trace)
        (compiled(replay) if self._compiles else replay)(self._sm)
        return self._sm

    def _new_sm(self, numbers: Callable[[Any], Any], met: Any, trace: Trace) -> Sm:
        machine, settings = self.machine, self._settings()
        # Odd, so that the watched warps have different places in their blocks.
        settings.watch_every = (len(trace.first_run) - 1) // max(self.watched, 1) | 1
        warps = self.resident * self.per_block
        caches, entries = self._caches(settings, warps)
        rates = [machine.bytes_per_cycle[name] for name in ("l1", "l2", "dram")]
        table: Callable[[Any], Any] = _records if self._compiles else list
        newer, older = np.zeros(entries, np.int32), np.zeros(entries, np.int32)
        heads = [cache.head for cache in caches]
        newer[heads] = older[heads] = heads  # each ring is empty
        return Sm(
            settings=table([settings])[0],
            steps=table(self.steps),
            warps=table([Warp() for _ in range(warps)]),
            schedulers=table([Scheduler() for _ in range(machine.schedulers)]),
            blocks=table([Block() for _ in range(self.resident)]),
            links=table([Link(rate) for rate in (*rates, *machine.unit_lanes.values())]),
            caches=table(caches),
            newer=numbers(newer),
            older=numbers(older),
            arrivals=numbers(np.zeros(entries, np.int64)),
            spent=numbers(np.zeros(len(self.steps) * len(state.REASONS), np.int64)),
            diaries=numbers(np.zeros(self.watched * state.DIARY, np.int64)),
            met=met,
            trace=trace,
        )

    def _settings(self) -> Settings:
        machine = self.machine
        return Settings(
            per_block=self.per_block,
            taken_branch=machine.taken_branch,
            source_read=machine.source_read,
            memory_bytes=machine.memory_interval * machine.bytes_per_cycle["l1"],
            queue=machine.queue,
            prefetch=machine.code_prefetch,
            lines=-(-len(self.steps) // state.LINE),
            local_first=self.memory.global_space.data.size // SECTOR_BYTES + 1,
            local_sectors=self.memory.stack_bytes * WARP_SIZE // SECTOR_BYTES,
            **{name: machine.latency[name] for name in ("shared", "l1", "l2", "dram", "code_l1")},
        )

    def _caches(self, settings: Settings, warps: int) -> tuple[list[Cache], int]:
        """The caches in the order that `state` names them, and their entries in all."""
        machine, line_bytes = self.machine, state.LINE * WORD_BYTES
        sectors = settings.local_first + warps * settings.local_sectors
        sizes = [
            (sectors, (machine.l1_bytes - self.shared * self.resident) // SECTOR_BYTES),
            (sectors, machine.l2_bytes // SECTOR_BYTES),
            (settings.lines, machine.code_l1_bytes // line_bytes),
            *[(settings.lines, machine.code_l0_bytes // line_bytes)] * machine.schedulers,
        ]
        heads = list(accumulate((keys + 1 for keys, _ in sizes), initial=0))
        return [Cache(head, room) for head, (_, room) in zip(heads, sizes, strict=False)], heads[-1]


def _cycles(sm: Sm) -> int:
    drained = (-(-_get(link, "free") // _get(link, "rate")) for link in sm.links)
    return max(_get(sm.settings, "end"), *drained)


def _get(item: Any, name: str) -> int:
    """An attribute of a dataclass, or of the record that stands for it."""
    return int(item[name] if isinstance(item, np.void) else getattr(item, name))


def _records(items: Sequence[Any]) -> Array:
    """Dataclasses of integers and lists of them, as an array with the same attributes."""
    names = [field.name for field in fields(items[0])]
    layout = [(name, np.int64, np.shape(getattr(items[0], name))) for name in names]
    dtype = np.dtype(layout, align=True)
    if all(item == items[0] for item in items):
        return np.array([attrgetter(*names)(items[0])], dtype).repeat(len(items))
    return np.array(list(map(attrgetter(*names), items)), dtype)

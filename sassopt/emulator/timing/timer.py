"""Gathers a run's paths, replays them on one or several SMs, and reads off the time.

Without a card, the whole grid runs on one SM, which stands for each SM of a busy card. With one,
the grid is dealt out to the card's SMs, and a few of those are timed.
"""

import math
from collections import Counter
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from sassopt.binary.model import Function
from sassopt.compiled import Allowance, compiled
from sassopt.emulator.fit import occupied_shared_bytes, resident_blocks, warps_per_block
from sassopt.emulator.image import Image
from sassopt.emulator.memory import Memory
from sassopt.emulator.timing import state
from sassopt.emulator.timing.coalescing import SECTOR_BYTES
from sassopt.emulator.timing.cold_sm import Seat, cold_sm, numbers, without_caches
from sassopt.emulator.timing.contention import Contention
from sassopt.emulator.timing.paths import Paths, Trace
from sassopt.emulator.timing.replay import replay
from sassopt.emulator.timing.residency import Residency
from sassopt.emulator.timing.samples import blocks_per_sm, sample_of
from sassopt.emulator.timing.state import Sm, Step
from sassopt.emulator.timing.steps import pipes_of, step_of
from sassopt.errors import Unsupported
from sassopt.inputs.launch import Launch
from sassopt.isa.cards import Card, card_named
from sassopt.isa.targets import target_named
from sassopt.semantics.floats import Array

# Entries of four bytes. Past this the paths are replayed and dropped, and the SM drains once.
_MOST_KEPT = 1 << 25
ALLOWANCE = Allowance(replay, 10_000, first_time=120)  # instructions
_CROWD = 4, 32  # a quarter of the timed blocks, within these bounds
_SATURATED = 0.6  # of the time, as in Nsight Compute's rule for a kernel that is bound by latency


class Time(NamedTuple):
    cycles: int  # of the whole grid on one SM
    share: float  # of the launch's blocks, from which the cycles were scaled up
    resident_warps: int
    spent: Array  # warp cycles, with a row for each instruction and a column for each of REASONS
    diaries: dict[int, Array]  # of the watched warps: rows of an index into `spent`, and cycles
    usage: dict[str, float]  # the share of the time for which each resource was busy
    pipe: str  # the busiest, whose share `usage` has
    microseconds: float | None  # on the card that was named, as two events around it would time it

    @property
    def bound(self) -> str:
        busiest = max(self.usage, key=self.usage.__getitem__)
        if self.usage[busiest] < _SATURATED:
            return "latency"
        return "issue" if busiest in ("issue", "pipe", "registers") else "memory"


class Batches(NamedTuple):
    """Those that are replayed in one go."""

    trace: Trace
    meetings: int
    instructions: int


class Timer:
    def __init__(
        self,
        function: Function,
        image: Image,
        launch: Launch,
        memory: Memory,
        watched: int = 0,
        card: Card | None = None,
    ) -> None:
        self.watched, self._card, self._launch = watched, card, launch
        target = target_named(card.target) if card else function.target
        self.steps = [step_of(op, target) for op in image.code]
        self._pipes = pipes_of(target, target.latencies)
        self.per_block, self._base = warps_per_block(launch), memory.global_space.base
        self.sample, self.seat = sample_of(launch, card), _seat(function, launch, memory, card)
        self._residency = _residency(launch, memory, self.seat) if card or launch.in_l2 else None
        turns = self.seat.card.machine.atomic_turn
        self._contention = Contention(memory.global_space, turns, is_on_card=bool(card))
        self._paths = self._new_paths()
        self._sms: list[Sm] = []
        self._compiles = False  # decided with the first SM, whose state takes a form to suit
        self.whole: Batches | None = None  # of a finished run, if it was replayed in one piece

    def paths_for(self, blocks: Array) -> Paths | None:
        """Where the next batch is to be recorded, if anything of it counts."""
        timed = self.sample.mask[blocks]
        if not (timed.any() or self._card):
            return None
        if self._paths.size > _MOST_KEPT and self.sample.sms == 1:
            self._replay(self._take_batches())
        owners = blocks if self._card else np.zeros_like(blocks)
        self._paths.start_batch(timed.repeat(self.per_block), owners.repeat(self.per_block))
        return self._paths

    def finish(self) -> Time:
        batches = self._take_batches()
        self.whole = None if self._sms else batches
        self._replay(batches)
        sms, share = self._sms, float(self.sample.mask.mean())
        cycles = self._cycles()
        spent = np.sum([sm.spent for sm in sms], axis=0).reshape(len(self.steps), -1)
        pipe, busy = self._busy(spent)
        return Time(
            cycles=round(sum(cycles) / share),
            share=share,
            resident_warps=len(sms[0].warps),
            spent=spent,
            diaries=self._diaries(sms[0]),
            usage={name: own / sum(cycles) for name, own in busy.items()},
            pipe=pipe,
            microseconds=self._microseconds(self._card, cycles) if self._card else None,
        )

    def again(self, steps: list[Step], batches: Batches) -> int:
        """The cycles of other code, on SMs that are cold again."""
        other = copy(self)
        other.steps, other._sms = steps, []
        other._replay(batches)
        return sum(other._cycles())

    def _new_paths(self) -> Paths:
        guarded = {n for n, step in enumerate(self.steps) if step.access == state.GUARDED_UNIT}
        return Paths(self.per_block, self._base, self._residency, self._contention, guarded)

    def _cycles(self) -> list[int]:
        return [max(_end(sm), self._atomic_cycles()) for sm in self._sms]

    def _atomic_cycles(self) -> int:
        """For which each SM is held up. A lone SM does in turn what several would do at once."""
        if self._card:
            return self._contention.busiest
        waves = max(1, int(self.sample.mask.sum()) // self.seat.resident)
        return self._contention.busiest * min(waves, self.seat.card.multiprocessors)

    def _take_batches(self) -> Batches:
        paths, self._paths = self._paths, self._new_paths()
        if paths.is_full:
            raise Unsupported("it runs too long to be timed; try --sample-blocks or --values-only")
        return Batches(paths.trace(), paths.meetings, paths.instructions)

    def _replay(self, batches: Batches) -> None:
        """A lone SM goes on from where it was. Several run once, and one after the other."""
        if not self._sms:
            self._compiles = ALLOWANCE.should_compile(batches.instructions)
        met = numbers(np.zeros(batches.meetings, np.int32), self._compiles)
        trace = Trace(*(numbers(column, self._compiles) for column in batches.trace))
        for number in range(self.sample.sms):
            if number == len(self._sms):
                parts = self.seat, self.steps, batches.trace, self.watched, self._compiles
                self._sms.append(cold_sm(*parts))
            sm = self._sms[number]
            _set(sm.settings, "started", number * self.per_block)
            _set(sm.settings, "skipped", (self.sample.sms - 1) * self.per_block)
            (compiled(replay) if self._compiles else replay)(sm._replace(met=met, trace=trace))
            if self.sample.sms > 1:
                self._sms[number] = without_caches(sm)

    def _diaries(self, sm: Sm) -> dict[int, Array]:
        every = _get(sm.settings, "watch_every")
        pages = np.asarray(sm.diaries).reshape(self.watched, state.DIARY // 2, 2)
        return {n * every: page[page[:, 1] > 0] for n, page in enumerate(pages) if page[0, 1]}

    def _busy(self, spent: Array) -> tuple[str, dict[str, float]]:
        """The busiest pipe, and the busy cycles of each resource, or of the busiest of its kind."""
        links = np.sum([[_get(link, "busy") for link in sm.links] for sm in self._sms], axis=0)
        cycles, schedulers = (links / state.TICKS).tolist(), self.seat.card.machine.schedulers
        issued, pipes = spent[:, state.ISSUE].tolist(), Counter[int]()
        for step, count in zip(self.steps, issued, strict=True):
            pipes[step.pipe] += count * step.interval * bool(step.pipe and step.access < state.LOAD)
        reads = np.sum(
            [[_field(one, "reads") for one in sm.schedulers] for sm in self._sms], axis=(0, 1)
        )
        by_name = {
            name: max(pipes[number] / schedulers, cycles[unit] if unit else 0)
            for name, (number, unit) in self._pipes.items()
        }
        busiest = max(by_name, key=by_name.__getitem__)
        return busiest, {
            "issue": sum(issued) / schedulers,
            "pipe": by_name[busiest],
            "registers": int(reads.max()) / schedulers,
            "l1": cycles[state.L1],
            "l2": max(cycles[state.FROM_L2], cycles[state.TO_L2]),
            "dram": cycles[state.DRAM],
            "atomics": self._atomic_cycles() * len(self._sms),
        }

    def _microseconds(self, card: Card, cycles: list[int]) -> float:
        """A card hands waiting blocks to whichever SM has room, which evens out their times."""
        some_wait = blocks_per_sm(self._launch, card) > self.seat.resident
        last = sum(cycles) / len(cycles) if some_wait else max(cycles)
        fixed = card.machine.launch_microseconds + card.machine.event_microseconds
        return fixed + last / card.megahertz


def _seat(function: Function, launch: Launch, memory: Memory, named: Card | None) -> Seat:
    card = named or card_named(function.target.machine.card)
    machine, blocks = card.machine if named else function.target.machine, math.prod(launch.grid)
    per_block, shared = warps_per_block(launch), occupied_shared_bytes(function, launch)
    if not (resident := resident_blocks(function, launch, machine, function.registers)):
        raise Unsupported(f"one block needs more than an SM of the card {card.name} has")
    busy = blocks / blocks_per_sm(launch, card) if named else card.multiprocessors
    return Seat(
        card=card._replace(machine=machine),
        per_block=per_block,
        resident=resident,
        shared_bytes=shared,
        global_bytes=memory.global_space.data.size,
        stack_bytes=memory.stack_bytes,
        busy=busy,
        l2_share=1 / busy if named else 1,
        sharers=0
        if named
        else int(np.clip(min(launch.sample_blocks or blocks, blocks) // 4, *_CROWD)),
    )


def _residency(launch: Launch, memory: Memory, seat: Seat) -> Residency:
    sectors = seat.global_bytes // SECTOR_BYTES + 1
    first_wave = seat.resident * seat.card.multiprocessors
    residency = Residency(sectors, seat.card.usable_l2_bytes // SECTOR_BYTES, first_wave)
    for name in launch.in_l2:
        place = memory.offsets_of(name)
        residency.preload(range(place.start // SECTOR_BYTES, -(-place.stop // SECTOR_BYTES)))
    return residency


def _end(sm: Sm) -> int:
    drained = (-(-_get(link, "free") // state.TICKS) for link in sm.links[: state.DISPATCHER])
    return max(_get(sm.settings, "end"), *drained)


def _field(item: Any, name: str) -> Any:
    """An attribute of a dataclass, or of the record that stands for it."""
    return item[name] if isinstance(item, np.void) else getattr(item, name)


def _get(item: Any, name: str) -> int:
    return int(_field(item, name))


def _set(item: Any, name: str, value: int) -> None:
    if isinstance(item, np.void):
        item[name] = value
    else:
        setattr(item, name, value)

"""A cold SM of a card, with its share of all that the card's SMs have in common."""

import math
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from sassopt.emulator.timing import state
from sassopt.emulator.timing.coalescing import LINE_SECTORS, SECTOR_BYTES
from sassopt.emulator.timing.paths import Trace
from sassopt.emulator.timing.state import Block, Cache, Link, Scheduler, Settings, Sm, Step, Warp
from sassopt.isa.cards import Card
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.machine import WARP_SIZE
from sassopt.semantics.floats import Array

_LINE_BYTES = LINE_SECTORS * SECTOR_BYTES


class Seat(NamedTuple):
    """How a launch sits on one SM."""

    card: Card
    per_block: int  # warps
    resident: int  # blocks
    shared_bytes: int  # of each
    global_bytes: int
    stack_bytes: int  # of a thread
    busy: float  # SMs that share the card's bandwidth
    l2_share: float  # of its capacity
    sharers: int  # see `Settings`


def cold_sm(seat: Seat, steps: Sequence[Step], trace: Trace, watched: int, compiles: bool) -> Sm:
    """Its state takes the form that suits compiled code, or plain Python."""
    settings, warps = _settings(seat, steps), seat.resident * seat.per_block
    # Odd, so that the watched warps have different places in their blocks.
    settings.watch_every = (len(trace.first_run) - 1) // max(watched, 1) | 1
    sectors = settings.local_first + warps * settings.local_sectors
    caches, entries = _caches(seat, sectors // LINE_SECTORS, settings.lines)
    schedulers = seat.card.machine.schedulers
    table: Callable[[Any], Any] = _records if compiles else list

    def zeros(size: int, dtype: type = np.int64) -> Any:
        return numbers(np.zeros(size, dtype), compiles)

    def fresh(kind: type, count: int) -> Any:
        return _records([kind()]).repeat(count) if compiles else [kind() for _ in range(count)]

    newer, older = zeros(entries, np.int32), zeros(entries, np.int32)
    for ring in caches:  # each is empty
        newer[ring.head] = older[ring.head] = ring.head
    return Sm(
        settings=table([settings])[0],
        steps=table(steps),
        warps=fresh(Warp, warps),
        schedulers=fresh(Scheduler, schedulers),
        blocks=fresh(Block, seat.resident),
        links=table(_links(seat)),
        caches=table(caches),
        newer=newer,
        older=older,
        in_l1=zeros(sectors),
        in_l2=zeros(sectors),
        code_arrivals=zeros((1 + schedulers) * settings.lines),
        dirty=zeros(sectors, np.int8),
        users=zeros(sectors, np.int32),
        last_user=zeros(sectors, np.int32),
        readers=zeros(sectors),
        spent=zeros(len(steps) * len(state.REASONS)),
        diaries=zeros(watched * state.DIARY),
        met=[],
        trace=trace,
    )


def without_caches(sm: Sm) -> Sm:
    """Their tables are as large as the launch's memory, so an SM that is done lets go of them."""
    return sm._replace(
        newer=[], older=[], in_l1=[], in_l2=[], dirty=[], users=[], last_user=[], readers=[]
    )


def numbers(array: Array, compiles: bool) -> Any:
    """A memoryview gives plain integers, where an array would give slow NumPy ones."""
    return array if compiles else memoryview(array)  # type: ignore[arg-type]


def _settings(seat: Seat, steps: Sequence[Step]) -> Settings:
    machine = seat.card.machine
    latency, dram = machine.latency, machine.dram
    # The waits have an exponential distribution.
    shares = ((n + 0.5) / state.QUANTILES for n in range(state.QUANTILES))
    return Settings(
        per_block=seat.per_block,
        taken_branch=machine.taken_branch,
        source_read=machine.source_read,
        memory_bytes=machine.memory_interval * round(machine.bytes_per_cycle["l1"]),
        queue=machine.queue,
        prefetch=machine.code_prefetch,
        lines=-(-len(steps) // state.LINE),
        local_first=(seat.global_bytes // _LINE_BYTES + 1) * LINE_SECTORS,
        local_sectors=seat.stack_bytes * WARP_SIZE // SECTOR_BYTES,
        shared=latency["shared"],
        l1=latency["l1"],
        l2=latency["l2"],
        far_l2=latency.get("far_l2", latency["l2"]),
        dram=latency["dram"],
        code_l1=latency["code_l1"],
        store=latency["store"],
        request_bytes=machine.request_bytes,
        block_start=machine.block_start,
        read_wait=round(dram["read_wait"]),
        write_wait=round(dram["write_wait"]),
        waits=[round(-math.log(share) * state.QUANTILES) for share in shares],
        turnaround=round(dram["turnaround"] * SECTOR_BYTES),
        sharers=seat.sharers,
        leftover=round(seat.card.dirty_bytes / seat.busy / SECTOR_BYTES),
    )


def _links(seat: Seat) -> list[Link]:
    """In the order that `state` names them."""
    card, machine = seat.card, seat.card.machine
    rates, idle = machine.bytes_per_cycle, card.multiprocessors / seat.busy

    def own(rate: float) -> Link:
        return Link(round(state.TICKS / rate))

    def shared(rate: float, level: str) -> Link:
        """An SM can be ahead of its share by what is in flight."""
        return Link(round(state.TICKS / rate), machine.latency[level] * state.TICKS)

    return [
        own(rates["l1"]),
        *(shared(min(rates["port"], rates[name] * idle), "l2") for name in ("from_l2", "to_l2")),
        shared(card.dram_bytes_per_cycle / seat.busy, "dram"),
        shared(1000 / (machine.block_nanoseconds * card.megahertz * seat.busy), "dram"),
        *map(own, machine.unit_lanes.values()),
    ]


def _caches(seat: Seat, data_lines: int, code_lines: int) -> tuple[list[Cache], int]:
    """The rings in the order that `state` names them, and their entries in all."""
    machine, code_line_bytes = seat.card.machine, state.LINE * WORD_BYTES
    l1 = machine.l1_data_bytes(seat.shared_bytes * seat.resident)
    l2, (least, most) = seat.card.l2_bytes * seat.l2_share, machine.l2_fills
    parts = [
        (data_lines, _sets(l1, l1 * machine.l1_overflow)),
        (data_lines, _sets(l2 * least / 2, l2 * most / 2)),
        (data_lines, _sets(l2 * least, l2 * most)),
        (code_lines, [machine.code_l1_bytes // code_line_bytes]),
        *[(code_lines, [machine.code_l0_bytes // code_line_bytes])] * machine.schedulers,
    ]
    caches, entries = [], 1  # entry 0 stands for none
    for keys, rooms in parts:
        first = entries + len(rooms)
        caches += [Cache(head, first, room) for head, room in enumerate(rooms, entries)]
        entries = first + keys
    return caches, entries


def _sets(all_hit: float, none_hit: float) -> list[int]:
    """The lines of each set. They overflow one by one as a working set grows between two sizes."""
    inverses = np.linspace(1 / all_hit, 1 / none_hit, 2 * state.SETS + 1)[1::2]
    return [max(1, round(1 / inverse / _LINE_BYTES / state.SETS)) for inverse in inverses]


def _records(items: Sequence[Any]) -> Array:
    """Dataclasses of integers and lists of them, as an array with the same attributes."""
    kind: type = type(items[0])
    dtype = _layout(kind)
    return np.array(list(map(attrgetter(*dtype.names or ()), items)), dtype)


@cache
def _layout(kind: type) -> np.dtype[np.void]:
    item = kind()
    shapes = [(field.name, np.int64, np.shape(getattr(item, field.name))) for field in fields(kind)]
    return np.dtype(shapes, align=True)

"""The state of the modelled SM. Each class becomes an array of records for compiled code."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sassopt.emulator.timing.paths import Trace
from sassopt.isa.control import SCOREBOARDS

NEVER = 1 << 60
PIPES = 16
HISTORY = 64  # a scoreboard counts up to 63
REUSE_ENTRIES = 6  # one for each of three source slots and two banks
LINE = 8  # instructions in a line of the instruction caches
DIARY = 2 * 20_000  # for a watched warp: pairs of an index into `Sm.spent`, and cycles

# Why a warp spent a cycle as it did.
REASONS = (
    "issue",
    "stall count",
    "taken branch",
    "instruction fetch",
    "global memory",
    "shared memory",
    "other scoreboard",
    "block barrier",
    "busy pipe",
    "register banks",
    "other warps",
)
ISSUE, STALL, BRANCH, FETCH, GLOBAL, SHARED, RESULT, BARRIER, PIPE, BANKS, OTHERS = range(11)
# What an instruction does with memory.
NO_ACCESS, LOAD, BYPASSING_LOAD, STORE, ATOMIC = range(5)
# Indices into `Sm.links` and `Sm.caches`. Each scheduler's L0 comes after the three caches.
L1, L2, DRAM, FIRST_UNIT = range(4)
CODE_L1, FIRST_L0 = 2, 3


@dataclass(slots=True)
class Step:
    """All that the model needs of one instruction."""

    stall: int = 0
    yields: int = 0
    waits: int = 0
    write: int = -1
    read: int = -1
    counted: int = -1  # the scoreboard that DEPBAR waits on, until it is at most `count`
    count: int = 0
    pipe: int = 0  # 0 is none
    interval: int = 0
    unit: int = 0  # the link of a unit that the schedulers share; 0 is none
    latency: int = 0  # beyond what its access takes
    access: int = NO_ACCESS
    lane_bytes: int = 0
    copies: int = 0  # it is an asynchronous copy
    commits: int = 0  # its scoreboard falls when those have landed
    reuse: int = 0
    sources: list[int] = field(default_factory=lambda: [0] * REUSE_ENTRIES)  # numbers plus 1


@dataclass(slots=True)
class Warp:
    ready: int = NEVER  # when its next instruction can issue, but for its pipe
    pipe: int = 0
    slot: int = 0
    number: int = 0  # in the trace, so the youngest has the highest
    index: int = 0
    stop: int = 0
    next_run: int = 0
    next_access: int = 0
    line: int = 0
    meeting: int = -1  # at which it has waited since `arrived`
    arrived: int = 0
    copied: int = 0  # when its asynchronous copies have all landed
    noted: int = -1  # its next place in `Sm.diaries`, if it is watched
    falls: list[int] = field(default_factory=lambda: [0] * SCOREBOARDS)  # when each is back to zero
    reasons: list[int] = field(default_factory=lambda: [0] * SCOREBOARDS)
    raised: list[int] = field(default_factory=lambda: [0] * SCOREBOARDS)  # how often
    # When each of the latest raises falls.
    history: list[int] = field(default_factory=lambda: [0] * SCOREBOARDS * HISTORY)


@dataclass(slots=True)
class Scheduler:
    next: int = NEVER  # it issues nothing earlier
    free: int = 0
    current: int = -1  # the warp that it stays on
    pipes: list[int] = field(default_factory=lambda: [0] * PIPES)  # when each is free
    banks: list[int] = field(default_factory=lambda: [0] * 2)
    cached: list[int] = field(default_factory=lambda: [0] * REUSE_ENTRIES)  # a warp and a register


@dataclass(slots=True)
class Block:
    running: int = 0
    time: int = 0  # of its latest exit


@dataclass(slots=True)
class Link:
    """Carries so many bytes a cycle, first come, first served."""

    rate: int = 1
    free: int = 0  # in bytes, which is cycles times `rate`


@dataclass(slots=True)
class Cache:
    """A ring of entries from the newest to the oldest, through `Sm.older` and back by `newer`."""

    head: int = 0  # a dummy entry; the one for key `k` is at `head + 1 + k`
    room: int = 0


@dataclass(slots=True)
class Settings:
    """Figures of the machine and the launch, and two counters."""

    per_block: int = 0
    taken_branch: int = 0
    source_read: int = 0
    memory_bytes: int = 0  # the least that an instruction takes of the link to L1
    queue: int = 0
    prefetch: int = 0
    lines: int = 0
    local_first: int = 0  # the sector where the first warp's local memory starts
    local_sectors: int = 0
    shared: int = 0
    l1: int = 0
    l2: int = 0
    dram: int = 0
    code_l1: int = 0
    watch_every: int = 1  # warps, while `Sm.diaries` has room
    started: int = 0  # warps of the trace
    end: int = 0


class Sm(NamedTuple):
    settings: Settings
    steps: list[Step]
    warps: list[Warp]
    schedulers: list[Scheduler]
    blocks: list[Block]
    links: list[Link]
    caches: list[Cache]
    newer: list[int]
    older: list[int]
    arrivals: list[int]  # of each cache entry; 0 if it is absent, and may be still to come
    spent: list[int]  # warp cycles, by instruction and reason
    diaries: list[int]  # the same for single warps, in order
    met: list[int]  # the warps that have come to each meeting
    trace: Trace

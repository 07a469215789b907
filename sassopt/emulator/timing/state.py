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
SETS = 16  # of a data cache, which are LRU each
TICKS = 1 << 16  # in a cycle, since links carry fractions of a byte
QUANTILES = 64  # of the wait for a DRAM channel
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
# What an instruction's entry in the trace is for. GUARDED_UNIT has one pass if any lane runs it.
NO_ACCESS, GUARDED_UNIT, LOAD, BYPASSING_LOAD, STORE, ATOMIC = range(6)
# Indices into `Sm.links`. The dispatcher starts blocks.
L1, FROM_L2, TO_L2, DRAM, DISPATCHER, FIRST_UNIT = range(6)
# Indices into `Sm.caches`. Each scheduler's L0 comes last.
L1_DATA, NEAR_L2, WHOLE_L2, L1_CODE = range(0, 4 * SETS, SETS)
FIRST_L0 = L1_CODE + 1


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
    copies: int = 0  # it is an asynchronous copy
    commits: int = 0  # its scoreboard falls when those have landed
    reuse: int = 0
    sources: list[int] = field(default_factory=lambda: [0] * REUSE_ENTRIES)  # numbers plus 1


@dataclass(slots=True)
class Warp:
    ready: int = NEVER  # when its next instruction can issue, but for its pipe
    pipe: int = 0
    rank: int = 0  # lower for a younger warp, with its slot in the lowest bits
    slot: int = 0
    scheduler: int = 0
    number: int = 0  # in the trace, so the youngest has the highest
    block: int = 0
    index: int = 0
    stop: int = 0
    next_run: int = 0
    next_access: int = 0
    line: int = 0
    meeting: int = -1  # at which it has waited since `arrived`
    arrived: int = 0
    copied: int = 0  # when its asynchronous copies have all landed
    stored: int = 0  # when the SM is done with its stores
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
    reads: list[int] = field(default_factory=lambda: [0] * 2)  # from each bank, in all
    cached: list[int] = field(default_factory=lambda: [0] * REUSE_ENTRIES)  # a warp and a register


@dataclass(slots=True)
class Block:
    running: int = 0
    time: int = 0  # of its latest exit


@dataclass(slots=True)
class Link:
    """Carries so many bytes a cycle, first come, first served."""

    pace: int = 0  # ticks for a byte
    # An SM may run this many ticks ahead of its share of a link that all use, as others pause.
    burst: int = 0
    free: int = 0  # the tick from which it is idle
    busy: int = 0


@dataclass(slots=True)
class Cache:
    """A ring of entries from the newest to the oldest, through `Sm.older` and back by `newer`."""

    head: int = 0  # a dummy entry
    first: int = 0  # the entry for key 0. An entry that is in no ring has nothing older
    room: int = 0


@dataclass(slots=True)
class Settings:
    """Figures of the machine and the launch, and some counters."""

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
    far_l2: int = 0
    dram: int = 0
    code_l1: int = 0
    store: int = 0
    request_bytes: int = 0
    block_start: int = 0
    read_wait: int = 0
    write_wait: int = 0
    waits: list[int] = field(default_factory=lambda: [0] * QUANTILES)  # their mean is QUANTILES
    turnaround: int = 0  # in bytes, for each sector
    sharers: int = 0  # so many blocks make a sector common to all SMs; 0 if the SM is one of a card
    skipped: int = 0  # warps of the trace between two blocks, which run on other SMs
    watch_every: int = 1  # warps, while `Sm.diaries` has room
    started: int = 0  # warps of the trace
    blocks: int = 0  # that have started
    end: int = 0
    leftover: int = 0  # dirty sectors in L2 from before the launch
    reading: int = 0  # the recent load on DRAM, in ticks, as it was at the cycle `aged`
    writing: int = 0
    aged: int = 0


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
    # When each sector or line of code arrives, which may be still to come. 0 if it is absent.
    in_l1: list[int]
    in_l2: list[int]
    code_arrivals: list[int]
    dirty: list[int]
    users: list[int]  # how many blocks touch each sector
    last_user: list[int]
    readers: list[int]  # a bit for each block that has read it so far
    spent: list[int]  # warp cycles, by instruction and reason
    diaries: list[int]  # the same for single warps, in order
    met: list[int]  # the warps that have come to each meeting
    trace: Trace

"""What timing needs to know of an instruction, worked out once for each different word."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from sassopt.isa.control import MAX_STALL, SCOREBOARD_DELAY
from sassopt.isa.counters import WARPGROUP, counted_waits
from sassopt.isa.instruction import Instruction
from sassopt.isa.latencies import GUARD, LATER_WORDS, Latencies
from sassopt.isa.targets import Target
from sassopt.isa.usage import (
    EVEN_REGISTERS,
    Usage,
    bits_of,
    cached_registers,
    usage_of,
    usage_reader,
)

_MAX_REMEMBERED = 1 << 16


class Kind(NamedTuple):
    """What the instructions of one form and one set of modifiers share."""

    has_side_effects: bool
    is_barrier: bool  # a scheduling barrier: nothing passes it
    orders: bool  # a wait for it may protect what no register shows
    pipe: int  # 0 is none
    interval: int
    latency: int  # a typical one, where a scoreboard tells
    reach: int  # no rule but the drain holds an instruction further away
    lands: int  # when its fixed-latency results are there for any reader
    closes: int | None  # how long after that of any earlier result it may issue, if it cares
    keeps_apart: bool  # even from some instructions that share no register
    apart: Mapping[str, int]  # the distance that later ones keep from it, by their class


class Row:
    """Registers are masks, as in `Usage`."""

    def __init__(self, usage: Usage, kind: Kind, latencies: Latencies) -> None:
        self.usage, self.like = usage, usage.like
        self.timing = timing = latencies.classes[usage.like.timing]
        self.has_side_effects, self.is_barrier, self.orders, self.pipe, self.interval = kind[:5]
        self.latency, self.reach, self.lands, self.closes, self.keeps_apart, self.apart = kind[5:]
        self.reads, self.writes = usage.reads, usage.writes
        self.touches = usage.reads | usage.writes
        self.guard = -usage.guard if usage.negated else usage.guard  # opposite ones add up to 0
        self.kills = 0 if usage.keeps_old else usage.writes
        self.late = 0  # the sources that it may read until a scoreboard says otherwise
        untimed = 0
        if timing.variable:
            for mask, file, _, _ in usage.read_parts:
                self.late |= mask if timing.may_read_late(file) else 0
                untimed |= mask if timing.reads_late(file) else 0
        self.timed_writes = usage.writes if timing.is_fixed else 0  # those that distances protect
        self.timed_reads = usage.reads if timing.is_fixed else usage.reads & ~untimed
        self.read_bits, self.write_bits = bits_of(usage.reads), bits_of(usage.writes)
        self.ports = () if timing.variable else _ports(usage.slots)
        waits = () if timing.pipe else counted_waits(usage.like)
        self.waits = sum({1 << board for board, count in waits if not count and board != WARPGROUP})


@lru_cache(maxsize=_MAX_REMEMBERED)
def _ports(slots: tuple[tuple[int, int], ...]) -> tuple[tuple[int, int, int], ...]:
    """The reuse flag, the bank and the mask of each register that is read through a slot."""
    found: dict[int, tuple[int, int, int]] = {}
    for flag, mask in slots:
        for register in cached_registers(mask):
            found.setdefault(register, (flag, int(not register & EVEN_REGISTERS), register))
    return tuple(found.values())


class Table:
    """A target's rows, and the distances between them."""

    def __init__(self, target: Target, latencies: Latencies) -> None:
        self.target, self.latencies = target, latencies
        self.pipes = sorted({"", *(timing.pipe for timing in latencies.classes.values())})
        self._kinds: dict[Hashable, Kind] = {}
        self._rows: dict[int, Row] = {}  # by the identity of the usage, which the row keeps alive
        self._cell = cache(self._figures)

    def read(self, words: Iterable[int]) -> list[Row]:
        """The words must be known ones."""
        if len(self._rows) > _MAX_REMEMBERED:
            self._rows.clear()
        rows, usages = self._rows, usage_reader(self.target).read(list(words))
        return [rows.get(id(u)) or rows.setdefault(id(u), self._row(u)) for u in usages if u]

    def row_of(self, op: Instruction) -> Row:
        return self._row(usage_of(op))

    def _row(self, usage: Usage) -> Row:
        like = usage.like
        files = tuple([file for _, file, _, _ in usage.write_parts])
        key = like.form, tuple(like.modifiers.values()), usage.writes.bit_count(), files
        if not (kind := self._kinds.get(key)):
            kind = self._kinds[key] = self._kind(usage)
        return Row(usage, kind, self.latencies)

    def gap(self, first: Row, second: Row, dead: int = 0, safe: bool = True) -> int:
        """The distance that they must keep. `dead` has results that were replaced in between."""
        need, cell, other = 0, self._cell, second.usage
        if live := first.timed_writes & second.touches & ~dead:
            for mask, file, row, one in first.usage.write_parts:
                for theirs, _, column, two in other.read_parts if mask & live & other.reads else ():
                    if shared := mask & live & theirs:
                        words = two if shared & -theirs & theirs else two + LATER_WORDS
                        need = max(need, cell("RaW", file, row, one, column, words, False)[safe])
                for theirs, _, column, two in other.write_parts:
                    if mask & live & theirs:
                        figures = cell("WaW", file, row, one, column, two, not first.kills)
                        need = max(need, figures[safe])
        if early := first.timed_reads & second.writes:
            for mask, file, role, one in first.usage.read_parts:
                for theirs, _, column, two in other.write_parts if mask & early else ():
                    if mask & early & theirs:
                        row = role if role == GUARD else first.like.timing
                        need = max(need, cell("WaR", file, row, one, column, two, False)[safe])
        return need

    def lead(self, first: Row, second: Row) -> int:
        """The distance that ptxas keeps between them, though no register explains it."""
        apart = first.apart.get(second.like.timing, 0)
        if first.lands and second.closes is not None:
            return max(apart, min(first.lands + second.closes, MAX_STALL))  # one stall must do
        return apart

    def drain(self, row: Row, safe: bool = True) -> int:
        """The distance from it to whatever follows a BSYNC or CALL."""
        cycles = self.latencies.safe_drain if safe else self.latencies.drain
        parts = () if row.timing.variable else row.usage.write_parts
        return max([cycles[file] for _, file, _, _ in parts], default=0)

    def _figures(
        self, kind: str, file: str, row: str, one: str, column: str, two: str, guarded: bool
    ) -> tuple[int, int]:
        """`one` and `two` are the operands."""
        _, least = self.latencies.cell(kind, file, row, column, guarded)
        return least, self.latencies.safe(kind, file, (row, one), (column, two), guarded)

    def _kind(self, usage: Usage) -> Kind:
        op, latencies = usage.like, self.latencies
        timing, has_side_effects = latencies.of(op), op.has_side_effects
        interval = max(timing.interval, timing.quad_interval * (usage.writes.bit_count() == 4))
        written = [field for field in op.form.fields.values() if field.writes and timing.is_fixed]
        reaches = [
            latencies.safe_reach(name, field.file, False)
            for field in written
            for name in field.timing or [op.timing]
        ]
        unexplained = has_side_effects and (bool(op.form.space) or not usage.writes)
        parts = usage.write_parts if timing.is_fixed else ()
        closing = latencies.closing.get(
            "COLLECTIVE" if "_COLLECTIVE" in op.form.name else op.form.mnemonic
        )
        return Kind(
            has_side_effects,
            is_barrier=has_side_effects and not op.has("lets_arithmetic_pass"),
            orders=timing.orders_memory or timing.awaited or unexplained,
            pipe=self.pipes.index(timing.pipe),
            interval=interval,
            latency=self._latency(op) if timing.variable else 0,
            reach=max(
                *reaches,
                latencies.read_reach(op.timing),
                *(latencies.safe_reach(op.timing, file, True) for file in latencies.tables["WaR"]),
                interval,
                timing.before_memory,
                SCOREBOARD_DELAY,
            ),
            lands=max([latencies.landing(name, file) for _, file, name, _ in parts], default=0),
            closes=None if closing is None else closing - timing.floor,
            keeps_apart=closing is not None
            or any(op.timing in own for own in latencies.apart.values()),
            apart=latencies.apart.get(op.timing, {}),
        )

    def _latency(self, op: Instruction) -> int:
        """Global data is taken to come from L2, and local data from L1."""
        latency, space = self.target.machine.latency, op.form.space
        if space in ("global", "generic", "texture", "local") or op.timing == "commit":
            return latency["l1" if space == "local" else "l2"]
        pipe = self.latencies.of(op).pipe
        return latency.get(op.timing) or latency.get(pipe) or latency["other"]


def table_of(target: Target) -> Table:
    return _table(target, target.latencies)


_table = cache(Table)

"""The RaW, WaW and WaR tables of a target, and how each class of instruction issues.

A distance is the sum of the stall counts from one instruction up to, not including, another.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sassopt.errors import Unsupported
from sassopt.isa.data import Table
from sassopt.isa.instruction import Access, Instruction
from sassopt.isa.operands import Location
from sassopt.isa.printer import instruction_text


@dataclass(frozen=True)
class Timing:
    """One entry of a table's `classes`."""

    group: str = "other"  # its row and column in the tables
    pipe: str = ""
    interval: int = 1  # the cycles for which it keeps that pipe busy
    quad_interval: int = 0  # the same with a 128-bit result, where that is longer
    floor: int = 1  # its least stall count
    variable: bool = False  # whether a scoreboard, not a distance, protects its operands
    results: str = ""  # results land in order among the classes that name the same queue
    sources: str = ""  # and so are sources read
    frees: str = ""  # a queue whose sources have all been read once this has issued
    before_memory: int = 0  # its least distance to the next memory instruction
    drains: bool = False  # whether earlier results must land before the next instruction


class Need(NamedTuple):
    """A distance that two instructions must keep."""

    kind: str
    location: Location
    cycles: int
    cell: tuple[str, str] = ("", "")  # the row and the column that it comes from


class Latencies:
    def __init__(self, table: Table) -> None:
        self.classes = {name: Timing(**entry) for name, entry in table["classes"].items()}
        self.tables: Mapping[str, Table] = {kind: table[kind] for kind in ("RaW", "WaW", "WaR")}
        self.drain: Mapping[str, int] = table["drain"]
        rows = [row for kind in self.tables.values() for f in kind.values() for row in f.values()]
        # No dependence reaches further than this.
        self.horizon: int = max(*self.drain.values(), *(max(row.values()) for row in rows))

    def of(self, instruction: Instruction) -> Timing:
        if not instruction.form.timing:
            place = "" if instruction.origin is None else f" at {instruction.origin:#06x}"
            raise Unsupported(f"`{instruction_text(instruction)}`{place} is not modelled yet")
        return self.classes[instruction.form.timing]

    def require_modelled(self, code: Iterable[Instruction]) -> None:
        for op in code:
            self.of(op)
            if op.operands.get("batch"):
                raise Unsupported("it has batches of instructions, which are not modelled yet")

    def interval(self, instruction: Instruction) -> int:
        timing = self.of(instruction)
        return max(timing.interval, timing.quad_interval * (len(instruction.writes) == 4))

    def needs(self, first: Instruction, second: Instruction) -> Iterator[Need]:
        """The distances that `second` must keep from `first`, where no scoreboard does it."""
        if self.of(first).variable:
            yield from self._joints("WaR", [a for a in first.reads if a.at_issue], second.writes)
            return
        yield from self._joints("RaW", first.writes, second.reads)
        yield from self._joints("WaW", first.writes, second.writes, first.is_guarded)
        yield from self._joints("WaR", first.reads, second.writes)

    def drain_need(self, first: Instruction) -> Need | None:
        """The distance from `first` to whatever follows a BSYNC or CALL."""
        if self.of(first).variable:
            return None
        written = [access.location for access in first.writes]
        needs = [Need("drain", location, self.drain[location.file]) for location in written]
        return max(needs, key=lambda need: need.cycles, default=None)

    def _joints(
        self, kind: str, first: Sequence[Access], second: Sequence[Access], guarded: bool = False
    ) -> Iterator[Need]:
        for earlier in first:
            for later in second:
                if earlier.location == later.location:
                    rows = self.tables[kind][earlier.location.file]
                    row, column = self._group(earlier), self._group(later)
                    cells = rows.get(f"guarded_{row}") if guarded else None
                    cells = cells or rows.get(row) or rows["other"]
                    yield Need(
                        kind, later.location, cells.get(column, cells["other"]), (row, column)
                    )

    def _group(self, access: Access) -> str:
        timing = self.classes.get(access.timing)
        return timing.group if timing else access.timing

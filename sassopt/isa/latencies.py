"""The RaW, WaW and WaR tables of a target, and how each class of instruction issues.

A distance is the sum of the stall counts from one instruction up to, not including, another.
`check` flags less than the tables' figure. New code keeps the `safe` one, which is no less than
the published one, nor than ptxas was seen to leave at each of the two operands. A class alone
proves too little: an operand that was filed under the wrong one would get the others' distances.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from sassopt.errors import Unsupported
from sassopt.isa.data import Table, read_table
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import Location
from sassopt.isa.printer import instruction_text

KINDS = ("RaW", "WaW", "WaR")
GUARD = "guard"  # the class of a predicate that is read at issue
ACCUMULATOR = "accumulator"  # and of the matrix that a product is added to
LATER_WORDS = "+"  # after a wide source's name: its words but the first, which may be read later
_LEAST_WORST = 2  # ptxas leaves this before many writes for which the tables have 1
Side = tuple[str, str]  # of a dependence: a class, and an operand as in `Part`


@dataclass(frozen=True, slots=True)
class Timing:
    """One entry of a table's `classes`. docs/internals/tables.md has more on each key."""

    group: str = ""  # its row and column in the tables, if not its own name
    pipe: str = ""
    interval: int = 1  # the cycles for which it keeps that pipe busy
    quad_interval: int = 0  # the same with a 128-bit result, where that is longer
    floor: int = 1  # its least stall count
    variable: bool = False  # whether scoreboards protect its operands
    also_fixed: bool = False  # whether distances must protect them as well
    optional: bool = False  # whether a function may give none of this class a scoreboard
    holds_uniforms: bool = False  # whether it reads uniform registers late too
    may_hold_uniforms: bool = False  # the same, but only new code must assume it
    results: str = ""  # results land in order among the classes that name the same queue
    early_predicate: bool = False  # whether a predicate result lands as its sources are read
    chains: bool = False  # whether it may accumulate onto a result of its queue with no wait
    sources: str = ""  # sources are read in order among the classes that name the same queue
    safe_sources: str = ""  # the queue that new code may count on, if not that one
    frees: str = ""  # a queue whose sources have all been read once this has issued
    awaited: bool = False  # whether its scoreboard stands for an effect on memory
    orders_memory: bool = False  # whether a wait on it, or by it, may order memory accesses
    asynchronous: bool = (
        False  # whether it works on, unseen by scoreboards; such code is not edited
    )
    before_memory: int = 0  # its least distance to the next memory instruction
    drains: bool = False  # whether earlier results must land before the next instruction
    is_fixed: bool = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_fixed", self.also_fixed or not self.variable)

    def lands_after(self, earlier: "Timing") -> bool:
        return self.variable and bool(earlier.results) and earlier.results == self.results

    def reads_after(self, earlier: "Timing") -> bool:
        return self.variable and bool(earlier.sources) and earlier.sources == self.sources

    def safely_reads_after(self, earlier: "Timing") -> bool:
        queue = earlier.safe_sources
        return self.variable and bool(queue) and queue == self.safe_sources

    def reads_late(self, file: str) -> bool:
        """Whether a source needs a scoreboard before it may be overwritten."""
        return self.variable and (file == "R" or (file == "UR" and self.holds_uniforms))

    def may_read_late(self, file: str) -> bool:
        """The same for new code."""
        return self.reads_late(file) or (file == "UR" and self.may_hold_uniforms)


class Pair(NamedTuple):
    """A cell of the tables."""

    kind: str
    file: str
    row: str
    column: str


class Seen(NamedTuple):
    """What ptxas leaves in one cell."""

    least: int
    times: int  # that it leaves just that
    first: Mapping[str, int]  # the least at each operand of the first instruction
    second: Mapping[str, int]


def _by_operand(distances: Mapping[str, str]) -> dict[str, int]:
    return {name: int(cycles) for cycles, names in distances.items() for name in names.split()}


class Latencies:
    """`stock` is what a user's changes were laid over. Lower figures do not shorten its reach."""

    def __init__(self, table: Table, stock: "Latencies | None" = None) -> None:
        self._stock = stock
        self.classes = {
            name: Timing(**{"group": name, "safe_sources": entry.get("sources", ""), **entry})
            for name, entry in table["classes"].items()
        }
        self.tables: Mapping[str, Table] = {kind: table[kind] for kind in KINDS}
        self.drain: Mapping[str, int] = table["drain"]
        longer = table.get("safe_drain", {})
        self.safe_drain = {file: max(n, longer.get(file, 0)) for file, n in self.drain.items()}
        self.closing: Mapping[str, int] = table.get("closing", {})
        self.apart: Mapping[str, Mapping[str, int]] = table.get("apart", {})
        self._landing: Mapping[str, int] = table.get("landing", {})
        self._by_class: Table = table.get("RaW_by_class", {})
        self._safe_by_class: Table = table.get("safe_by_class", {})
        self._published: Table = table.get("published", {})
        self.name: str = table.get("mined", "")  # of the mined distances, which a real target has
        self.cell = cache(self._cell)
        self.reach = cache(self._reach)
        self.read_reach = cache(self._read_reach)

    def of(self, instruction: Instruction) -> Timing:
        if (timing := self.classes.get(instruction.timing)) is None:
            place = "" if instruction.origin is None else f" at {instruction.origin:#06x}"
            raise Unsupported(f"`{instruction_text(instruction)}`{place} has no known latency")
        return timing

    def require_modelled(self, code: Iterable[Instruction]) -> None:
        for op in code:
            self.of(op)

    def interval(self, instruction: Instruction) -> int:
        timing = self.of(instruction)
        is_quad = timing.quad_interval > timing.interval and len(instruction.writes) == 4
        return timing.quad_interval if is_quad else timing.interval

    def late_reads(self, op: Instruction) -> frozenset[Location]:
        """The sources that it may read at any time until a scoreboard says otherwise."""
        late = self.of(op).may_read_late
        return frozenset(a.location for a in op.reads if late(a.location.file))

    @cached_property
    def mined(self) -> Mapping[Pair, Seen]:
        seen = read_table("latencies", "mined", f"{self.name}.toml") if self.name else {}
        return {
            Pair(kind, file, row, column): Seen(
                cell["least"],
                cell["times"],
                _by_operand(cell.get("first", {})),
                _by_operand(cell.get("second", {})),
            )
            for kind, files in seen.items()
            for file, rows in files.items()
            for row, cells in rows.items()
            for column, cell in cells.items()
        }

    def figure(self, pair: Pair) -> int:
        rows = self.tables[pair.kind][pair.file]
        cells = rows.get(pair.row) or rows["other"]
        return int(cells.get(pair.column, cells["other"]))

    def worst(self, pair: Pair) -> int:
        """The longest distance that the first instruction may need, whatever the second is."""
        return max(self.reach(pair.row, pair.file, pair.kind == "WaR"), _LEAST_WORST)

    def observed(self, pair: Pair, first: str, second: str) -> int:
        """The least that ptxas vouches for at two operands. One never seen gets the worst case."""
        if not self.name:
            return 0
        worst, seen = self.worst(pair), self.mined.get(pair)
        return max(seen.first.get(first, worst), seen.second.get(second, worst)) if seen else worst

    def safe(self, kind: str, file: str, first: Side, second: Side, guarded: bool) -> int:
        """The distance that new code keeps between two operands."""
        (row, mine), (column, theirs) = first, second
        pair, cycles = self.cell(kind, file, row, column, guarded)
        longer = self._safe_by_class.get(row, {}) if kind == "RaW" else {}
        form = theirs.partition(".")[0].partition("/")[0]
        own = max(longer.get(column, 0), longer.get(form, 0))
        published = self.published(kind, file, row, column, guarded)
        return max(cycles, int(own), published, self.observed(pair, mine, theirs))

    def published(self, kind: str, file: str, first: str, second: str, guarded: bool) -> int:
        """Mesa NAK's figure for two classes, or 0 if it has none."""
        cells = self._published_row(kind, file, first, guarded)
        keys = second, self._published_group(second), "other"
        return next((cells[key] for key in keys if key in cells), 0)

    def _published_group(self, name: str) -> str:
        return str(self._published.get("filed_under", {}).get(self.group(name), self.group(name)))

    def _published_row(self, kind: str, file: str, name: str, guarded: bool) -> Mapping[str, int]:
        rows, group = self._published.get(kind, {}).get(file, {}), self._published_group(name)
        return (guarded and rows.get(f"guarded_{group}")) or rows.get(group) or {}

    def safe_reach(self, name: str, file: str, reads: bool) -> int:
        """No `safe` distance from a class's read or write of a register is longer."""
        kinds = ("WaR",) if reads else ("RaW", "WaW")
        rows = [self._published_row(kind, file, name, g) for kind in kinds for g in (False, True)]
        rows += [] if reads else [self._safe_by_class.get(name, {})]
        figures = (cycles for row in rows for cycles in row.values())
        return max(self.reach(name, file, reads), _LEAST_WORST, *figures)

    def landing(self, name: str, file: str) -> int:
        """When a result is there for any reader at all."""
        figure = self.figure(Pair("RaW", file, self.group(name), "other"))
        return max(figure, self._landing.get(file, 0))

    def _cell(
        self, kind: str, file: str, first: str, second: str, guarded: bool
    ) -> tuple[Pair, int]:
        rows, row, column = self.tables[kind][file], self.group(first), self.group(second)
        if guarded and f"guarded_{row}" in rows:
            row = f"guarded_{row}"
        pair = Pair(kind, file, row, column)
        own = self._by_class.get(first, {}).get(second, 0) if kind == "RaW" else 0
        return pair, max(self.figure(pair), own)

    def _reach(self, name: str, file: str, reads: bool) -> int:
        """The longest distance that a class's read or write of a register may need."""
        row = self.group(name.removeprefix("guarded_"))
        tables = [self.tables[kind][file] for kind in (("WaR",) if reads else ("RaW", "WaW"))]
        rows = [
            t.get(own) or t.get(row) or t["other"]
            for t in tables
            for own in (row, f"guarded_{row}")
        ]
        stock = self._stock.reach(name, file, reads) if self._stock else 0
        return int(max(stock, *[max(cells.values()) for cells in rows]))

    def _read_reach(self, name: str) -> int:
        rows = (name, GUARD)
        return max(self.reach(row, file, True) for row in rows for file in self.tables["WaR"])

    def group(self, name: str) -> str:
        return self.classes[name].group if name in self.classes else name

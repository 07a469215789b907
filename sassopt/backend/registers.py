"""Gives registers to the values of rebuilt blocks. Every other value stays at home.

A lifetime is a set of program points, held as the bits of an integer. Each op has two points: one
where it reads, then one where it writes.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sassopt.errors import Unsupported
from sassopt.ir.groups import Groups
from sassopt.ir.ssa import Block, Graph, Op, Value, live_before
from sassopt.isa.operands import FILE_SIZES, STACK_POINTER, UNIFORM_FILES, Location

Assignment = Mapping[Value, Location]
_RETRIES = 40
_ALWAYS = -1  # the lifetime with every point
_FIRST_UNIFORM = {"UR": 4, "UP": 0}  # ptxas leaves UR0 to UR3 alone


class OutOfRegisters(Unsupported):
    pass


@dataclass(eq=False)
class _Group:
    lifetimes: dict[Location, int] = field(default_factory=lambda: defaultdict(int))  # by home
    alignment: int = 1
    copies: list[tuple[Value, Value]] = field(default_factory=list)  # its value, and the other


def rebuilt_groups(graph: Graph) -> Groups:
    """The groups of the rebuilt blocks, pinned wherever they meet other code."""
    rebuilt = [block for block in graph.blocks if block.rebuilt]
    pinned: set[Value] = set()
    for block in graph.blocks:
        for successor in (graph.labelled[label] for label in block.successors):
            if successor.rebuilt != block.rebuilt:
                pinned |= graph.live_out[block.label]
    ops = [op for block in rebuilt for op in block.ops]
    return Groups(ops, (phi for block in rebuilt for phi in block.phis), pinned)


def assign_registers(
    graph: Graph, groups: Groups, limit: int, reserved: Collection[Location] = ()
) -> Assignment:
    """Uses R0 up to, not including, R`limit`."""
    allocator = _Allocator(graph, groups, limit)
    allocator.homes.update(reserved)
    order = sorted(allocator.free.values(), key=lambda group: -group.alignment)
    for _ in range(_RETRIES):
        if not (stuck := allocator.place_all(order)):
            return allocator.assignment()
        order.remove(stuck)
        order.insert(0, stuck)
    file = next(iter(order[0].lifetimes)).file
    kind = "registers at this occupancy" if file == "R" else f"{file} registers"
    raise OutOfRegisters(f"there are not enough {kind}")


class _Allocator:
    def __init__(self, graph: Graph, groups: Groups, limit: int) -> None:
        self.groups, self.limit = groups, limit
        self.lifetimes = _lifetimes(graph)
        self.pinned = _Group()
        self.free: dict[Value, _Group] = {}  # in the order of their first use
        for op in (op for block in graph.blocks if block.rebuilt for op in block.ops):
            self._note(op)
        for value, lifetime in self.lifetimes.items():
            self._group(value).lifetimes[value.home] |= lifetime
        self.pinned.lifetimes[STACK_POINTER] = _ALWAYS
        ops = [op for block in graph.blocks for op in block.ops]
        self.homes = {value.home for op in ops for value in (*op.uses, *op.results)}
        self.taken: dict[Location, int] = {}
        self.shifts: dict[_Group, int] = {}

    def _group(self, value: Value) -> _Group:
        leader = self.groups.slot(value).group
        return self.free.setdefault(leader, _Group()) if leader else self.pinned

    def _note(self, op: Op) -> None:
        for values in (*op.inputs.values(), *op.outputs.values()):
            group = self._group(values[0])
            group.alignment = max(group.alignment, 1 << max(len(values) - 1, 0).bit_length())
        if copied := copied_value(op):
            self._group(copied).copies.append((copied, op.results[0]))
            self._group(op.results[0]).copies.append((op.results[0], copied))

    def place_all(self, order: Sequence[_Group]) -> _Group | None:
        """Returns the first group that finds no room."""
        self.taken, self.shifts = defaultdict(int, self.pinned.lifetimes), {self.pinned: 0}
        for group in order:
            shift = next((s for s in self._choices(group) if self._fits(group, s)), None)
            if shift is None:
                return group
            self.shifts[group] = shift
            for home, lifetime in group.lifetimes.items():
                # Lanes that have diverged share the uniform files, so lifetimes say too little.
                alone = shift and home.file in UNIFORM_FILES
                self.taken[_shifted(home, shift)] |= _ALWAYS if alone else lifetime
        return None

    def _choices(self, group: _Group) -> Iterator[int]:
        """Shifts that would make a copy vanish, then home, then the lowest registers."""
        for own, other in group.copies:
            if (shift := self.shifts.get(self._group(other))) is not None:
                yield other.home.number + shift - own.home.number
        yield 0
        file, lowest = min(group.lifetimes)
        yield from range(_FIRST_UNIFORM.get(file, 0) - lowest, FILE_SIZES[file] - lowest)

    def _fits(self, group: _Group, shift: int) -> bool:
        if shift % group.alignment:
            return False
        for home, lifetime in group.lifetimes.items():
            place = _shifted(home, shift)
            end = self.limit if place.file == "R" else FILE_SIZES[place.file]
            if not 0 <= place.number < end or self.taken[place] & lifetime:
                return False
            if shift and place.file in UNIFORM_FILES and place in self.homes:
                return False
        return True

    def assignment(self) -> Assignment:
        return {v: _shifted(v.home, self.shifts[self._group(v)]) for v in self.lifetimes}


def copied_value(op: Op) -> Value | None:
    """The source of a MOV between two registers."""
    if op.instruction.form.name == "MOV" and op.results and "b" in op.inputs:
        return op.inputs["b"][0] if op.inputs["b"][0].home.file == "R" else None
    return None


def _shifted(home: Location, shift: int) -> Location:
    return Location(home.file, home.number + shift)


def _lifetimes(graph: Graph) -> dict[Value, int]:
    lifetimes: dict[Value, int] = defaultdict(int)
    start = 0
    for block in (block for block in graph.blocks if block.rebuilt):
        for value, first, last in _intervals(block, graph.live_out[block.label]):
            lifetimes[value] |= (1 << last - first + 1) - 1 << start + first
        start += 2 * len(block.ops) + 2
    return lifetimes


def _intervals(block: Block, live_out: frozenset[Value]) -> Iterator[tuple[Value, int, int]]:
    """The first and last point of each value in a block. Point 0 is the entry."""
    entering = [*live_before(block.ops, live_out), *(phi.result for phi in block.phis)]
    first = dict.fromkeys(entering, 0)
    last = dict(first)
    for position, op in enumerate(block.ops):
        last.update(dict.fromkeys(op.uses, 2 * position + 1))
        for value in op.results:
            first[value] = last[value] = 2 * position + 2
    for op in (op for op in block.ops if op.instruction.form.space and len(op.results) > 1):
        # A word that nothing reads still lands, and whatever took its register would wait for that.
        read = [last[value] for value in op.results if last[value] > first[value]]
        last.update((v, min(read)) for v in op.results if read and last[v] == first[v])
    last.update(dict.fromkeys(live_out, 2 * len(block.ops) + 1))
    return ((value, first[value], last[value]) for value in first)

"""The order that a chain of ops and regions must keep. They are named by their position."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from sassopt.ir.disjoint import leader
from sassopt.ir.regions import Region, Unit, ops_of
from sassopt.ir.ssa import Node, Op, Phi, Value
from sassopt.isa.formulas import is_reduction, is_warp_wide
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import STACK_POINTER, Location

_ALIASES = {
    None: (),
    "constant": (),
    "texture": ("global",),
    "generic": ("global", "shared", "local"),
}
Slot = tuple[Value | None, Location]


class Slots:
    """Which values share a register unless the allocator adds a copy.

    Wide operands, guarded writes and phis tie values together, and `pinned` ones stay at home.
    """

    def __init__(self, units: Iterable[Node | Region], pinned: Iterable[Value]) -> None:
        self._parents: dict[Value, Value] = {}
        pinned = list(pinned)
        for unit in units:
            if isinstance(unit, Phi):
                self._join((unit.result, *unit.uses))
            elif isinstance(unit, Region) or unit.callee:
                pinned += *unit.uses, *unit.results
            else:
                pairs = zip(unit.results, unit.previous, strict=False)
                for values in (*unit.inputs.values(), *unit.outputs.values(), *pairs):
                    self._join(values)
        self._pinned = {leader(self._parents, value) for value in pinned}

    def __getitem__(self, value: Value) -> Slot:
        group = leader(self._parents, value)
        return None if group in self._pinned or value.home == STACK_POINTER else group, value.home

    def _join(self, values: Sequence[Value]) -> None:
        for value in values[1:]:
            first, second = leader(self._parents, values[0]), leader(self._parents, value)
            if first is not second:
                self._parents[second] = first


class Dependences:
    """An order that keeps them computes the same, and needs no more copies than the old one."""

    def __init__(self, units: Sequence[Unit], slots: Slots) -> None:
        self.before: list[set[int]] = [set() for _ in units]  # what each must directly follow
        self.writer: dict[Value, int] = {}
        self.overwriter: dict[Value, int] = {}  # the next to take a value's register
        self._add_registers(units, slots)
        owners = [position for position, unit in enumerate(units) for _ in ops_of(unit)]
        for first, second in memory_order([op.instruction for u in units for op in ops_of(u)]):
            self.before[owners[second]] |= {owners[first]} - {owners[second]}
        fences = [
            u.is_fence if isinstance(u, Region) else is_reduction(u.instruction) for u in units
        ]
        fenced = [_is_fenced(unit) for unit in units]
        barriers = [isinstance(unit, Op) and _is_barrier(unit) for unit in units]
        for first, second in (
            *crossings(fences, fenced),
            *crossings(barriers, [True] * len(units)),
        ):
            self.before[second].add(first)

    def _add_registers(self, units: Sequence[Unit], slots: Slots) -> None:
        holder: dict[Slot, Value] = {}
        users: dict[Slot, list[int]] = defaultdict(list)  # of the holder, its writer among them
        for position, unit in enumerate(units):
            for value in unit.uses:
                if value in self.writer:
                    self.before[position].add(self.writer[value])
                holder[slot := slots[value]] = value
                users[slot].append(position)
            for value in unit.results:
                slot = slots[value]
                self.before[position].update(user for user in users[slot] if user != position)
                if slot in holder:
                    self.overwriter[holder[slot]] = position
                holder[slot], users[slot], self.writer[value] = value, [position], position


def _is_barrier(op: Op) -> bool:
    return not op.is_orderable or op.is_pinned or bool(op.callee or op.call)


def _is_fenced(unit: Unit) -> bool:
    if isinstance(unit, Region) or is_warp_wide(unit.instruction):
        return True
    return unit.instruction.form.space not in (None, "constant")


def crossings(fences: Sequence[bool], held: Sequence[bool]) -> Iterator[tuple[int, int]]:
    """The pairs that keep each held position on its side of every fence."""
    fence: list[int] = []  # the last one, if any
    since: list[int] = []
    for position, is_fence in enumerate(fences):
        if is_fence:
            yield from ((earlier, position) for earlier in since or fence)
            fence, since = [position], []
        elif held[position]:
            yield from ((earlier, position) for earlier in fence)
            since.append(position)


def memory_order(code: Sequence[Instruction]) -> Iterator[tuple[int, int]]:
    """A binary has no `restrict`, so any two accesses to one space may alias.

    Shared accesses all keep their order, since a volatile one looks like any other.
    """
    last_store: dict[str, int] = {}
    loads: dict[str, list[int]] = defaultdict(list)
    for position, op in enumerate(code):
        # A .CONSTANT load may rise above a store. It may not sink below one, which could be the
        # write of a kernel that updates its input in place.
        rises = op.has("reads_invariant_memory")
        discards = op.has("discards_memory")
        for space in _ALIASES.get(op.form.space, (str(op.form.space),)):
            is_ordered = op.stores or discards or space == "shared"
            if space in last_store and (is_ordered or not rises):
                yield last_store[space], position
            if is_ordered:
                yield from ((load, position) for load in loads.pop(space, ()))
                last_store[space] = position
            else:
                loads[space].append(position)

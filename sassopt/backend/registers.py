"""Gives registers to the values of some blocks. Each prefers its home, so little code changes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from sassopt.backend.groups import Group, Groups, live_intervals, points_of
from sassopt.backend.ties import Tie, at_home, ties_of
from sassopt.errors import Unsupported
from sassopt.ir.liveness import LiveValues
from sassopt.ir.ssa import Block, Node, Op, Value
from sassopt.isa.operands import FILE_SIZES, STACK_POINTER, UNIFORM_FILES, Location
from sassopt.isa.usage import mask_of_registers

Assignment = dict[Value, Location]  # a value that it lacks stays at home
_RETRIES = 40
_FIRST_UNIFORM = {"UR": 4, "UP": 0}  # ptxas leaves UR0 to UR3 alone


class OutOfRegisters(Unsupported):
    def __init__(self, file: str) -> None:
        kind = "registers at this occupancy" if file == "R" else f"{file} registers"
        super().__init__(f"there are not enough {kind}")


class BrokenTies(Exception):
    """Their values interfere, so they need copies."""

    def __init__(self, ties: Sequence[Tie]) -> None:
        self.ties = ties


class Zone(NamedTuple):
    """Blocks that get their registers together. What enters or leaves them stays at home."""

    blocks: Sequence[Block]
    live_in: LiveValues
    live_out: LiveValues

    @property
    def nodes(self) -> list[Node]:
        return [node for block in self.blocks for node in block.nodes]

    def boundary(self) -> Iterator[Value]:
        inside = set(self.blocks)
        for block in self.blocks:
            if not block.predecessors or not inside.issuperset(block.predecessors):
                yield from self.live_in[block]
                yield from (
                    v for phi in block.phis for b, v in phi.inputs.items() if b not in inside
                )
            for later in (later for later in block.successors if later not in inside):
                yield from (*self.live_in[later], *(phi.inputs[block] for phi in later.phis))


def assign_registers(zone: Zone, limit: int, reserved: Set[Location]) -> Assignment:
    """Uses R0 up to, not including, R`limit`. No value moves to a `reserved` register."""
    allocator = _Allocator(zone, limit, reserved)
    order = sorted(allocator.free, key=lambda group: -group.alignment)
    for _ in range(_RETRIES):
        if not (stuck := allocator.place_all(order)):
            return allocator.assignment()
        order.remove(stuck)
        order.insert(0, stuck)
        allocator.settled.discard(stuck)
    raise OutOfRegisters(order[0].file)


def copied_values(op: Op) -> Iterator[tuple[Value, Value]]:
    """Each result that is a mere copy of a register, with its source."""
    if op.is_copy:
        yield from zip(op.results, op.uses, strict=True)
    elif op.instruction.form.name == "MOV" and op.results and "b" in op.inputs:
        yield from ((op.results[0], value) for value in op.inputs["b"] if value.home.file == "R")


def _grouped(zone: Zone, nodes: Sequence[Node]) -> Groups:
    """Ties that have no other way go first: those of results, and those that have copies."""

    def has_choice(tie: Tie) -> bool:
        if not tie.node or tie.node.is_pinned or _has_copies(tie):
            return False
        return bool(tie.base) or not tie.is_result

    groups = Groups(live_intervals(*zone))
    stack = (value for value in groups.of if value.home == STACK_POINTER)
    pinned = sorted({*zone.boundary(), *stack}, key=lambda value: value.home)
    ties = [*map(at_home, pinned), *(tie for node in nodes for tie in ties_of(node))]
    if broken := [tie for tie in sorted(ties, key=has_choice) if not groups.meet(tie)]:
        # If a copy has not helped, another value stays in that register for too long.
        wanted = {tie.base for tie in broken if tie.base and _has_copies(tie)}
        rivals = [tie for tie in ties if tie.base in wanted and tie.node and not tie.node.is_pinned]
        raise BrokenTies(broken + rivals)
    return groups


def _has_copies(tie: Tie) -> bool:
    def is_copy(node: Node | None) -> bool:
        return isinstance(node, Op) and node.is_copy

    return all(
        is_copy(value.definition) or (value.users and all(map(is_copy, value.users)))
        for value in tie.values
    )


class _Allocator:
    """Each register has a byte for each program point, which is set where it is taken."""

    def __init__(self, zone: Zone, limit: int, reserved: Set[Location]) -> None:
        nodes, self.limit, self.reserved = zone.nodes, limit, reserved
        self.points = list(points_of(zone.blocks))
        self.groups = groups = _grouped(zone, nodes).of
        touched = dict.fromkeys(groups[v] for node in nodes for v in (*node.uses, *node.results))
        self.fixed = {group for group in groups.values() if group.is_fixed}
        self.free = [group for group in touched if not group.is_fixed]
        ops = [node for node in nodes if isinstance(node, Op)]
        # Those of ops that keep their control words get the first claim to their homes.
        old = (op for op in ops if op.index is not None)
        self.settled = {groups[value] for op in old for value in (*op.uses, *op.results)}
        self.copies: dict[Group, list[tuple[Value, Value]]] = defaultdict(list)
        for result, source in (pair for op in ops for pair in copied_values(op)):
            self.copies[groups[result]].append((result, source))
            self.copies[groups[source]].append((source, result))
        self.taken: dict[tuple[str, int], bytearray] = {}
        self.bases: dict[Group, int] = {}

    def place_all(self, order: Sequence[Group]) -> Group | None:
        """Returns the first group that finds no room."""
        self.taken, self.bases = {}, {}
        for group in self.fixed:
            self._take(group, 0)
        for group in (group for group in order if group in self.settled):
            if self._fits(group, base := _home(group)):
                self._take(group, base)
        for group in (group for group in order if group not in self.bases):
            found = next((base for base in self._choices(group) if self._fits(group, base)), None)
            if found is None:
                return group
            self._take(group, found)
        return None

    def assignment(self) -> Assignment:
        return {
            value: Location(group.file, self.bases[group] + group.offsets[value])
            for value, group in self.groups.items()
        }

    def _choices(self, group: Group) -> Iterator[int]:
        """Bases that would make a copy vanish, then home, then the lowest registers."""
        for own, other in self.copies[group]:
            if (base := self.bases.get(theirs := self.groups[other])) is not None:
                yield base + theirs.offsets[other] - group.offsets[own]
        yield _home(group)
        lowest = min(group.intervals)
        yield from range(
            _FIRST_UNIFORM.get(group.file, 0) - lowest, FILE_SIZES[group.file] - lowest
        )

    def _fits(self, group: Group, base: int) -> bool:
        if base % group.alignment != group.phase:
            return False
        end = self.limit if group.file == "R" else FILE_SIZES[group.file]
        for offset, intervals in group.intervals.items():
            if not 0 <= base + offset < end:
                return False
            taken = self._points(place := (group.file, base + offset))
            if any(taken.find(1, start, stop) >= 0 for start, stop in intervals):
                return False
            if _is_alone(group, base) and (place in self.reserved or any(taken)):
                return False
            if group.file == "R" and place in self.reserved:
                return False
        return True

    def _take(self, group: Group, base: int) -> None:
        self.bases[group] = base
        for offset, intervals in group.intervals.items():
            taken = self._points((group.file, base + offset))
            for start, stop in [(0, len(taken))] if _is_alone(group, base) else intervals:
                taken[start:stop] = b"\1" * (stop - start)

    def _points(self, place: tuple[str, int]) -> bytearray:
        """A subroutine may take only the registers that its callers expect to lose."""
        if place not in self.taken:
            location = Location(*place)
            mask = mask_of_registers([location]) * (location != STACK_POINTER)
            self.taken[place] = bytearray().join(
                (b"\0" if mask & block.spare else b"\1") * (stop - start)
                for block, (start, stop) in self.points
            )
        return self.taken[place]


def _home(group: Group) -> int:
    value, offset = next(iter(group.offsets.items()))
    return value.home.number - offset


def _is_alone(group: Group, base: int) -> bool:
    """Lanes that have diverged share the uniform files, so there a lifetime says too little."""
    return group.file in UNIFORM_FILES and not group.is_fixed and base != _home(group)

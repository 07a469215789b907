"""The chains of ops and regions that AZP may reorder, and the dependences within each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property

from sassopt.ir.body import Body
from sassopt.ir.cost import is_load, op_cost
from sassopt.ir.dependences import Dependences, Slots
from sassopt.ir.regions import Region, Unit, find_chains, ops_of
from sassopt.ir.ssa import Node, Op, Value, block_of, new_copy
from sassopt.ir.structure import Loop, Structure
from sassopt.isa.forms import union
from sassopt.isa.formulas import is_reduction
from sassopt.isa.operands import Location
from sassopt.isa.usage import bits_of
from sassopt.passes.statistics import Statistics

# Reachability takes a bit for each pair of units, so a longer chain is cut into several.
MAX_UNITS = 2000
_ATOMIC_CYCLES = 32  # a guess, since it depends on how many lanes meet at one address

members = bits_of.__wrapped__  # sets of units are too many and too large to remember


def chains_of(
    body: Body, statistics: Statistics, fallbacks: Set[int] = frozenset()
) -> Iterator["Chain"]:
    """Each comes before those within its regions."""
    for units in [
        list(_with_free_loads(body, found, statistics)) for found in find_chains(body, fallbacks)
    ]:
        for start in range(0, len(units), MAX_UNITS):
            yield Chain(body, units[start : start + MAX_UNITS], statistics)


def _with_free_loads(body: Body, units: Sequence[Unit], statistics: Statistics) -> Iterator[Unit]:
    """Puts a copy behind each load of zeros that could not rise above a region without one.

    A region keeps its registers, and so does a value that a region or another chain reads.
    """
    ops, overwritten = {unit for unit in units if isinstance(unit, Op)}, set[Location]()
    for unit in units:
        yield unit
        if isinstance(unit, Region):
            overwritten.update(value.home for value in (*unit.uses, *unit.results))
        elif is_load(unit.instruction) and not unit.instruction.is_guarded:
            is_stuck = any(value.home in overwritten for value in unit.results)
            is_held = any(not value.users.keys() <= ops for value in unit.results)
            if is_stuck and is_held and statistics.has_zeros(unit.instruction):
                names = {value: Value(value.home) for value in unit.results}
                body.rewrite(unit, unit.renamed(names))
                copy, block = new_copy(body.target, names, unit.instruction.origin), block_of(unit)
                body.insert(block, [copy], next(iter(block.ops[block.ops.index(unit) + 1 :]), None))
                yield copy


class Chain:
    """A set of its units is an integer, with a bit for each position."""

    def __init__(self, body: Body, units: Sequence[Unit], statistics: Statistics) -> None:
        self.body, self.units, self.statistics = body, units, statistics
        self.frequency = min(statistics.runs(ops_of(unit)[0].instruction) for unit in units)
        # Those of its own ops, without the ones in its regions.
        self.addresses = frozenset(op.instruction.origin for op in units if isinstance(op, Op))

    @cached_property
    def position_of(self) -> Mapping[Node, int]:
        return {node: position for position, u in enumerate(self.units) for node in nodes_of(u)}

    @cached_property
    def users(self) -> Mapping[Value, Sequence[int]]:
        found = defaultdict(list)
        for position, unit in enumerate(self.units):
            for value in dict.fromkeys(unit.uses):
                found[value].append(position)
        return dict(found)

    @cached_property
    def writer(self) -> Mapping[Value, int]:
        return {value: position for position, u in enumerate(self.units) for value in u.results}

    @cached_property
    def stores(self) -> Sequence[Unit]:
        return [unit for unit in self.units if any(op.instruction.stores for op in ops_of(unit))]

    @cached_property
    def dependences(self) -> Dependences:
        inside = self.position_of.keys()
        leaving = (value for value in self.writer if not value.users.keys() <= inside)
        entering = (value for value in self.users if value not in self.writer)
        return Dependences(self.units, Slots(self.units, [*leaving, *entering]))

    @cached_property
    def costs(self) -> Mapping[Op, float]:
        """Of each op as it is now, for one run of the chain."""
        return {op: self.cost(op) for unit in self.units for op in ops_of(unit)}

    def cost(self, op: Op) -> float:
        code = [op.instruction, *(op.callee.code if op.callee else ())]
        is_inner = op is not self.units[self.position_of[op]]
        share = self.statistics.runs(op.instruction) / self.frequency if is_inner else 1
        own = sum(op_cost(part, self.body.target) for part in code)
        return share * (own + _ATOMIC_CYCLES * is_reduction(op.instruction))

    @cached_property
    def has_padding(self) -> bool:
        return any(op.instruction.form.name == "NOP" for op in self.costs)

    @cached_property
    def has_uniform_region(self) -> bool:
        """Whether a region writes a uniform register, so that it dies only if it is skipped."""
        ops = (op for unit in self.units if isinstance(unit, Region) for op in unit.ops)
        return any(value.home.file in ("UR", "UP") for op in ops for value in op.results)

    @cached_property
    def outer_loop(self) -> Loop | None:
        """The outermost one around it, in the kernel."""
        first = self.units[0]
        block = first.first if isinstance(first, Region) else block_of(first)
        loops = Structure(self.body.entries[0]).loops if block.in_loop else ()
        return next((loop for loop in reversed(loops) if block in loop.blocks), None)

    @cached_property
    def steering(self) -> Set[Op]:
        """The branches and convergence barriers that go only with their whole region.

        The validator pairs loops with their copies, and stores with the branches before them.
        """
        regions = (unit for unit in self.units if isinstance(unit, Region))
        return {op for region in regions for op in _steering(region)}

    def with_ancestors(self, units: int) -> int:
        return units | union(self._ancestors[position] for position in members(units))

    def with_descendants(self, units: int) -> int:
        return units | union(self._descendants[position] for position in members(units))

    @cached_property
    def _ancestors(self) -> list[int]:
        found: list[int] = []
        for before in self.dependences.before:
            found.append(union(found[position] | 1 << position for position in before))
        return found

    @cached_property
    def _descendants(self) -> list[int]:
        found = [0] * len(self.units)
        for position, before in reversed(list(enumerate(self.dependences.before))):
            for earlier in before:
                found[earlier] |= found[position] | 1 << position
        return found


def _steering(region: Region) -> Set[Op]:
    ops, starts = region.ops, dict[object, int]()
    found = {op for op in ops if not op.is_orderable} if region.is_fence else set()
    for end, op in enumerate(ops):
        barrier = op.instruction.operands.get("barrier")
        if op.instruction.has("sets_convergence_barrier"):
            starts.setdefault(barrier, end)
        elif op.instruction.form.mnemonic == "BSYNC" and barrier in starts:
            inside = ops[starts.pop(barrier) : end + 1]
            stores = (one.instruction for one in inside if one.instruction.stores)
            if all(map(is_reduction, stores)) and region.loop_control.isdisjoint(inside):
                found.difference_update(inside)
    return found | region.loop_control


def as_set(positions: Iterable[int]) -> int:
    return sum(1 << position for position in set(positions))


def nodes_of(unit: Unit) -> Sequence[Node]:
    return unit.nodes if isinstance(unit, Region) else [unit]

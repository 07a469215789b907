"""Regions: the chains of units, inside the config's ranges, that AZP may reorder.

Each is lifted to SSA on its own. A nest becomes one op, which hides its control flow.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sassopt.ir.cost import op_cost
from sassopt.ir.dependences import Dependences
from sassopt.ir.flow import Flow
from sassopt.ir.groups import Groups
from sassopt.ir.lift import Registers, lift_op
from sassopt.ir.liveness import Liveness, registers_in
from sassopt.ir.nests import Chain, Nest, Nests, span_of
from sassopt.ir.ssa import Op, Value
from sassopt.isa.instruction import Instruction
from sassopt.isa.targets import Target
from sassopt.isa.usage import mask_of_registers
from sassopt.passes.azp.interior import Interior, is_essential
from sassopt.passes.azp.statistics import Statistics

# Reachability takes a bit for each pair of ops, so a longer chain is cut into several regions.
MAX_OPS = 2000


@dataclass(frozen=True)
class Subject:
    """A function as it stands at the start of a round."""

    flow: Flow
    target: Target
    addresses: Container[int | None]  # of the input's instructions that may change
    statistics: Statistics
    original: Sequence[Instruction]

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.flow)

    @cached_property
    def nests(self) -> Nests:
        allowed = {i for i, op in enumerate(self.flow.code) if op.origin in self.addresses}
        return Nests(self.liveness, allowed)

    def frequency(self, index: int) -> int:
        origin = self.flow.code[index].origin
        return 0 if origin is None else self.statistics.frequencies[origin]

    def cost(self, index: int, op: Instruction) -> float:
        """Of all runs of an instruction in this place, with the subroutine that it may call."""
        code = [op]
        if self.liveness.is_call(index):
            callee = self.liveness.routine(self.flow.targets[index])
            code += [self.flow.code[inner] for span in callee for inner in span]
        return self.frequency(index) * sum(op_cost(part, self.target) for part in code)

    def regions(self) -> Iterator["Region"]:
        """Each comes before those within its nests."""
        for chain in self.nests.chains():
            start = 0
            for stop in range(1, len(chain) + 1):
                if stop == len(chain) or (stop - start >= MAX_OPS and _may_cut(chain, stop)):
                    yield Region(self, chain[start:stop])
                    start = stop


def _may_cut(chain: Chain, position: int) -> bool:
    """Not behind a header whose nest is still to come."""
    nest = next((unit for unit in chain[position:] if isinstance(unit, Nest)), None)
    return not nest or nest.indices[0] >= span_of(chain[position - 1 : position]).stop


class Region:
    """A set of its ops is an integer, with a bit for each position."""

    def __init__(self, subject: Subject, units: Chain) -> None:
        self.subject, self.units, self.span = subject, units, span_of(units)
        self.start = subject.flow.code[self.span.start].origin or 0
        self.frequency = min(subject.frequency(span_of([unit]).start) for unit in units)
        own = (subject.flow.code[unit] for unit in units if isinstance(unit, int))
        self.addresses = frozenset(op.origin for op in own)  # but for those in its nests

    @cached_property
    def interiors(self) -> Mapping[int, Interior]:
        nests = ((p, unit) for p, unit in enumerate(self.units) if isinstance(unit, Nest))
        return {position: Interior(self.subject.nests, nest) for position, nest in nests}

    @property
    def ops(self) -> Sequence[Op]:
        return self._lifted[0]

    @property
    def live_out(self) -> frozenset[Value]:
        return self._lifted[1]

    @cached_property
    def _lifted(self) -> tuple[list[Op], frozenset[Value]]:
        liveness, registers, ops = self.subject.liveness, Registers(), []
        for position, unit in enumerate(self.units):
            if isinstance(unit, Nest):
                ops.append(self.interiors[position].lift(registers))
                continue
            op = lift_op(self.subject.flow.code[unit], registers)
            if op.previous and not liveness.before(unit) & mask_of_registers(
                v.home for v in op.previous
            ):
                op = op if is_essential(op.instruction) else replace(op, previous=())
            ops.append(op)
        live = registers_in(liveness.before(self.span.stop))
        return ops, frozenset(registers[location] for location in live)

    @cached_property
    def users(self) -> Mapping[Value, Sequence[int]]:
        found = defaultdict(list)
        for position, op in enumerate(self.ops):
            for value in dict.fromkeys(op.uses):
                found[value].append(position)
        return dict(found)

    @cached_property
    def writer(self) -> Mapping[Value, int]:
        return {value: position for position, op in enumerate(self.ops) for value in op.results}

    @cached_property
    def stores(self) -> Sequence[int]:
        return [p for p, op in enumerate(self.ops) if any(part.stores for part in op.code)]

    @cached_property
    def dependences(self) -> Dependences:
        edges = self.live_out | (self.users.keys() - self.writer.keys())
        return Dependences(self.ops, Groups(self.ops, (), pinned=edges))

    @cached_property
    def costs(self) -> Sequence[float]:
        """Of each op, for one run of the region."""
        return [
            self.nest_cost(self.interiors[p].code)
            if op.body
            else op_cost(op.instruction, self.subject.target)
            for p, op in enumerate(self.ops)
        ]

    def nest_cost(self, code: Mapping[int, Instruction]) -> float:
        return sum(self.subject.cost(index, op) for index, op in code.items()) / self.frequency

    def with_ancestors(self, ops: int) -> int:
        return _closed(ops, self._ancestors)

    def with_descendants(self, ops: int) -> int:
        return _closed(ops, self._descendants)

    @cached_property
    def _ancestors(self) -> list[int]:
        found: list[int] = []
        for before in self.dependences.before:
            ancestors = 0
            for position in before:
                ancestors |= found[position] | 1 << position
            found.append(ancestors)
        return found

    @cached_property
    def _descendants(self) -> list[int]:
        found = [0] * len(self.ops)
        for position, before in reversed(list(enumerate(self.dependences.before))):
            for earlier in before:
                found[earlier] |= found[position] | 1 << position
        return found


def _closed(ops: int, relatives: Sequence[int]) -> int:
    for position in members(ops):
        ops |= relatives[position]
    return ops


def as_set(positions: Iterable[int]) -> int:
    return sum(1 << position for position in set(positions))


def members(ops: int) -> list[int]:
    found = []
    while ops:
        found.append(ops.bit_length() - 1)
        ops ^= 1 << found[-1]
    return found[::-1]

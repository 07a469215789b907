"""Physical code to SSA. A join gets a phi for each live register whose values there differ."""

from collections.abc import Collection, Mapping, Sequence

from sassopt.ir.dominators import DepthFirst
from sassopt.ir.flow import Flow
from sassopt.ir.ssa import ENTRY, Block, Graph, Op, Phi, Value
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import Location
from sassopt.isa.targets import Target
from sassopt.isa.usage import Usage, registers_in

Neighbours = Mapping[int, Sequence[int]]


class Registers(dict[Location, Value]):
    """The value in each register. One that nothing has written holds a value with no definition."""

    def __missing__(self, location: Location) -> Value:
        value = self[location] = Value(location)
        return value


def lift(flow: Flow, target: Target) -> Graph:
    """A block's label is the index of its first instruction."""
    spans = {span.start: span for span in flow.blocks}
    successors = {label: sorted(set(flow.successors[span[-1]])) for label, span in spans.items()}
    predecessors: dict[int, list[int]] = {label: [] if label else [ENTRY] for label in spans}
    for label, later in successors.items():
        for successor in later:
            predecessors[successor].append(label)
    live_in = _live_registers(spans, successors, flow.usages(target))
    ends = {ENTRY: Registers({home: Value(home) for home in registers_in(live_in[0])})}
    code, addresses = flow.code, flow.code_addresses
    joined: dict[int, list[Value]] = {}
    ops = {}
    for label in _visiting_order(successors):
        sources = [ends.get(source) for source in predecessors[label]]
        registers, joined[label] = _entering(sources, live_in[label])
        ops[label] = [lift_op(code[i], registers, addresses.get(i)) for i in spans[label]]
        ends[label] = registers
    phis = {
        label: [Phi(v, {p: ends[p][v.home] for p in predecessors[label]}) for v in values]
        for label, values in joined.items()
    }
    blocks = [Block(label, ops[label], successors[label], phis[label]) for label in spans]
    return Graph(target, _without_trivial_phis(blocks))


def _entering(sources: Sequence[Registers | None], live: int) -> tuple[Registers, list[Value]]:
    """The values at the start of a block, and those that need phis. None is a later block."""
    known = [source for source in sources if source is not None]
    registers = Registers(known[0] if known else {})
    if len(sources) < 2:
        return registers, []
    homes: Collection[Location] = registers_in(live)
    if len(known) == len(sources):
        homes = {at for other in known[1:] for at in homes if other[at] is not registers[at]}
    joined = {home: Value(home) for home in sorted(homes)}
    registers.update(joined)
    return registers, list(joined.values())


def lift_op(instruction: Instruction, registers: Registers, target: int | None = None) -> Op:
    inputs, outputs, read = {}, {}, registers.__getitem__
    for name in instruction.variant.sources:
        if homes := instruction.locations(name):
            inputs[name] = tuple(map(read, homes))
    previous: tuple[Value, ...] = ()
    for name in instruction.variant.results:
        if homes := instruction.locations(name):
            outputs[name] = tuple(map(Value, homes))
            if instruction.is_guarded or instruction.merges:
                previous += tuple(map(read, homes))
    op = Op(instruction, inputs, outputs, previous, target)
    for value in op.results:
        registers[value.home] = value
    return op


def _live_registers(
    spans: Mapping[int, range], successors: Neighbours, usages: Sequence[Usage]
) -> dict[int, int]:
    """A mask for the start of each block."""
    effects = {label: _effect(usages[span.start : span.stop]) for label, span in spans.items()}
    live_in = {label: read for label, (read, _) in effects.items()}
    changed = True
    while changed:
        changed = False
        for label, (_, replaced) in reversed(effects.items()):
            for successor in successors[label]:
                if passing := live_in[successor] & ~replaced & ~live_in[label]:
                    live_in[label] |= passing
                    changed = True
    return live_in


def _effect(usages: Sequence[Usage]) -> tuple[int, int]:
    """The registers whose old content a block needs, and those that it writes."""
    read = replaced = 0
    for usage in usages:
        read |= (usage.reads | usage.writes if usage.keeps_old else usage.reads) & ~replaced
        replaced |= usage.writes
    return read, replaced


def _visiting_order(successors: Neighbours) -> list[int]:
    """Every block, each after its predecessors but for those that close a loop."""
    walk = DepthFirst(successors, 0)
    return walk.postorder[::-1] + [label for label in successors if label not in walk.number]


def _without_trivial_phis(blocks: Sequence[Block]) -> list[Block]:
    """Drops each phi that merges only one value, with itself at most."""
    same: dict[Value, Value] = {}

    def resolve(value: Value) -> Value:
        while value in same:
            value = same[value]
        return value

    changed = True
    while changed:
        changed = False
        for phi in (phi for block in blocks for phi in block.phis if phi.result not in same):
            sources = {resolve(value) for value in phi.inputs.values()} - {phi.result}
            if len(sources) == 1:
                same[phi.result], changed = sources.pop(), True
    names = {value: resolve(value) for value in list(same)}
    return [
        Block(
            block.label,
            [op if names.keys().isdisjoint(op.uses) else op.renamed(names) for op in block.ops],
            block.successors,
            [
                Phi(phi.result, {label: resolve(value) for label, value in phi.inputs.items()})
                for phi in block.phis
                if phi.result not in names
            ],
        )
        for block in blocks
    ]

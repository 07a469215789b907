"""Physical code to SSA. Each join gets a phi for each live register, and trivial ones go again."""

from collections.abc import Iterator, Mapping, Sequence

from sassopt.ir.flow import Flow
from sassopt.ir.ssa import ENTRY, Block, Graph, Op, Phi, Value
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import Location
from sassopt.isa.targets import Target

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
    live_in = _live_registers(flow, successors)
    ends = {ENTRY: Registers()}
    joined: dict[int, list[Value]] = {}
    ops = {}
    for label in _visiting_order(successors):
        live, sources = sorted(live_in[label]), predecessors[label]
        if len(sources) == 1:
            registers = Registers({location: ends[sources[0]][location] for location in live})
        else:
            joined[label] = [Value(location) for location in live] if sources else []
            registers = Registers({value.home: value for value in joined[label]})
        ops[label] = [
            lift_op(flow.code[index], registers, flow.code_addresses.get(index))
            for index in spans[label]
        ]
        ends[label] = registers
    phis = {
        label: [Phi(v, {p: ends[p][v.home] for p in predecessors[label]}) for v in values]
        for label, values in joined.items()
    }
    blocks = [Block(label, ops[label], successors[label], phis.get(label, ())) for label in spans]
    return Graph(target, _without_trivial_phis(blocks))


def lift_op(instruction: Instruction, registers: Registers, target: int | None = None) -> Op:
    operands = {name: instruction.locations(name) for name in instruction.operands}
    reads, writes = (
        {a.operand: None for a in side} for side in (instruction.reads, instruction.writes)
    )
    inputs = {name: tuple(registers[location] for location in operands[name]) for name in reads}
    outputs = {name: tuple(map(Value, operands[name])) for name in writes}
    kept = instruction.writes if instruction.is_guarded or instruction.merges else ()
    previous = tuple(registers[access.location] for access in kept)
    op = Op(instruction, inputs, outputs, previous, target)
    registers.update((value.home, value) for value in op.results)
    return op


def _live_registers(flow: Flow, successors: Neighbours) -> dict[int, set[Location]]:
    effects = {span.start: _effect(flow.code[span.start : span.stop]) for span in flow.blocks}
    live_in = {label: set(read) for label, (read, _) in effects.items()}
    changed = True
    while changed:
        changed = False
        for label, (_, replaced) in reversed(effects.items()):
            passing = (
                set().union(*(live_in[successor] for successor in successors[label])) - replaced
            )
            changed |= not passing <= live_in[label]
            live_in[label] |= passing
    return live_in


def _effect(code: Sequence[Instruction]) -> tuple[set[Location], set[Location]]:
    """The registers whose old content a block needs, and those that it writes."""
    read: set[Location] = set()
    replaced: set[Location] = set()
    for op in code:
        needed = op.reads + op.writes if op.is_guarded or op.merges else op.reads
        read.update(access.location for access in needed if access.location not in replaced)
        replaced.update(access.location for access in op.writes)
    return read, replaced


def _visiting_order(successors: Neighbours) -> Iterator[int]:
    """Every block, each reachable one after at least one of its predecessors."""
    seen, work = {0}, [0]
    while work:
        label = work.pop()
        yield label
        work += [successor for successor in successors[label] if successor not in seen]
        seen.update(successors[label])
    yield from (label for label in successors if label not in seen)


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
            [op.renamed(names) for op in block.ops],
            block.successors,
            [
                Phi(phi.result, {label: resolve(value) for label, value in phi.inputs.items()})
                for phi in block.phis
                if phi.result not in names
            ],
        )
        for block in blocks
    ]

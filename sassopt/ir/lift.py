"""Physical code to SSA. A join gets a phi for each live register whose values there differ."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise

from sassopt.errors import Unsupported
from sassopt.ir.body import Body, link
from sassopt.ir.dominators import DepthFirst
from sassopt.ir.flow import Flow
from sassopt.ir.loops import Loops
from sassopt.ir.register_liveness import RegisterLiveness
from sassopt.ir.ssa import Block, Callee, Node, Op, Operands, Phi, Value, block_of
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import Location
from sassopt.isa.targets import Target
from sassopt.isa.usage import UNIFORM_MASK, mask_of_registers, registers_in

_ROOT = -1  # stands before every entry
_UNKNOWN = Callee((), is_pure=False)


class _Registers(dict[Location, Value]):
    """The value in each register. One that nothing has written holds a value with no definition."""

    def __init__(self, values: Mapping[Location, Value], unwritten: Callable[[Location], Value]):
        super().__init__(values)
        self.unwritten = unwritten

    def __missing__(self, location: Location) -> Value:
        value = self[location] = self.unwritten(location)
        return value

    def read(self, mask: int) -> Operands:
        return {location: (self[location],) for location in registers_in(mask)}


def lift(
    flow: Flow,
    target: Target,
    is_pinned: Callable[[Instruction], bool] = lambda _: False,
    named: Mapping[int, Collection[Location]] = {},
) -> Body:
    """`named` has the instructions that the cubin's attributes describe, by their input address.

    There the listed registers stay as they are. If none are listed, all that are live do.
    """
    return _Lifter(RegisterLiveness(flow, target), target, is_pinned, named).body()


class _Lifter:
    """A block is named by the index of its first instruction."""

    def __init__(
        self,
        liveness: RegisterLiveness,
        target: Target,
        is_pinned: Callable[[Instruction], bool],
        named: Mapping[int, Collection[Location]],
    ) -> None:
        self.target, self.is_pinned, self.named = target, is_pinned, named
        self.liveness, self.flow = liveness, (flow := liveness.flow)
        callees = {at for call in liveness.calls for at in flow.successors[call] if at != call + 1}
        callees |= {flow.targets[i] for i in liveness.calls if flow.code[i].form.flow == "call"}
        self.edges = {_ROOT: sorted({0, *callees})}
        self.edges |= {at: [s for s in liveness.successors(at) if s >= 0] for at in liveness.spans}
        loops = Loops(self.edges, _ROOT)
        self.blocks = {at: Block(at * WORD_BYTES, at in loops.innermost) for at in liveness.spans}
        for start, block in self.blocks.items():
            _connect(block, [self.blocks[later] for later in dict.fromkeys(self.edges[start])])
        self.entries = {start: self._entry(start) for start in self.edges[_ROOT]}
        self.ends: dict[Block, _Registers] = {}
        self._callee = cache(self._subroutine)

    def _entry(self, start: int) -> Block:
        """A routine that begins with a loop gets an empty block in front."""
        block = entry = self.blocks[start]
        if (
            start
            and start in self.flow.successors[start - 1]
            and start - 1 not in self.liveness.calls
        ):
            raise Unsupported(f"control falls into the subroutine at {block.address:#06x}")
        if block.predecessors:
            _connect(entry := Block(block.address), [block])
        for member in self.liveness.routine(start) if start else ():
            self.blocks[member].spare &= self.liveness.summary(start).writes
        entry.spare = block.spare
        return entry

    def body(self) -> Body:
        layout: list[Block] = []
        for start, block in self.blocks.items():
            layout += dict.fromkeys([self.entries.get(start, block), block])
        for first, second in pairwise(layout):
            first.following, second.preceding = second, first
        for entry in self.entries.values():
            self.ends[entry] = _Registers({}, cache(Value))
        walk = DepthFirst(self.edges, _ROOT)
        for start in *walk.postorder[-2::-1], *(s for s in self.blocks if s not in walk.number):
            self._lift_block(start)
        body = Body(self.target, self.flow.code, list(self.entries.values()))
        self._link_returns(body.ops)
        self._fill_phis(body, [phi for block in layout for phi in block.phi_slots])
        return body

    def _lift_block(self, start: int) -> None:
        block = self.blocks[start]
        sources = [self.ends.get(source) for source in block.predecessors or [block]]
        registers, joined = _entering(sources, self.liveness.before[start])
        block.phi_slots = [_placed(Phi(value, {}), block) for value in joined]
        block.op_slots = [self._op(i, registers, block) for i in self.liveness.spans[start]]
        self.ends[block] = registers

    def _op(self, index: int, registers: _Registers, block: Block) -> Op:
        instruction, read = self.flow.code[index], registers.__getitem__
        inputs: dict[str | Location, tuple[Value, ...]] = {}
        outputs: dict[str | Location, tuple[Value, ...]] = {}
        for name in instruction.variant.sources:
            if homes := instruction.locations(name):
                inputs[name] = tuple(map(read, homes))
        for name in instruction.variant.results:
            if homes := instruction.locations(name):
                outputs[name] = tuple(map(Value, homes))
        op = Op(instruction, inputs, outputs, index=index, is_pinned=self.is_pinned(instruction))
        if outputs and (instruction.is_guarded or instruction.merges):
            op.previous = self._previous(op, index, registers, block)
        if instruction.form.flow or index in self.flow.code_addresses:
            self._add_control(op, index, registers, block)
        if instruction.origin is not None and instruction.origin in self.named:
            kept = mask_of_registers(self.named[instruction.origin]) or self.liveness.before[index]
            op.inputs, op.is_pinned = {**op.inputs, **registers.read(kept)}, True
        op.__post_init__()
        op.block = block
        link(op)
        for value in op.results:
            registers[value.home] = value
        return op

    def _previous(
        self, op: Op, index: int, registers: _Registers, block: Block
    ) -> tuple[Value, ...]:
        """None where the old content is stale. An initial value that was set for it stays."""
        homes = [value.home for value in op.results]
        unread = (old.definition for old in map(registers.get, homes) if old and not old.users)
        is_set_for_it = any(writer and writer.block is block for writer in unread) and all(
            (old := registers.get(home)) and old.definition and old.definition.block is block
            for home in homes
        )
        is_live = self.liveness.passing[index] or op.instruction.merges
        is_shared = any(value.is_shared for value in op.results)
        return tuple(registers[h] for h in homes) if is_live or is_set_for_it or is_shared else ()

    def _add_control(self, op: Op, index: int, registers: _Registers, block: Block) -> None:
        flow, before, kind = self.flow, self.liveness.before, op.instruction.form.flow
        if index in self.liveness.calls:
            reads, writes, replaces, _ = self.liveness.effect(index)
            op.inputs = {
                **op.inputs,
                **registers.read(reads | before[index + 1] & writes & ~replaces),
            }
            op.outputs = {location: (Value(location),) for location in registers_in(writes)}
            op.callee = self._callee(flow.targets[index]) if kind == "call" else _UNKNOWN
            op.targets = (self.entries[flow.targets[index]],) if kind == "call" else ()
        elif kind == "return":
            op.inputs = {**op.inputs, **registers.read(before[index] & block.spare)}
        elif kind == "switch":
            op.targets = block.successors
        elif index in flow.code_addresses:
            op.targets = (self.blocks[flow.code_addresses[index]],)

    def _link_returns(self, ops: Sequence[Op]) -> None:
        for index, named in self.flow.address_moves.items():
            if ops[named - 1].callee and ops[named - 1].targets:
                ops[index].targets, ops[index].call = (), ops[named - 1]

    def _subroutine(self, entry: int) -> Callee:
        spans = map(self.liveness.spans.__getitem__, self.liveness.routine(entry))
        indices = [index for span in spans for index in span]
        is_pure = not self.liveness.summary(entry).writes & UNIFORM_MASK  # as under recursion
        code = [self.flow.code[index] for index in indices]
        return Callee(code, is_pure and all(map(self._only_computes, indices)))

    def _only_computes(self, index: int) -> bool:
        op = self.flow.code[index]
        if index in self.liveness.calls:
            return op.form.flow == "call" and self._callee(self.flow.targets[index]).is_pure
        if op.has_side_effects and op.form.flow != "return" and op.form.name != "NOP":
            return op.only_steers and self.flow.targets.get(index, index + 1) > index
        return op.form.space in (None, "constant")

    def _fill_phis(self, body: Body, phis: Sequence[Phi]) -> None:
        for phi in phis:
            sources = block_of(phi).predecessors
            body.update(phi, inputs={block: self.ends[block][phi.result.home] for block in sources})
        remove_trivial_phis(body, phis)


def remove_trivial_phis(
    body: Body, phis: Iterable[Phi], may_change: Callable[[Node], bool] = lambda _: True
) -> None:
    """Drops each that merges only one value, with itself at most."""
    work = list(phis)
    while work:
        phi = work.pop()
        sources, users = set(phi.uses) - {phi.result}, list(phi.result.users)
        if phi.block and len(sources) == 1 and all(map(may_change, [phi, *users])):
            body.delete(phi)
            body.rename((user for user in users if user is not phi), {phi.result: sources.pop()})
            work += (user for user in users if isinstance(user, Phi))


def _connect(block: Block, successors: Sequence[Block]) -> None:
    block.successors = tuple(successors)
    for successor in successors:
        successor.predecessors += (block,)


def _placed(phi: Phi, block: Block) -> Phi:
    phi.block, phi.result.definition = block, phi
    return phi


def _entering(sources: Sequence[_Registers | None], live: int) -> tuple[_Registers, list[Value]]:
    """The values at the start of a block, and those that need phis. None is a later block."""
    known = [source for source in sources if source is not None]
    registers = _Registers(known[0], known[0].unwritten) if known else _Registers({}, cache(Value))
    if len(sources) < 2:
        return registers, []
    homes = registers_in(live)
    if len(known) == len(sources):
        homes = [at for at in homes if any(other[at] is not registers[at] for other in known[1:])]
    joined = {home: Value(home) for home in homes}
    registers.update(joined)
    return registers, list(joined.values())

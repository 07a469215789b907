"""SSA over machine code: one value for each write of a 32-bit register or a predicate.

Nothing here is changed once built. A pass returns a new graph that shares what it left alone, so
many plans can be tried on one input.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import Location, Register
from sassopt.isa.parser import parse_instruction
from sassopt.isa.targets import Target

ENTRY = -1  # the label that control comes from at launch


# Neither this nor Op is frozen, since that would double the time of lifting.
@dataclass(eq=False, slots=True)
class Value:
    home: Location  # the register that the input gave it; for a new value, only a first choice


Operands = Mapping[str, tuple[Value, ...]]


@dataclass(eq=False, slots=True)
class Op:
    """An instruction whose registers are values. A wide operand is a tuple; RZ and PT have none."""

    instruction: Instruction  # gives all but the register numbers and the code address
    inputs: Operands = field(default_factory=dict)
    outputs: Operands = field(default_factory=dict)
    # What each result stays in a lane whose guard is false. The two must share a register.
    # It is empty where no such lane reads the results.
    previous: tuple[Value, ...] = ()
    target: int | None = None  # the label that a branch, or a return address, names
    # Makes it stand for a whole nest: its physical code, whose last block is the way out. Each
    # operand is then one register, and stays at home.
    body: Sequence["Block"] = ()
    is_fence: bool = False  # for a nest: no access to memory, and no other nest, may cross it
    uses: tuple[Value, ...] = field(init=False, repr=False)
    results: tuple[Value, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.uses = sum(self.inputs.values(), ()) + self.previous
        self.results = sum(self.outputs.values(), ())

    @property
    def is_wall(self) -> bool:
        return self.instruction.is_wall or self.target is not None or bool(self.body)

    @property
    def code(self) -> list[Instruction]:
        """The instructions that it stands for."""
        inner = [op.instruction for block in self.body for op in block.ops]
        return inner if self.body else [self.instruction]

    def placed(self, places: Mapping[Value, Location]) -> Instruction:
        """With its values in these registers, or else at home."""
        instruction, moved = self.instruction, {}
        for name, values in (*self.inputs.items(), *self.outputs.items()):
            operand, number = instruction.operands[name], places.get(values[0], values[0].home)[1]
            if isinstance(operand, Register) and operand.number != number:
                moved[name] = replace(operand, number=number)
        return instruction.with_operands(**moved) if moved else instruction

    def renamed(self, names: Mapping[Value, Value]) -> "Op":
        def rename(values: Sequence[Value]) -> tuple[Value, ...]:
            return tuple(map(names.get, values, values))

        inputs = {name: rename(values) for name, values in self.inputs.items()}
        outputs = {name: rename(values) for name, values in self.outputs.items()}
        previous = rename(self.previous)
        return Op(
            self.instruction, inputs, outputs, previous, self.target, self.body, self.is_fence
        )


Changes = Mapping[int, Op | None]  # by index in address order; None deletes


def new_op(target: Target, text: str, **values: Value) -> Op:
    """An op of this shape, with values for its register operands, named as in its form."""
    instruction = parse_instruction(text, target)
    fields = instruction.form.fields
    return Op(
        instruction,
        inputs={name: (value,) for name, value in values.items() if not fields[name].writes},
        outputs={name: (value,) for name, value in values.items() if fields[name].writes},
    )


@dataclass(frozen=True, eq=False)
class Phi:
    """Its result and inputs share a register, so that it needs no code."""

    result: Value
    inputs: Mapping[int, Value]  # by the label of the predecessor


@dataclass(frozen=True, eq=False)
class Block:
    label: int
    ops: Sequence[Op]
    successors: Sequence[int]
    phis: Sequence[Phi] = ()
    # Whether a pass made it, so that the backend must choose its order, registers and waits.
    rebuilt: bool = False


@dataclass(frozen=True, eq=False)
class Graph:
    target: Target
    blocks: Sequence[Block]  # in the order of their addresses

    @cached_property
    def labelled(self) -> Mapping[int, Block]:
        return {block.label: block for block in self.blocks}

    @cached_property
    def definitions(self) -> Mapping[Value, Op | Phi]:
        """What defines each value, but for those that a register holds at launch."""
        ops = {value: op for block in self.blocks for op in block.ops for value in op.results}
        return {**ops, **{phi.result: phi for block in self.blocks for phi in block.phis}}

    @cached_property
    def live_out(self) -> Mapping[int, frozenset[Value]]:
        """The values that are still needed at the end of each block."""
        live_in: dict[int, frozenset[Value]] = {block.label: frozenset() for block in self.blocks}
        live_out = dict(live_in)
        changed = True
        while changed:
            changed = False
            for block in reversed(self.blocks):
                label, later = block.label, [self.labelled[s] for s in block.successors]
                passed = (phi.inputs[label] for successor in later for phi in successor.phis)
                live_out[label] = frozenset(passed).union(*(live_in[s.label] for s in later))
                live = live_before(block.ops, live_out[label]) - {p.result for p in block.phis}
                changed |= live != live_in[label]
                live_in[label] = live
        return live_out


def live_before(ops: Sequence[Op], live_after: Iterable[Value]) -> frozenset[Value]:
    live = set(live_after)
    for op in reversed(ops):
        live.difference_update(op.results)
        live.update(op.uses)
    return frozenset(live)

"""The parts of the IR: SSA over machine code, with a value for each 32-bit register or predicate.

Once a part is in a `Body`, only that changes it, so that every edit can be undone.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from sassopt.isa.formulas import is_reduction, is_warp_wide
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import STACK_POINTER, UNIFORM_FILES, Location, Register
from sassopt.isa.parser import parse_instruction
from sassopt.isa.targets import Target
from sassopt.semantics.evaluate import OPERATIONS

ANY_REGISTER = -1  # as a mask


@dataclass(eq=False, slots=True)
class Value:
    home: Location  # the register that the input gave it, which the allocator prefers
    definition: "Node | None" = field(default=None, repr=False)  # None at a routine's entry
    users: dict["Node", None] = field(default_factory=dict, repr=False)  # an ordered set

    @property
    def is_partial(self) -> bool:
        """Whether only the lanes under some guard hold it."""
        op = self.definition
        return isinstance(op, Op) and op.instruction.is_guarded and not op.previous

    @property
    def is_shared(self) -> bool:
        """Whether the warp or the ABI owns its register, and not one lane's data flow."""
        return self.home.file in UNIFORM_FILES or self.home == STACK_POINTER


# By the operand's name. What a call reads or writes without naming it goes by its register.
Operands = Mapping[str | Location, tuple[Value, ...]]


class Callee(NamedTuple):
    code: Sequence[Instruction]  # empty if it is not known
    is_pure: bool  # it only computes each lane's own registers, and surely returns


@dataclass(eq=False, slots=True)
class Op:
    """An instruction whose registers are values. A wide operand is a tuple; RZ and PT have none."""

    instruction: Instruction  # gives all but the register numbers and the code addresses
    inputs: Operands = field(default_factory=dict)
    outputs: Operands = field(default_factory=dict)
    # What each result stays in a lane whose guard is false. Empty if no such lane reads them.
    previous: tuple[Value, ...] = ()
    targets: tuple["Block", ...] = ()  # what a branch, a switch, a BSSY or a call names
    call: "Op | None" = None  # for the MOV of a return address
    callee: Callee | None = None  # for a call
    is_copy: bool = False  # a parallel copy of its inputs, which needs no code if they coalesce
    is_pinned: bool = False  # it keeps its place and its registers
    # Its place in the lifted code. A *fresh* op has none, and gets a new control word.
    index: int | None = None
    block: "Block | None" = field(default=None, init=False, repr=False)  # None once deleted
    uses: tuple[Value, ...] = field(init=False, repr=False)
    results: tuple[Value, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.uses = sum(self.inputs.values(), ()) + self.previous
        self.results = sum(self.outputs.values(), ())

    @property
    def has_side_effects(self) -> bool:
        """Whether it does more than its operands and its memory space tell."""
        if self.callee:
            return not self.callee.is_pure
        return bool(self.targets) or (self.instruction.has_side_effects and not self.is_copy)

    @property
    def is_orderable(self) -> bool:
        """Whether arithmetic may pass it: at most it is a reduction, or needs its whole warp."""
        instruction = self.instruction
        return not self.has_side_effects or is_reduction(instruction) or is_warp_wide(instruction)

    @property
    def guard_input(self) -> Operands:
        return {"guard": self.inputs["guard"]} if "guard" in self.inputs else {}

    @property
    def guard(self) -> tuple[object, object]:
        """Equal for two ops that run under the same condition."""
        return self.inputs.get("guard"), self.instruction.operands["guard"]

    @property
    def is_branch(self) -> bool:
        """A call is none, since it comes back."""
        return bool(self.instruction.form.flow) and not self.callee

    @property
    def is_lane_local(self) -> bool:
        """Whether it only computes a function of its sources, and cannot fault."""
        is_arithmetic = (
            self.instruction.operation in OPERATIONS and not self.instruction.has_side_effects
        )
        return self.is_copy or (is_arithmetic and not self.targets and not self.call)

    def placed(self, places: Mapping[Value, Location]) -> Instruction:
        """With its values in these registers, or else at home."""
        instruction, moved = self.instruction, {}
        for name, values in (*self.inputs.items(), *self.outputs.items()):
            if isinstance(name, str) and isinstance(old := instruction.operands[name], Register):
                number = places.get(values[0], values[0].home).number
                if old.number != number:
                    moved[name] = replace(old, number=number)
        return instruction.with_operands(**moved) if moved else instruction

    def renamed(self, names: Mapping[Value, Value]) -> "Op":
        def rename(values: Sequence[Value]) -> tuple[Value, ...]:
            return tuple(map(names.get, values, values))

        inputs = {name: rename(values) for name, values in self.inputs.items()}
        outputs = {name: rename(values) for name, values in self.outputs.items()}
        return replace(self, inputs=inputs, outputs=outputs, previous=rename(self.previous))


@dataclass(eq=False, slots=True)
class Phi:
    result: Value
    inputs: Mapping["Block", Value]  # by predecessor
    block: "Block | None" = field(default=None, init=False, repr=False)
    uses: tuple[Value, ...] = field(init=False, repr=False)
    results: tuple[Value, ...] = field(init=False, repr=False)
    is_pinned = False

    def __post_init__(self) -> None:
        self.uses, self.results = tuple(self.inputs.values()), (self.result,)

    def renamed(self, names: Mapping[Value, Value]) -> "Phi":
        inputs = {block: names.get(value, value) for block, value in self.inputs.items()}
        return Phi(names.get(self.result, self.result), inputs)


Node = Op | Phi


@dataclass(eq=False, slots=True, repr=False)
class Block:
    """A node that is deleted or moved keeps its slot, so that undoing that is cheap."""

    address: int  # in the lifted code; a block that is made from another has the same
    in_loop: bool = False  # may be true of a block whose loop has gone since
    spare: int = ANY_REGISTER  # the mask of those that its routine may write
    zone: Hashable = None  # blocks whose ops have moved; each zone gets its registers anew
    phi_slots: Sequence[Phi] = ()
    op_slots: Sequence[Op] = ()
    successors: tuple["Block", ...] = ()
    predecessors: tuple["Block", ...] = ()
    # Its neighbours in the layout. A block that does not end in a jump falls into the next.
    preceding: "Block | None" = None
    following: "Block | None" = None

    @property
    def phis(self) -> list[Phi]:
        return [phi for phi in self.phi_slots if phi.block is self]

    @property
    def ops(self) -> list[Op]:
        return [op for op in self.op_slots if op.block is self]

    @property
    def nodes(self) -> list[Node]:
        return [*self.phis, *self.ops]

    @property
    def branch(self) -> Op | None:
        last = next((op for op in reversed(self.op_slots) if op.block is self), None)
        return last if last and last.is_branch else None

    def like(self) -> "Block":
        """An empty one for the same part of the function."""
        return Block(self.address, self.in_loop, self.spare, self.zone)

    def through(self, last: "Block | None") -> Iterator["Block"]:
        """The layout from here to that block, or to the end."""
        block: Block | None = self
        while block:
            yield block
            block = None if block is last else block.following


def block_of(node: Node) -> Block:
    assert node.block, "it is deleted"
    return node.block


@cache
def template(target: Target, text: str) -> Instruction:
    return parse_instruction(text, target)


def new_op(target: Target, text: str, origin: int | None = None, **values: Value) -> Op:
    """An op of this shape, with values for its register operands, named as in its form."""
    like = template(target, text)
    fields = like.form.fields
    return Op(
        Instruction.of_word(None, like.variant, like.operands, like.control, origin),
        inputs={name: (value,) for name, value in values.items() if not fields[name].writes},
        outputs={name: (value,) for name, value in values.items() if fields[name].writes},
    )


def straight_ops(
    target: Target, lines: Sequence[str], registers: dict[Location, Value], origin: int | None
) -> list[Op]:
    """For unguarded instructions in a row. `registers` has what they read, and gets the results."""
    ops = []
    for line in lines:
        like = new_op(target, line, origin).instruction
        homes = {name: own for name in like.variant.spans if (own := like.locations(name))}
        reads = (name for name in like.variant.sources if name in homes)
        inputs: Operands = {name: tuple(registers[home] for home in homes[name]) for name in reads}
        outputs: Operands = {n: tuple(map(Value, homes[n])) for n in homes if n not in inputs}
        ops.append(op := Op(like, inputs, outputs))
        registers.update((value.home, value) for value in op.results)
    return ops


def new_copy(target: Target, copies: Mapping[Value, Value], origin: int | None) -> Op:
    """Each key gets the old content of its value."""
    inputs: Operands = {f"from {n}": (value,) for n, value in enumerate(copies.values())}
    outputs: Operands = {f"to {n}": (value,) for n, value in enumerate(copies)}
    return Op(new_op(target, "NOP", origin).instruction, inputs, outputs, is_copy=True)

"""Folding and dead-code elimination inside a nest. Both work in place, so no register changes.

A loop keeps its branches and what they need, even if nothing else of it lives.
"""

from collections.abc import Callable, Mapping
from functools import cached_property

from sortedcontainers import SortedSet

from sassopt.ir.lift import Registers, lift_op
from sassopt.ir.liveness import Effect, effect_of, registers_in
from sassopt.ir.nests import Nest, Nests
from sassopt.ir.ssa import Block, Op, Value
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import STACK_POINTER, UNIFORM_FILES, Location
from sassopt.isa.usage import mask_of_registers
from sassopt.passes.folding import Folded, Known

Code = Mapping[int, Instruction]  # what is left of a nest, by index
Constants = dict[Location, int]
Fold = Callable[[Op, Known], Folded]


def is_essential(op: Instruction) -> bool:
    """Stores never die, nor do writes that the warp or the ABI owns."""
    written = (access.location for access in op.writes)
    return op.stores or any(w.file in UNIFORM_FILES or w == STACK_POINTER for w in written)


class Interior:
    def __init__(self, nests: Nests, nest: Nest) -> None:
        self.nests, self.nest, self.liveness = nests, nest, nests.liveness
        self.code: Code = {index: nests.code[index] for index in nest.indices}

    def lift(self, registers: Registers) -> Op:
        """The one op that stands for it."""
        writes = 0
        for index in self.nest.body:
            writes |= self.liveness.effect(index).writes
        live = writes & self.liveness.before(self.nest.body.stop)
        reads = self.liveness.within(self.nest.body, live, lambda i, _: self.liveness.effect(i))
        inputs = {str(register): (registers[register],) for register in registers_in(reads)}
        outputs = {str(register): (Value(register),) for register in registers_in(writes)}
        registers.update((value.home, value) for (value,) in outputs.values())
        first = self.code[self.nest.indices[0]]
        return Op(first, inputs, outputs, body=self.blocks(self.code), is_fence=self._is_fence())

    def _is_fence(self) -> bool:
        """The proof moves no access across a store's nest, nor a loop that may wait for others."""
        targets = self.nests.targets
        looped = (i for end in self.nest.body for i in range(targets.get(end, end), end))
        waits = (
            op.form.space == "shared" or op.form.name == "BSYNC"
            for op in map(self.code.get, looped)
            if op
        )
        return any(op.stores for op in self.code.values()) or any(waits)

    def blocks(self, code: Code) -> list[Block]:
        """One for each index. If any changes, all but the branches get new control words."""
        flow, is_changed = self.nests.flow, code != self.code
        blocks = []
        for index in self.nest.indices:
            ops = [Op(code[index], target=flow.code_addresses.get(index))] if index in code else []
            blocks.append(
                Block(index, ops, (), rebuilt=is_changed and not self.code[index].is_wall)
            )
        return [*blocks, Block(self.nest.body.stop, (), ())]

    def folded(self, entry: Constants, fold: Fold) -> tuple[Code, Constants]:
        """Its code when these registers are known, and those that are known after it."""
        body, code = self.nest.body, dict(self.code)
        entering, work = {body.start: entry}, SortedSet([body.start])
        while work:
            if (index := work.pop(0)) == body.stop:
                continue
            known = self._fold_at(index, entering[index], fold, code)
            for successor in self.liveness.successors(index, returns=False):
                old = entering.get(successor)
                new = known if old is None else dict(old.items() & known.items())
                if new != old:
                    entering[successor] = new
                    work.add(successor)
        return code, entering.get(body.stop, {})

    def _fold_at(
        self, index: int, known: Constants, fold: Fold, code: dict[int, Instruction]
    ) -> Constants:
        instruction, effect = self.code[index], self.liveness.effect(index)
        code[index], mask = instruction, mask_of_registers(known)
        after = {r: bits for r, bits in known.items() if not mask_of_registers([r]) & effect.writes}
        if instruction.is_wall or not mask & effect.reads:
            return after
        op = lift_op(instruction, Registers())
        result = fold(op, {value: known[value.home] for value in op.uses if value.home in known})
        if result.op is None or _is_idle(new := result.op.placed({})):
            del code[index]
        elif result.op is not op:
            code[index] = new
        return after | {value.home: bits for value, bits in result.constants.items()}

    def trimmed(self, code: Code, live_after: int) -> tuple[Code, int]:
        """The code that those registers need, and the registers that it needs in turn."""
        kept = self._roots & code.keys()

        def effect(index: int, live: int) -> Effect:
            if index not in code:
                return Effect()
            same = code[index] is self.code[index]
            own = self.liveness.effect(index) if same else effect_of(code[index])
            if own.writes & live:
                kept.add(index)
            return own if index in kept else Effect()

        while True:
            count, reads = len(kept), self.liveness.within(self.nest.body, live_after, effect)
            for body, steering in self._steering:
                kept.update(steering if not kept.isdisjoint(body) else ())
            if len(kept) == count:
                return {index: op for index, op in code.items() if index in kept}, reads

    @cached_property
    def _roots(self) -> set[int]:
        """With all that looked dead already, since ptxas must have had a reason for it."""
        roots = {i for i in self.nest.body if self.nests.targets.get(i, i + 1) <= i}
        for index in self.nest.body:
            op, writes = self.code[index], self.liveness.effect(index).writes
            if is_essential(op) or not (op.is_wall or writes & self.liveness.before(index + 1)):
                roots.update([index] if op.form.name != "NOP" else ())
        return roots

    @cached_property
    def _steering(self) -> list[tuple[range, set[int]]]:
        """For this nest and each in it: its body, and the branches that live if any of it does."""
        found, work = [], [self.nest]
        for nest in work:
            children = self.nests.children(nest)
            inner = {index for child in children for index in child.indices}
            own = (index for index in nest.indices if index not in inner)
            found.append((nest.body, set(filter(self.nests.is_control, own))))
            work += children
        return found


def _is_idle(op: Instruction) -> bool:
    return op.form.name == "MOV" and op.operands["d"] == op.operands["b"]

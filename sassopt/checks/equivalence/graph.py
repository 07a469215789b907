"""A function as blocks in running order, with each call replaced by a copy of its subroutine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from sassopt.checks.equivalence.banks import assert_pointers, jump_tables
from sassopt.checks.equivalence.operators import Operator
from sassopt.checks.equivalence.reordering import Code
from sassopt.checks.equivalence.state import HISTORY, SHARED, Program
from sassopt.checks.equivalence.steps import LATE, Step, step_of
from sassopt.checks.equivalence.terms import Budget
from sassopt.errors import Unsupported
from sassopt.ir.flow import Flow
from sassopt.ir.pointers import is_plain_jump
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import Location

Place = tuple[int, tuple[int, ...]]  # an instruction's index, and those that its calls return to
# Within a guard, the second holds minus the number of its branches that are still to come.
_ALWAYS_LIVE = sum(1 << slot for slot in HISTORY)


@dataclass(eq=False)
class Block:
    address: int
    steps: list[Step]
    reads: int = 0  # the slots that it may read before it writes them
    writes: int = 0
    taken: list["Block"] = field(default_factory=list)  # where its last step may lead
    onward: "Block | None" = None
    rank: int = 0  # an edge to no higher rank closes a loop
    live: int = _ALWAYS_LIVE
    body: set["Block"] = field(default_factory=set)  # of the loop that it heads
    loops: list["Block"] = field(default_factory=list)  # the heads of those that it is in
    refusal: str = ""  # why it cannot be followed, which counts only if a lane gets there

    @property
    def last_address(self) -> int:
        return self.address + WORD_BYTES * (len(self.steps) - 1)

    @cached_property
    def is_quiet(self) -> bool:
        """Whether the loop that it heads has one way out, no effect, and nothing to wait for."""
        ways_out = [s for block in self.body for s in block.successors if s not in self.body]
        effects = any(block.writes & _ALWAYS_LIVE for block in self.body)
        polls = any(SHARED in step.memories for block in self.body for step in block.steps)
        return len(ways_out) == 1 and not (effects or polls)

    @property
    def only_exits(self) -> bool:
        return all(s.kind == "nothing" or _is_plain_exit(s) for s in self.steps) and not self.onward

    @property
    def successors(self) -> list["Block"]:
        return [*self.taken, self.onward] if self.onward else self.taken


class InlinedGraph:
    """`ways` says of each of the first branches whether it is taken, as a guard's case does."""

    def __init__(self, code: Code, budget: Budget, ways: Sequence[bool] = ()) -> None:
        flow = self.flow = code.flow
        self._words, self.budget, self._ways = code.words, budget, ways
        breaks = (op for op in flow.code if op.form.mnemonic in ("BREAK", "BMOV"))
        self.program = Program(
            tables=jump_tables(code.function, flow),
            assert_pointers=assert_pointers(code.function),
            broken={
                n for op in breaks if op.form.name != "BMOV_CLEAR" for n in Operator(op).barriers
            },
        )
        self._late = _late_registers(flow)
        self.end = Block(len(flow.code) * WORD_BYTES, [])
        self.blocks = _in_order(self._expand())
        predecessors: dict[Block, list[Block]] = {block: [] for block in self.blocks}
        for block in self.blocks:
            for successor in block.successors:
                predecessors[successor].append(block)
        for block in self.blocks:
            self._find_loop(block, predecessors)
        self._find_live(predecessors)

    def _expand(self) -> Block:
        blocks: dict[Place, Block] = {}
        work: list[Place] = []

        def at(index: int, stack: tuple[int, ...]) -> Block:
            if (index, stack) not in blocks:
                blocks[index, stack] = self._block(index)
                work.append((index, stack))
            return blocks[index, stack]

        entry = at(0, (-len(self._ways),) if self._ways else ())
        while work:
            first, stack = work.pop()
            block = blocks[first, stack]
            last, step = first + len(block.steps) - 1, block.steps[-1]
            if step.op.form.flow and stack and stack[0] < 0:
                index = self.flow.targets[last] if self._ways[stack[0]] else last + 1
                block.onward = at(index, (stack[0] + 1,) if stack[0] + 1 else ())
                continue
            if step.kind == "call":
                block.onward = at(last + 1, stack)
                continue
            if step.op.form.flow in ("exit", "external_call") or step.kind == "leave":
                block.taken = [self.end]
            elif step.op.form.flow:
                block.taken = [at(*place) for place in self._targets(last, stack)]
                if not block.taken:
                    place = f"the {step.op.form.mnemonic} at {block.last_address:#06x}"
                    block.refusal = f"{place} is recursive, indirect or leaves the function"
            if not step.op.form.flow or _may_fall_through(step):
                block.onward = at(last + 1, stack)
        return entry

    def _targets(self, index: int, stack: tuple[int, ...]) -> Iterator[Place]:
        flow, op = self.flow, self.flow.code[index]
        if op.form.flow == "jump" or is_plain_jump(flow.code, index):
            yield flow.targets[index], stack
        elif op.form.flow == "call" and index + 1 not in stack:
            yield flow.targets[index], (*stack, index + 1)
        elif op.form.name == "RET" and stack:
            yield stack[-1], stack[:-1]
        elif op.form.flow == "switch" and not _may_fall_through(self._step(index)):
            yield from ((target, stack) for target in flow.successors[index])

    def _block(self, index: int) -> Block:
        block, code = Block(index * WORD_BYTES, []), self.flow.code
        while not block.steps or index not in self.flow.leaders:
            if index == len(code):
                if block.steps and code[-1].form.flow:
                    break
                raise Unsupported("control runs off the end of the code")
            step = self._step(index)
            block.steps.append(step)
            block.reads |= step.masks[0] & ~block.writes
            block.writes |= step.masks[1]
            index += 1
        self.budget.spend(4 * len(block.steps))
        return block

    def _step(self, index: int) -> Step:
        op = self.flow.code[index]
        pinned = bool(self._late) and not self._late.isdisjoint(_registers(op))
        return step_of(op, self._words[index], pinned)

    def _find_loop(self, head: Block, predecessors: dict[Block, list[Block]]) -> None:
        work = [block for block in predecessors[head] if block.rank >= head.rank]
        if work:
            head.body.add(head)
        while work:
            if (block := work.pop()).rank < head.rank:
                head.body.clear()  # The walk refuses it if a lane comes round.
                return
            if block not in head.body:
                self.budget.spend()
                head.body.add(block)
                work += predecessors[block]
        for block in head.body:
            block.loops.append(head)

    def _find_live(self, predecessors: dict[Block, list[Block]]) -> None:
        work = dict.fromkeys(self.blocks)
        while work:
            block, _ = work.popitem()
            live = block.live | block.reads
            for successor in block.successors:
                live |= successor.live & ~block.writes
            if live != block.live:
                block.live = live
                work |= dict.fromkeys(predecessors[block])


def _may_fall_through(step: Step) -> bool:
    p, is_tested = (
        step.op.operands.get("p"),
        step.kind == "effect" or "condition" in step.op.operands,
    )
    return is_tested or step.op.is_guarded or (p is not None and p != step.op.default("p"))


def _is_plain_exit(step: Step) -> bool:
    return step.kind == "branch" and step.op.form.flow == "exit"


def _registers(op: Instruction) -> Iterator[Location]:
    return (access.location for access in op.reads + op.writes if access.location.file == "R")


def _late_registers(flow: Flow) -> set[Location]:
    if any(op.form.mnemonic == "USETMAXREG" for op in flow.code):
        raise Unsupported("USETMAXREG changes which registers there are")
    return {r for op in flow.code if op.form.mnemonic.endswith(LATE) for r in _registers(op)}


def _in_order(entry: Block) -> list[Block]:
    """Reverse postorder."""
    order, seen, stack = [], {entry}, [(entry, iter(entry.successors))]
    while stack:
        block, successors = stack[-1]
        if (successor := next((s for s in successors if s not in seen), None)) is None:
            order.append(stack.pop()[0])
        else:
            seen.add(successor)
            stack.append((successor, iter(successor.successors)))
    for rank, block in enumerate(reversed(order)):
        block.rank = rank
    return order[::-1]

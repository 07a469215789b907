"""Control flow between physical instructions, which are named by their index."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from sassopt.errors import Unsupported
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import PT

Edges = Sequence[Sequence[int]]


class Flow:
    """A call leads into its subroutine, whose returns lead back behind every call of it."""

    def __init__(self, code: Sequence[Instruction]) -> None:
        if not code:
            raise Unsupported("it has no code")
        self.code = code
        self.targets = {i: self._target(i) for i, op in enumerate(code) if op.target is not None}
        self.calls = [i for i, op in enumerate(code) if op.form.flow == "call"]
        self.successors = [self._local_successors(index) for index in range(len(code))]
        self._link_calls()
        self.reachable = _reached([0], self.successors)
        if len(code) in self.reachable:
            raise Unsupported("control runs off the end of the code")
        for index, op in enumerate(code):
            if index not in self.reachable:
                self.successors[index] = []
            elif op.form.flow == "return" and (not self.successors[index] or op.target):
                raise Unsupported(f"the RET at {index * WORD_BYTES:#06x} answers no call")
        # The index of each MOV that holds a return address, and the index that it names.
        self.return_moves = {self._return_move(call): call + 1 for call in self.calls}

    @cached_property
    def code_addresses(self) -> dict[int, int]:
        """Each instruction that names another. A RET's operand is a base, which stays zero."""
        return self.targets | self.return_moves

    @cached_property
    def predecessors(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.code]
        for index, successors in enumerate(self.successors):
            for successor in successors:
                found[successor].append(index)
        return found

    @cached_property
    def leaders(self) -> frozenset[int]:
        """The first instruction of each basic block."""
        after_flow = {i + 1 for i, op in enumerate(self.code[:-1]) if op.form.flow}
        return frozenset({0, *self.targets.values(), *after_flow})

    @cached_property
    def blocks(self) -> list[range]:
        starts = sorted(self.leaders)
        return list(map(range, starts, [*starts[1:], len(self.code)]))

    def _target(self, index: int) -> int:
        target, rest = divmod(self.code[index].target or 0, WORD_BYTES)
        if rest or not 0 <= target < len(self.code):
            raise Unsupported(f"the target of {index * WORD_BYTES:#06x} is not an instruction")
        return target

    def _local_successors(self, index: int) -> list[int]:
        """The successors within one routine, which steps over its calls."""
        op = self.code[index]
        conditional = op.is_guarded or op.operands.get("p", PT) != PT
        onward = [index + 1] if conditional or op.form.flow in (None, "call") else []
        return sorted({*onward, self.targets[index]}) if op.form.flow == "jump" else onward

    def _link_calls(self) -> None:
        bodies = {self.targets[c]: _reached([self.targets[c]], self.successors) for c in self.calls}
        for call in self.calls:
            entry = self.targets[call]
            self.successors[call] = [entry, *([call + 1] if self.code[call].is_guarded else [])]
            for index in bodies[entry] - {len(self.code)}:
                if self.code[index].form.flow == "return":
                    self.successors[index].append(call + 1)

    def _return_move(self, call: int) -> int:
        """ptxas passes the return address as a bare immediate, a little before the call."""
        start = call
        while start not in self.leaders:
            start -= 1
        moves = [
            index
            for index in range(start, call)
            if self.code[index].form.operation == "MOV"
            and self.code[index].operands["b"] == (call + 1) * WORD_BYTES
        ]
        if len(moves) != 1:
            raise Unsupported(f"the call at {call * WORD_BYTES:#06x} has no clear return address")
        return moves[0]


def _reached(starts: Iterable[int], successors: Edges) -> set[int]:
    """All that the starts lead to. That may include the index just past the end."""
    seen = set(starts)
    work = list(seen)
    while work:
        index = work.pop()
        for successor in successors[index] if index < len(successors) else ():
            if successor not in seen:
                seen.add(successor)
                work.append(successor)
    return seen

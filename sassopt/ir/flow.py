"""Control flow between physical instructions, which are named by their index."""

from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cached_property

from sassopt.errors import Unsupported
from sassopt.ir.pointers import CALLS, address_moves, is_plain_jump
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import PT
from sassopt.isa.targets import Target
from sassopt.isa.usage import Usage, usages_of

Edges = Sequence[Sequence[int]]
_NO_SWITCHES: Mapping[int, Sequence[int]] = {}


class Paths:
    """A call leads into its subroutine, whose returns lead back behind every call of it.

    `switches` has the targets of each indirect branch, and `subroutines` the places that a function
    pointer may name, all as addresses. A path steps over a call of another function, and ends at a
    return to one.
    """

    def __init__(
        self,
        code: Sequence[Instruction],
        switches: Mapping[int, Sequence[int]] = _NO_SWITCHES,
        subroutines: Sequence[int] = (),
    ) -> None:
        if not code:
            raise Unsupported("it has no code")
        self.code = code
        self._usages: Sequence[Usage] = ()
        self._branches = {index: op for index, op in enumerate(code) if op.form.flow}
        self._indirect = {
            index: self._indirect_targets(index, switches, subroutines)
            for index, op in self._branches.items()
            if op.form.flow in ("switch", "pointer_call")
        }
        self.successors = [[index] for index in range(1, len(code) + 1)]
        for index in self._branches:
            self.successors[index] = self._local_successors(index)
        self._link_calls(
            [
                index
                for index, op in self._branches.items()
                if (self._indirect.get(index) and op.form.flow == "pointer_call")
                or (op.form.flow == "call" and not is_plain_jump(code, index))
            ]
        )
        self.reachable = _reached([0], self.successors)
        if len(code) in self.reachable:
            raise Unsupported("control runs off the end of the code")
        for index in set(range(len(code))) - self.reachable:
            self.successors[index] = []

    def usages(self, target: Target) -> Sequence[Usage]:
        """Worked out once, which holds since only the control words of `code` are ever changed."""
        self._usages = self._usages or usages_of(self.code, target)
        return self._usages

    def behind(self, starts: Iterable[int], ends: Set[int]) -> set[int]:
        """All that may run after the starts, on each path up to and including the first end."""
        seen, work = set[int](), list(starts)
        while work:
            fresh = set(self.successors[work.pop()]) - seen
            seen |= fresh
            work += fresh - ends
        return seen

    def _target(self, index: int) -> int:
        return self._index(self.code[index].immediate("target"), index)

    def _index(self, address: int, user: int) -> int:
        index, rest = divmod(address, WORD_BYTES)
        if rest or not 0 <= index < len(self.code):
            raise Unsupported(f"the target of {user * WORD_BYTES:#06x} is not an instruction")
        return index

    def _indirect_targets(
        self, index: int, switches: Mapping[int, Sequence[int]], subroutines: Sequence[int]
    ) -> list[int]:
        op, address = self.code[index], index * WORD_BYTES
        if op.form.flow == "switch":
            targets, base = switches.get(address, ()), address + WORD_BYTES + op.immediate("anchor")
        else:
            targets, base = subroutines, op.immediate("target")
        if base or (not targets and op.form.flow == "switch"):
            raise _unknown_targets(index)
        return sorted({self._index(target, index) for target in targets})

    def _local_successors(self, index: int) -> list[int]:
        """The successors within one routine, which steps over its calls."""
        op = self.code[index]
        onward = [index + 1] if is_conditional(op) or op.form.flow in CALLS else []
        if op.form.flow == "jump" or is_plain_jump(self.code, index):
            return sorted({*onward, self._target(index)})
        return sorted({*onward, *self._indirect[index]}) if op.form.flow == "switch" else onward

    def _link_calls(self, calls: Sequence[int]) -> None:
        callees = {call: self._indirect.get(call) or [self._target(call)] for call in calls}
        returns = {
            entry: [
                index
                for index in _reached([entry], self.successors) - {len(self.code)}
                if self.code[index].form.flow == "return"
            ]
            for entry in set().union(*callees.values())
        }
        for call, entries in callees.items():
            self.successors[call] = [*entries, *([call + 1] * is_conditional(self.code[call]))]
            for index in {index for entry in entries for index in returns[entry]}:
                self.successors[index].append(call + 1)


class Flow(Paths):
    """With the blocks, and all that names a place in the code, so that it can be moved."""

    def __init__(
        self,
        code: Sequence[Instruction],
        switches: Mapping[int, Sequence[int]] = _NO_SWITCHES,
        subroutines: Sequence[int] = (),
    ) -> None:
        super().__init__(code, switches, subroutines)
        self.targets = {i: self._target(i) for i, op in enumerate(code) if "target" in op.operands}
        entries = {0, *self.targets.values(), *(t for ts in self._indirect.values() for t in ts)}
        entries |= {index + 1 for index in self._branches}
        has_calls = any(op.form.flow in CALLS for op in self._branches.values())
        # The index of each MOV that holds a code address, and the index that it names.
        self.address_moves = address_moves(code, entries) if has_calls else {}
        # The first instruction of each basic block.
        self.leaders = frozenset(entries.union(self.address_moves.values()) - {len(code)})
        if len(code) in self.address_moves.values():
            raise Unsupported("control runs off the end of the code")
        for index, op in self._branches.items():
            if not self._indirect.get(index, True):
                raise _unknown_targets(index)
            unanswered = not self.successors[index] or op.target
            if op.form.name == "RET" and index in self.reachable and unanswered:
                raise Unsupported(f"the RET at {index * WORD_BYTES:#06x} answers no call")

    @cached_property
    def code_addresses(self) -> dict[int, int]:
        """Each instruction that names another. A RET's operand is a base, which stays zero."""
        return self.targets | self.address_moves

    @cached_property
    def predecessors(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.code]
        for index, successors in enumerate(self.successors):
            for successor in successors:
                found[successor].append(index)
        return found

    @cached_property
    def blocks(self) -> list[range]:
        starts = sorted(self.leaders)
        return list(map(range, starts, [*starts[1:], len(self.code)]))


def _unknown_targets(index: int) -> Unsupported:
    place = f"{index * WORD_BYTES:#06x}"
    return Unsupported(f"the targets of the indirect branch at {place} are not known")


def is_conditional(op: Instruction) -> bool:
    """The modes .DIV and .CONV are conditions too."""
    tested = op.modifiers.get("mode") in ("DIV", "CONV") or "condition" in op.operands
    return op.is_guarded or op.operands.get("p", PT) != PT or bool(tested)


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

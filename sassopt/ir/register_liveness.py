"""What the lifter must know of physical registers: which are live, and what each call touches.

Sets of registers are masks, and instructions are named by their index. A call sees only its own
caller. Within a block, a register that is read only under a guard is dead above a write under the
same guard; without that, much of ptxas's predicated code would seem to read stale registers.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from sassopt.ir.flow import Flow
from sassopt.ir.liveness import solve_backwards
from sassopt.ir.pointers import CALLS, is_plain_jump
from sassopt.ir.relocated import is_assert, passed_registers
from sassopt.isa.operands import FILE_SIZES, PT, STACK_POINTER, Location
from sassopt.isa.targets import Target
from sassopt.isa.usage import UNIFORM_MASK, Usage, mask_of_registers

EVERYTHING = mask_of_registers(Location(f, n) for f in FILE_SIZES for n in range(FILE_SIZES[f]))
_SHARED = UNIFORM_MASK | mask_of_registers([STACK_POINTER])
_RETURN = -1  # where a subroutine goes, while its callers are left out


class Effect(NamedTuple):
    reads: int
    writes: int  # those that it may write
    replaces: int = 0  # and those that it is sure to, where its guard holds
    guard: int = 0  # a predicate's mask, negative for its complement; 0 for none


def _effect_of(usage: Usage) -> Effect:
    reads, writes = usage.reads, usage.writes
    if not usage.keeps_old:
        return Effect(reads, writes, writes)
    if usage.like.merges or writes & _SHARED:  # the lifter always takes the old values of these
        return Effect(reads | writes, writes)
    if usage.like.has_side_effects or not usage.guard:  # it may read the lanes whose guard is false
        return Effect(reads | writes if writes.bit_count() > 1 else reads, writes)
    return Effect(reads, writes, writes, -usage.guard if usage.negated else usage.guard)


class _Live:
    """Steps backwards through one block."""

    def __init__(self, always: int, guarded: dict[int, int]) -> None:
        self.always, self.guarded = always, guarded
        self.passing = 0  # the results of the last step whose old content a lane still needs

    def step(self, effect: Effect) -> int:
        """Returns all that is live before the instruction, under any guard."""
        reads, writes, replaces, guard = effect
        if not (guard or self.guarded):
            self.passing = self.always & writes & ~replaces
            self.always = self.always & ~replaces | reads
            return self.always
        for stale in [other for other in self.guarded if abs(other) & writes]:
            self.always |= self.guarded.pop(stale)
        guarded = {other: mask & ~replaces for other, mask in self.guarded.items()}
        self.passing = self._anywhere() & writes & ~replaces
        if guard:
            guarded[guard] = self.guarded.pop(guard, 0) & ~replaces | reads
            # An op takes the old values of all its results or of none.
            self.passing = replaces if self._anywhere() & replaces else 0
            guarded[-guard] = guarded.get(-guard, 0) | self.passing
        self.always, self.guarded = self.always & ~replaces | (abs(guard) or reads), guarded
        return self._anywhere()

    def _anywhere(self) -> int:
        mask = self.always
        for registers in self.guarded.values():
            mask |= registers
        return mask


class RegisterLiveness:
    def __init__(self, flow: Flow, target: Target) -> None:
        self.flow, self.spans = flow, {span.start: span for span in flow.blocks}
        self._usages = flow.usages(target)
        self._summaries: dict[int, Effect] = {}
        ends = (span[-1] for span in flow.blocks)
        self.calls = {
            i for i in ends if flow.code[i].form.flow in CALLS and not is_plain_jump(flow.code, i)
        }
        self.passing = [0] * len(flow.code)  # see `_Live`; filled in along with `before`
        self._effects = list(map(_effect_of, self._usages))

    @cached_property
    def before(self) -> Sequence[int]:
        """What is live just before each instruction, and at the end."""
        before = [0] * (len(self.flow.code) + 1)
        self._solve(list(self.spans), {}, before)
        return before

    def effect(self, index: int) -> Effect:
        """That of a call includes its subroutine."""
        op = self.flow.code[index]
        if index not in self.calls:  # another function's code may read whatever this one leaves
            return Effect(EVERYTHING, 0) if op.form.name == "RET_ABSOLUTE" else self._effects[index]
        if arguments := passed_registers(self.flow, index):
            writes = 0 if is_assert(self.flow, index) else EVERYTHING  # that one never returns
            return Effect(self._effects[index].reads | mask_of_registers(arguments), writes)
        if op.form.flow != "call":
            return Effect(EVERYTHING, EVERYTHING)
        reads, writes, replaces, _ = self.summary(self.flow.targets[index])
        is_sure = index + 1 not in self.flow.successors[index]
        return Effect(self._effects[index].reads | reads, writes, replaces * is_sure)

    def routine(self, entry: int) -> list[int]:
        """The blocks of a kernel or subroutine, without those that it calls."""
        seen, work = {entry, _RETURN}, [entry]
        while work:
            later = self.successors(work.pop())
            work += [start for start in later if start not in seen]
            seen.update(later)
        return sorted(seen - {_RETURN})

    def successors(self, start: int, returns: bool = False) -> Sequence[int]:
        """Of a block. They step over calls, and lead from a return to its callers only if asked."""
        flow, last = self.flow, self.spans[start][-1]
        if flow.code[last].form.flow == "return" and not returns:
            return [_RETURN, *({last + 1} & {*flow.successors[last]})]
        return (
            [last + 1] if last in self.calls and start in flow.reachable else flow.successors[last]
        )

    def summary(self, entry: int) -> Effect:
        if entry not in self._summaries:
            self._summaries[entry] = Effect(EVERYTHING, EVERYTHING)  # for a recursive call
            starts, writes = self.routine(entry), 0
            for index in (index for start in starts for index in self.spans[start]):
                writes |= self.effect(index).writes
            reads, passes = (self._solve(starts, {_RETURN: at})[entry] for at in (0, EVERYTHING))
            self._summaries[entry] = Effect(reads, writes, writes & ~passes)
        return self._summaries[entry]

    def _solve(
        self, starts: Sequence[int], live_in: dict[int, int], before: list[int] | None = None
    ) -> Mapping[int, int]:
        returns = before is not None

        def live_before(start: int) -> int:
            live = self._leaving(start, live_in, returns)
            for index in reversed(self.spans[start]):
                mask = live.step(self.effect(index))
                if before:
                    before[index], self.passing[index] = mask, live.passing
            return mask | live_in.get(start, 0)

        solve_backwards(starts, lambda at: self.successors(at, returns), live_before, live_in)
        return live_in

    def _leaving(self, start: int, live_in: Mapping[int, int], returns: bool) -> _Live:
        last, always = self.spans[start][-1], 0
        for later in self.successors(start, returns):
            always |= live_in.get(later, 0)
        op, usage = self.flow.code[last], self._usages[last]
        if not (op.form.name == "BRA" and op.operands["p"] == PT and usage.guard):
            return _Live(always, {})
        taken, onward = (live_in.get(at, 0) for at in (self.flow.targets[last], last + 1))
        guard = -usage.guard if usage.negated else usage.guard
        return _Live(taken & onward, {guard: taken, -guard: onward})

"""Which physical registers a lane may still read, as masks. Instructions are named by their index.

It is sharper than SSA's in two ways that ptxas's subroutines need. A call sees only its own caller.
And within a block, a register that is read only under a guard is dead above a write under the same.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from sortedcontainers import SortedSet

from sassopt.ir.flow import Flow
from sassopt.ir.pointers import CALLS, is_plain_jump
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import FILE_SIZES, PT, Location
from sassopt.isa.usage import first_register, mask_of_registers

EVERYTHING = mask_of_registers(Location(f, n) for f in FILE_SIZES for n in range(FILE_SIZES[f]))
_RETURN = -1  # where a subroutine goes, while its callers are left out


class Effect(NamedTuple):
    reads: int = 0
    writes: int = 0  # those that it may write
    replaces: int = 0  # and those that it is sure to, where its guard holds
    guard: int = 0  # a predicate's mask, negative for its complement; 0 for none


Effects = Callable[[int, int], Effect]  # of an index, given what is live after it


def registers_in(mask: int) -> Iterator[Location]:
    while mask:
        yield first_register(mask)
        mask &= mask - 1


def effect_of(op: Instruction) -> Effect:
    reads, writes = (mask_of_registers(a.location for a in side) for side in (op.reads, op.writes))
    if op.merges:
        return Effect(reads | writes, writes)
    if not op.is_guarded:
        return Effect(reads, writes, writes)
    # A wall may read the lanes whose guard is false.
    return (
        Effect(reads, writes)
        if op.is_wall or not _guard(op)
        else Effect(reads, writes, writes, _guard(op))
    )


def _guard(op: Instruction) -> int:
    return mask_of_registers(op.locations("guard")) * (-1 if op.register("guard").negate else 1)


class _Live:
    """Steps backwards through one block."""

    def __init__(self, always: int, guarded: Mapping[int, int]) -> None:
        self.always, self.guarded = always, dict(guarded)

    @property
    def anywhere(self) -> int:
        mask = self.always
        for registers in self.guarded.values():
            mask |= registers
        return mask

    def step(self, effect: Effect) -> None:
        reads, writes, replaces, guard = effect
        for stale in [other for other in self.guarded if abs(other) & writes]:
            self.always |= self.guarded.pop(stale)
        guarded = {other: mask & ~replaces for other, mask in self.guarded.items()}
        if guard:
            own = self.guarded.pop(guard, 0)
            guarded[guard] = own & ~replaces | reads
            guarded[-guard] = guarded.get(-guard, 0) | self.anywhere & replaces
        self.always, self.guarded = self.always & ~replaces | (abs(guard) or reads), guarded


class Liveness:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self._blocks = {span.start: span for span in flow.blocks}
        self._summaries: dict[int, Effect] = {}
        self.effect = cache(self._effect)
        self._before: dict[int, int] = {}

    def before(self, index: int) -> int:
        """What is live just before an instruction."""
        if index not in self._before:
            span = self._block_of[index]
            live = self._leaving(span, self._entering, returns=True)
            for earlier in reversed(span):
                live.step(self.effect(earlier))
                self._before[earlier] = live.anywhere
        return self._before[index]

    def within(self, span: range, live_after: int, effects: Effects) -> int:
        """What is live before code that leaves only by its end, were these its effects."""
        starts = [span.start, *(index for index in span[1:] if index in self._blocks)]
        blocks = list(map(range, starts, [*starts[1:], span.stop]))
        return self._solve(blocks, {span.stop: live_after}, effects)[span.start]

    def is_call(self, index: int) -> bool:
        return self.flow.code[index].form.flow in CALLS and not is_plain_jump(self.flow.code, index)

    def routine(self, entry: int) -> list[range]:
        """The blocks of a kernel or subroutine, without those that it calls."""
        seen, work = {entry, _RETURN}, [entry]
        while work:
            later = self.successors(self._blocks[work.pop()][-1], returns=False)
            work += [label for label in later if label not in seen]
            seen.update(later)
        return [self._blocks[label] for label in sorted(seen - {_RETURN})]

    def successors(self, index: int, returns: bool) -> Sequence[int]:
        """They step over calls, and lead from a return to its callers only if asked."""
        if self.flow.code[index].form.flow == "return" and not returns:
            return [_RETURN, *({index + 1} & {*self.flow.successors[index]})]
        return [index + 1] if self.is_call(index) else self.flow.successors[index]

    @cached_property
    def _block_of(self) -> list[range]:
        return [span for span in self.flow.blocks for _ in span]

    @cached_property
    def _entering(self) -> dict[int, int]:
        return self._solve(self.flow.blocks, {}, lambda index, _: self.effect(index), returns=True)

    def _effect(self, index: int) -> Effect:
        op = self.flow.code[index]
        own = effect_of(op)
        if not self.is_call(index):
            return own
        if op.form.flow != "call":
            return Effect(EVERYTHING, EVERYTHING)
        reads, writes, replaces, _ = self._summary(self.flow.targets[index])
        is_sure = index + 1 not in self.flow.successors[index]
        return Effect(own.reads | reads, writes, replaces * is_sure)

    def _summary(self, entry: int) -> Effect:
        if entry not in self._summaries:
            self._summaries[entry] = Effect(EVERYTHING, EVERYTHING)  # for a recursive call
            blocks, writes = self.routine(entry), 0
            for index in (index for span in blocks for index in span):
                writes |= self.effect(index).writes
            reads, passes = (
                self._solve(blocks, {_RETURN: after}, lambda index, _: self.effect(index))[entry]
                for after in (0, EVERYTHING)
            )
            self._summaries[entry] = Effect(reads, writes, writes & ~passes)
        return self._summaries[entry]

    def _solve(
        self,
        blocks: Sequence[range],
        beyond: Mapping[int, int],
        effects: Effects,
        returns: bool = False,
    ) -> dict[int, int]:
        entering = dict(beyond)
        sources = defaultdict(list)
        for number, span in enumerate(blocks):
            for label in self.successors(span[-1], returns):
                sources[label].append(number)
        work = SortedSet(range(len(blocks)))
        while work:
            span = blocks[work.pop()]
            live = self._leaving(span, entering, returns)
            for index in reversed(span):
                live.step(effects(index, live.anywhere))
            if live.anywhere & ~(known := entering.setdefault(span.start, 0)):
                entering[span.start] = known | live.anywhere
                work.update(sources[span.start])
        return entering

    def _leaving(self, span: range, entering: Mapping[int, int], returns: bool) -> _Live:
        op, always = self.flow.code[span[-1]], 0
        for label in self.successors(span[-1], returns):
            always |= entering.get(label, 0)
        plain = op.form.name == "BRA" and op.operands.get("p", PT) == PT
        if not (plain and _guard(op)) or any(op.modifiers.values()):
            return _Live(always, {})
        taken, onward = (entering.get(at, 0) for at in (self.flow.targets[span[-1]], span.stop))
        return _Live(taken & onward, {_guard(op): taken, -_guard(op): onward})

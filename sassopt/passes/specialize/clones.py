"""The `specialize` pass: clones the kernel behind a guard, or under `exec` changes it in place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from sassopt.errors import Unsupported
from sassopt.ir.body import Body
from sassopt.ir.cfg import split
from sassopt.ir.ssa import Block, Op
from sassopt.ir.structure import Structure
from sassopt.isa.float_mode import FloatMode
from sassopt.passes.interface import Context, Proposal
from sassopt.passes.specialize.choice import Chooser
from sassopt.passes.specialize.estimate import Estimate, rough_estimate
from sassopt.passes.specialize.guard import clone_behind_guard
from sassopt.passes.specialize.ranges import Words
from sassopt.passes.specialize.simplify import Effort, Simplifier
from sassopt.passes.steps.early_loads import start_loads_early
from sassopt.passes.steps.prefetch import prefetch_over_stores
from sassopt.passes.steps.subroutines import empty_dead_subroutines

_PLAIN = Effort(is_local=True, follows_branches=False, regroups=False)
_PLAINEST = _PLAIN._replace(unrolls=False)
# With what each is worth. The later ones need fewer registers, and are tried if the first fail.
_EFFORTS = {
    Effort(): 1.0,
    Effort(prefetches=True): 0.9,
    Effort(is_local=True): 0.2,
    _PLAIN: 0.08,
    _PLAINEST: 0.03,
}
_LEAST_GAIN = 0.03  # of the executed instructions, for a clone to be worth a trial


@dataclass(frozen=True, eq=False)
class Specialization:
    shapes: Sequence[Words]  # the words of each clone
    effort: Effort
    worth: float


def specialize_for_launches(context: Context) -> Iterator[Proposal[Specialization]]:
    if not context.arguments:
        return
    kernel = _Kernel(context.lift(), context)
    chooser, launches = kernel.chooser(), [launch.words for launch in context.arguments]
    estimates = chooser.shapes(launches)
    shapes = [estimate.words for estimate in estimates]
    before, after = kernel.executed_now(), max(estimate.executed for estimate in estimates)
    may_divide = FloatMode.REASSOCIATE in context.float_modes.mode  # which needs no word
    if not (all(shapes) or (may_divide and not shapes[1:])) or after > before * (1 - _LEAST_GAIN):
        context.remark(None, False, "too little of its work depends on the arguments alone")
        return
    changes = [Specialization(shapes, effort, worth) for effort, worth in _EFFORTS.items()]
    proposal = Proposal(kernel.body, [changes], kernel.specialize)
    # Each word that is known leaves the proof less to do.
    proposal.easier = partial(_easier, shapes if shapes[1:] else [chooser.common(launches)])
    proposal.frees_registers = not context.has_guard  # or else the original keeps them
    proposal.assumes = lambda change: {} if context.has_guard else change.shapes[0]
    proposal.worth = lambda change: change.worth
    yield proposal
    names = context.arguments[0].names
    for words in proposal.kept[0].shapes if proposal.kept else shapes:
        values = ", ".join(dict.fromkeys(names(offset, words) for offset in sorted(words)))
        work = f"about {1 - after / before:.0%} fewer instructions"
        work += f" for launches with {values}" if words else " for every launch"
        reason = "" if proposal.kept else f", but {next(reversed(proposal.refused.values()))}"
        context.remark(None, bool(proposal.kept), work + reason)


def _easier(shapes: Sequence[Words], failed: Specialization) -> Iterator[Specialization]:
    """To prove. Each failure gives up one more step, so there are at most four proofs."""
    effort = failed.effort
    if effort.follows_branches:
        yield Specialization(shapes, effort := effort._replace(follows_branches=False), 1)
    if effort.unrolls and effort.regroups:
        yield Specialization(shapes, effort._replace(unrolls=False), 0.2)
        yield Specialization(shapes, _PLAIN, 0.2)
    if effort != _PLAINEST:
        yield Specialization(shapes, _PLAINEST, 0)


class _Kernel:
    def __init__(self, body: Body, context: Context) -> None:
        self.body, self.context, self.entry = body, context, body.entries[0]
        reached = set(Structure(self.entry).order)
        self.last = next(block for block in reversed(body.blocks) if block in reached)
        self.blocks = list(self.entry.through(self.last))
        if any(entry in self.blocks for entry in body.entries[1:]):
            raise Unsupported("a subroutine lies within the kernel's own code")
        if any(op.instruction.form.flow == "pointer_call" for op in body.ops):
            raise Unsupported("it calls a subroutine through a pointer, which no proof can follow")
        if not context.is_whole:
            raise Unsupported("it clones the whole kernel, and the config's ranges leave some out")
        counts = {
            b.address: max(context.statistics.runs(op.instruction) for op in b.ops)
            for b in self.blocks
            if b.ops
        }
        warps = max(1, context.statistics.frequencies[0])
        self.runs = {address: count / warps for address, count in counts.items()}

    def chooser(self) -> Chooser:
        frequency = self._simplifier(self.entry, {}).frequency
        rough = partial(
            rough_estimate, Structure(self.entry), self.body.target, frequency=frequency
        )
        return Chooser(rough, self.estimate, self.context.has_guard)

    def executed_now(self) -> float:
        return self._simplifier(self.entry, {}).executed()

    def estimate(self, words: Words) -> Estimate:
        with self.body.trial():
            simplifier = self._simplified(self.entry, words, Effort())
            read = {offset: words[offset] for offset in simplifier.read_words}
            return Estimate(simplifier.executed(), read, simplifier.work)

    def specialize(self, changes: Sequence[Specialization]) -> None:
        for change in changes:
            if not (self.context.has_guard and change.shapes[0]):
                self._finish(self.entry, change.shapes[0], change)
                empty_dead_subroutines(self.body)
                continue
            head = self.entry
            for words in change.shapes:
                original = split(self.body, head, head.ops)
                last = original if self.last is self.entry else self.last
                self.body.update(head, zone=(change, head))
                clone, head = clone_behind_guard(self.body, head, last, words)
                self._finish(clone, words, change)

    def _finish(self, entry: Block, words: Words, change: Specialization) -> None:
        self._simplified(entry, words, change.effort)
        blocks = Structure(entry).order
        if not change.effort.is_local:
            if change.effort.prefetches:
                prefetch_over_stores(self.body, blocks)
            start_loads_early(self.body, blocks)
        for block in blocks:
            self.body.update(block, zone=change)
            for op in block.ops:
                if not (op.has_side_effects or op.callee or op.is_pinned):
                    self.body.update(op, index=None)

    def _simplified(self, entry: Block, words: Words, effort: Effort) -> Simplifier:
        for op in Structure(entry).ops:
            if _is_ours(op):
                self.body.update(op, is_pinned=False)
        (simplifier := self._simplifier(entry, words)).run(effort)
        return simplifier

    def _simplifier(self, entry: Block, words: Words) -> Simplifier:
        return Simplifier(self.body, entry, words, self.runs, self.context.float_modes)


def _is_ours(op: Op) -> bool:
    """Whether it is pinned only because an earlier pass made it."""
    return op.is_pinned and op.instruction.origin is None

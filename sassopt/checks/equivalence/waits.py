"""Waits that order memory. No register explains them, so their loss is no hazard."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

from sassopt.checks.equivalence.operators import identity
from sassopt.errors import Unsupported
from sassopt.ir.flow import Flow
from sassopt.isa.control import mask_of
from sassopt.isa.counters import counted_waits
from sassopt.isa.instruction import WORD_BYTES, Instruction

Name = Callable[[int, Instruction], Hashable]
Pending = set[tuple[Hashable, int]]  # names, each with the scoreboards on which a wait covers it
_IN_ORDER = "shared"  # the class whose results land in order, so that a later one covers an earlier
_AWAITED_BY_READ = ("fence", "bulk")  # With no result, they count as done on their read scoreboard.
_ORDERING = ("fence", "cache", "commit", "barrier", "barrier_deferred")


def check_waits(first: Flow, second: Flow, in_place: bool) -> None:
    """An access that always waits for an atomic, strong load or fence must still do so.

    Unless the code is `in_place`, instructions that differ only in their registers count as one.
    """
    name: Name = (lambda index, _: index) if in_place else (lambda _, op: identity(op))
    setters = (pair for pair in enumerate(first.code) if pair[1].control.sets)
    ordering = ((index, op) for index, op in setters if _orders(op))
    if not (awaited := {name(i, op) for i, op in ordering if _scoreboard(op)}):
        return
    allowed: dict[Hashable, set[Hashable]] = defaultdict(set)
    for index, pending in _overlaps(first, name, awaited):
        allowed[name(index, first.code[index])].update(source for source, _ in pending)
    for index, pending in _overlaps(second, name, awaited):
        old = allowed[name(index, second.code[index])]
        if any(source not in old for source, _ in pending):
            place = f"the second's {second.code[index].form.mnemonic} at {index * WORD_BYTES:#06x}"
            raise Unsupported(f"{place} no longer waits for an atomic, strong load or fence")


def _orders(op: Instruction) -> bool:
    return op.timing in _ORDERING or (op.has_side_effects and bool(op.form.space))


def _scoreboard(op: Instruction) -> int:
    """As a mask."""
    return mask_of(op.control.write) or mask_of(op.control.read) * (op.timing in _AWAITED_BY_READ)


def _overlaps(flow: Flow, name: Name, awaited: set[Hashable]) -> Iterator[tuple[int, Pending]]:
    """Each access, with those of `awaited` that may be unfinished as it issues."""
    spans = {span.start: span for span in flow.blocks}
    entering: dict[int, Pending] = {0: set()}
    work, queued = {0}, set[Hashable]()
    while work:
        work.remove(start := min(work))
        pending = entering[start]
        for index in spans[start]:
            op = flow.code[index]
            orders = op.has_side_effects and _orders(op)
            if pending:
                waits = op.control.waits | sum({1 << b for b, n in counted_waits(op) if not n})
                if waits:
                    pending = {(source, boards) for source, boards in pending if not waits & boards}
                if orders or op.form.space not in (None, "constant"):
                    yield index, pending
                if op.timing == _IN_ORDER and (own := mask_of(op.control.write)):
                    pending = {(s, b | own * (s in queued)) for s, b in pending}
            if orders and not op.control.runs_alone and name(index, op) in awaited:
                pending = pending | {(name(index, op), _scoreboard(op))}
                queued.update([name(index, op)] * (op.timing == _IN_ORDER))
        for successor in flow.successors[spans[start][-1]]:
            if successor not in entering or not pending <= entering[successor]:
                entering[successor] = entering.get(successor, set()) | pending
                work.add(successor)

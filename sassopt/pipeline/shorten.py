"""The `algebra` and `selects` steps. Their edits stay only where no block gets worse."""

from collections.abc import Callable, Iterator, Sequence

from sassopt.backend.mending import lower_in_place
from sassopt.binary.model import Function
from sassopt.errors import Unsupported
from sassopt.ir.cost import block_cycles
from sassopt.ir.flow import Flow
from sassopt.isa.instruction import WORD_BYTES
from sassopt.passes.algebra.rewriting import apply_rules
from sassopt.passes.editing import Editor
from sassopt.passes.selects.removal import drop_masked_selects
from sassopt.pipeline.judge import Version
from sassopt.pipeline.work import Remark, Work
from sassopt.verify.hazards import find_hazards

MIN_SHARE = 0.005  # of the instructions in the ranges; less is not worth new code, or its proof
_ROUNDS = 3  # each leaves out the blocks that the one before made worse


def simplify_algebra(work: Work) -> None:
    _shorten(work, "algebra", lambda editor: apply_rules(editor, work.judge.fast_math))


def drop_selects(work: Work) -> None:
    _shorten(work, "selects", drop_masked_selects)


def _shorten(work: Work, step: str, rewrite: Callable[[Editor], None]) -> None:
    graph, addresses = work.best.graph, work.addresses
    for _ in range(_ROUNDS):
        rewrite(editor := Editor(graph, addresses))
        changes = editor.changes()
        deleted = [editor.original[i].instruction.origin for i in changes if changes[i] is None]
        if not _is_worthwhile(deleted, work):
            return
        count = f"{len(deleted)} instruction{'s' * (len(deleted) > 1)}"
        try:
            _require_movable(work.best.function)
            code = lower_in_place(graph, changes, work.addresses)
            if worse := set(_worse_blocks(editor, work.best.flow, Flow(code))):
                indices = (index for label in worse for index in editor.spans[label])
                addresses -= {editor.original[index].instruction.origin for index in indices}
                continue
            work.best = _no_slower(work.judge.admit(code), work.best)
            work.remarks.append(Remark(deleted[0], step, True, f"{count} removed"))
        except Unsupported as reason:
            work.remarks.append(Remark(deleted[0], step, False, f"{count} could go, but {reason}"))
        return


def _is_worthwhile(deleted: Sequence[int | None], work: Work) -> bool:
    """As they lie in the file, or as often as they run."""
    if not deleted or len(deleted) >= MIN_SHARE * len(work.addresses):
        return bool(deleted)
    runs = work.statistics.frequencies
    saved, whole = (sum(runs[a or 0] for a in these) for these in (deleted, work.addresses))
    return saved > MIN_SHARE * whole


def _require_movable(function: Function) -> None:
    if function.immovable:
        raise Unsupported(f"the code cannot move: {function.immovable}")
    if function.names_registers:
        raise Unsupported("its attributes name registers, so none may be renamed")
    if function.switches:
        raise Unsupported("it has a jump table")


def _no_slower(new: Version, old: Version) -> Version:
    if any(after > before for after, before in zip(new.cycles, old.cycles, strict=True)):
        cycles = f"{sum(old.cycles)} -> {sum(new.cycles)} cycles"
        raise Unsupported(f"the emulator shows a loss on a launch ({cycles})")
    return new


def _worse_blocks(editor: Editor, old: Flow, new: Flow) -> Iterator[int]:
    """Each block that is slower or needs a new wait; or if it has no edit, those before it."""
    changes, target, start = editor.changes(), editor.graph.target, 0
    before, after = block_cycles(old, target), block_cycles(new, target)
    hazards = find_hazards(new.code, target.latencies, new.successors)
    clashing = {at // WORD_BYTES for hazard in hazards for at in (hazard.address, hazard.cause)}
    for label, span in editor.spans.items():
        places = range(start, start := start + sum(bool(changes.get(i, True)) for i in span))
        cycles = sum(after.get(place * WORD_BYTES, 0) for place in places)
        if label in old.reachable and (
            cycles > before[label * WORD_BYTES]
            or _waits(new, places) > _waits(old, span)
            or not clashing.isdisjoint(places)
        ):
            yield from editor.predecessors[label] if changes.keys().isdisjoint(span) else [label]


def _waits(flow: Flow, block: range) -> int:
    """A new one may be for a load, which no static count of cycles would show."""
    return sum(flow.code[index].control.waits.bit_count() for index in block)

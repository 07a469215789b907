"""The `stalls` step: recomputes stall counts in place, and keeps them if that is a real gain."""

from collections.abc import Collection, Sequence

from sassopt.backend.stalls import tightened
from sassopt.errors import Unsupported
from sassopt.ir.flow import Flow
from sassopt.isa.instruction import Instruction
from sassopt.pipeline.work import Remark, Work

# ptxas leaves about 1% of slack. That is not worth trusting tables over its judgment.
MIN_SLACK = 0.03
MIN_CYCLES = (
    16  # for each warp; a few cycles in a short kernel are within what the tables get wrong
)


def tighten_stalls(work: Work) -> None:
    old = work.best
    chosen = {i for i, op in enumerate(old.code) if op.origin in work.addresses}
    code = tightened(Flow(old.code), chosen, old.function.target.latencies)
    before, after = (_weighted_stalls(c, chosen, work) for c in (old.code, code))
    if before - after < max(before * MIN_SLACK, MIN_CYCLES * work.statistics.frequencies[0], 1):
        _remark(work, False, "too few stall cycles are spare")
        return
    try:
        new = work.judge.admit(code)
    except Unsupported as reason:
        _remark(work, False, str(reason))
        return
    if not new.beats(old):
        cycles = f"{sum(old.cycles)} -> {sum(new.cycles)} cycles"
        _remark(work, False, f"the emulator shows no sure gain from shorter stalls ({cycles})")
        return
    work.best = new
    changed = sum(a.control != b.control for a, b in zip(old.code, code, strict=True))
    _remark(
        work, True, f"{changed} stall counts changed; {1 - after / before:.0%} were spare cycles"
    )


def _weighted_stalls(code: Sequence[Instruction], chosen: Collection[int], work: Work) -> int:
    frequencies = work.statistics.frequencies
    return sum(code[i].control.cycles * frequencies[code[i].origin or 0] for i in chosen)


def _remark(work: Work, applied: bool, text: str) -> None:
    work.remarks.append(Remark(None, "stalls", applied, text))

"""Finds what ptxas puts behind an atomic add on a generic address, as for pairs of halves.

    ATOM.E.ADD.F16x2.RN P0, RZ, [R2], R4    // P0 tells whether the hardware has done it
    @P0 BRA done                            // or EXIT, at the end of a kernel
    QSPC ...                                // the same add, in shared or local memory

PTX has no other way to that predicate. So the first instruction tells all that the fallback does.
"""

from collections.abc import Iterator

from sassopt.ir.flow import Flow
from sassopt.isa.formulas import is_reduction
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import PT

DONE = "PLOP3.LUT P0, PT, PT, PT, PT, 0x80, 0x0"  # stands for an atomic that a fast path drops
_LONGEST = 32  # instructions in a fallback, or between an atomic and its branch


def atomic_fallbacks(flow: Flow) -> dict[int, range]:
    """The indices of each, by that of the branch or exit which keeps lanes from it."""
    jumps = (pair for pair in flow.targets.items() if flow.code[pair[0]].form.name == "BRA")
    spans = {index: range(index + 1, end) for index, end in (*jumps, *_exits(flow))}
    return {
        index: span
        for index, span in spans.items()
        if span.start <= span.stop <= index + _LONGEST
        if atomics_before(flow, index) and _is_closed(flow, index, span)
    }


def atomics_before(flow: Flow, branch: int) -> list[int]:
    """Those that write a branch's only condition. Empty if anything but they and `DONE` may."""
    reads, found = flow.code[branch].reads, []
    if [read.operand for read in reads] != ["guard"] or flow.code[branch].register("guard").negate:
        return []
    work = [branch]
    for index in work:
        if not flow.predecessors[index] or len(work) > _LONGEST:
            return []
        for at in flow.predecessors[index]:
            op = flow.code[at]
            if all(write.location != reads[0].location for write in op.writes):
                work += [at] * (at not in work)
            elif op.is_guarded or not (is_reduction(op) or _is_done(op)):
                return []
            elif is_reduction(op):
                found.append(at)
    return found


def _is_done(op: Instruction) -> bool:
    wanted = {**dict.fromkeys(("pe", "p", "q", "r"), PT), "table": 0x80}
    return op.operation == "PLOP3" and all(op.operands.get(k) == v for k, v in wanted.items())


def _exits(flow: Flow) -> Iterator[tuple[int, int]]:
    """Each exit before a `QSPC`, with the end of the code that only the other lanes run."""
    for index in flow.reachable:
        if flow.code[index].form.name == "EXIT" and flow.successors[index]:
            end = at = index + 1
            while at <= end <= index + _LONGEST:
                end, at = max([end, *flow.successors[at]]), at + 1
            span = range(index + 1, at)
            is_final = all(later in span for at in span for later in flow.successors[at])
            if is_final and any(flow.code[at].form.mnemonic == "QSPC" for at in span):
                yield index, span.stop


def _is_closed(flow: Flow, branch: int, span: range) -> bool:
    return all(
        source == branch or source in span for at in span for source in flow.predecessors[at]
    )

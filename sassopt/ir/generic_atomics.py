"""Finds what ptxas puts behind an atomic add on a generic address, as for pairs of halves.

    ATOM.E.ADD.F16x2.RN P0, RZ, [R2], R4    // P0 tells whether the hardware has done it
    @P0 BRA done
    QSPC ...                                // the same add, in shared or local memory

PTX has no other way to that predicate. So the first instruction tells all that the fallback does.
"""

from sassopt.ir.float_division import writer_of
from sassopt.ir.flow import Flow
from sassopt.isa.formulas import is_reduction

_LONGEST = 32  # instructions in a fallback


def atomic_fallbacks(flow: Flow) -> dict[int, range]:
    """The indices of each, by that of the branch which steps over it."""
    found = {}
    for index, target in flow.targets.items():
        branch = flow.code[index]
        if index < target <= index + _LONGEST and branch.form.name == "BRA":
            atomic = writer_of(flow, index, "guard")
            is_plain = not branch.register("guard").negate and len(branch.reads) == 1
            if is_plain and atomic and is_reduction(flow.code[atomic]):
                found[index] = range(index + 1, target)
    return {index: span for index, span in found.items() if _is_closed(flow, index, span)}


def _is_closed(flow: Flow, branch: int, span: range) -> bool:
    return all(
        source == branch or source in span for at in span for source in flow.predecessors[at]
    )

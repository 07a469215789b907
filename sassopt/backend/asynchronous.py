"""The regions around asynchronous copies, transaction barriers and warpgroup products.

A control word there may protect what no register shows, so the regions stay as ptxas made them.
Instructions are named by their index.
"""

from collections.abc import Iterable, Iterator, Sequence

from sassopt.ir.flow import Edges, Flow
from sassopt.isa.control import MAX_STALL, SCOREBOARDS, mask_of
from sassopt.isa.counters import WARPGROUP, counted_waits
from sassopt.isa.instruction import Instruction
from sassopt.isa.latencies import Latencies
from sassopt.isa.operands import NOT_PT, Location

_MARGIN = MAX_STALL + 1  # cycles on each side, which is more than one stall count can cover


def asynchronous_regions(flow: Flow, latencies: Latencies) -> set[int]:
    code = flow.code
    anchors = [index for index in flow.reachable if _is_anchor(code[index], latencies)]
    if not anchors:
        return set()
    registers = product_registers(code)
    return {
        *anchors,
        *_before(flow, anchors),
        *_after(flow, anchors),
        *_first_waiters(flow, anchors),
        *_beside_products(flow, anchors),
        *(index for index, op in enumerate(code) if registers and _touches(op, registers)),
    }


def product_registers(code: Iterable[Instruction]) -> set[Location]:
    """Warpgroup products use them long after they issue, so they hold no other value."""
    accesses = (access for op in code if op.timing == "gmma" for access in op.reads + op.writes)
    return {access.location for access in accesses if access.location.file == "R"}


def _is_anchor(op: Instruction, latencies: Latencies) -> bool:
    """ptxas puts runs of `@!PT LDS RZ, [RZ]` before some copies and fences, for no known reason."""
    is_idle = bool(op.form.space) and op.operands["guard"] == NOT_PT
    return is_idle or latencies.of(op).asynchronous or op.has("serves_asynchronous_work")


def _touches(op: Instruction, registers: set[Location]) -> bool:
    return any(access.location in registers for access in op.reads + op.writes)


def _before(flow: Flow, anchors: Sequence[int]) -> Iterable[int]:
    """Up to the first that issues a whole margin ahead."""
    return _within_margin(dict.fromkeys(anchors, 0), flow.predecessors, flow.code)


def _after(flow: Flow, anchors: Sequence[int]) -> Iterable[int]:
    """Up to the first whose stall ends a whole margin behind."""
    starts = {index: flow.code[index].control.cycles for index in anchors}
    return _within_margin(starts, flow.successors, flow.code)


def _within_margin(
    cycles: dict[int, int], edges: Edges, code: Sequence[Instruction]
) -> Iterable[int]:
    work = list(cycles)
    while work:
        for other in edges[index] if cycles[index := work.pop()] < _MARGIN else ():
            distance = cycles[index] + max(1, code[other].control.cycles)
            if distance < cycles.get(other, distance + 1):
                cycles[other] = distance
                work.append(other)
    return cycles


def _first_waiters(flow: Flow, anchors: Sequence[int]) -> Iterator[int]:
    """On each path, the instruction that waits for an anchor's scoreboard."""
    code = flow.code
    for board in map(mask_of, range(SCOREBOARDS)):
        waiters = {index for index, op in enumerate(code) if op.control.waits & board}
        setters = (index for index in anchors if code[index].control.sets & board)
        yield from waiters & flow.behind(setters, waiters)


def _beside_products(flow: Flow, anchors: Sequence[int]) -> set[int]:
    """All that runs from a `WARPGROUP.ARRIVE` or a product until none is in flight."""
    drains = {index for index in anchors if (WARPGROUP, 0) in counted_waits(flow.code[index])}
    ops = ((index, flow.code[index]) for index in anchors)
    starts = (i for i, op in ops if op.timing == "gmma" or op.modifiers.get("action") == "ARRIVE")
    return flow.behind(starts, drains)

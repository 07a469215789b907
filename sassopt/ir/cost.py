"""The static cost model, in cycles of one scheduler. With a launch, the emulator overrules it."""

from collections.abc import Mapping
from itertools import accumulate

from sassopt.ir.flow import Flow
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.targets import Target

_LOAD_WORD = 8  # a warp's 128 bytes at L1's rate, which four schedulers share
LOOP_TRIPS = 8
_MAX_DEPTH = 6


def is_load(op: Instruction) -> bool:
    return op.form.space not in (None, "constant") and not op.stores


def op_cost(op: Instruction, target: Target) -> int:
    return target.latencies.of(op).interval + (_LOAD_WORD * len(op.writes) if is_load(op) else 0)


def op_cycles(flow: Flow, target: Target) -> dict[int, tuple[int, int]]:
    """Each reachable instruction's wait for a busy pipe or queue, and its stall, by its index.

    That is the time of one warp whose scoreboards never hold it. A pipe stays busy into a block
    that the last one falls through to.
    """
    latencies, cycles = target.latencies, {}
    now, free = 0, dict[str, int]()
    for span in (span for span in flow.blocks if span.start in flow.reachable):
        if span.start not in flow.successors[span.start - 1]:
            free.clear()
        for index in span:
            op, wait = flow.code[index], 0
            if pipe := latencies.of(op).pipe:
                wait = max(0, free.get(pipe, 0) - now)
                free[pipe] = now + wait + latencies.interval(op)
            stall = max(op.control.cycles, 1 + op.control.yields)
            cycles[index] = wait, stall
            now += wait + stall
    return cycles


def block_cycles(flow: Flow, target: Target) -> dict[int, int]:
    """The issue cycles of each reachable block, by its address."""
    cycles = op_cycles(flow, target)
    spans = (span for span in flow.blocks if span.start in cycles)
    return {span.start * WORD_BYTES: sum(sum(cycles[index]) for index in span) for span in spans}


def issue_cycles(flow: Flow, target: Target, counts: Mapping[int, int] | None = None) -> int:
    """Of a whole function: each block once, or as often as `counts` says for its address."""
    blocks = block_cycles(flow, target).items()
    return sum(cycles * (1 if counts is None else counts[at]) for at, cycles in blocks)


def frequencies(flow: Flow, blocks: Mapping[int, int] | None) -> Mapping[int, int]:
    """How often each instruction runs, by address: as profiled, or else by its depth in loops."""
    if blocks is not None:
        return {
            index * WORD_BYTES: blocks.get(span.start * WORD_BYTES, 0)
            for span in flow.blocks
            for index in span
        }
    steps = [0] * (len(flow.code) + 1)
    for index, target in flow.targets.items():
        if target <= index and flow.code[index].form.flow == "jump":
            steps[target] += 1
            steps[index + 1] -= 1
    return {
        index * WORD_BYTES: LOOP_TRIPS ** min(depth, _MAX_DEPTH) * (index in flow.reachable)
        for index, depth in enumerate(accumulate(steps[:-1]))
    }

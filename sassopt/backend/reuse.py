"""Renews the reuse flags in and just before new code, by the rules that ptxas is seen to keep."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from sassopt.backend.stalls import MAX_STALL_WITH_REUSE
from sassopt.ir.flow import Flow
from sassopt.isa.instruction import Instruction
from sassopt.isa.latencies import Latencies

_REACH = 4  # how many instructions later the second read may come
_PIPES = ("alu", "fma", "imad")


def assign_reuse(
    code: list[Instruction], flow: Flow, fresh: Collection[int], latencies: Latencies
) -> None:
    for span in flow.blocks:
        for index in span:
            op, flags = code[index], 0
            for slot in (field.reuse for field in op.form.fields.values()):
                if not (slot if index in fresh else slot & op.control.reuse):
                    continue
                window = range(index, next_read(code, index, slot, span.stop) + 1)
                if index in fresh:
                    near = len(window) <= _REACH + 1 and window.stop <= span.stop
                    flags |= slot * (near and _pays(code[index : window.stop], slot, latencies))
                elif not any(later in fresh for later in window):  # its reader has not moved
                    flags |= slot
            code[index] = op.with_control(replace(op.control, reuse=flags))


def next_read(code: Sequence[Instruction], index: int, slot: int, stop: int) -> int:
    """The next read through the same slot and bank, which hits the cached entry or evicts it."""
    banks = {number % 2 for _, number in code[index].slot_reads(slot)}
    for later in range(index + 1, stop) if banks else ():
        if any(number % 2 in banks for _, number in code[later].slot_reads(slot)):
            return later
    return stop if banks else index


def _pays(window: Sequence[Instruction], slot: int, latencies: Latencies) -> bool:
    """Whether the last instruction may take the first one's operand from the cache."""
    first, last = window[0], window[-1]
    cached, pipe = first.slot_reads(slot), latencies.of(first).pipe
    return (
        len(cached) == 1
        and last.slot_reads(slot) == cached
        and pipe in _PIPES
        and latencies.of(last).pipe == pipe
        and not (first.is_guarded or last.is_guarded or first.control.yields)
        and first.control.stall <= MAX_STALL_WITH_REUSE
        and not any(op.is_wall for op in window)
        and not any(access.location in cached for op in window[:-1] for access in op.writes)
    )

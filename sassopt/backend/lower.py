"""The one way from the IR back to code. What no pass has touched keeps its bytes."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from sassopt.backend.allocation import allocate
from sassopt.backend.controls import with_new_controls
from sassopt.backend.layout import Layout, padded
from sassopt.backend.stalls import StallsTooShort
from sassopt.ir.body import Body
from sassopt.ir.flow import Flow
from sassopt.ir.ssa import Block, Op, new_op
from sassopt.isa.control import MAX_STALL
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.machine import SPARE_REGISTERS

_MAX_NOPS = 16  # each costs another round


class Lowered(NamedTuple):
    code: Sequence[Instruction]
    spans: Mapping[Block, range]  # the indices of each block's instructions
    labels: Mapping[int, int]  # where the subroutines and the targets of switches have gone
    cases: Mapping[int, Mapping[int, int]]  # the latter for each switch, by its new address


def lower(body: Body, budget: int) -> Lowered:
    """The code declares at most `budget` registers. The body is left as it was."""
    with body.trial():
        assignment = allocate(body, budget - SPARE_REGISTERS)
        for _ in range(_MAX_NOPS):
            layout = Layout(body, assignment)
            try:
                return _lowered(body, layout)
            except StallsTooShort as short:  # as just behind a matrix product
                body.insert_before(layout.ops[short.index], new_op(body.target, "NOP"))
        return _lowered(body, Layout(body, assignment))


def _lowered(body: Body, layout: Layout) -> Lowered:
    cases = {
        index * WORD_BYTES: {block.address: layout.address(block) for block in op.targets}
        for index, op in enumerate(layout.ops)
        if op.instruction.form.flow == "switch"
    }
    labels = {block.address: layout.address(block) for block in body.entries[1:]}
    labels |= {old: new for moved in cases.values() for old, new in moved.items()}
    return Lowered(_finished(body, layout), layout.spans, labels, cases)


def _finished(body: Body, layout: Layout) -> list[Instruction]:
    code, fresh, seams = list(layout.aimed()), set[int](), set[int]()
    for at, (op, placed) in enumerate(zip(layout.ops, layout.code, strict=True)):
        if op.index is None or op.is_copy or not _keeps_control(body, op.index, placed):
            fresh.add(at)
            continue
        old, before = body.code[op.index], layout.ops[at - 1].index if at else -1
        code[at] = code[at].with_control(old.control)
        if placed is not old or before != op.index - 1:
            seams.update((at - 1, at) if at else [at])
    if not fresh and not seams:
        return code
    subroutines = [layout.address(block) for block in body.entries[1:]]
    flow_of = partial(Flow, switches=layout.switches(), subroutines=subroutines)
    code = padded(code, body.target)
    near = seams | {at - 1 for at in fresh if at}
    loose = {at for at in near if at < len(code) and _has_plain_stall(layout.ops[at], code[at])}
    seams = {at for at in seams if at < len(code)}
    return with_new_controls(code, fresh, body.target, flow_of, seams=seams | loose, loose=loose)


def _keeps_control(body: Body, index: int, new: Instruction) -> bool:
    """With other operands, it does where other instructions count on its scoreboards."""
    old = body.code[index]
    return new is old or (
        new.form.name == old.form.name and bool(old.control.sets or old.has_side_effects)
    )


def _has_plain_stall(op: Op, instruction: Instruction) -> bool:
    """Any other may cover something that no table knows."""
    return (
        not (op.is_pinned or instruction.has_side_effects)
        and instruction.control.cycles <= MAX_STALL
    )

"""SSA to physical code: names the registers, places the blocks, and aims the branches."""

from collections.abc import Sequence

from sassopt.backend.registers import Assignment, copied_value
from sassopt.ir.ssa import Graph, Op
from sassopt.isa.control import Control
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.parser import parse_instruction
from sassopt.isa.targets import Target

_ALIGNMENT = 8  # ptxas pads each function to 128 bytes


def lay_out(graph: Graph, assignment: Assignment) -> tuple[list[Instruction], set[int]]:
    """The code, and the indices of the instructions that came from rebuilt blocks."""
    ops: list[Op] = []
    starts = {}
    rebuilt: set[int] = set()
    for block, kept in zip(graph.blocks, _needed_ops(graph, assignment), strict=True):
        starts[block.label] = len(ops)
        rebuilt.update(range(len(ops), len(ops) + len(kept)) if block.rebuilt else ())
        ops += kept
    code = [op.placed(assignment) for op in ops]
    for index, op in enumerate(ops):
        if op.target is not None:
            code[index] = code[index].with_code_address(starts[op.target] * WORD_BYTES)
    return (padded(code, graph.target) if rebuilt else code), rebuilt


def _needed_ops(graph: Graph, assignment: Assignment) -> list[Sequence[Op]]:
    """Each block's ops, less the new copies and branches that turned out to do nothing."""
    needed: list[Sequence[Op]] = []
    following: set[int | None] = set()  # the labels at the address just past the block
    for block in reversed(graph.blocks):
        ops = block.ops
        if block.rebuilt:
            ops = [op for op in ops if not _falls(op, following) and not idles(op, assignment)]
        following = {block.label} if ops else following | {block.label}
        needed.append(ops)
    return needed[::-1]


def _falls(op: Op, following: set[int | None]) -> bool:
    return op.instruction.form.flow == "jump" and op.target in following


def idles(op: Op, assignment: Assignment) -> bool:
    """Whether it copies a register to itself."""
    copied = copied_value(op)
    return copied is not None and assignment[copied] == assignment[op.results[0]]


def padded(code: list[Instruction], target: Target) -> list[Instruction]:
    """Renews the NOPs behind ptxas's closing branch to itself. Other code needs none."""
    end = len(code)
    while end and code[end - 1].form.name == "NOP":
        end -= 1
    back = code[end - 1].target if end and code[end - 1].form.flow == "jump" else None
    loop = code[back // WORD_BYTES : end] if back is not None else []
    if not loop or any(op.form.name != "NOP" for op in loop[:-1]):
        return code
    count = target.padding + -(end + target.padding) % _ALIGNMENT
    nop = parse_instruction("NOP", target).with_control(Control(stall=0, yields=True))
    return (code + [nop] * count)[: end + count]

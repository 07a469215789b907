"""Puts new code for stretches of a function in their place, without lifting the rest of it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sassopt.backend.layout import idles, lay_out
from sassopt.backend.lower import allocate, with_new_controls
from sassopt.ir.flow import Flow
from sassopt.ir.ssa import Block, Graph, Op
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import UNIFORM_FILES, Location
from sassopt.isa.targets import Target


@dataclass(frozen=True)
class Piece:
    """Physical code for a span. An old instruction's label is its index."""

    span: range
    blocks: Sequence[Block]

    @property
    def code(self) -> list[Instruction]:
        return [op.instruction for block in self.blocks for op in block.ops]


def uniform_registers(code: Sequence[Instruction]) -> set[Location]:
    used = (access.location for op in code for access in op.reads + op.writes)
    return {location for location in used if location.file in UNIFORM_FILES}


def make_piece(
    graph: Graph, span: range, budget: int, reserved: Collection[Location], labels: Iterator[int]
) -> Piece:
    """The graph's rebuilt blocks, with their registers. `labels` gives ones that nothing has."""
    graph, assignment = allocate(graph, budget, reserved)
    names = {block.label: next(labels) for block in graph.blocks}
    blocks = [Block(span.start, (), ())]
    for block in (block for block in graph.blocks if block.rebuilt):
        label = names[block.label]
        ops: list[Op] = []
        for op in block.ops:
            if op.body:
                blocks += Block(label, ops, (), rebuilt=True), *_copy(op.body, labels)
                label, ops = next(labels), []
            elif not idles(op, assignment):
                target = None if op.target is None else names[op.target]
                ops.append(Op(op.placed(assignment), target=target))
        blocks.append(Block(label, ops, (), rebuilt=True))
    return Piece(span, blocks)


def _copy(body: Sequence[Block], labels: Iterator[int]) -> Iterator[Block]:
    """A nest with labels of its own. A call keeps its target, which lies outside."""
    names: dict[int | None, int] = {block.label: next(labels) for block in body}
    for block in body:
        ops = [replace(op, target=names.get(op.target, op.target)) for op in block.ops]
        yield replace(block, label=names[block.label], ops=ops)


def spliced(flow: Flow, target: Target, pieces: Sequence[Piece]) -> list[Instruction]:
    starts: Mapping[int, Piece] = {piece.span.start: piece for piece in pieces}
    blocks: list[Block] = []
    index = 0
    while index < len(flow.code):
        if piece := starts.get(index):
            blocks += piece.blocks
        else:
            op = Op(flow.code[index], target=flow.code_addresses.get(index))
            blocks.append(Block(index, [op], ()))
        index = piece.span.stop if piece else index + 1
    return with_new_controls(*lay_out(Graph(target, blocks), {}), target)

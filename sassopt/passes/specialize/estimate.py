"""A quick estimate of the instructions that a warp runs, given some words. It edits nothing."""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from sassopt.ir.ssa import Block, Node, Op, Phi, Value, block_of
from sassopt.ir.structure import Structure
from sassopt.isa.targets import Target
from sassopt.passes.specialize.ranges import Ranges, Words
from sassopt.passes.specialize.trips import MOST_TRIPS, most_trips

_UNROLLED = 0.7  # the share of a loop's instructions that is left when its trips are known


class Estimate(NamedTuple):
    executed: float  # instructions, for each warp
    words: Words  # those that were read
    work: int  # the values that were worked out for it


def rough_estimate(
    structure: Structure, target: Target, words: Words, frequency: Callable[[Block], float]
) -> Estimate:
    """Counts the ops that an effect depends on, but for those whose sum is known or is at hand."""
    ranges = Ranges(target, words).visit(structure.order)
    weights = {block: frequency(block) for block in structure.order if block in ranges.reached}
    for loop in (loop for loop in structure.loops if loop.header in weights):
        if not loop.latches[1:] and most_trips(loop, structure, ranges, MOST_TRIPS):
            weights.update((b, weights[b] * _UNROLLED) for b in loop.blocks if b in weights)
    first: dict[Hashable, Value] = {}
    for value in (value for value, x in ranges.values.items() if value.home.file == "R"):
        first.setdefault(ranges.of(value)[:2], value)
    work: list[Node] = [op for block in weights for op in block.ops if _is_root(op, ranges)]
    needed = set(work)
    while work:
        for value in _sources(work.pop(), ranges):
            x = ranges.of(value)
            node = None if x.is_constant else first.get(x[:2], value).definition
            if node and node not in needed and node.block in weights:
                needed.add(node)
                work.append(node)
    ops = (node for node in needed if isinstance(node, Op))
    read = {offset: words[offset] for offset in ranges.read_words}
    return Estimate(sum(weights[block_of(op)] for op in ops), read, len(ranges.values))


def _is_root(op: Op, ranges: Ranges) -> bool:
    if op.is_branch:
        return ranges.is_taken(op) is None
    return op.has_side_effects or op.instruction.stores


def _sources(node: Node, ranges: Ranges) -> Iterator[Value]:
    if isinstance(node, Phi):
        yield from (v for source, v in node.inputs.items() if (source, node.block) in ranges.edges)
    elif node.results and node.results[0] in ranges.quotients:
        yield from node.inputs.get(ranges.quotients[node.results[0]][0], ())
    else:
        yield from node.uses

"""What a fast path leaves out, beyond the work that the shared steps find dead.

A check's trial finds it in the chain itself, and the same is then done to the chain's clone.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar, cast

from sassopt.ir.ssa import Block, Node, Op, Phi
from sassopt.passes.azp.chains import Chain
from sassopt.passes.azp.clearing import Side, find_sides, take
from sassopt.passes.azp.silent import silent_stores
from sassopt.passes.azp.skips import Skips, Stretch, find_skips, skip
from sassopt.passes.azp.zeros import Zeros
from sassopt.passes.steps.cleanup import clean_up

_Node = TypeVar("_Node", Op, Phi)


class Cuts(NamedTuple):
    silent: Sequence[Op]
    sides: Sequence[Side]
    skips: Skips
    padding: Sequence[Op]

    @property
    def change_flow(self) -> bool:
        return bool(self.sides or self.skips.regions)


def find_cuts(
    chain: Chain, zeros: Zeros, mark: int, may_change_flow: bool, may_vote_early: bool
) -> Cuts:
    """And makes them. `mark` is the body's before the zeros were propagated."""
    body, sides, skips = chain.body, list[Side](), Skips()
    for store in (silent := list(silent_stores(chain, zeros))):
        body.delete(store)
    clean_up(body, mark, zeros.scope)
    if may_change_flow:
        cleaned = body.mark()
        for side in find_sides(chain, zeros):
            take(side, zeros)
            sides.append(side)
        clean_up(body, cleaned, zeros.scope)
    if may_change_flow and (chain.steering or chain.has_uniform_region):
        skips, cleaned = (
            find_skips(chain, zeros, body.edited(mark).keys(), may_vote_early),
            body.mark(),
        )
        skip(zeros, [Stretch(region.header, region.first, region.last) for region in skips.regions])
        clean_up(body, cleaned, zeros.scope)
    padding = []
    for op in _padding(chain, zeros):
        body.delete(op)
        padding.append(op)
    return Cuts(silent, sides, skips, padding)


def _padding(chain: Chain, zeros: Zeros) -> Iterator[Op]:
    """ptxas's NOPs go with the instruction in front of them."""
    for before, op in pairwise(chain.costs if chain.has_padding else ()):
        is_nop = op.instruction.form.name == "NOP" and not op.is_copy  # which has that form too
        if is_nop and not before.block and zeros.scope.may_change(op):
            yield op


def make_cuts(
    cuts: Cuts, zeros: Zeros, mark: int, clones: Mapping[Node, Node], blocks: Mapping[Block, Block]
) -> None:
    body = zeros.body

    def cloned(nodes: Sequence[_Node]) -> list[_Node]:
        return [cast(_Node, clones[node]) for node in nodes if node in clones]

    for store in cloned(cuts.silent):
        body.delete(store)
    clean_up(body, mark, zeros.scope)
    mark = body.mark()
    for side in cuts.sides:
        take(Side(cloned(side.ops), side.runs, cloned(side.phis)), zeros)
    clean_up(body, mark, zeros.scope)
    mark, regions = body.mark(), cuts.skips.regions
    skip(zeros, [Stretch(cloned(r.header), blocks[r.first], blocks[r.last]) for r in regions])
    clean_up(body, mark, zeros.scope)
    for op in cloned(cuts.padding):
        body.delete(op)

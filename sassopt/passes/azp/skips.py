"""Loops and diamonds that a fast path leaves out whole, though their branches still decide.

Such a region has no store left, and each of its results is a constant, a copy, or unread. A result
also counts as unread if it only comes back to the region in a later trip of an outer loop, provided
that the vote is made once, in front of that loop: a warp then skips the region in every trip.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from sassopt.ir.body import Body
from sassopt.ir.cfg import arrange, connect
from sassopt.ir.regions import Region
from sassopt.ir.ssa import Block, Node, Op, Phi, Value, new_op
from sassopt.ir.structure import Loop
from sassopt.isa.operands import STACK_POINTER
from sassopt.passes.azp.chains import Chain
from sassopt.passes.azp.zeros import Zeros, move

Export = Value | int | None  # what a result is a copy of, or its bits, if either is known
_ANYTHING = {  # for a result that nothing needs
    "R": ("MOV R0, RZ", "d"),
    "P": ("ISETP.NE.U32.AND P0, PT, RZ, RZ, PT", "pd"),
    "UR": ("UMOV UR0, URZ", "d"),
    "UP": ("UISETP.NE.U32.AND UP0, UPT, URZ, URZ, UPT", "pd"),
}


class Stretch(NamedTuple):
    """A region, or its clone, as it is now."""

    header: Sequence[Node]
    first: Block
    last: Block

    @property
    def nodes(self) -> list[Node]:
        inside = (node for block in self.first.through(self.last) for node in block.nodes)
        return [*(op for op in self.header if op.block), *inside]


class Skips(NamedTuple):
    regions: Sequence[Region] = ()
    needs_early_vote: bool = False


def find_skips(chain: Chain, zeros: Zeros, edited: Set[Node], may_vote_early: bool) -> Skips:
    """`edited` is what the zeros have changed so far."""
    idle = {
        unit: nodes
        for unit in chain.units
        if isinstance(unit, Region) and not edited.isdisjoint(unit.nodes)
        if _is_idle(unit, nodes := Stretch(unit.header, unit.first, unit.last).nodes, zeros)
    }
    while True:
        exports = {region: _exports(nodes, zeros) for region, nodes in idle.items()}
        needs = _Needs(chain, zeros, [n for nodes in idle.values() for n in nodes], exports)
        needs.may_leave = may_vote_early
        unknown = {r: [v for v, source in e.items() if source is None] for r, e in exports.items()}
        if not (needed := [r for r, values in unknown.items() if any(map(needs.has, values))]):
            return Skips(list(idle), needs.has_left)
        idle = {region: nodes for region, nodes in idle.items() if region not in needed}


def _is_idle(region: Region, nodes: Sequence[Node], zeros: Zeros) -> bool:
    ops = [node for node in nodes if isinstance(node, Op)]
    if not any(op.is_branch and op.uses for op in ops) or not zeros.scope.contains(ops[0]):
        return False
    has_effect = any(op.instruction.stores or op.instruction.has("discards_memory") for op in ops)
    moves_stack = any(value.home == STACK_POINTER for op in ops for value in op.results)
    return not (has_effect or moves_stack or _polls(region, set(nodes)))


def _polls(region: Region, inside: Set[Node]) -> bool:
    """Whether a loop's end may hang on shared memory, which another thread may write."""
    work: list[Node] = [op for op in region.loop_control if op.block]
    seen = set(work)
    for node in work:
        if isinstance(node, Op) and node.instruction.form.space in ("shared", "generic"):
            return True
        sources = {d for value in node.uses if (d := value.definition) and d in inside} - seen
        work += sources
        seen |= sources
    return False


def _exports(nodes: Sequence[Node], zeros: Zeros) -> dict[Value, Export]:
    inside = set(nodes)
    read = (v for node in nodes for v in node.results if not v.users.keys() <= inside)
    return {value: _export(value, inside, zeros) for value in read}


def _export(value: Value, inside: Set[Node], zeros: Zeros) -> Export:
    if value.home.file != "R" or value in zeros.known:
        return zeros.known[value] if value.home.file == "R" else None
    copies, origins = [value], []
    for copy in copies:
        if (node := copy.definition) not in inside:
            origins.append(copy)
        elif isinstance(node, Phi):
            copies += [source for source in dict.fromkeys(node.uses) if source not in copies]
        elif not (source := zeros.source(copy)):
            return None
        elif source not in copies:
            copies.append(source)
    return origins[0] if len(origins) == 1 and origins[0].home.file == "R" else None


class _Needs:
    """Which values the fast path needs, were the idle regions gone."""

    def __init__(
        self,
        chain: Chain,
        zeros: Zeros,
        gone: Sequence[Node],
        exports: Mapping[Region, Mapping[Value, Export]],
    ) -> None:
        self.chain, self.parents, self.gone = chain, zeros.parents, set(gone)
        self.may_leave = self.has_left = False  # the chain, on the way from a value to its readers
        self.copies: dict[Export, list[Value]] = defaultdict(list)
        for value, source in (pair for found in exports.values() for pair in found.items()):
            self.copies[source].append(value)

    def _reads(self, user: Node, value: Value) -> bool:
        """An op that the cubin describes has all live values as inputs, just to keep them home."""
        if isinstance(user, Op) and user.is_pinned and not user.callee:
            operands = (words for name, words in user.inputs.items() if isinstance(name, str))
            return any(value in words for words in (*operands, user.previous))
        return user not in self.gone

    def has(self, start: Value) -> bool:
        work, seen = [start], {start}
        for value in work:
            later = list(self.copies.get(value, ()))
            for user in (user for user in value.users if self._reads(user, value)):
                is_outside = self.parents.get(user, user) not in self.chain.position_of
                is_pure = isinstance(user, Phi) or user.is_lane_local
                if not is_pure or (is_outside and not self.may_leave):
                    return True
                self.has_left |= is_outside
                later += user.results
            work += [other for other in later if other not in seen]
            seen.update(later)
        return False


def skip(zeros: Zeros, stretches: Sequence[Stretch]) -> None:
    """Puts moves in the place of each, for the results that are still read."""
    body, exports = zeros.body, [_exports(stretch.nodes, zeros) for stretch in stretches]
    parents = [stretch.nodes[0] for stretch in stretches]
    for stretch in stretches:
        nodes, (_, first, last) = stretch.nodes, stretch
        for block in list(first.through(last))[:-1]:
            connect(body, block, ())
        for node in nodes:
            body.delete(node)
        connect(body, first, [last])
        arrange(body, [first, last])
    for stretch, found, parent in reversed(list(zip(stretches, exports, parents, strict=True))):
        ops = list(_definitions(body, found))
        zeros.parents |= dict.fromkeys(ops, zeros.parents.get(parent, parent))
        body.insert(stretch.last, ops)


def _definitions(body: Body, exports: Mapping[Value, Export]) -> Iterator[Op]:
    for value, source in (pair for pair in exports.items() if pair[0].users):
        if isinstance(source, Value):
            yield move(body, value, source)
        else:
            text, name = (f"MOV R0, {source}", "d") if source else _ANYTHING[value.home.file]
            yield new_op(body.target, text, None, **{name: value})


def is_invariant(values: Sequence[Value], loop: Loop | None) -> bool:
    """Whether a vote on them can go in front of this loop."""
    if not loop or loop.header.preceding in loop.latches:
        return False
    return not any(value.definition and value.definition.block in loop.blocks for value in values)

"""Single-entry, single-exit regions, and the chains of ops and regions that all run once.

A region is a diamond or a loop, with the convergence barriers that it sets. It lies in one stretch
of the layout and has no side effect but its own branches and orderable ops, so it can be moved,
copied or dropped whole. While they are searched for, ops are named by their place in the layout.
"""

from collections import defaultdict
from collections.abc import Container, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import chain as joined
from typing import NamedTuple

from sassopt.ir.body import Body
from sassopt.ir.cfg import funnel, retarget, split, split_before
from sassopt.ir.ssa import Block, Node, Op, Value, block_of

MAX_REGION = 2000  # instructions


@dataclass(eq=False)
class Region:
    header: Sequence[Op]  # what sets its barriers, which ptxas puts among earlier ops
    first: Block  # empty, with the one edge in
    last: Block  # has only phis, and the one edge out
    loop_control: Set[Op]  # the branches that close, leave or skip its loops
    is_fence: bool  # no access to memory, and no other region, may cross it

    @cached_property
    def nodes(self) -> list[Node]:
        return [*self.header, *(n for block in self.first.through(self.last) for n in block.nodes)]

    @cached_property
    def ops(self) -> list[Op]:
        return [node for node in self.nodes if isinstance(node, Op)]

    @cached_property
    def uses(self) -> tuple[Value, ...]:
        defined = {value for node in self.nodes for value in node.results}
        return tuple(dict.fromkeys(v for node in self.nodes for v in node.uses if v not in defined))

    @cached_property
    def results(self) -> tuple[Value, ...]:
        """One for each register that it writes: the value that is read later, if any is."""
        nodes, values = set(self.nodes), [value for node in self.nodes for value in node.results]
        escaping = [value for value in values if not value.users.keys() <= nodes]
        homes = {value.home for value in escaping}
        return *{
            value.home: value for value in values if value.home not in homes
        }.values(), *escaping


Unit = Op | Region


def ops_of(unit: Unit) -> Sequence[Op]:
    return unit.ops if isinstance(unit, Region) else [unit]


class _Span(NamedTuple):
    header: tuple[int, ...]
    body: range


def find_chains(body: Body, fallbacks: Container[int | None] = ()) -> list[list[Unit]]:
    """Each comes before those within its regions. It gives each region blocks of its own.

    A region may also hold the ops with their origins in `fallbacks`, which stand for an atomic.
    """
    finder, chains = _Finder(body, fallbacks), list[list[Unit]]()
    parents: list[_Span | None] = [None]
    for parent in parents:
        for chain in finder.chains_in(parent):
            chains.append([finder.unit(part) for part in chain])
            parents += [part for part in chain if isinstance(part, _Span)]
    return chains


class _Finder:
    def __init__(self, body: Body, fallbacks: Container[int | None]) -> None:
        self.body, self.ops, self.fallbacks = body, body.ops, fallbacks
        places, starts, count = {op: n for n, op in enumerate(self.ops)}, {}, 0
        for block in body.blocks:
            starts[block], count = count, count + len(block.ops)
        self.leaders = set(starts.values())
        dead = (b for b in starts if not b.predecessors and b not in body.entries)
        self.barred = {places[op] for block in dead for op in block.ops}
        self.barred |= {place for op, place in places.items() if op.is_pinned}
        # What each op names within its routine, and what names each place.
        self.targets = {n: places[op.call] + 1 for op, n in places.items() if op.call}
        self.sources: dict[int, list[int]] = defaultdict(list)
        for op, place in places.items():
            for target in [self.targets[place]] if op.call else map(starts.__getitem__, op.targets):
                self.sources[target].append(place)
                self.targets |= {} if op.callee else {place: target}

    def chains_in(self, parent: _Span | None) -> list[list[int | _Span]]:
        span = parent.body if parent else range(len(self.ops))
        chains: list[list[int | _Span]] = [[]]
        at = span.start
        while at < span.stop:
            last = chains[-1][-1] if chains[-1] else None
            inside = (*last.header, *last.body) if isinstance(last, _Span) else ()
            entries = [source for source in self.sources.get(at, ()) if source not in inside]
            back = [source for source in entries if source >= at]
            is_parent = parent is not None and at == span.start
            loop = self._span((), at, max(back) + 1) if back and not is_parent else None
            if entries and (not loop or back != entries):
                chains.append([])
            parts = [loop] if loop else self._parts_at(at, is_parent)
            if parts:
                chains[-1] += parts
            else:
                chains.append([])
            at = parts[-1].body.stop if parts and isinstance(parts[-1], _Span) else at + 1
        return [chain for chain in chains if chain]

    def _parts_at(self, start: int, is_parent: bool) -> list[int | _Span]:
        """Nothing at a side effect. A region comes after the ops that its header passes."""
        if self._is_plain(start):
            return [start]
        end = start
        while end == start or (end not in self.leaders and end < len(self.ops)):
            is_passed = end > start and self._is_plain(end) and not self.ops[end].instruction.stores
            if not (is_passed or self._arms(end)):
                break
            end += 1
        header = tuple(filter(self._arms, range(start, end)))
        span = self._span(header, end, end + 1) if header or not is_parent else None
        return [*(at for at in range(start, end) if at not in header), span] if span else []

    def _arms(self, at: int) -> bool:
        return self.ops[at].instruction.has("sets_convergence_barrier")

    def _is_plain(self, at: int) -> bool:
        op = self.ops[at]
        is_plain = op.is_orderable or op.instruction.form.name == "NOP"
        return at not in self.barred and is_plain and not (op.call or op.callee)

    def _span(self, header: tuple[int, ...], start: int, stop: int) -> _Span | None:
        """The least region with this header, and a body that reaches from `start` to `stop`."""
        armed: set[int] = set()
        for at in joined(header, range(start, min(len(self.ops), start + MAX_REGION))):
            if at >= stop:
                span = _Span(header, range(start, stop))
                return span if self._is_complete(span, armed) else None
            # Other code may name the start, but may not land behind a header.
            sources = self.sources.get(at, ()) if at >= start + (not header) else ()
            if not self._fits(at, armed) or any(s < start and s not in header for s in sources):
                return None
            if (target := self.targets.get(at, stop)) < start:
                return None
            stop = max(stop, target, *(source + 1 for source in sources))
        return None

    def _is_complete(self, span: _Span, armed: set[int]) -> bool:
        """Whether it sets each barrier that it clears, has each call's return address, and ends."""
        ops = [self.ops[at] for at in (*span.header, *span.body)]
        barriers = {op.instruction.operands.get("barrier") for op in ops} - {None}
        returns = {op.call for op in ops}
        blocks = {block_of(op) for op in ops}
        ends = not ops[-1].is_branch or any(not blocks.issuperset(b.successors) for b in blocks)
        return ends and barriers <= armed and all(op in returns for op in ops if op.callee)

    def _fits(self, at: int, armed: set[int]) -> bool:
        """Whether a region may hold it, given the barriers that the region has set so far."""
        op, instruction = self.ops[at], self.ops[at].instruction
        if instruction.form.mnemonic == "BSSY":
            armed.add(instruction.immediate("barrier"))
        elif not self._arms(at) and instruction.operands.get("barrier") not in (*armed, None):
            return False
        steers = instruction.only_steers and not op.callee
        is_fallback = instruction.origin in self.fallbacks
        return at not in self.barred and (
            is_fallback or steers or op.is_orderable or instruction.form.name in ("YIELD", "NOP")
        )

    def unit(self, part: int | _Span) -> Unit:
        if isinstance(part, int):
            return self.ops[part]
        body, ops = self.body, self.ops[part.body.start : part.body.stop]
        for op in (ops[0], *self.ops[part.body.stop : part.body.stop + 1]):
            if op is not block_of(op).ops[0]:
                split_before(body, op)
        blocks = list(block_of(ops[0]).through(block_of(ops[-1])))
        header, after = [self.ops[at] for at in part.header], blocks[-1].following
        assert after
        join = funnel(body, blocks[0], [b for b in blocks[0].predecessors if b not in blocks])
        namers = (at for at in self.sources.get(part.body.start, ()) if at not in part.body)
        retarget(body, (self.ops[at] for at in namers), {blocks[0]: join})
        first = split(body, join, [])
        last = funnel(body, after, [block for block in after.predecessors if block in blocks])
        retarget(body, (*header, *ops), {after: last})
        backward = [
            (self.targets[at], at) for at in part.body if self.targets.get(at, at + 1) <= at
        ]
        looped = [op.instruction for start, end in backward for op in self.ops[start : end + 1]]
        spans = {at: sorted((at, self.targets[at] - 1)) for at in part.body if at in self.targets}
        control = {
            self.ops[at]
            for at, (low, high) in spans.items()
            for _, end in backward
            if low <= end <= high
        }
        # The validator lets no access cross a region that stores, or a loop that may wait.
        waits = any(
            op.form.space == "shared" or op.form.mnemonic in ("BSYNC", "YIELD") for op in looped
        )
        stores = any(op.instruction.stores for op in ops)
        return Region(header, first, last, control, waits or stores)

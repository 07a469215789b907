"""Merges tied values into groups, which the allocator places whole, as long as none interfere.

This is the way out of SSA of Boissinot et al. (CGO 2009), from the other end: the input's registers
meet every tie, so copies are added where merging fails, and not added everywhere and then merged.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sassopt.backend.ties import Tie
from sassopt.ir.liveness import LiveValues
from sassopt.ir.ssa import Block, Value

Interval = tuple[int, int]  # of program points, without its end. An op reads, and then writes.
_FIXED = 1 << 10  # an alignment that leaves only register 0


@dataclass(eq=False)
class Group:
    """Its values lie at these offsets from a base, which is `phase` modulo `alignment`."""

    file: str
    offsets: dict[Value, int] = field(default_factory=dict)
    intervals: dict[int, list[Interval]] = field(default_factory=dict)  # by offset, in order
    alignment: int = 1
    phase: int = 0

    @property
    def is_fixed(self) -> bool:
        return self.alignment == _FIXED

    def align(self, alignment: int, phase: int) -> bool:
        if (phase - self.phase) % min(alignment, self.alignment):
            return False
        self.alignment, self.phase = max(
            (self.alignment, self.phase), (alignment, phase % alignment)
        )
        return True

    def overlaps(self, offset: int, interval: Interval) -> bool:
        taken = self.intervals.get(offset, ())
        after = bisect_left(taken, (interval[1],))
        return after > 0 and taken[after - 1][1] > interval[0]


class Groups:
    def __init__(self, intervals: Mapping[Value, list[Interval]]) -> None:
        self.of = {v: Group(v.home.file, {v: 0}, {0: list(own)}) for v, own in intervals.items()}
        self._files: dict[str, Group] = {}  # of the values that have no choice of register

    def meet(self, tie: Tie) -> bool:
        """Whether its values can lie as it says."""
        first, file = tie.values[0], tie.values[0].home.file
        for value in tie.values:
            self.of.setdefault(value, Group(file, {value: 0}))
        if tie.base:
            fixed = self._files.setdefault(file, Group(file, alignment=_FIXED))
            return self._merge(fixed, self.of[first], tie.base.number - self._offset(first))
        for word, value in enumerate(tie.values):
            shift = self._offset(first) + word * tie.step - self._offset(value)
            if not self._merge(self.of[first], self.of[value], shift):
                return False
        return self.of[first].align(tie.alignment, -self._offset(first))

    def _offset(self, value: Value) -> int:
        return self.of[value].offsets[value]

    def _merge(self, group: Group, other: Group, shift: int) -> bool:
        """The other's base is the group's plus `shift`."""
        if group is other:
            return not shift
        if (other.is_fixed, len(other.offsets)) > (group.is_fixed, len(group.offsets)):
            group, other, shift = other, group, -shift
        moved = [(at + shift, interval) for at, own in other.intervals.items() for interval in own]
        if any(group.overlaps(*pair) for pair in moved):
            return False
        if not group.align(other.alignment, other.phase - shift):
            return False
        for offset, interval in moved:
            insort(group.intervals.setdefault(offset, []), interval)
        for value, offset in other.offsets.items():
            group.offsets[value], self.of[value] = offset + shift, group
        return True


def points_of(blocks: Iterable[Block]) -> Iterator[tuple[Block, Interval]]:
    start = 0
    for block in blocks:
        yield block, (start, start := start + 2 * len(block.ops) + 2)


def live_intervals(
    blocks: Sequence[Block], live_in: LiveValues, live_out: LiveValues
) -> dict[Value, list[Interval]]:
    intervals: dict[Value, list[Interval]] = defaultdict(list)
    for block, (start, _) in points_of(blocks):
        for value, first, last in _within(block, live_in[block], live_out[block]):
            intervals[value].append((start + first, start + last + 1))
    return intervals


def _within(
    block: Block, live_in: Iterable[Value], live_out: Iterable[Value]
) -> Iterator[tuple[Value, int, int]]:
    """The first and last point of each value in a block. Point 0 is its start."""
    first, ops = dict.fromkeys([*live_in, *(phi.result for phi in block.phis)], 0), block.ops
    last = dict(first)
    for position, op in enumerate(ops):
        last.update(dict.fromkeys(op.uses, 2 * position + 1))
        for value in op.results:
            first[value] = last[value] = 2 * position + 2
    last.update(dict.fromkeys(live_out, 2 * len(ops) + 1))
    for op in (op for op in ops if op.index is None and op.instruction.form.space):
        # A word that nothing reads still lands, and whatever took its register would wait for that.
        read = [last[value] for value in op.results if last[value] > first[value]]
        until = min(read, default=2 * len(ops) + 1)
        last.update((v, until) for v in op.results if last[v] == first[v])
    return ((value, first[value], last[value]) for value in first)

"""The code around an asynchronous instruction must be the first function's.

No table is trusted to know all that such an instruction needs. So within 16 cycles of it, the
second function has the same instructions in the same order, and none of them comes closer.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sassopt.checks.equivalence.reordering import Code
from sassopt.errors import Unsupported
from sassopt.isa.control import Control
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.operands import NOT_PT

_REACH = 16  # cycles


class _Place(NamedTuple):
    at: int
    control: Control
    # The least cycles to each neighbour, by its word and how many instructions later it comes.
    neighbours: dict[tuple[int, int], int]
    start: int | None  # how many instructions before it the function starts, if that is near


def check_asynchronous(first: Code, second: Code) -> None:
    originals = defaultdict(list)
    for place in _places(first):
        originals[_word(first, place.at)].append(place)
    for new in _places(second):
        op = second.flow.code[new.at]
        # A plain copy may gain a scoreboard for its address, as any access may.
        may_gain = op.timing == "copy"
        if not any(_keeps(old, new, may_gain) for old in originals[_word(second, new.at)]):
            where = f"the second's {op.form.mnemonic} at {new.at * WORD_BYTES:#06x}"
            raise Unsupported(f"the code around {where} is not the first's, or has come closer")


def _keeps(old: _Place, new: _Place, may_gain: bool) -> bool:
    a, b = old.control, new.control
    if a.waits & ~b.waits or a.write != b.write:
        return False
    if a.read != b.read and not (may_gain and a.read is None):
        return False
    return all(
        old.neighbours.get((steps, word), _REACH) <= cycles
        or (old.start is not None and steps < -old.start)  # such as a guard
        for (steps, word), cycles in new.neighbours.items()
    )


def _places(code: Code) -> Iterator[_Place]:
    latencies = code.function.target.latencies
    for index in sorted(code.flow.reachable):
        op = code.flow.code[index]
        is_idle = op.form.space and op.operands["guard"] == NOT_PT
        if is_idle or latencies.of(op).asynchronous or op.has("serves_asynchronous_work"):
            yield _place(code, index)


def _place(code: Code, index: int) -> _Place:
    flow, neighbours, start = code.flow, dict[tuple[int, int], int](), None
    for way, edges in ((1, flow.successors), (-1, flow.predecessors)):
        front, steps = {index: 0}, 0
        while front:
            start = steps if way < 0 and 0 in front and not edges[0] else start
            steps, reached = steps + 1, dict[int, int]()
            for near, cycles in front.items():
                for far in edges[near]:
                    stall = flow.code[near if way > 0 else far].control.cycles
                    if (distance := cycles + max(1, stall)) < reached.get(far, _REACH):
                        reached[far] = distance
            for far, distance in (front := reached).items():
                key = way * steps, _word(code, far)
                neighbours[key] = min(distance, neighbours.get(key, _REACH))
    return _Place(index, flow.code[index].control, neighbours, start)


def _word(code: Code, index: int) -> int:
    """Without the code address that it may hold, since that moves."""
    op, word = code.flow.code[index], code.words[index]
    if index in code.flow.code_addresses:
        return word & ~op.form.fields["target" if "target" in op.operands else "b"].mask
    return word & ~op.form.fields["anchor"].mask if op.form.flow == "switch" else word

"""The code around an asynchronous instruction must be the first function's.

No table is trusted to know all that such an instruction needs. So within 16 cycles of it, the
second function has the same instructions in the same order, and none of them comes closer.
Nor may the wait for one of its scoreboards come later.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sassopt.checks.equivalence.reordering import Code
from sassopt.errors import Unsupported
from sassopt.isa.control import SCOREBOARDS, Control, mask_of
from sassopt.isa.counters import counted_waits
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import NOT_PT

_REACH = 16  # cycles
# They count as asynchronous, though their timing class does not say so. The optimizer has its own
# list, so that a mistake in one is caught by the other.
_ALSO_ASYNCHRONOUS = frozenset({"LDGSTS", "LDGDEPBAR", "ARRIVES", "WARPGROUP", "FENCE"})


class _Flight(NamedTuple):
    """What may issue between an instruction and the wait for one of its scoreboards."""

    waiters: set[int]  # the words of the first that wait
    passed: set[int]  # and of those before them
    exposed: set[str]  # the mnemonics among those that could see unfinished work


class _Place(NamedTuple):
    at: int
    control: Control
    # The least cycles to each neighbour, by its word and how many instructions later it comes.
    neighbours: dict[tuple[int, int], int]
    start: int | None  # how many instructions before it the function starts, if that is near
    flights: dict[int, _Flight]  # by scoreboard


def check_asynchronous(first: Code, second: Code) -> None:
    originals = defaultdict(list)
    for place in _places(first):
        originals[_word(first, place.at)].append(place)
    for new in _places(second):
        op = second.flow.code[new.at]
        # A plain copy may gain a scoreboard for its address, as any access may.
        may_gain = op.timing == "copy"
        alike = [old for old in originals[_word(second, new.at)] if _keeps(old, new, may_gain)]
        where = f"the second's {op.form.mnemonic} at {new.at * WORD_BYTES:#06x}"
        if not alike:
            raise Unsupported(f"the code around {where} is not the first's, or has come closer")
        if not any(_waits_in_time(old, new) for old in alike):
            raise Unsupported(f"the wait for {where} comes later than the first's")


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


def _waits_in_time(old: _Place, new: _Place) -> bool:
    pairs = ((flight, new.flights[board]) for board, flight in old.flights.items())
    return all(b.exposed <= a.exposed and not b.passed & a.waiters - a.passed for a, b in pairs)


def _places(code: Code) -> Iterator[_Place]:
    latencies = code.function.target.latencies
    for index in sorted(code.flow.reachable):
        op = code.flow.code[index]
        is_idle = op.form.space and op.operands["guard"] == NOT_PT
        if is_idle or latencies.of(op).asynchronous or op.form.mnemonic in _ALSO_ASYNCHRONOUS:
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
    op = flow.code[index]
    # A plain copy's scoreboard guards just its registers, which the hazard check follows.
    boards = [n for n in range(SCOREBOARDS) if op.control.sets & mask_of(n) and op.timing != "copy"]
    flights = {board: _flight(code, index, board) for board in boards}
    return _Place(index, op.control, neighbours, start, flights)


def _flight(code: Code, index: int, board: int) -> _Flight:
    flight, work, seen = _Flight(set(), set(), set()), [index], set[int]()
    while work:
        for later in set(code.flow.successors[work.pop()]) - seen:
            seen.add(later)
            op = code.flow.code[later]
            if op.control.waits & mask_of(board) or (board, 0) in counted_waits(op):
                flight.waiters.add(_word(code, later))
                continue
            flight.passed.add(_word(code, later))
            flight.exposed.update([op.form.mnemonic] * _is_exposed(code, op))
            work.append(later)
    return flight


def _is_exposed(code: Code, op: Instruction) -> bool:
    """An exit is, since it gives up the uniform registers that a bulk copy may have yet to read."""
    timing = code.function.target.latencies.of(op)
    is_seen = op.form.flow == "exit" or op.form.space == "shared"
    return is_seen or timing.orders_memory or timing.asynchronous


def _word(code: Code, index: int) -> int:
    """Without the code address that it may hold, since that moves."""
    op, word = code.flow.code[index], code.words[index]
    if index in code.flow.code_addresses:
        return word & ~op.form.fields["target" if "target" in op.operands else "b"].mask
    return word & ~op.form.fields["anchor"].mask if op.form.flow == "switch" else word

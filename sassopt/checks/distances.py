"""The rules that stall counts must meet. docs/internals/hazards.md states them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sassopt.checks.scheduled import VERBS, Hazard, Scheduled, hazard
from sassopt.isa.control import MAX_STALL_WITHOUT_YIELD, SCOREBOARD_DELAY, SCOREBOARDS
from sassopt.isa.latencies import GUARD, Pair
from sassopt.isa.usage import UNIFORM_MASK, Usage


class Dependence(NamedTuple):
    first: int
    second: int
    pair: Pair
    registers: int
    needed: int
    given: int


def dependences(code: Scheduled, slack: int = 0) -> Iterator[Dependence]:
    """Those on any path that get too few cycles. With `slack`, all that come that near to it."""
    edges, cycles, writes, touches = code.edges, code.cycles, code.writes, code.touches
    usages, reach, read_reach = code.usages, code.latencies.reach, code.latencies.read_reach
    for first in code.reachable:
        usage = usages[first]
        reads, written, guard = usage.reads, usage.writes, usage.guard
        end = read_end = read_reach(usage.like.timing) + slack
        live = written if code.timings[first].is_fixed else 0
        for _, file, name, _ in usage.write_parts if live else ():
            if (own := reach(name, file, False) + slack) > end:
                end = own
        if cycles[first] >= end:
            continue
        # `live` is what nothing has replaced, and `steady` says that the guard is unchanged.
        work = [(index, cycles[first], live, not guard & written) for index in edges[first]]
        seen: frozenset[tuple[int, int, int, bool]] = frozenset()
        while work:
            index, given, live, steady = work.pop()
            while given < end:
                early = reads if given < read_end else 0
                if live & touches[index] or early & writes[index]:
                    other = usages[index]
                    masks = live, early
                    if steady and usage.excludes(other):
                        # Lanes have their own registers, but share the uniform ones.
                        masks = 0 if guard & UNIFORM_MASK else live & UNIFORM_MASK & other.reads, 0
                    for (pair, needed), mask in _joints(code, first, other, *masks):
                        if given < needed or slack:
                            yield Dependence(first, index, pair, mask, needed, given)
                    live &= -1 if other.guard or other.negated else ~other.writes
                if guard & writes[index]:
                    steady = False
                given += cycles[index]
                if len(onward := edges[index]) != 1 or onward[0] <= index:
                    fresh = {(successor, given, live, steady) for successor in onward} - seen
                    seen |= fresh
                    work += fresh
                    break
                index = onward[0]


def _joints(
    code: Scheduled, first: int, other: Usage, live: int, early: int
) -> list[tuple[tuple[Pair, int], int]]:
    """Each cell that joins two instructions, its figure, and the registers that they share."""
    one, cell, found = code.usages[first], code.latencies.cell, []
    for mask, file, row, _ in one.write_parts:
        if (mask := mask & live) & other.reads:
            for theirs, _, column, _ in other.read_parts:
                if mask & theirs:
                    found.append((cell("RaW", file, row, column, False), mask & theirs))
        if mask & other.writes:
            for theirs, _, column, _ in other.write_parts:
                if mask & theirs:
                    found.append((cell("WaW", file, row, column, one.guard > 0), mask & theirs))
    timing = code.timings[first]
    for mask, file, role, _ in one.read_parts if early & other.writes else ():
        if mask & other.writes and (timing.is_fixed or not timing.reads_late(file)):
            row = role if role == GUARD else one.like.timing
            for theirs, _, column, _ in other.write_parts:
                if mask & theirs:
                    found.append((cell("WaR", file, row, column, False), mask & theirs))
    return found


def distance_hazards(code: Scheduled) -> Iterator[Hazard]:
    for first, second, pair, registers, needed, given in dependences(code):
        now, before = VERBS[pair.kind]
        text = f"{{register}} is {now} {given} cycle{'s' * (given != 1)} after its {before}"
        yield hazard(second, first, pair.kind, text, registers, needed, given)


def control_hazards(code: Scheduled) -> Iterator[Hazard]:
    for index in code.reachable:
        control, timing, cycles = code.controls[index], code.timings[index], code.cycles[index]
        if control.stall > MAX_STALL_WITHOUT_YIELD and not control.yields:
            yield hazard(
                index, index, "control", f"a stall of {control.stall} is illegal without Y"
            )
        if cycles < timing.floor and index not in code.paired_calls:
            yield hazard(index, index, "control", f"a stall of {cycles}", 0, timing.floor, cycles)
        if control.write is not None or control.read is not None:
            yield from _counter_hazards(code, index)
        if cycles < timing.before_memory:
            yield from _memory_hazards(code, index)


def _counter_hazards(code: Scheduled, first: int) -> Iterator[Hazard]:
    sets, given = code.controls[first].sets, code.cycles[first]
    if sets >> SCOREBOARDS:
        yield hazard(first, first, "control", f"there is no scoreboard {SCOREBOARDS}")
    for index in code.edges[first] if given < SCOREBOARD_DELAY else ():
        if sets & code.controls[index].waits:
            text = f"waits {given} cycle after the scoreboard is set"
            yield hazard(index, first, "scoreboard", text, 0, SCOREBOARD_DELAY, given)


def _memory_hazards(code: Scheduled, first: int) -> Iterator[Hazard]:
    needed = code.timings[first].before_memory
    work, seen = [(index, code.cycles[first]) for index in code.edges[first]], set()
    while work:
        state = index, given = work.pop()
        if given < needed and state not in seen:
            seen.add(state)
            if code.timings[index].pipe == "memory":
                text = f"touches memory {given} cycles after a barrier"
                yield hazard(index, first, "control", text, 0, needed, given)
            work += [(later, given + max(1, code.cycles[index])) for later in code.edges[index]]


def drain_hazards(code: Scheduled) -> Iterator[Hazard]:
    """Looks back from each BSYNC and CALL, since they are few."""
    drain = code.latencies.drain
    lasts = [i for i in code.reachable if code.timings[i].drains and i not in code.paired_calls]
    jumps = defaultdict(list)
    for index in code.reachable if lasts else ():
        for successor in code.edges[index]:
            if successor != index + 1:
                jumps[successor].append(index)
    work, longest = [(last, last, code.cycles[last]) for last in lasts], max(drain.values())
    seen = set()
    while work:
        state = last, index, given = work.pop()
        if given >= longest or state in seen:
            continue
        seen.add(state)
        parts = () if code.timings[index].variable else code.usages[index].write_parts
        for mask, file, _, _ in parts:
            text = f"follows a BSYNC or CALL {given} cycles after a write of {{register}}"
            for after in code.edges[last] if given < drain[file] else ():
                yield hazard(after, index, "drain", text, mask, drain[file], given)
        before = jumps[index] + [index - 1] * (index in code.edges[index - 1])
        work += [(last, other, given + max(1, code.cycles[other])) for other in before]

"""Finds hazards in physical code, by walking every path forward from each instruction.

It is slow and plain on purpose: the backend solves the same problem backwards and by dataflow,
and the two share only the tables.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sassopt.ir.flow import Edges, Flow
from sassopt.isa.control import MAX_STALL_WITHOUT_YIELD, SCOREBOARD_DELAY, SCOREBOARDS, mask_of
from sassopt.isa.instruction import WORD_BYTES, Access, Instruction
from sassopt.isa.latencies import Latencies
from sassopt.isa.operands import Location

_VERBS = {"RaW": ("read", "write"), "WaW": ("written", "write"), "WaR": ("written", "read")}


@dataclass(frozen=True, order=True)
class Hazard:
    address: int  # of the instruction that comes too early
    cause: int  # the address of the one that it should have waited for
    kind: str  # RaW, WaW, WaR, scoreboard, drain, reuse or control
    message: str

    def __str__(self) -> str:
        return f"{self.address:#06x}: {self.kind} hazard: {self.message}"


class Joint(NamedTuple):
    """An instruction that follows a first one closely enough for a fixed latency to matter."""

    second: int
    distance: int
    live: frozenset[Location]  # what the first wrote and nothing has replaced
    exclusive: bool  # no lane runs both
    drained: bool  # the second follows a BSYNC or CALL


def find_hazards(
    code: Sequence[Instruction], latencies: Latencies, edges: Edges | None = None
) -> list[Hazard]:
    """The hazards on all paths, or on those made of `edges`."""
    latencies.require_modelled(code)
    if edges is None:
        edges = Flow(code).successors
    reachable = {0, *(successor for successors in edges for successor in successors)}
    found: dict[tuple[int, int, str], Hazard] = {}
    for index in sorted(reachable):
        for hazard in (
            *_control_hazards(code[index], index, latencies),
            *_distance_hazards(code, index, edges, latencies),
            *_scoreboard_hazards(code, index, edges, latencies),
            *_reuse_hazards(code, index, edges),
        ):
            found.setdefault((hazard.address, hazard.cause, hazard.kind), hazard)
    return sorted(found.values())


def _hazard(index: int, cause: int, kind: str, message: str) -> Hazard:
    return Hazard(index * WORD_BYTES, cause * WORD_BYTES, kind, message)


def _locations(accesses: Sequence[Access]) -> frozenset[Location]:
    return frozenset(access.location for access in accesses)


def _control_hazards(op: Instruction, index: int, latencies: Latencies) -> Iterator[Hazard]:
    control, floor = op.control, latencies.of(op).floor
    if control.stall > MAX_STALL_WITHOUT_YIELD and not control.yields:
        yield _hazard(index, index, "control", f"a stall of {control.stall} is illegal without Y")
    if control.cycles < floor:
        yield _hazard(index, index, "control", f"a stall of {control.stall}, needs {floor}")
    if control.sets >> SCOREBOARDS:
        yield _hazard(index, index, "control", f"there is no scoreboard {SCOREBOARDS}")


def joints(
    code: Sequence[Instruction], first: int, edges: Edges, latencies: Latencies, horizon: int
) -> Iterator[Joint]:
    """What follows an instruction by less than `horizon` cycles, on any path."""
    source = code[first]
    guard = frozenset(source.locations("guard"))
    live = _locations(source.writes)
    steady = not guard & live  # whether the guard still holds what `source` saw
    work = [(index, source.control.cycles, live, steady, False) for index in edges[first]]
    seen = set()
    while work:
        state = index, distance, live, steady, drained = work.pop()
        if distance >= horizon or state in seen:
            continue
        seen.add(state)
        op = code[index]
        yield Joint(index, distance, live, steady and source.excludes(op), drained)
        written = _locations(op.writes)
        onward = (
            distance + op.control.cycles,
            live if op.is_guarded else live - written,
            steady and not guard & written,
            latencies.of(op).drains,
        )
        work += [(successor, *onward) for successor in edges[index]]


def _distance_hazards(
    code: Sequence[Instruction], first: int, edges: Edges, latencies: Latencies
) -> Iterator[Hazard]:
    source = code[first]
    drain, before_memory = latencies.drain_need(source), latencies.of(source).before_memory
    nearby = joints(code, first, edges, latencies, latencies.horizon)
    for index, distance, live, exclusive, drained in nearby:
        if distance < SCOREBOARD_DELAY and source.control.sets & code[index].control.waits:
            message = (
                f"waits {distance} cycle after the scoreboard is set, needs {SCOREBOARD_DELAY}"
            )
            yield _hazard(index, first, "scoreboard", message)
        if distance < before_memory and latencies.of(code[index]).pipe == "memory":
            message = f"touches memory {distance} cycles after a barrier, needs {before_memory}"
            yield _hazard(index, first, "control", message)
        if drained and drain and distance < drain.cycles:
            message = f"follows a BSYNC or CALL {distance} cycles after a write of {drain.location}"
            yield _hazard(index, first, "drain", f"{message}, needs {drain.cycles}")
        for kind, location, cycles, _ in latencies.needs(source, code[index]):
            guards = location in code[index].locations("guard")
            if (
                distance < cycles
                and (kind == "WaR" or location in live)
                and (guards or not exclusive)
            ):
                now, before = _VERBS[kind]
                message = (
                    f"{location} is {now} {distance} cycles after its {before}, needs {cycles}"
                )
                yield _hazard(index, first, kind, message)


def _scoreboard_hazards(
    code: Sequence[Instruction], first: int, edges: Edges, latencies: Latencies
) -> Iterator[Hazard]:
    """Follows a variable-latency instruction until a wait proves that it has finished."""
    source, timing = code[first], latencies.of(code[first])
    if not timing.variable:
        return
    guard, results = frozenset(source.locations("guard")), _locations(source.writes)
    sources = _locations([access for access in source.reads if not access.at_issue])
    # A wait on a scoreboard in `landed` shows that it is done; one in `read`, that it has read.
    start = (mask_of(source.control.write), source.control.sets, True, not guard & results)
    work = [(index, *start) for index in edges[first]]
    seen = set()
    while work:
        state = index, landed, read, reading, steady = work.pop()
        op, other = code[index], latencies.of(code[index])
        reading = reading and not op.control.waits & read
        if state in seen or op.control.waits & landed or not (reading or results):
            continue
        seen.add(state)
        lands_later = bool(timing.results) and other.results == timing.results
        reads_later = bool(timing.sources) and other.sources == timing.sources
        written = _locations(op.writes)
        clashes = {
            "RaW": results & _locations(op.reads),
            "WaW": results & written if not lands_later else frozenset(),
            "WaR": sources & written if reading and not reads_later else frozenset(),
        }
        for kind, locations in clashes.items():
            if steady and source.excludes(op):  # lanes don't share registers, but uniform ones
                locations = frozenset(where for where in locations if where.file in ("UR", "UP"))
            if locations:
                now, before = _VERBS[kind]
                message = (
                    f"{min(locations)} is {now} with no wait for the scoreboard of its {before}"
                )
                yield _hazard(index, first, kind, message)
        onward = (
            landed | (mask_of(op.control.write) if lands_later else 0),
            read | (op.control.sets if reads_later else 0),
            reading and not (timing.sources and other.frees == timing.sources),
            steady and not guard & written,
        )
        work += [(successor, *onward) for successor in edges[index]]


def _reuse_hazards(code: Sequence[Instruction], first: int, edges: Edges) -> Iterator[Hazard]:
    """A cached operand is stale if its register is written before the same slot reads it again."""
    for name, field in code[first].form.fields.items():
        if not (code[first].control.reuse & field.reuse and code[first].locations(name)):
            continue
        cached = code[first].locations(name)[0]
        work = [(index, cached in _locations(code[first].writes)) for index in edges[first]]
        seen = set()
        while work:
            state = index, stale = work.pop()
            if state in seen:
                continue
            seen.add(state)
            in_slot = code[index].slot_reads(field.reuse)
            if stale and cached in in_slot:
                yield _hazard(index, first, "reuse", f"{cached} changed after it was marked .reuse")
            if not any(location.number % 2 == cached.number % 2 for location in in_slot):
                stale = stale or cached in _locations(code[index].writes)
                work += [(successor, stale) for successor in edges[index]]

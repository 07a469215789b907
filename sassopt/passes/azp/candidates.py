"""The values that a region might be versioned on, and how often each is zero."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sassopt.inputs.profile import Result
from sassopt.ir.ssa import Graph, Op, Phi, Value
from sassopt.passes.azp.regions import Region

MIN_RATE = 0.32  # the paper's threshold
MAX_CANDIDATES = 256  # for one region; the most often zero are kept


@dataclass(frozen=True)
class Statistics:
    """By the addresses and registers of the input."""

    frequencies: Mapping[int, int]
    zero_rates: Mapping[Result, float]


@dataclass(frozen=True)
class Candidate:
    values: tuple[Value, ...]  # one, or all the words of a wide load
    rate: float
    address: int  # where it is written, or for a phi where its region starts


def find_candidates(region: Region, statistics: Statistics) -> list[Candidate]:
    used = dict.fromkeys(v for op in region.ops for v in op.uses if v.home.file == "R")
    found = {c.values: c for value in used for c in _candidates(value, region, statistics)}
    # Every word of a vector must still be in its register when the region starts.
    usable = [
        candidate
        for candidate in found.values()
        if candidate.rate >= MIN_RATE
        and all(v in used or v in region.dependences.writer for v in candidate.values)
    ]
    return sorted(usable, key=lambda candidate: -candidate.rate)[:MAX_CANDIDATES]


def _candidates(value: Value, region: Region, statistics: Statistics) -> Iterator[Candidate]:
    definition = region.graph.definitions.get(value)
    if isinstance(definition, Phi):
        yield Candidate((value,), _merged_rate(value, region.graph, statistics), region.start)
    elif definition and (address := definition.instruction.origin) is not None:
        for values in dict.fromkeys([(value,), definition.results]):
            if all(other.home.file == "R" for other in values):
                yield Candidate(values, _rate(definition, values, statistics), address)


def _rate(op: Op, values: tuple[Value, ...], statistics: Statistics) -> float:
    numbers = tuple(value.home.number for value in values)
    return statistics.zero_rates.get((op.instruction.origin or 0, numbers), 0)


def _merged_rate(value: Value, graph: Graph, statistics: Statistics) -> float:
    """The mean over the ops that feed a phi, each weighed by how often it runs."""
    zeros, runs = 0.0, 0
    seen, work = {value}, [value]
    while work:
        definition = graph.definitions.get(value := work.pop())
        if isinstance(definition, Phi):
            work += [v for v in dict.fromkeys(definition.inputs.values()) if v not in seen]
            seen.update(definition.inputs.values())
        elif definition and definition.instruction.origin is not None:
            count = statistics.frequencies[definition.instruction.origin]
            zeros, runs = zeros + count * _rate(definition, (value,), statistics), runs + count
    return zeros / runs if runs else 0

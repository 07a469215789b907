"""Where a range's stall cycles go."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sassopt.backend.stalls import tightened
from sassopt.isa.control import SCOREBOARDS
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.latencies import KINDS
from sassopt.pipeline.jobs import Job, addresses_in
from sassopt.pipeline.program import flow_of
from sassopt.verify.distances import dependences
from sassopt.verify.hazards import scheduled
from sassopt.verify.scheduled import Scheduled


@dataclass(frozen=True)
class RangeStats:
    first: int
    last: int
    instructions: int  # the reachable ones
    stall_cycles: int
    needed_cycles: int  # with the least stalls that the tables and the pipes allow
    spare_cycles: int
    stalls: dict[int, int]  # how many instructions have each stall count
    dependences: dict[str, int]  # on a fixed latency, near enough to matter, by kind
    binding: dict[str, int]  # those with no cycle to spare
    scoreboard_sets: list[int]
    scoreboard_waits: list[int]


def range_stats(job: Job) -> Iterator[RangeStats]:
    flow, latencies = flow_of(job.function), job.function.target.latencies
    for first, last in sorted(set(job.ranges)):
        chosen = sorted({a // WORD_BYTES for a in addresses_in(first, last)} & flow.reachable)
        controls = [flow.code[index].control for index in chosen]
        tight = tightened(flow, set(chosen), job.function.target)
        given, needed = (sum(code[i].control.stall for i in chosen) for code in (flow.code, tight))
        slack = _slack(scheduled(flow.code, latencies, flow.successors), set(chosen))
        yield RangeStats(
            first=first,
            last=last,
            instructions=len(chosen),
            stall_cycles=given,
            needed_cycles=needed,
            spare_cycles=max(0, given - needed),
            stalls=dict(sorted(Counter(control.stall for control in controls).items())),
            dependences={kind: len(slack[kind]) for kind in KINDS},
            binding={kind: sum(cycles <= 0 for cycles in slack[kind].values()) for kind in KINDS},
            scoreboard_sets=[sum(c.sets >> n & 1 for c in controls) for n in range(SCOREBOARDS)],
            scoreboard_waits=[sum(c.waits >> n & 1 for c in controls) for n in range(SCOREBOARDS)],
        )


def _slack(code: Scheduled, chosen: Collection[int]) -> dict[str, dict[tuple[int, int], int]]:
    """By kind, the fewest spare cycles of each dependent pair whose first is chosen."""
    slack: dict[str, dict[tuple[int, int], int]] = {kind: {} for kind in KINDS}
    for first, second, pair, _, needed, given in dependences(code, slack=1):
        if first in chosen:
            pairs, spare = slack[pair.kind], given - needed
            pairs[first, second] = min(spare, pairs.get((first, second), spare))
    return slack

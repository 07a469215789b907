"""Where a range's stall cycles go."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sassopt.backend.stalls import tightened
from sassopt.ir.flow import Flow
from sassopt.isa.control import SCOREBOARDS
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.latencies import Latencies
from sassopt.pipeline.jobs import Job, addresses_in
from sassopt.pipeline.program import flow_of
from sassopt.verify.hazards import joints

KINDS = ("RaW", "WaW", "WaR")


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
        tight = tightened(flow, set(chosen), latencies)
        given, needed = (sum(code[i].control.stall for i in chosen) for code in (flow.code, tight))
        slack = _slack(flow, chosen, latencies)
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


def _slack(
    flow: Flow, chosen: Sequence[int], latencies: Latencies
) -> dict[str, dict[tuple[int, int], int]]:
    """By kind, the fewest spare cycles of each dependent pair whose first is chosen."""
    slack: dict[str, dict[tuple[int, int], int]] = {kind: {} for kind in KINDS}
    for first in chosen:
        for joint in joints(flow.code, first, flow.successors, latencies, latencies.horizon + 1):
            for need in latencies.needs(flow.code[first], flow.code[joint.second]):
                if not joint.exclusive and (need.kind == "WaR" or need.location in joint.live):
                    pairs, spare = slack[need.kind], joint.distance - need.cycles
                    pairs[first, joint.second] = min(spare, pairs.get((first, joint.second), spare))
    return slack

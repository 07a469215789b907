"""Runs one launch of a function."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from sassopt.binary.model import Function
from sassopt.emulator.constants import check_reads
from sassopt.emulator.interpreter import Interpreter
from sassopt.emulator.memory import Memory
from sassopt.emulator.timing import Timer
from sassopt.emulator.trace import Recorder, WarpTrace
from sassopt.emulator.warps import Warps, warps_per_block
from sassopt.errors import Fault
from sassopt.inputs.launch import Launch
from sassopt.inputs.profile import Profile
from sassopt.ir.flow import Edges, Flow
from sassopt.isa.instruction import WORD_BYTES
from sassopt.semantics.floats import Array

_BATCH_WARPS = 256  # enough to hide the cost of a NumPy call


@dataclass(frozen=True)
class Run:
    buffers: dict[str, Array]
    cycles: int
    warp_instructions: int
    bytes_loaded: int  # by all lanes, from global, local and texture memory
    edges: Edges  # the successors that each instruction really had
    profile: Profile | None


def emulate(function: Function, flow: Flow, launch: Launch, profiling: bool = False) -> Run:
    """Values come out as if every stall and wait were right; the caller checks those on `edges`."""
    function.target.latencies.require_modelled(flow.code)
    check_reads(function, flow.code, launch)
    memory = Memory(function, launch)
    profile = Profile(function.name, function.target.name, function.digest) if profiling else None
    recorder = Recorder(profile)

    def blocks() -> Iterator[list[WarpTrace]]:
        """Runs a batch whenever the timer needs a block, so that only a few traces are kept."""
        total, size = math.prod(launch.grid), warps_per_block(launch)
        for first in range(0, total, _BATCH_WARPS // size):
            warps = Warps(
                function, launch, memory, range(total)[first : first + _BATCH_WARPS // size]
            )
            traces = recorder.traces = [WarpTrace() for _ in range(warps.count)]
            Interpreter(flow, warps, recorder).run()
            yield from (traces[at : at + size] for at in range(0, warps.count, size))

    try:
        cycles = Timer(function, flow, launch).cycles(blocks())
    except Fault as fault:
        raise Fault(f"{function.name}+{fault}") from fault
    if profile:
        executed = recorder.executed
        profile.blocks = Counter({i * WORD_BYTES: executed[i] for i in flow.leaders if executed[i]})
    edges: list[list[int]] = [[] for _ in flow.code]
    for source, successor in sorted(recorder.edges):
        edges[source].append(successor)
    return Run(
        memory.buffers(), cycles, recorder.executed.total(), recorder.bytes_loaded, edges, profile
    )

"""Runs one launch of a function."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from sassopt.binary.model import Function
from sassopt.emulator.constants import check_reads
from sassopt.emulator.image import Image, Part
from sassopt.emulator.interpreter import Interpreter
from sassopt.emulator.memory import Memory
from sassopt.emulator.timing import Timer
from sassopt.emulator.trace import Recorder, WarpTrace
from sassopt.emulator.warps import Warps, warps_per_block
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
    variables: dict[str, bytes]  # the `__device__` variables that the run changed
    unchecked: str | None = None  # why nothing looked for hazards; the cycles are then rough


def emulate(function: Function, flow: Flow, launch: Launch, profiling: bool = False) -> Run:
    """Runs modelled code that needs no linking."""
    function.target.latencies.require_modelled(flow.code)
    image = Image(flow.code, [Part(function.name, range(len(flow.code)))])
    return emulate_image(function, image, launch, profiling)


def emulate_image(function: Function, image: Image, launch: Launch, profiling: bool) -> Run:
    """Values come out as if every stall and wait were right; the caller checks those on `edges`."""
    check_reads(function, image, launch)
    memory = Memory(function, image, launch)
    initial = _variables(image, memory)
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
            Interpreter(image, warps, recorder).run()
            yield from (traces[at : at + size] for at in range(0, warps.count, size))

    cycles = Timer(function, image, launch).cycles(blocks())
    if profile:
        _finish(profile, image, recorder.executed)
    edges: list[list[int]] = [[] for _ in image.code]
    for source, successor in sorted(recorder.edges):
        edges[source].append(successor)
    changed = dict(_variables(image, memory).items() - initial.items())
    counts = cycles, recorder.executed.total(), recorder.bytes_loaded
    return Run(memory.buffers(), *counts, edges, profile, changed)


def _variables(image: Image, memory: Memory) -> dict[str, bytes]:
    return {v.name: memory.bytes_at(v.offset, v.size).tobytes() for v in image.variables}


def _finish(profile: Profile, image: Image, executed: Counter[int]) -> None:
    """A profile is of the kernel's own code, without the functions that it calls."""
    own = image.parts[0].indices
    ran = (index for index in image.leaders if executed[index] and index in own)
    profile.blocks = Counter({index * WORD_BYTES: executed[index] for index in ran})
    profile.zeros = Counter({k: n for k, n in profile.zeros.items() if k[0] // WORD_BYTES in own})

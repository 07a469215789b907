"""Rewrites a kernel to count its own blocks and warp-wide zeros, as the AZP paper's profiler does.

The counters ride behind one of the launch's buffers. So the kernel needs no new parameter, and the
same cubin and launch run on a GPU and in the emulator.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from sassopt.backend.limits import require_editable_throughout
from sassopt.binary.load import load_module
from sassopt.binary.model import Function, Module
from sassopt.checks.hazards import function_hazards
from sassopt.emulator.fit import check_fit
from sassopt.emulator.flow.control import ends_run
from sassopt.emulator.flow.convergence import BARRIER_UPDATES
from sassopt.emulator.image import Image, Part
from sassopt.emulator.zeros import counted_bits, profiled_vectors
from sassopt.errors import InputError, Unsupported
from sassopt.gpu.probes import COUNTER_BYTES, Probes
from sassopt.inputs.arguments import Argument
from sassopt.inputs.launch import Launch
from sassopt.inputs.profile import Profile, Result, Vector
from sassopt.ir.flow import Flow
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import Location
from sassopt.listing.assemble import assemble_into
from sassopt.listing.read import listing_in
from sassopt.listing.write import listing_lines
from sassopt.semantics.floats import Array

_GAP = 4096  # before the counters, so that a small overrun misses them


class Instrumented:
    """Raises Unsupported, with the reason, if the kernel leaves no room for the probes."""

    def __init__(self, function: Function, flow: Flow, cubin: Module, launch: Launch) -> None:
        require_editable_throughout(flow.code, function.target.latencies)
        if any(flow.code[index].form.flow == "external_call" for index in flow.reachable):
            raise Unsupported("it calls outside code, which may overwrite the probes' registers")
        parameter, pointer, self._carrier = _carrier(function, launch)
        self._original, self._data = function, np.asarray(self._carrier.value)
        self._offset = self._data.nbytes + -self._data.nbytes % COUNTER_BYTES + _GAP
        self._plan = plan = _Plan(function, flow)
        content = np.zeros(self._offset + plan.counters * COUNTER_BYTES, np.uint8)
        content[: self._data.nbytes] = np.frombuffer(self._data.tobytes(), np.uint8)
        self.launch = launch.mapped(
            lambda a: replace(a, value=content) if a is self._carrier else a
        )
        text = "\n".join(plan.listing(parameter, self._offset - pointer.offset))
        try:
            (listed,) = listing_in(text, Path("the instrumented code"))
            # This cubin is never shipped, so it may lose its capsules without being asked.
            self.cubin = assemble_into(
                [(listed, replace(function, cubin=0))], cubin, drop_capsules=True
            )
            new = next(f for f in load_module(self.cubin).functions if f.name == function.name)
            self.function = replace(new, target=function.target)
            check_fit(self.function, self.launch)
        except InputError as error:
            raise Unsupported(str(error)) from error
        if hazards := function_hazards(self.function):
            raise Unsupported(f"with its probes, it has a hazard at {hazards[0]}")

    def outputs(self, buffers: Mapping[str, Array]) -> dict[str, Array]:
        """The buffers after a run, without the counters."""
        own = buffers[self._carrier.name][: self._data.nbytes].view(self._data.dtype)
        return {**buffers, self._carrier.name: own.reshape(self._data.shape)}

    def profile(self, buffers: Mapping[str, Array]) -> Profile:
        """Of the original, from the buffers after a run."""
        counts, plan = buffers[self._carrier.name][self._offset :].view("<u8").tolist(), self._plan
        profile = Profile(self._original.name, self._original.target.name, self._original.digest)
        profile.blocks = +Counter({address: counts[at] for address, at in plan.blocks.items()})
        profile.zeros = +Counter({result: counts[at] for result, at in plan.zeros.items()})
        for vector, first in plan.vectors.items():
            joint = (pattern for pattern in range(1 << len(vector)) if pattern.bit_count() > 1)
            if patterns := +Counter({pattern: counts[first + pattern] for pattern in joint}):
                profile.patterns[vector] = patterns
        return profile


def _carrier(function: Function, launch: Launch) -> tuple[int, Argument, Argument]:
    """Where bank 0 has a pointer, that pointer, and its buffer: the smallest that has one."""
    owners = {array.name: array for array in launch.arrays if array.kind == "file"}
    buffers = [
        (parameter.offset + offset, leaf, owner)
        for parameter, argument in zip(function.parameters, launch.arguments, strict=True)
        for offset, leaf in argument.leaves()
        if leaf.is_address and (owner := owners.get(leaf.owner or leaf.name))
    ]
    if not buffers:
        raise Unsupported("it has no buffer among its arguments to carry the counters")
    return min(buffers, key=lambda found: np.asarray(found[2].value).nbytes)


def _watched(op: Instruction) -> list[Location]:
    """As in the emulator, what barriers and calls write is left out."""
    if ends_run(op) or op.form.operation in BARRIER_UPDATES:
        return []
    return [access.location for access in op.writes if access.location.file in ("R", "P")]


class _Plan:
    """The probes before and behind each instruction, and the number of each counter."""

    def __init__(self, function: Function, flow: Flow) -> None:
        self._function, self._probes = function, Probes(function, flow.code)
        self.counters = 0
        self.blocks: dict[int, int] = {}
        self.zeros: dict[Result, int] = {}
        self.vectors: dict[Vector, int] = {}  # the first of a counter for each pattern
        self._before: dict[int, list[str]] = {}
        self._behind: dict[int, list[str]] = {}
        self._open: dict[Vector, int] = {}  # the bytes that gather their patterns
        self._most_open = 0
        image = Image(flow.code, [Part(function.name, range(len(flow.code)))])
        self._vector_of = {word: vector for vector in profiled_vectors(image) for word in vector}
        for index in sorted(flow.reachable):
            address, bits = index * WORD_BYTES, counted_bits(flow.code[index])
            if index in image.leaders:
                self.blocks[address] = self._new_counters(1)
                self._before[index] = self._probes.framed(self._probes.add(self.blocks[address]))
            self._behind[index] = [
                line
                for register in _watched(flow.code[index])
                for line in self._probes.framed(self._watch(address, register, bits), register)
            ]
        for index, end in flow.targets.items():
            if flow.code[index].form.operation == "COLLECTIVE":
                self._postpone(range(index + 1, end))

    def _postpone(self, body: range) -> None:
        """Lanes from several places run one collective's body together, so no probe may enter."""
        sides = self._before, self._behind
        lines = [line for index in body for side in sides for line in side.pop(index, ())]
        self._before[body.stop] = lines + self._before.get(body.stop, [])

    def _new_counters(self, number: int) -> int:
        self.counters += number
        return self.counters - number

    def _watch(self, address: int, register: Location, bits: int) -> Iterator[str]:
        names = [str(register), f"!{register}"] if register.file == "P" else [str(register)]
        for name in names:
            result = address, name
            counter = self.zeros.setdefault(result, self._new_counters(1))
            yield from self._probes.vote(name, bits)
            if vector := self._vector_of.get(result):
                yield from self._probes.mark(self._pattern_of(vector), vector.index(result))
            yield from self._probes.add(counter, voted=True)
            if vector and result == vector[-1]:
                self.vectors[vector] = self._new_counters(1 << len(vector))
                yield from self._probes.add_pattern(self._open.pop(vector), self.vectors[vector])

    def _pattern_of(self, vector: Vector) -> int:
        free = next(number for number in count() if number not in self._open.values())
        self._open.setdefault(vector, free)
        self._most_open = max(self._most_open, len(self._open))
        return self._open[vector]

    def listing(self, parameter: int, offset: int) -> Iterator[str]:
        """Labels come before their block's probe, and the prologue before all labels."""
        yield f".function {self._function.name}"
        yield from self._probes.prologue(parameter, offset, self._most_open)
        indices = count()
        for line in listing_lines(self._function):
            if line.endswith(";"):
                index = next(indices)
                yield from (*self._before.get(index, ()), line, *self._behind.get(index, ()))
            elif line.endswith(":"):
                yield line

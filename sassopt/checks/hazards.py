"""Finds hazards in physical code, by walking every path forward from each instruction.

The backend solves the same problem backwards and by dataflow, and the two share only the tables.
"""

import gc
from itertools import chain

from sassopt.binary.model import Function
from sassopt.checks.distances import control_hazards, distance_hazards, drain_hazards
from sassopt.checks.reuse import reuse_hazards
from sassopt.checks.scheduled import Hazard, Scheduled
from sassopt.checks.scoreboards import scoreboard_hazards
from sassopt.ir.flow import Paths
from sassopt.isa.codec import decode_known, decode_word, words_of
from sassopt.isa.control import control_of
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.targets import Target
from sassopt.isa.usage import usage_reader

_RULES = (control_hazards, distance_hazards, drain_hazards, scoreboard_hazards, reuse_hazards)


def function_hazards(function: Function) -> list[Hazard]:
    """From a function's bytes, which is several times faster than decoding them."""
    # This makes no cycles, and searching its many small objects for them would take half the time.
    collects = gc.isenabled()
    gc.disable()
    try:
        return _hazards_in(read_scheduled(function))
    finally:
        if collects:
            gc.enable()


def flow_hazards(flow: Paths, target: Target) -> list[Hazard]:
    """The same, and as fast, for code that has been decoded anyway."""
    return _hazards_in(flow_scheduled(flow, target))


def _hazards_in(code: Scheduled) -> list[Hazard]:
    """One for each pair of instructions and kind: that of the path with the fewest cycles."""
    found: dict[tuple[int, int, str], Hazard] = {}
    for one in sorted(chain.from_iterable(rule(code) for rule in _RULES), key=_spare):
        found.setdefault((one.address, one.cause, one.kind), one)
    return [found[key] for key in sorted(found)]


def _spare(one: Hazard) -> int:
    return (one.given or 0) - (one.needed or 0)


def flow_scheduled(flow: Paths, target: Target) -> Scheduled:
    usages, controls = flow.usages(target), [op.control for op in flow.code]
    return Scheduled(usages, controls, flow.successors, target.latencies)


def read_scheduled(function: Function) -> Scheduled:
    """Relocations only fill in immediates and the targets of external calls, so they are no bar."""
    data, target = function.code, function.target
    words = [word for _, word in words_of(data)]
    usages = [usage for usage in usage_reader(target).read(words) if usage] if target.entry else []
    if len(usages) < len(words):
        decode_known(data, target)  # says which word is unknown
    # Of all but a branch, only the form matters to the paths.
    outline, classes = [usage.like for usage in usages], target.latencies.classes
    for index, like in enumerate(outline):
        if like.form.flow or like.timing not in classes:
            op = decode_word(words[index], index * WORD_BYTES, target)
            assert isinstance(op, Instruction)
            target.latencies.of(op)
            outline[index] = op
    paths = Paths(outline, function.switches, function.subroutines)
    return Scheduled(usages, list(map(control_of, words)), paths.successors, target.latencies)

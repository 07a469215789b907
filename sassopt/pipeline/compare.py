"""Whether one binary computes what another does."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sassopt.binary.model import Function
from sassopt.emulator.run import Run
from sassopt.errors import Fault, Unsupported
from sassopt.inputs.launch import Launch
from sassopt.isa.codec import encode
from sassopt.isa.control import Control
from sassopt.pipeline.program import Program, flow_of, run_launch
from sassopt.verify.buffers import first_difference
from sassopt.verify.hazards import find_hazards


@dataclass
class Comparison:
    findings: list[str] = field(default_factory=list)  # none if the two are equal
    runs: list[tuple[Launch, Run, Run]] = field(default_factory=list)
    launched: set[str] = field(default_factory=set)  # the functions' names


def compare(a: Program, b: Program, launches: Sequence[Path], fast_math: bool) -> Comparison:
    result = Comparison()
    for path in launches:
        _compare_runs(a, b, path, fast_math, result)
    others = {function.name: function for function in b.functions}
    for function in a.functions:
        if (other := others.get(function.name)) is None:
            result.findings.append(f"{function.name}: it is not in {b.path}")
        elif finding := _compare_code(function, other, function.name in result.launched):
            result.findings.append(f"{function.name}: {finding}")
    return result


def _compare_runs(a: Program, b: Program, path: Path, fast_math: bool, result: Comparison) -> None:
    (old, launch), (new, _) = a.launch(path), b.launch(path)
    result.launched.add(old.name)
    runs = []
    for program, function in ((a, old), (b, new)):
        try:
            runs.append(run_launch(function, launch))
        except Fault as fault:
            result.findings.append(f"{program.path} faults on {path}: {fault}")
            return
    result.runs.append((launch, runs[0], runs[1]))
    if difference := first_difference(runs[0].buffers, runs[1].buffers, fast_math):
        result.findings.append(f"{old.name}: different on {path}: {difference}")


def _compare_code(old: Function, new: Function, launched: bool) -> str | None:
    try:
        flow = flow_of(new)
        if hazards := find_hazards(flow.code, new.target.latencies):
            return f"the second has a hazard at {hazards[0]}"
        if launched or _untimed(old) == _untimed(new):
            return None
    except Unsupported as reason:
        return None if old == new else f"not proven: {reason}"
    return "not proven: more than its control words differ, so it needs a --launch"


def _untimed(function: Function) -> Function:
    code = [op.with_control(Control()) for op in flow_of(function).code]
    return replace(function, code=encode(code))

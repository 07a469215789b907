"""The `verify` command."""

from argparse import Namespace
from collections.abc import Iterator

from sassopt.checks.equivalence import EQUAL
from sassopt.cli.choice import chosen_program
from sassopt.cli.output import change, show_result
from sassopt.cli.progress import PROGRESS
from sassopt.cli.terminal import GREEN, RED, YELLOW, painted
from sassopt.commands.verification import Verification, verify_programs
from sassopt.driver.devices import open_device
from sassopt.emulator.run import Run
from sassopt.emulator.timing.noise import NOISE
from sassopt.errors import FINDING, SUCCESS
from sassopt.gpu.device import Gpu, GpuRun
from sassopt.gpu.times import described, is_gain, median_of, speedup
from sassopt.isa.float_mode import FloatMode

_GRANTED = {FloatMode.FAST_MATH: "the fast-math identities", FloatMode.REASSOCIATE: "reassociation"}


def verify(options: Namespace) -> int:
    a, b = (chosen_program(path, options) for path in (options.first, options.second))
    float_mode = FloatMode.of(options.fast_math, options.reassociate)
    with open_device(options.device) as gpu:
        result = verify_programs(a, b, options.launch, float_mode, gpu, PROGRESS.each)
    document: dict[str, object] = {
        "equal": not result.findings,
        "cycles": result.cycles,
        "verdict": result.verdict,
        "findings": result.findings,
        "unproven": result.unproven,
        "notes": result.notes,
        "changed": result.changed,
    }
    if gpu:
        document |= {"gpu": gpu.card.name, "times": list(_times(result))}
    show_result(options.json, document, _lines(result, float_mode, gpu))
    return FINDING if result.findings else SUCCESS


def _times(result: Verification) -> Iterator[dict[str, object]]:
    for what, *runs in result.runs:
        old, new = (run.microseconds for run in runs if isinstance(run, GpuRun))
        yield {
            "launch": what,
            "microseconds": [median_of(old)._asdict(), median_of(new)._asdict()],
            "speedup": speedup(old, new)._asdict(),
            "gain": is_gain(old, new),
        }


def _lines(result: Verification, float_mode: FloatMode, gpu: Gpu | None) -> Iterator[str]:
    for what, old, new in result.runs:
        if isinstance(old, GpuRun) and isinstance(new, GpuRun):
            yield f"{what}, on {gpu}: {described(old.microseconds, new.microseconds)}"
        elif isinstance(old, Run) and isinstance(new, Run):
            yield from _emulated(what, old, new)
    if result.is_library:
        yield f"changed functions: {result.changed}; `check` looks for hazards in the rest"
    yield from (f"note: {note}" for note in result.notes)
    yield from result.findings or result.unproven
    if result.verdict == EQUAL and not result.has_code:
        yield "equal: the data is the same, and neither has a function"
    elif result.verdict == EQUAL:
        granted = " and ".join(words for flag, words in _GRANTED.items() if flag in float_mode)
        identities = f" (with {granted})" if granted else ""
        launches = "any launch with those values" if result.has_conditions else "any launch"
        yield painted(f"equal: proven for {launches}{identities}", GREEN)
    else:
        yield painted(result.verdict, RED if result.findings else YELLOW)


def _emulated(what: str, old: Run, new: Run) -> Iterator[str]:
    rough = " (hazards not checked, cycles rough)" if old.unchecked or new.unchecked else ""
    yield f"{what}{rough}:"
    yield f"  emulated cycles    {change(old.cycles, new.cycles)}, noise {NOISE:.0%}"
    yield f"  warp instructions  {change(old.warp_instructions, new.warp_instructions)}"
    yield f"  bytes loaded       {change(old.bytes_loaded, new.bytes_loaded)}"

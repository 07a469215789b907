"""The commands that run launches: `run` and `profile`."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sassopt.binary.model import Function
from sassopt.cli.breakdown import breakdown, breakdown_lines
from sassopt.cli.output import (
    check_output,
    counted,
    keep_inputs,
    report,
    write_outputs,
)
from sassopt.cli.progress import PROGRESS
from sassopt.cli.terminal import (
    BOLD,
    complain,
    painted,
    show_printed,
)
from sassopt.emulator.link import reaches_device_variables
from sassopt.emulator.run import Run, Wanted
from sassopt.errors import SUCCESS, InputError
from sassopt.gpu.device import Gpu
from sassopt.gpu.times import median_of
from sassopt.inputs.files import about
from sassopt.inputs.launch import Launch
from sassopt.inputs.launch_writer import array_bytes
from sassopt.inputs.profile import Profile, profile_bytes
from sassopt.inputs.writing import Output, require_writable_folder, write_together
from sassopt.pipeline.devices import GPU, open_device, profile_on_gpu
from sassopt.pipeline.program import Program, Unrunnable, merged_profile, open_program, run_launch
from sassopt.semantics.floats import Array


def run(options: Namespace) -> int:
    if len(options.launch) > 1:
        raise InputError("`run` takes one --launch")
    program = open_program(options.input, options.arch, options.kernel, options.copy)
    functions, launch = program.chosen_launch(options.launch[0])
    if options.out:
        _check_folder(options.out, launch)
    if options.device == GPU:
        return _run_on_gpu(program, functions, launch, options)
    function = program.one_of(functions)
    wanted = Wanted(time=not options.values_only, progress=PROGRESS.counter("blocks"))
    result = run_launch(function, _sampled(launch, options), wanted)
    _note_limits(function, result)
    document = {
        "cycles": result.time and result.cycles,
        "warp_instructions": result.warp_instructions,
        "bytes_loaded": result.bytes_loaded,
        "unchecked": result.unchecked,
        **(breakdown(result) if result.time else {}),
    }
    counts = f"{result.warp_instructions} warp instructions, {result.bytes_loaded} bytes loaded"
    lines = [painted(f"{function.label}: {_cycles(result)}{counts}", BOLD)]
    lines += breakdown_lines(document, function.name) if result.time else []
    report(options.json, document, lines + _save(result.buffers, options.out))
    return SUCCESS


def _run_on_gpu(
    program: Program, copies: Sequence[Function], launch: Launch, options: Namespace
) -> int:
    with Gpu() as gpu:
        function = program.one_of(gpu.closest(copies))
        (result,) = gpu.run([program.code_of(function)], launch, timed=not options.values_only)
    show_printed(result.printed)
    time = median_of(result.microseconds) if result.microseconds else None
    document: dict[str, object] = dict.fromkeys(("cycles", "warp_instructions", "bytes_loaded"))
    document |= {"gpu": gpu.card.name, "microseconds": time and time._asdict()}
    line = f"{function.label}: {f'{time:.2f} microseconds' if time else 'ran'} on {gpu}"
    report(options.json, document, [line, *_save(result.buffers, options.out)])
    return SUCCESS


def _sampled(launch: Launch, options: Namespace) -> Launch:
    return replace(launch, sample_blocks=options.sample_blocks or launch.sample_blocks)


def _cycles(result: Run) -> str:
    if not result.time:
        return ""
    share = f" (from {result.time.share:.1%} of the blocks)" if result.time.share < 1 else ""
    return f"{result.cycles} emulated cycles{share}, "


def _note_limits(function: Function, result: Run) -> None:
    show_printed(result.printed)
    if result.unchecked:
        complain(f"note: hazards were not checked, and the cycles are rough: {result.unchecked}")
    if reaches_device_variables(function, result.image):
        complain("note: __device__ variables started as the file has them, whatever a host sets")


def _check_folder(folder: Path, launch: Launch) -> None:
    require_writable_folder(folder)
    for argument in launch.arrays:
        keep_inputs(folder / f"{argument.name}.npy", launch.files)


def _save(buffers: Mapping[str, Array], folder: Path | None) -> list[str]:
    """Returns what the report says of it."""
    if not folder:
        return []
    with about(folder):
        folder.mkdir(parents=True, exist_ok=True)
    write_together(Output(folder / f"{name}.npy", array_bytes(buffers[name])) for name in buffers)
    return [f"wrote {counted(len(buffers), 'buffer')} to {folder}"]


def profile(options: Namespace) -> int:
    check_output(options.output, [options.input], options.json)
    program = open_program(options.input, options.arch, options.kernel, options.copy)
    launches = [program.chosen_launch(path) for path in options.launch]
    keep_inputs(options.output, (path for _, launch in launches for path in launch.files))
    with open_device(options.device) as gpu:
        sampled = [(copies, _sampled(launch, options)) for copies, launch in launches]
        profiles = _profiles(program, sampled, gpu)
    write_outputs(Output(options.output, profile_bytes(profiles)))
    entries = [
        {"name": p.function, "arch": p.arch, "blocks": len(p.blocks), "zero_values": len(p.zeros)}
        for p in profiles
    ]
    lines = [
        f"{p.function} ({p.arch}): {counted(len(p.blocks), 'block')} ran; "
        f"{counted(len(p.zeros), 'value')} zero across some warp"
        for p in profiles
    ]
    document = {"output": str(options.output), "functions": entries}
    report(options.json, document, [*lines, f"wrote {options.output}"])
    return SUCCESS


def _profiles(
    program: Program, launches: Sequence[tuple[Sequence[Function], Launch]], gpu: Gpu | None
) -> list[Profile]:
    """One for each different code. A copy that cannot run is left out, unless none can."""
    totals: dict[tuple[str, str, str], Profile] = {}
    for functions, launch in launches:
        different = {
            (f.name, f.target.name, f.digest): f
            for f in (gpu.suited(functions) if gpu else functions)
        }
        refusals = []
        for key, function in different.items():
            try:
                part = _profile(program, function, launch, gpu)
                totals[key] = merged_profile(function, [totals.get(key), part])
            except Unrunnable as refusal:
                refusals.append(refusal)
        if len(refusals) == len(different):
            raise refusals[0]
        for reason in refusals:
            complain(f"note: {reason}")
    return list(totals.values())


def _profile(
    program: Program, function: Function, launch: Launch, gpu: Gpu | None
) -> Profile | None:
    if gpu:
        return profile_on_gpu(program, function, launch, gpu)
    return emulated_profile(function, launch)


def emulated_profile(function: Function, launch: Launch) -> Profile | None:
    wanted = Wanted(values=False, time=False, profile=True, progress=PROGRESS.counter("blocks"))
    return run_launch(function, launch, wanted).profile

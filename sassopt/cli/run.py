"""The `run` command."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from sassopt.binary.model import Function
from sassopt.cli.breakdown import breakdown, breakdown_lines
from sassopt.cli.choice import chosen_program
from sassopt.cli.output import counted, keep_inputs, show_result
from sassopt.cli.patch_text import suggestion_lines
from sassopt.cli.progress import PROGRESS
from sassopt.cli.terminal import BOLD, complain, painted, show_printed
from sassopt.commands.advice import Limit, limit_lines
from sassopt.commands.run_advice import source_advice
from sassopt.driver.program import Program, run_launch
from sassopt.emulator.link import reaches_device_variables
from sassopt.emulator.run import Run, Wanted
from sassopt.errors import SUCCESS, InputError
from sassopt.gpu.compatibility import runs_on
from sassopt.inputs.launch import Launch
from sassopt.inputs.launch_writer import array_bytes
from sassopt.inputs.writing import Output, require_writable_folder, write_into
from sassopt.isa.cards import Card, card_named, card_names
from sassopt.isa.targets import TOY
from sassopt.semantics.floats import Array


def run(options: Namespace) -> int:
    if len(options.launch) > 1:
        raise InputError("`run` takes one --launch")
    if options.advise and (options.values_only or options.device == "gpu"):
        raise InputError("--advise counts cycles, so it goes with neither --values-only nor a GPU")
    card = _chosen_card(options)
    program = chosen_program(options.input, options)
    functions, launch = program.chosen_launch(options.launch[0])
    if options.out:
        _check_folder(options.out, launch)
    if options.device == "gpu":
        return _run_on_gpu(program, functions, launch, options)
    function = program.one_of(_closest(functions, card) if card else functions)
    wanted = Wanted(time=not options.values_only, card=card, progress=PROGRESS.counter("blocks"))
    launch = sampled_launch(launch, options)
    result = run_launch(function, launch, wanted)
    _note_limits(function, result)
    document = {
        "cycles": result.time and result.cycles,
        "warp_instructions": result.warp_instructions,
        "bytes_loaded": result.bytes_loaded,
        "hazards_unchecked": result.unchecked,
        **(breakdown(function, result) if result.time else {}),
    }
    counts = f"{result.warp_instructions} warp instructions, {result.bytes_loaded} bytes loaded"
    lines = [painted(f"{function.label}: {_cycles(result)}{counts}", BOLD)]
    if card and result.time and (microseconds := result.time.microseconds):
        alone = microseconds - card.machine.event_microseconds
        document |= {
            "card": card.name,
            "estimated_microseconds": round(microseconds, 3),
            "back_to_back_microseconds": round(alone, 3),
        }
        between = f"{microseconds:.1f} microseconds between two events"
        lines.append(f"estimated for the {card.name}: {between}, and {alone:.1f} back to back")
    if result.time:
        lines += limit_lines(Limit.of(function, result.time))
        suggestions, notes = source_advice(function, launch, result, options.advise)
        document["suggestions"] = list(map(asdict, suggestions))
        lines += (*suggestion_lines(suggestions), *notes)
        lines += breakdown_lines(document, function.name)
    show_result(options.json, document, lines + _save(result.buffers, options.out))
    return SUCCESS


def _chosen_card(options: Namespace) -> Card | None:
    if not options.card:
        return None
    if options.values_only or options.device == "gpu":
        raise InputError("--card estimates a time, so it goes with neither --values-only nor a GPU")
    names = card_names()
    if not (found := [name for name in names if _letters(name) == _letters(options.card)]):
        raise InputError(f"there is no card {options.card}; the cards are {', '.join(names)}")
    return card_named(found[0])


def _letters(name: str) -> str:
    """So that `RTX 4090` and `rtx-4090` both do."""
    return "".join(filter(str.isalnum, name))


def _runs(card: Card, function: Function) -> bool:
    if TOY in (card.target, function.target.name):
        return card.target == function.target.name
    return runs_on(function.target.name, int(card.target.removeprefix("sm_")))


def _closest(copies: Sequence[Function], card: Card) -> list[Function]:
    """Those for the latest target that the card runs, which its driver would pick."""
    if not (suited := [function for function in copies if _runs(card, function)]):
        targets = ", ".join(dict.fromkeys(function.target.name for function in copies))
        others = (card_named(name) for name in card_names())
        fitting = [c.name for c in others if any(_runs(c, f) for f in copies)]
        built = f"{copies[0].name} is built for {targets}, and the {card.name} is {card.target}"
        raise InputError(
            f"{built}; " + (f"try {', '.join(fitting)}" if fitting else "no card runs it")
        )
    latest = max(function.target.name for function in suited)
    return [function for function in suited if function.target.name == latest]


def _run_on_gpu(
    program: Program, copies: Sequence[Function], launch: Launch, options: Namespace
) -> int:
    # Imported only now, since that takes as long as a short run in the emulator.
    from sassopt.gpu.device import Gpu
    from sassopt.gpu.times import median_of

    with Gpu() as gpu:
        function = program.one_of(gpu.closest(copies))
        (result,) = gpu.run([program.code_of(function)], launch, timed=not options.values_only)
    show_printed(result.printed)
    time = median_of(result.microseconds) if result.microseconds else None
    document: dict[str, object] = dict.fromkeys(("cycles", "warp_instructions", "bytes_loaded"))
    document |= {"gpu": gpu.card.name, "microseconds": time and time._asdict()}
    line = f"{function.label}: {f'{time:.2f} microseconds' if time else 'ran'} on {gpu}"
    show_result(options.json, document, [line, *_save(result.buffers, options.out)])
    return SUCCESS


def sampled_launch(launch: Launch, options: Namespace) -> Launch:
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
    files = (Output(folder / f"{name}.npy", array_bytes(buffers[name])) for name in buffers)
    write_into(folder, files)
    return [f"wrote {counted(len(buffers), 'buffer')} to {folder}"]

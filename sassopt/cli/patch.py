"""The `patch` command."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sassopt.cli.output import (
    check_output,
    keep_inputs,
    location,
    note_rivals,
    show_result,
    write_outputs,
)
from sassopt.cli.patch_text import Result, patch_lines
from sassopt.cli.progress import PROGRESS
from sassopt.cli.terminal import complain
from sassopt.commands.advice import Advice
from sassopt.commands.figures import instruction_count, occupancy, old_and_new
from sassopt.commands.flag_trials import advice_on
from sassopt.commands.remedies import aim_of, remedy_of
from sassopt.commands.sources import remark_sources
from sassopt.driver.jobs import attach_evidence, select_jobs
from sassopt.driver.measured import emulated_launches, patch_jobs
from sassopt.driver.patch import Outcome, seldom_collecting
from sassopt.driver.program import open_program
from sassopt.driver.table import chosen_passes
from sassopt.errors import SUCCESS, InputError, suggestion
from sassopt.inputs.config import Config, read_config
from sassopt.inputs.writing import Output
from sassopt.isa.control import stall_cycles
from sassopt.report.functions import Subject
from sassopt.report.page import report_page


@seldom_collecting()
def patch(options: Namespace) -> int:
    config = _settings(options)
    passes = chosen_passes(config.passes)
    if options.input.is_dir():
        from sassopt.cli.patch_recording import patch_folder  # which needs Linux

        return patch_folder(options, config)
    program = open_program(options.input, config.arch, config.kernel, options.copy)
    output = options.output or _beside(program.path)
    inputs = [options.config, options.latencies, *config.profiles, *config.launches]
    check_output(output, inputs, options.json)
    jobs = select_jobs(program, config)
    for note in (*config.notes, *attach_evidence(jobs, program, config)):
        complain(f"note: {note}")
    inputs += (path for job in jobs for launch in job.launches for path in launch.files)
    keep_inputs(output, inputs)
    if options.report:
        check_output(options.report, [program.path, *inputs], options.json)
        if options.report.resolve() == output.resolve():
            raise InputError(f"{options.report}: the report would replace {output}")
    for job in jobs if options.dump_after is not None else ():
        job.dump_after = _dumped_pass(options.dump_after, passes)
    for job in jobs if options.drop_capsules else ():
        job.drop_capsules()
    progress = PROGRESS.counter("instructions")
    data, outcomes = patch_jobs(
        program, jobs, passes, config.float_mode, options.device, options.jobs or 1, progress
    )
    advice = [
        advice_on(job, outcome, passes, config.float_mode, options.device)
        for job, outcome in zip(jobs, outcomes, strict=True)
    ]
    outputs = [Output(output, data, like=program.path)]
    if options.report:
        launches = (emulated_launches(job.function, job.launches, options.device) for job in jobs)
        subjects = list(map(Subject, outcomes, advice, launches))
        progress = PROGRESS.counter("functions in the report")
        page = report_page(program.path, subjects, config.float_mode, progress, output=str(output))
        outputs.append(Output(options.report, page))
    write_outputs(*outputs)
    entries = list(map(_entry, outcomes, advice))
    rivals = program.catalog.rivals(outcome.function for outcome in outcomes if outcome.patched)
    note_rivals(rivals)
    document = {"output": str(output), "functions": entries, "unpatched_targets": rivals}
    results = list(map(Result, outcomes, advice, entries))
    show_result(options.json, document, patch_lines(results, output, options.all))
    return SUCCESS


def _dumped_pass(text: str, passes: Sequence[str]) -> str:
    known = passes or ["none"]
    if (name := text.strip().lower()) not in known:
        raise InputError(f"--dump-after takes one of the passes that run{suggestion(name, known)}")
    return name


def _beside(path: Path) -> Path:
    if not path.is_file() or path.parent in (Path("/dev"), Path("/dev/fd")):
        raise InputError(f"{path}: nothing can be written beside it; name the output with -o")
    return path.with_stem(f"{path.stem}.opt")


def _settings(options: Namespace) -> Config:
    return (read_config(options.config) if options.config else Config()).overruled(
        launches=options.launch,
        profiles=options.profile,
        fast_math=options.fast_math,
        reassociate=options.reassociate,
        passes=options.passes,
        arch=options.arch,
        kernel=options.kernel,
    )


def _entry(outcome: Outcome, advice: Advice) -> dict[str, Any]:
    old, last = outcome.function, outcome.patched or outcome.original
    pair = old_and_new(outcome)
    cycles = [sum(v.cycles) for v in (outcome.original, last) if v and v.cycles]
    sources = remark_sources(old, outcome.remarks)
    return {
        "name": old.name,
        **location(old),
        "status": outcome.status,
        "reason": outcome.reason,
        "instructions": list(map(instruction_count, pair)),
        "stall_cycles": [stall_cycles(function.code) for function in pair],
        "registers": [function.registers for function in pair],
        "resident_warps": occupancy(outcome),
        "cycles": cycles or None,
        "bound": advice.limit and advice.limit.bound,
        "advice": asdict(advice),
        **({"ir": list(outcome.dump)} if outcome.dump else {}),
        "remarks": [
            {
                "address": r.address,
                "source": None if r.address is None else sources.get(r.address),
                "pass": r.step,
                "applied": r.applied,
                "text": r.text,
                "aim": aim_of(r.step),
                "remedy": None if r.applied else remedy_of(r),
            }
            for r in outcome.remarks
        ],
    }

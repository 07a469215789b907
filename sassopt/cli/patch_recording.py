"""The `patch` command, for a recording."""

import os
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from sassopt.binary.names import find_names, selects
from sassopt.cli.output import (
    and_more,
    check_output,
    counted,
    show_result,
    write_outputs,
)
from sassopt.cli.patch_text import (
    advice_lines,
    best_suggestion_lines,
    refusal_lines,
    remark_lines,
    skip_lines,
)
from sassopt.cli.progress import PROGRESS
from sassopt.cli.recording_page import recording_page
from sassopt.cli.terminal import BOLD, YELLOW, complain, painted, table
from sassopt.commands.advice import EMULATED, NOTHING_TO_GAIN, Advice, offer_lines
from sassopt.errors import SUCCESS, InputError
from sassopt.gpu.device import Gpu
from sassopt.inputs.config import Config
from sassopt.inputs.files import about, read_bytes
from sassopt.inputs.writing import Output
from sassopt.programs.optimizer import Settings
from sassopt.programs.patching import Report, patch_recording
from sassopt.programs.recording import (
    LAUNCH,
    VARIANT,
    Kernel,
    Recording,
    changing,
    kernel_folder,
    read_index,
)

_FOR_FILES = ("output", "launch", "profile", "copy")
_KERNELS_SHOWN = 10


def patch_folder(options: Namespace, config: Config) -> int:
    root = options.input
    recording = read_index(root)
    _refuse_file_flags(options, config)
    if options.report:
        _check_report(options)
    chosen = _chosen(recording, config, options)
    plain = replace(config, kernel=None, arch=None, notes=[])
    settings = Settings(plain, options.device, options.drop_capsules)
    card = _card() if options.device == "gpu" else None
    context = repr((card, options.latencies and read_bytes(options.latencies)))
    processes = options.jobs or len(os.sched_getaffinity(0))
    if not recording.is_complete:
        complain("note: the recording was cut short, so its counts are too low")
    reports = [Report(k, None, k.left_out or "no launch was kept") for k in chosen if not k.kept]
    count = PROGRESS.counter("kernels")
    with changing(root):
        for report in patch_recording(
            root, recording.kernels, chosen.__contains__, settings, context, processes
        ):
            reports.append(report)
            count(min(len(reports), len(chosen)), len(chosen))
    reports.sort(key=lambda report: -report.kernel.microseconds)
    entries = [_entry(report, recording, options) for report in reports]
    saved = sum(entry["saved_share"] for entry in entries)
    document = {"recording": str(root), "gpu": card, "saved_share": saved, "kernels": entries}
    if options.report:
        page = recording_page(root, recording, reports, document, config.float_mode)
        write_outputs(Output(options.report, page))
    show_result(options.json, document, _lines(reports, document, recording, options.all))
    return SUCCESS


def _refuse_file_flags(options: Namespace, config: Config) -> None:
    instead = "use it on one launch's kernel.cubin"
    for flag in _FOR_FILES:
        if getattr(options, flag):
            raise InputError(
                f"--{flag} is for a file, and {options.input} is a recording; {instead}"
            )
    if config.sections or config.launches or config.profiles:
        raise InputError(f"{options.config}: for a recording, it may have only settings; {instead}")


def _check_report(options: Namespace) -> None:
    """It may lie in the recording, but not in the place of a file that the recording needs."""
    path = options.report
    check_output(path, [options.config, options.latencies], options.json)
    if path.resolve().is_relative_to(options.input.resolve()) and path.resolve().suffix != ".html":
        raise InputError(f"{path}: inside the recording, the report's name must end in .html")


def _chosen(recording: Recording, config: Config, options: Namespace) -> list[Kernel]:
    kernels = [kernel for kernel in recording.kernels if selects(config.arch, f"sm_{kernel.sm}")]
    with about(options.input):
        if config.arch and not kernels:
            raise InputError(f"nothing was recorded on a GPU of {config.arch}")
        names = {kernel.name for kernel in kernels}
        names = set(find_names(names, config.kernel)) if config.kernel else names
    return [kernel for kernel in kernels if kernel.name in names]


def _card() -> str:
    with Gpu() as gpu:
        return str(gpu)


def _entry(report: Report, recording: Recording, options: Namespace) -> dict[str, Any]:
    kernel, result = report.kernel, report.result
    variants = result.variants if result else []
    times = {kind.folder: kind.microseconds for kind in kernel.kept}
    saved = sum(times.get(v.launch, 0) * (1 - v.after / (v.before or 1)) for v in variants)
    if not any(any(variant.conditions.values()) for variant in variants):
        # Its other launches take the variant too, and are taken to gain as the kept ones do.
        saved *= kernel.microseconds / (sum(times.values()) or 1)
    advice = _advice(report)
    unit = "microseconds" if options.device == "gpu" else "cycles"
    return {
        "name": kernel.name,
        "status": "patched" if variants else "unchanged" if result else "skipped",
        "bound": advice.limit and advice.limit.bound,
        "advice": asdict(advice),
        "reason": report.reason,
        "resumed": report.is_resumed,
        "launches": kernel.launches,
        "share": recording.share(kernel.microseconds),
        "speedup": 1 / (1 - saved / kernel.microseconds) if 0 < saved < kernel.microseconds else 1,
        "saved_share": recording.share(saved),
        "variants": [
            {
                "path": str(kernel_folder(options.input, kernel) / variant.launch / VARIANT),
                unit: [variant.before, variant.after],
                "conditions": variant.conditions,
            }
            for variant in variants
        ],
    }


def _advice(report: Report) -> Advice:
    return report.findings.advice if report.findings else Advice()


def _lines(
    reports: Sequence[Report], document: Mapping[str, Any], recording: Recording, is_whole: bool
) -> Iterator[str]:
    entries, card, root = document["kernels"], document["gpu"], Path(document["recording"])
    pairs = list(zip(reports, entries, strict=True))
    if pairs and all(_advice(report).verdict(entry["status"]) for report, entry in pairs):
        yield painted(NOTHING_TO_GAIN, BOLD)
    offers = offer_lines([(report.kernel.name, _advice(report)) for report in reports], "kernel")
    yield from (painted(line, YELLOW) for line in offers)
    shown = pairs if is_whole else pairs[:_KERNELS_SHOWN]
    basis = "measured" if card else EMULATED
    share = "emulated" if recording.device == "emulator" else "measured"
    titles = f"share ({share})", f"speedup ({basis})", "saves", "bound (emulated)", "kernel"
    yield from table([titles, *(_row(*pair) for pair in shown)], ">>><<")
    yield from and_more(len(pairs) - len(shown))
    yield from (
        _details(reports, root, is_whole) if is_whole or len(pairs) == 1 else _reasons(reports)
    )
    if resumed := sum(entry["resumed"] for entry in entries):
        yield f"resumed: {counted(resumed, 'kernel')} had been done already"
    patched = sum(bool(entry["variants"]) for entry in entries)
    time = "emulated time" if recording.device == "emulator" else "GPU time"
    yield painted(
        f"{patched} of {counted(len(entries), 'kernel')} patched, which saves "
        f"{document['saved_share']:.1%} of the kernels' {time} "
        f"(the speedups are {f'measured on {card}' if card else EMULATED})",
        BOLD,
    )


def _row(report: Report, entry: Mapping[str, Any]) -> tuple[str, ...]:
    limit, has_gained = _advice(report).limit, entry["variants"]
    return (
        f"{entry['share']:.1%}",
        f"{entry['speedup']:.2f}x" if has_gained else entry["status"],
        f"{entry['saved_share']:.1%}" if has_gained else "",
        limit.brief if limit else "",
        entry["name"],
    )


def _details(reports: Sequence[Report], root: Path, is_whole: bool) -> Iterator[str]:
    for report in reports:
        if skipped := _skipped(report):
            yield painted(f"{report.kernel.name}: skipped: {skipped}", YELLOW)
        elif report.findings:
            launch = kernel_folder(root, report.kernel) / report.findings.launch / LAUNCH
            yield painted(f"{report.kernel.name}, on {launch}:", BOLD)
            yield from advice_lines(report.findings.advice, bool(report.findings.origins))
            sources: dict[int | None, str | None]
            sources = {place.address: place.source for place in report.findings.places}
            yield from remark_lines(report.findings.all_remarks, sources, is_whole)


def _reasons(reports: Sequence[Report]) -> Iterator[str]:
    advice = ((r.kernel.name, r.kernel.microseconds, _advice(r)) for r in reports)
    yield from best_suggestion_lines(advice)
    tried = ((r.kernel.name, r.findings.all_remarks) for r in reports if r.findings)
    yield from refusal_lines(tried, "kernel")
    yield from skip_lines([(r.kernel.name, why) for r in reports if (why := _skipped(r))])
    yield "--kernel NAME shows one kernel in full, and --all or --report FILE.html every one"


def _skipped(report: Report) -> str | None:
    return report.findings.skipped if report.findings else report.reason

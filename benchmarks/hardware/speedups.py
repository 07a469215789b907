"""Each workload, original and patched: its outputs, and its speedup on data that fills the GPU."""

import math
import statistics
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import sassopt
from benchmarks import triton_kinds, workloads
from benchmarks.hardware.report import Report
from benchmarks.speedups import EXACT, MEASURED_SEED, PROFILED_SEED, Workload
from sassopt.binary.load import load_module
from sassopt.checks.buffers import leeway_between
from sassopt.emulator.run import Wanted
from sassopt.gpu.times import is_gain, median_of, speedup
from sassopt.inputs.launch import Launch, launch_from
from sassopt.inputs.live import entries_of
from sassopt.pipeline.devices import run_difference
from sassopt.pipeline.program import run_launch

_THREADS_AN_SM = 2048  # at most
_SAMPLE_WARPS = 1024
_TOLERANCE = 0.15
NAMES = [
    name
    for name in (*workloads.NAMES, *workloads.MORE)
    if (workloads.folder_of(name) / "kernel.cu").exists() or find_spec("triton")
]


class Prepared(NamedTuple):
    name: str
    cubins: tuple[bytes, bytes]
    small: dict  # a scene
    large: Launch
    emulated: float  # the speedup, on a sample of the large launch


def launch_of(name: str, scene: dict, **keys: object) -> Launch:
    table = scene | {"kernel": name, "args": entries_of(scene["args"]), **keys}
    return launch_from(table, Path(name))


def versions(*cubins: bytes) -> list:
    return [(load_module(cubin).functions[0], cubin) for cubin in cubins]


def _prepare(name: str, arch: str, threads: int) -> Prepared:
    workload = Workload(name, arch)
    cubin, added = workload.module.data, triton_kinds.SCRATCH if workload.is_triton else {}

    def make(seed: int, scale: int) -> dict:
        scene = workload.scenes.launch(seed, scale)
        return scene | {"args": scene["args"] | added}

    profiled = sassopt.Launch(name, **make(PROFILED_SEED, 1))
    # From sm_100 on, this run is what shows whether a cubin works without its capsules.
    result = sassopt.patch(cubin, profiled, fast_math=name not in EXACT, drop_capsules=True)
    cubins = cubin, bytes(result.binary)
    small = make(MEASURED_SEED, 1)
    scale = max(1, threads // math.prod(small["grid"] + small["block"]))
    sample = 32 * _SAMPLE_WARPS // math.prod(small["block"])
    large = launch_of(name, make(MEASURED_SEED, scale), sample_blocks=sample)
    if cubins[0] == cubins[1]:
        return Prepared(name, cubins, small, large, 1)
    old, new = (run_launch(f, large, Wanted(values=False)).cycles for f, _ in versions(*cubins))
    return Prepared(name, cubins, small, large, old / new)


def section(report: Report, names: list[str], waves: float) -> None:
    """All are prepared before any is timed, since a busy host would delay the launches."""
    threads = int(waves * report.gpu.card.multiprocessors * _THREADS_AN_SM)
    prepared: list[Prepared] = []
    report.each(partial(_prepare, arch=report.arch, threads=threads), names, prepared.append)
    report.say("Times are medians in microseconds, from a cold L2; intervals are at 99%.\n")
    report.table("workload", "threads", "before", "after", "measured", "emulated", "error", "note")
    errors: list[float] = []
    for one in sorted(prepared, key=lambda one: one.name):
        with report.attempt(one.name):
            errors += _measure(report, one)
    if errors:
        near = f"{sum(error <= _TOLERANCE for error in errors)} of {len(errors)} patched workloads"
        spread = f"median error {statistics.median(errors):.1%}, largest {max(errors):.1%}"
        report.say(f"\nThe emulated speedup is within {_TOLERANCE:.0%} on {near}; {spread}.")


def _measure(report: Report, one: Prepared) -> list[float]:
    """The emulator's error, if the workload was patched. Any other shows the noise."""
    name, both = one.name, versions(*one.cubins)
    small = report.gpu.run(both, launch_of(name, one.small), timed=False)
    large = report.gpu.run(both, one.large)
    for label, run in zip(("original", "patched"), small, strict=True):
        if wrong := workloads.wrong_buffers(name, one.small, run.buffers):
            report.fail(f"{name}, {label}: {', '.join(wrong)} is not NumPy's")
    leeway = leeway_between(*(function for function, _ in both), name not in EXACT)
    for runs in (small, large):
        if difference := run_difference(*runs, leeway):
            report.fail(f"{name}: mismatch: {difference}")
    times, changed = [run.microseconds for run in large], one.cubins[0] != one.cubins[1]
    measured = speedup(*times)
    error = one.emulated / measured.median - 1
    report.row(
        name,
        f"{math.prod(one.large.grid + one.large.block):,}",
        *(f"{median_of(own).median:.1f}" for own in times),
        f"{measured:.3f}",
        f"{one.emulated:.3f}",
        f"{error:+.1%}",
        "unchanged" if not changed else "" if is_gain(*times) else "no gain",
    )
    return [abs(error)] * changed

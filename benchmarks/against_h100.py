"""Sets `run --card h100` against the times and speedups that an H100 showed: see h100.toml.

python -m benchmarks.against_h100 FOLDER [NAME...] [--half HALF] [--variants KIND...]

The H100 ran what the passes of one commit made, from the code of NVRTC 13.0. So that commit builds
the versions again, into FOLDER, which takes git, nvcc 13.0 and Triton 3.6. Timing them takes about
five minutes, since each launch has a million threads.

Each figure is estimated in three ways: as `run --card h100` does; the same with L2 dirty at the
start, as that run left it; and from the cycles of 1,024 warps with no card, as `patch` judges.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, product
from pathlib import Path
from typing import NamedTuple

from benchmarks import triton_kinds, workloads
from sassopt.binary.load import load_module
from sassopt.driver.program import run_launch
from sassopt.emulator.run import Wanted
from sassopt.inputs.launch import Launch
from sassopt.isa.cards import card_named

MEASURED = tomllib.loads(Path(__file__).with_name("h100.toml").read_text())
CARD = card_named("h100")
VARIANTS = ("patched", "voted_source", "no_zeros", "scheduled", "no_launch")
MODELS = ("card", "card with dirty L2", "cycles")
# The run emptied L2 by writing it. In RRZE's gpu-l2-stream, an A100's two halves keep about half
# their size of written data: 22 of 40 MiB.
_DIRTY_BYTES = CARD.l2_bytes // 2
# Every other name, in the order of the alphabet. The second half was held out of the first version
# of the model, and has been seen since.
HALVES = {"first": sorted(MEASURED)[::2], "second": sorted(MEASURED)[1::2]}
_COMMIT = "b0e8e14"
_BUILD = """
import pathlib, sys
from benchmarks.hardware.speedups import Workload, _variants
for name in sys.argv[2:]:
    for key, cubin in _variants(Workload(name, "sm_90", nvcc=True)).items():
        pathlib.Path(sys.argv[1], f"{name}.{key.replace(' ', '_')}.cubin").write_bytes(cubin)
"""
_THREADS = 4 * CARD.multiprocessors * 2048
_SEED = 1
_SAMPLE_WARPS = 1024


class Figure(NamedTuple):
    name: str
    kind: str  # microseconds, or a variant's speedup
    model: str
    measured: float
    estimated: float

    @property
    def error(self) -> float:
        return self.estimated / self.measured - 1


def build(folder: Path, names: list[str]) -> None:
    if missing := [name for name in names if not (folder / f"{name}.original.cubin").exists()]:
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", _COMMIT])
        with tempfile.TemporaryDirectory() as old:
            subprocess.run(["tar", "x", "-C", old], input=archive, check=True)
            command = [sys.executable, "-c", _BUILD, folder.resolve(), *missing]
            paths = os.pathsep.join([old, os.environ.get("PYTHONPATH", "")])
            subprocess.run(command, cwd=old, env=os.environ | {"PYTHONPATH": paths}, check=True)


def launch_of(name: str, zeros: bool = True) -> Launch:
    scenes = workloads.scene(name)
    small = scenes.launch(_SEED, 1)
    scene = scenes.launch(_SEED, _THREADS // math.prod(small["grid"] + small["block"]))
    args = scene["args"] if zeros else scenes.without_zeros(scene["args"])
    is_triton = (workloads.folder_of(name) / "kernel.py").exists()
    return workloads.launch_of(
        name, scene | {"args": args | (triton_kinds.SCRATCH if is_triton else {})}
    )


def times(cubin: bytes, launch: Launch) -> dict[str, float]:
    """In microseconds, or for the last of MODELS in cycles."""
    function = load_module(cubin).functions[0]
    run = run_launch(function, launch, Wanted(card=CARD, timer=True))
    fixed = CARD.machine.launch_microseconds + CARD.machine.event_microseconds
    timer, plain = run.timer, run.time.microseconds
    timer.seat = timer.seat._replace(card=CARD._replace(dirty_bytes=_DIRTY_BYTES))
    slowdown = timer.again(timer.steps, timer.whole) / (run.cycles * run.time.share)
    sample = replace(launch, sample_blocks=32 * _SAMPLE_WARPS // math.prod(launch.block))
    cycles = run_launch(function, sample, Wanted(values=False)).cycles
    return dict(zip(MODELS, (plain, fixed + (plain - fixed) * slowdown, cycles), strict=True))


def figures(folder: Path, name: str, variants: list[str]) -> Iterator[Figure]:
    """Versions with the original's very code are left out."""
    measured, launch = MEASURED[name], launch_of(name)
    original = (folder / f"{name}.original.cubin").read_bytes()
    old = times(original, launch)
    for model in MODELS[:2]:
        yield Figure(name, "microseconds", model, measured["microseconds"], old[model])
    for variant in filter(measured.__contains__, variants):
        is_dense = variant == "no_zeros"
        cubin = (folder / f"{name}.{'patched' if is_dense else variant}.cubin").read_bytes()
        if cubin != original:
            own = launch_of(name, zeros=False) if is_dense else launch
            before, after = times(original, own) if is_dense else old, times(cubin, own)
            for model in MODELS:
                yield Figure(name, variant, model, measured[variant], before[model] / after[model])


def summary(found: list[Figure]) -> Iterator[str]:
    groups = {
        "times": ("microseconds",),
        "speedups, patched or voted": VARIANTS[:2],
        "other speedups": VARIANTS[2:],
    }
    for title, kinds in groups.items():
        if own := [figure for figure in found if figure.kind in kinds]:
            worst = max(own, key=lambda figure: abs(figure.error))
            median = statistics.median(abs(figure.error) for figure in own)
            errors = f"median error {median:.1%}, worst {worst.error:+.1%} ({worst.name})"
            yield f"{len(own)} {title}: {errors}"
    wrong = [f.name for f in found if f.kind in VARIANTS and f.measured < 1 and f.estimated > 1.05]
    yield f"predicted gains over 5% that were losses: {', '.join(wrong) or 'none'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--half", choices=HALVES)
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=VARIANTS[:2])
    options = parser.parse_args()
    names = options.names or HALVES.get(options.half) or sorted(MEASURED)
    build(options.folder, names)
    print(f"| workload | figure | measured | {' | '.join(MODELS)} |\n|---|---|--:|--:|--:|--:|")
    found: list[Figure] = []
    for name in names:
        own = figures(options.folder, name, options.variants)
        for kind, group in groupby(own, lambda figure: figure.kind):
            found += (row := list(group))
            cells = " | ".join(f"{figure.estimated:.3g}" for figure in row)
            print(f"| `{name}` | {kind} | {row[0].measured:.3g} | {cells} |", flush=True)
    for model, (title, half) in product(MODELS, (*HALVES.items(), ("all", names))):
        if own := [figure for figure in found if figure.model == model and figure.name in half]:
            print(f"{model}, {title}:", *summary(own), sep="\n  ")


if __name__ == "__main__":
    main()

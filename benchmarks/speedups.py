"""Patches each workload on one seed, and measures it in the emulator on another.

python -m benchmarks.speedups [NAME...] [--nvcc]
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks import workloads
from sassopt.binary.load import load_module
from sassopt.inputs.launch import read_launch
from sassopt.pipeline.jobs import Job
from sassopt.pipeline.patch import PASSES, optimize, rebuild
from sassopt.pipeline.program import run_launch

ARCHS = ("sm_75", "sm_90")
EXACT = ("brush_sharpen", "collatz_histogram")  # integer code, which needs no --fast-math
PROFILED_SEED, MEASURED_SEED = 0, 1


def _nvcc_cubin(name: str, arch: str, folder: Path) -> bytes:
    source, cubin = workloads.FOLDER / name / "kernel.cu", folder / "kernel.cubin"
    subprocess.run(["nvcc", "-cubin", "-O3", f"-arch={arch}", "-o", cubin, source], check=True)
    return cubin.read_bytes()


def measure(pair: tuple[str, str], nvcc: bool) -> tuple[str, float | None]:
    """A row of the table, and the speedup."""
    arch, name = pair
    scenes = [workloads.scene(name).launch(seed, 1) for seed in (PROFILED_SEED, MEASURED_SEED)]
    with tempfile.TemporaryDirectory() as folder:
        module = load_module(
            _nvcc_cubin(name, arch, Path(folder)) if nvcc else workloads.cubin(name, arch)
        )
        profiled, measured = (
            read_launch(workloads.write_launch(name, s, Path(folder))) for s in scenes
        )
    (function,), start = module.functions, time.process_time()
    job = Job(function, [(0, len(function.code) - 1)], launches=[profiled])
    data, (outcome,) = rebuild(module, [optimize(job, list(PASSES), name not in EXACT)])
    seconds = time.process_time() - start
    if outcome.skipped:
        return f"| `{name}` | {arch} | skipped | | | | |", None
    old, new = (run_launch(f, measured) for f in (function, load_module(data).functions[0]))
    for run in (old, new):
        assert not workloads.wrong_buffers(name, scenes[1], run.buffers), (name, arch)
    changes = (
        f"{getattr(new, key) / getattr(old, key) - 1:+.0%}" if outcome.patched else "0"
        for key in ("cycles", "warp_instructions", "bytes_loaded")
    )
    return (
        f"| `{name}` | {arch} | {old.cycles:,} | {' | '.join(changes)} | {seconds:.1f} |",
        old.cycles / new.cycles,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=workloads.NAMES)
    parser.add_argument(
        "--nvcc", action="store_true", help="compile with the nvcc on PATH, not NVRTC"
    )
    options = parser.parse_args()
    names = sorted(options.names, key=lambda name: workloads.scene(name).EXPECT)
    pairs = list(product(ARCHS, names))
    with ProcessPoolExecutor() as pool:
        results = dict(
            zip(pairs, pool.map(partial(measure, nvcc=options.nvcc), pairs), strict=True)
        )
    print("| workload | target | cycles before | cycles | instructions | bytes loaded | seconds |")
    print("|---|---|--:|--:|--:|--:|--:|")
    print(*(results[arch, name][0] for name in names for arch in ARCHS), sep="\n")
    faster = [name for name in names if workloads.scene(name).EXPECT == "faster"]
    for arch in ARCHS if faster else ():
        mean = statistics.geometric_mean(results[arch, name][1] or 1 for name in faster)
        print(f"{arch}: geometric mean of the speedups of those with zeros: {mean:.2f}x")


if __name__ == "__main__":
    main()

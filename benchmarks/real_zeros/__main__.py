"""How much of the gain of a vote in the source `azp` gets, on other projects' kernels.

    python -m benchmarks.real_zeros DIR [NAME...] [--arch sm_90]

DIR holds checkouts of llm.c, torch-ngp, Deformable-DETR, diff-gaussian-rasterization and glm. Each
kernel is built with the nvcc on PATH, patched with --fast-math on one launch, and measured on one
whose zeros lie elsewhere. All figures are emulated.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from benchmarks.real_zeros import CASES, Case, compiled
from benchmarks.real_zeros.scenes import Data
from benchmarks.speedups import MEASURED_SEED, PROFILED_SEED
from benchmarks.workloads import launch_of
from sassopt.binary.load import load_module
from sassopt.binary.model import Function
from sassopt.driver.jobs import Job
from sassopt.driver.patch import Outcome, optimize
from sassopt.driver.program import emulated
from sassopt.inputs.bfloat16 import as_numbers
from sassopt.isa.float_mode import FloatMode


def patched(case: Case, function: Function) -> Outcome:
    launch = launch_of(function.name, case.scene(Data(PROFILED_SEED)))
    job = Job(function, [(0, len(function.code) - 1)], launches=[launch])
    job.drop_capsules()
    return optimize(job, ["azp"], FloatMode.FAST_MATH)


def speedups(case: Case, data: Data, original: Function, *others: Function) -> list[float]:
    """Atomics add in another order, and nvcc may fuse other products beside a vote."""
    launch = launch_of(original.name, case.scene(data))
    old, *runs = (emulated(function, launch) for function in (original, *others))
    for name, buffer in old.buffers.items():
        pairs = ((as_numbers(buffer), as_numbers(run.buffers[name])) for run in runs)
        if not all(np.allclose(*pair, rtol=1e-2, atol=1e-3) for pair in pairs):
            raise SystemExit(f"{case.kernel}: the results differ in {name}")
    return [old.cycles / run.cycles for run in runs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, metavar="DIR")
    parser.add_argument("names", nargs="*", default=[""], help="parts of the kernels' names")
    parser.add_argument("--arch", default="sm_90")
    options = parser.parse_args()
    print(
        "| kernel | patched | voted source | share | no zeros | seconds |\n|---" + "|--:" * 5 + "|"
    )
    for name in (name for name in CASES if any(part in name for part in options.names)):
        case = CASES[name]
        original, voted = (
            load_module(compiled(case, options.root, options.arch, votes)).functions[0]
            for votes in (False, True)
        )
        start = time.process_time()
        outcome = patched(case, original)
        seconds = time.process_time() - start
        new = outcome.patched.function if outcome.patched else original
        ours, best = speedups(case, Data(MEASURED_SEED), original, new, voted)
        (dense,) = speedups(case, Data(MEASURED_SEED, has_zeros=False), original, new)
        share = f"{(ours - 1) / (best - 1):.0%}" if best > 1.03 else ""
        cells = f"{ours:.2f}", f"{best:.2f}", share, f"{dense:.2f}", f"{seconds:.0f}"
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()

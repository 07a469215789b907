"""Runs each workload's ordinary build against its NumPy reference; with --debug, its -G build.

python -m benchmarks.debug_builds [NAME...] [--debug]
"""

import argparse
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from benchmarks import workloads
from sassopt.binary.load import load_module
from sassopt.inputs.launch import read_launch
from sassopt.pipeline.program import run_launch

ARCHS = ("sm_75", "sm_90")


def measure(name: str, arch: str, flags: list[str]) -> bool:
    """Prints a row of the table, and returns whether the results are right."""
    scene = workloads.scene(name).launch(0, 1)
    with tempfile.TemporaryDirectory() as folder:
        launch = read_launch(workloads.write_launch(name, scene, Path(folder)))
    functions = load_module(workloads.cubin(name, arch, *flags)).functions
    start = time.process_time()
    run = run_launch(next(f for f in functions if f.name == name), launch)
    seconds = time.process_time() - start
    wrong = ", ".join(workloads.wrong_buffers(name, scene, run.buffers))
    verdict = f"WRONG: {wrong}" if wrong else "right"
    print(f"| `{name}` | {arch} | {verdict} | {run.warp_instructions:,} | {seconds:.1f} |")
    return not wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=workloads.NAMES)
    parser.add_argument("--debug", action="store_true", help="compile with -G")
    options = parser.parse_args()
    print("| workload | target | results | warp instructions | seconds |\n|---|---|---|--:|--:|")
    flags = ["-G"] if options.debug else []
    right = [measure(name, arch, flags) for name, arch in product(options.names, ARCHS)]
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())

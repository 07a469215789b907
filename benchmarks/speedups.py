"""Patches each workload on one seed, and measures it in the emulator on another.

python -m benchmarks.speedups [NAME...] [--more | --kinds] [--arch sm_90...] [--passes azp] [--nvcc]
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import triton_kinds, workloads
from sassopt.binary.load import load_module
from sassopt.binary.model import Function
from sassopt.driver.jobs import Job
from sassopt.driver.patch import optimize, rebuild
from sassopt.driver.program import run_launch
from sassopt.driver.table import chosen_passes
from sassopt.emulator.run import Run, Wanted
from sassopt.inputs.config import Thresholds
from sassopt.inputs.launch import Launch, read_launch
from sassopt.isa.float_mode import FloatMode

# These need no --fast-math.
EXACT = (
    "brush_sharpen",
    "collatz_histogram",
    "masked_dither",
    "selective_refine",
    "weighted_sketch",
)
PROFILED_SEED, MEASURED_SEED = 0, 1


class Row(NamedTuple):
    """Speedups are in emulated cycles, and the changes in what needs no model."""

    cycles: int
    speedup: float
    instructions: float
    bytes_loaded: float
    profile: float  # the speedup from a profile, with no launch to try plans on
    paper: float  # the same by the paper's heuristic
    voted: float | None  # that of the source with a vote written in
    no_zeros: float | None  # that of the patched code on a scene without zeros
    seconds: float

    def __str__(self) -> str:
        ratios = (self.profile, self.paper, self.voted, self.no_zeros)
        cells = [f"{self.cycles:,}", f"{self.speedup:.2f}", f"{self.instructions:+.0%}"]
        cells += [f"{self.bytes_loaded:+.0%}", *(f"{r:.2f}" if r else "" for r in ratios)]
        return " | ".join([*cells, f"{self.seconds:.1f}"])


class Workload:
    def __init__(self, name: str, arch: str, nvcc: bool = False) -> None:
        self.name, self.arch, self.nvcc = name, arch, nvcc
        self.folder, self.scenes = workloads.folder_of(name), workloads.scene(name)
        self.is_triton = (self.folder / "kernel.py").exists()
        self.module = load_module(self._triton() if self.is_triton else self._cuda("kernel.cu"))
        self.function = self.module.functions[0]

    def _triton(self) -> bytes:
        kernel = getattr(workloads.scene(self.name, "kernel"), self.name)
        args = self.scenes.launch(PROFILED_SEED, 1)["args"]
        return triton_kinds.compile_kernel(kernel, args, self.scenes.CONSTANTS, self.arch).asm[
            "cubin"
        ]

    def _cuda(self, file: str) -> bytes:
        if not self.nvcc:
            return workloads.cubin(self.name, self.arch, file=file)
        with tempfile.NamedTemporaryFile() as cubin:
            command = ["nvcc", "-cubin", "-O3", f"-arch={self.arch}", "-o", cubin.name]
            subprocess.run([*command, self.folder / file], check=True)
            return cubin.read()

    def voted_cubin(self) -> bytes | None:
        return self._cuda("voted.cu") if (self.folder / "voted.cu").exists() else None

    def voted(self) -> Function | None:
        return load_module(cubin).functions[0] if (cubin := self.voted_cubin()) else None

    def scene(self, seed: int, zeros: bool = True) -> dict:
        scene = self.scenes.launch(seed, 1)
        return scene if zeros else scene | {"args": self.scenes.without_zeros(scene["args"])}

    def launch(self, scene: dict) -> Launch:
        args = scene["args"] | (triton_kinds.SCRATCH if self.is_triton else {})
        with tempfile.TemporaryDirectory() as folder:
            return read_launch(
                workloads.write_launch(self.name, scene | {"args": args}, Path(folder))
            )

    def patched(self, passes: list[str], heuristic: str = "ours", timed: bool = True) -> Function:
        """Unless `timed`, from a profile alone, so that the cost model decides."""
        job = Job(self.function, [(0, len(self.function.code) - 1)])
        job.drop_capsules()
        job.thresholds, launch = (
            Thresholds(heuristic=heuristic),
            self.launch(self.scene(PROFILED_SEED)),
        )
        if timed:
            job.launches.append(launch)
        else:
            job.profiles.append(
                run_launch(self.function, launch, Wanted(time=False, profile=True)).profile
            )
        data, _ = rebuild(
            self.module, [optimize(job, passes, FloatMode.of(self.name not in EXACT))]
        )
        return load_module(data).functions[0]

    def run(self, function: Function, zeros: bool = True) -> Run:
        """On the measured seed. The result must match the NumPy reference."""
        scene = self.scene(MEASURED_SEED, zeros)
        run = run_launch(function, self.launch(scene))
        assert not workloads.wrong_buffers(self.name, scene, run.buffers), (self.name, self.arch)
        return run


def measure(workload: Workload, passes: list[str]) -> Row:
    old, start = workload.run(workload.function), time.process_time()
    patched = workload.patched(passes)
    seconds = time.process_time() - start
    new, voted, no_zeros = workload.run(patched), workload.voted(), None
    resident = patched.target.machine.resident_warps
    assert resident(patched.registers) == resident(workload.function.registers)
    if hasattr(workload.scenes, "without_zeros"):
        before, after = (workload.run(f, zeros=False) for f in (workload.function, patched))
        no_zeros = before.cycles / after.cycles
    return Row(
        old.cycles,
        old.cycles / new.cycles,
        new.warp_instructions / old.warp_instructions - 1,
        new.bytes_loaded / old.bytes_loaded - 1,
        *(
            old.cycles / workload.run(workload.patched(passes, h, timed=False)).cycles
            for h in ("ours", "paper")
        ),
        old.cycles / workload.run(voted).cycles if voted else None,
        no_zeros,
        seconds,
    )


def _summary(rows: list[Row]) -> str:
    def mean(key: str) -> float:
        return statistics.geometric_mean(getattr(row, key) or 1 for row in rows)

    text = ", ".join(
        f"{key} {mean(key):.3f}" for key in ("speedup", "profile", "paper", "no_zeros")
    )
    if all(row.voted for row in rows):
        share = (mean("speedup") - 1) / (mean("voted") - 1)
        text += f", voted {mean('voted'):.3f}, of whose gain ours is {share:.0%}"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--more", action="store_true", help="the workloads in other styles")
    parser.add_argument("--kinds", action="store_true", help="those of training and rendering")
    parser.add_argument("--arch", nargs="+", default=["sm_75", "sm_90"])
    parser.add_argument("--passes", help="as for patch")
    parser.add_argument(
        "--nvcc", action="store_true", help="compile with the nvcc on PATH, not NVRTC"
    )
    options = parser.parse_args()
    group = (
        workloads.MORE if options.more else workloads.KINDS if options.kinds else workloads.NAMES
    )
    names = options.names or group
    print("| workload | target |", " | ".join(Row._fields).replace("_", " "), "|")
    print("|---|---" + "|--:" * len(Row._fields) + "|")
    faster: dict[str, list[Row]] = {}
    for name in sorted(names, key=lambda name: workloads.scene(name).EXPECT):
        for arch in options.arch:
            row = measure(Workload(name, arch, options.nvcc), chosen_passes(options.passes))
            print(f"| `{name}` | {arch} | {row} |", flush=True)
            if workloads.scene(name).EXPECT == "faster":
                faster.setdefault(arch, []).append(row)
    for arch, rows in faster.items():
        print(f"{arch}, geometric means of those with zeros: {_summary(rows)}")


if __name__ == "__main__":
    main()

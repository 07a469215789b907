"""Warp instructions a second of `sassopt run`, on one core, with and without timing.

python -m benchmarks.emulator_speed [NAME...] [--arch sm_90] [--warps 2000] [--keep FOLDER]

The time is the least CPU time of three runs of the whole command, so Python's start-up is in it.
The package gets its bytecode first, as from pip, even if PYTHONDONTWRITEBYTECODE is set.
`splats` is a divergent loop with barriers and atomics, and is left out of the mean.
"""

import argparse
import compileall
import json
import math
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import sassopt
from benchmarks import workloads
from benchmarks.workloads.scenes import cover, f32
from tools.nvidia import compile_cubin

SPLATS = "splats"
_TILE = 16


def _warps(scene: dict) -> int:
    return math.prod(scene["grid"]) * -(-math.prod(scene["block"]) // 32)


def _splats(warps: int) -> dict:
    """A square image, with about 100 splats that reach into each tile."""
    rng, tiles = np.random.default_rng(0), math.ceil(math.sqrt(warps / 8))
    side, count = _TILE * tiles, 20 * tiles**2
    centers, radii = rng.uniform(0, side, (count, 2)), rng.uniform(1.5, 6, (count, 2))
    middles = _TILE * (np.indices((tiles, tiles))[::-1].reshape(2, -1).T + 0.5)
    reaches = (abs(middles[:, None] - centers) < 3 * radii + _TILE / 2).all(axis=2)
    ends, inverse = np.cumsum(reaches.sum(axis=1)), radii**-2
    skew = rng.uniform(-0.5, 0.5, count) / radii.prod(axis=1)
    conics = [inverse[:, 0], skew, inverse[:, 1], rng.uniform(0.1, 0.9, count)]
    args = {
        "gradients": np.zeros((count, 4), np.float32),
        "ranges": np.column_stack([ends - reaches.sum(axis=1), ends]).astype(np.int32),
        "order": np.nonzero(reaches)[1].astype(np.int32),
        "centers": f32(centers),
        "conics": f32(np.column_stack(conics)),
        "colors": f32(rng.random((count, 4))),
        "losses": f32(rng.normal(size=(side, side))),
        "width": np.int32(side),
    }
    return cover((side, side), (_TILE, _TILE), args)


def _write(name: str, arch: str, warps: int, folder: Path) -> int:
    """Returns the launch's warps."""
    if name == SPLATS:
        cubin = compile_cubin(Path(__file__).with_name("splats.cu").read_text(), arch)
        scene = _splats(warps)
    else:
        cubin, scenes = workloads.cubin(name, arch), workloads.scene(name)
        scene = scenes.launch(0, -(-warps // _warps(scenes.launch(0, 1))))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kernel.cubin").write_bytes(cubin)
    workloads.write_launch(name, scene, folder)
    return _warps(scene)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _seconds(folder: Path, *flags: str) -> tuple[float, int]:
    files = folder / "kernel.cubin", "--launch", folder / "launch.toml"
    command, times = [sys.executable, "-m", "sassopt", "run", *files, "--json", *flags], []
    for _ in range(3):
        start, output = _cpu_seconds(), subprocess.check_output(command)
        times.append(_cpu_seconds() - start)
    return min(times), json.loads(output)["warp_instructions"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[SPLATS, *workloads.NAMES])
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--warps", type=int, default=2000)
    parser.add_argument("--keep", type=Path, help="a folder for the launches")
    options = parser.parse_args()
    compileall.compile_dir(Path(sassopt.__file__).parent, quiet=1)
    print("| workload | warps | warp instructions | seconds | M/s timed | M/s values alone |")
    print("|---|--:|--:|--:|--:|--:|")
    rates = {}
    for name in options.names:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (options.keep or Path(scratch)) / name
            warps = _write(name, options.arch, options.warps, folder)
            (timed, count), (values, _) = _seconds(folder), _seconds(folder, "--values-only")
        rates[name] = count / timed / 1e6, count / values / 1e6
        cells = " | ".join(f"{rate:.2f}" for rate in rates[name])
        print(f"| `{name}` | {warps} | {count:,} | {timed:.2f} | {cells} |", flush=True)
    columns = zip(*(pair for name, pair in rates.items() if name != SPLATS), strict=True)
    means = (f"{statistics.geometric_mean(column):.2f}" for column in columns)
    print(f"| geometric mean | | | | {' | '.join(means)} |")


if __name__ == "__main__":
    main()

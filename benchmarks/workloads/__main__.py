"""Writes a workload's launch file and arrays, to try the commands on.

python -m benchmarks.workloads NAME FOLDER [--seed 0] [--scale 1]
"""

import argparse
from pathlib import Path

from benchmarks.workloads import NAMES, scene, write_launch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=int, default=1, help="multiplies the threads")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    write_launch(
        options.name, scene(options.name).launch(options.seed, options.scale), options.folder
    )


if __name__ == "__main__":
    main()

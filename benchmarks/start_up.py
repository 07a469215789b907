"""CPU seconds of a new user's first commands, on a copy that has only what pip would leave.

python -m benchmarks.start_up
"""

import compileall
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
RUNS = 3
COMMANDS = ("--version", "patch --help", "patch samples/kernel.bin --config configs/hot.cfg")


def seconds(command: str, folder: str) -> float:
    for kept in Path(folder).rglob("*.o"):  # each run is the first
        kept.unlink()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    words, environment = [sys.executable, "-m", "sassopt", *command.split()], {"HOME": folder}
    subprocess.run(words, cwd=folder, env=os.environ | environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("sassopt", "isa_tables", "samples", "configs"):
            caches = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, Path(folder, name), ignore=caches)
        compileall.compile_dir(folder, quiet=1)
        for command in COMMANDS:
            median = statistics.median(seconds(command, folder) for _ in range(RUNS))
            print(f"{median:5.2f} s  sassopt {command}")


if __name__ == "__main__":
    main()

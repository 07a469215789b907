"""Damages files of every format, and runs the commands on them under caps on memory and time.

python -m tools.fuzz_files [--first SEED] [--count N] [--only FORMAT...] [--out FOLDER]
"""

import argparse
import gc
import tempfile
from contextlib import chdir
from pathlib import Path
from random import Random

from tools.fuzz_files.child import run_capped, run_here
from tools.fuzz_files.subjects import INPUT, Subject, subjects


def fuzz(subject: Subject, seeds: range, folder: Path) -> int:
    """Returns the number of failures, each of which is printed and kept in the folder."""
    Path(INPUT).write_bytes(subject.sound)
    for command in subject.commands:  # this also loads the tables, once for all children
        status, text = run_here(command)
        assert status < 2, f"the sound {subject.name} is refused: {text}"
    gc.freeze()  # or each child would copy the parent's pages, by scanning them
    failures = refused = 0
    for seed in seeds:
        Path(INPUT).write_bytes(data := subject.damage(Random(f"{subject.name} {seed}")))
        failure, message = run_capped(subject.commands)
        failures, refused = failures + bool(failure), refused + bool(message)
        if failure:
            folder.mkdir(parents=True, exist_ok=True)
            (path := folder / f"{subject.name} {seed}").write_bytes(data)
            print(f"{path}: {failure}")
    print(f"{subject.name:14} {len(seeds)} files, {refused} refused, {failures} failures")
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=100, help="of each format")
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--out", type=Path, default=Path("fuzz_failures"))
    options = parser.parse_args()
    seeds, folder = range(options.first, options.first + options.count), options.out.resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        chosen = [own for own in subjects() if not options.only or own.name in options.only]
        return int(sum(fuzz(subject, seeds, folder) for subject in chosen) > 0)


if __name__ == "__main__":
    raise SystemExit(main())

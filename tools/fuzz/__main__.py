"""Fuzzes `patch` with random CUDA kernels, and shrinks each failure to a file.

A test runs each such file that lies in tests/tools/fuzz_cases.

python -m tools.fuzz [--first SEED] [--count N] [--tuned | --indices | --formats] [--jobs N]
"""

import argparse
import re
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tools.fuzz.trials import format_trials_for, index_trials_for, run_trial, shrunk, trials_for


def fuzz(seed: int, folder: Path, tuned: bool, indices: bool, formats: bool = False) -> set[str]:
    """What happened to one kernel, as lines of the summary."""
    body, trials = (index_trials_for if indices else format_trials_for if formats else trials_for)(
        seed
    )
    events = {"kernels"}
    for trial in (trial._replace(tuned=tuned) for trial in trials):
        verdict = run_trial(trial, trial.source(body))
        events |= {f"changed by {name}" for name in verdict.applied}
        events |= {"changed"} if verdict.applied else set()
        events |= {f"skipped: {_kind(verdict.skipped)}"} if verdict.skipped else set()
        for reason in verdict.dropped:
            events.add("had a proposal dropped by the checks")
            print(f"seed {seed}, {trial.arch}: {reason}", flush=True)
        if verdict.failure:
            small, less = shrunk(trial, body)
            folder.mkdir(parents=True, exist_ok=True)
            (path := folder / f"seed_{seed}.cu").write_text(small.case(less))
            print(f"{path}: {verdict.failure}", flush=True)
            return events | {"failed"}
    return events


def _kind(reason: str) -> str:
    return re.sub(r"0x\w+|\b\w?[RP]\d+", "_", reason)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument("--tuned", action="store_true", help="give `patch` a launch")
    kinds.add_argument(
        "--indices", action="store_true", help="try `specialize` on index arithmetic"
    )
    kinds.add_argument(
        "--formats", action="store_true", help="try `azp` on other floats, atomics and MMAs"
    )
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, default=Path("fuzz_failures"))
    options = parser.parse_args()
    seeds, totals = range(options.first, options.first + options.count), Counter(failed=0)
    run = partial(
        fuzz,
        folder=options.out,
        tuned=options.tuned,
        indices=options.indices,
        formats=options.formats,
    )
    with ProcessPoolExecutor(options.jobs) as pool:
        for events in pool.map(run, seeds):
            totals.update(events)
    print(*(f"{count:6} {event}" for event, count in totals.most_common()), sep="\n")
    return int(totals["failed"] > 0)


if __name__ == "__main__":
    raise SystemExit(main())

"""What `patch` gains on recorded launches, with a guard in the binary and under `exec`.

    python -m benchmarks.specialization FOLDER... [--passes NAMES]
    python -m benchmarks.specialization FOLDER --record PYTHON [--sm 86] [--operations NAME...]

It takes each launch.toml below the folders that has a kernel.cubin beside it, as `record` leaves
them. `--record` first puts torch_operations.py's launches there, with a Python that has PyTorch.
"Other grid" is the guarded kernel's speedup when the first test of its guard fails, and
"other values" when only the last does. All of it is emulated.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from statistics import geometric_mean
from unittest import mock

from sassopt.driver.jobs import Job
from sassopt.driver.patch import optimize
from sassopt.driver.program import emulated, open_program
from sassopt.driver.table import chosen_passes
from sassopt.isa.codec import encode
from sassopt.isa.float_mode import FloatMode
from sassopt.programs import stand_in
from sassopt.programs.running import record_program

_COLUMNS = ("instructions", "cycles", "seconds")
_HEADS = (*_COLUMNS, "other grid", "other values", *(f"`exec`: {name}" for name in _COLUMNS))


def with_failing_guard(version, which):
    """The guard's compares are the first that the input did not have, up to its last branch."""
    code = list(version.code)
    guard = takewhile(lambda op: op.origin is None, code)
    index = [at for at, op in enumerate(guard) if op.operation == "ISETP"][which]
    code[index] = replace(code[index], modifiers={**code[index].modifiers, "compare": "NE"})
    return replace(version.function, code=encode(code))


def measured(path, passes):
    (function,), launch = open_program(path.with_name("kernel.cubin")).launch(path)
    figures = []
    for has_guard in (True, False):
        job = Job(function, [(0, len(function.code) - 1)], launches=[launch], has_guard=has_guard)
        job.drop_capsules()
        start = time.process_time()
        outcome = optimize(job, passes, FloatMode.EXACT)
        seconds = time.process_time() - start
        if outcome.skipped:
            raise SystemExit(f"{path} is skipped: {outcome.skipped}")
        old, new = outcome.original, outcome.patched or outcome.original
        figures += old.executed / new.executed, old.cycles[0] / new.cycles[0], seconds
        if has_guard:
            is_cloned = any(r.step == "specialize" and r.applied for r in outcome.remarks)
            for which in (0, -1):
                other = with_failing_guard(new, which) if is_cloned else new.function
                figures.append(old.cycles[0] / emulated(other, launch).cycles)
    return figures


def record(python, operations, folder, sm):
    """PyTorch takes the cubins for the emulated card's target."""
    script = Path(__file__).with_name("torch_operations.py")
    with mock.patch.object(stand_in, "Card", partial(stand_in.Card, sm=sm)):
        done = record_program(
            [python, str(script), *operations], folder, "emulator", 1 << 30, print
        )
    if done.status:
        raise SystemExit("an operation failed")


def show(name, figures):
    print(f"| {name} |", " | ".join(f"{figure:.2f}" for figure in figures), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--passes")
    parser.add_argument("--record", metavar="PYTHON")
    parser.add_argument("--sm", type=int, default=90)
    parser.add_argument("--operations", nargs="+", default=[])
    options, rows = parser.parse_args(), []
    if options.record:
        record(options.record, options.operations, options.folders[0], options.sm)
    print("| launch |", " | ".join(_HEADS), "|\n|---|" + "--:|" * len(_HEADS))
    for path in (path for top in options.folders for path in sorted(top.rglob("launch.toml"))):
        rows.append(measured(path, chosen_passes(options.passes)))
        show("/".join(path.parts[-3:-1]), rows[-1])
    show("geometric mean", map(geometric_mean, zip(*rows, strict=True)))


if __name__ == "__main__":
    main()

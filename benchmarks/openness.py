"""Counts the functions that are open to every pass, and the reasons why the others are not.

python -m benchmarks.openness FILE... [--arch sm_80 sm_90] [--cubins 200] [--functions 100]

A pass may find nothing to gain in a function, so running the passes would say little. Each trial
here makes the kind of edit that some of them do, whatever it gains, and the edit must pass the
checks of `patch`. A FILE is a library, a cubin, or a folder of cubins.
"""

import argparse
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path

from sassopt.binary.container import Container
from sassopt.binary.cubin import CubinModule
from sassopt.binary.load import load_module
from sassopt.binary.model import Function
from sassopt.driver.patch import Outcome, editable_addresses, optimize, rebuild
from sassopt.driver.program import control_flow
from sassopt.errors import Unsupported
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.instruction import WORD_BYTES
from tools.edits import clone, rewrite, whole

TARGETS = ["sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_90a"]
_CHECKS_REFUSE = re.compile("the new code (has a hazard|is not proven).*|the code cannot move.*")


def lift_and_lower(function: Function) -> None:
    """It must come back to its own bytes."""
    if reason := optimize(whole(function), [], FloatMode.EXACT).skipped:
        raise Unsupported(reason)


def schedule(function: Function) -> None:
    """`patch` must take the function, and the checks must not turn its new schedule down."""
    outcome = optimize(whole(function), ["schedule", "stalls"], FloatMode.EXACT)
    if outcome.skipped or _CHECKS_REFUSE.search(outcome.reason):
        raise Unsupported(outcome.reason)


TRIALS = (lift_and_lower, schedule, rewrite, clone)


def obstacle(function: Function, cubin: CubinModule | None = None) -> str | None:
    """The first trial that fails, and why. The cubin must be able to hold the last one's code."""
    version = None
    for trial in TRIALS if function.is_kernel else TRIALS[:-1]:  # only a kernel has a launch
        try:
            version = trial(function) or version
        except Unsupported as reason:
            return f"{trial.__name__}: {reason}"
    outcomes = rebuild(cubin, [Outcome(function, patched=version)])[1] if cubin else []
    return next((f"write: {one.skipped}" for one in outcomes if one.skipped), None)


def cubins_in(
    path: Path, options: argparse.Namespace, rng: random.Random
) -> list[Callable[[], bytes]]:
    """Each as a function that reads it, since a library's do not fit in memory together."""
    if path.is_dir():
        return [cubin.read_bytes for cubin in sorted(path.rglob("*.cubin"))]
    if not isinstance(module := load_module(path.read_bytes()), Container):
        return [path.read_bytes]
    entries = [entry for entry in module.entries if entry.target in options.arch]
    return [entry.cubin for entry in rng.sample(entries, min(options.cubins, len(entries)))]


def sample(path: Path, options: argparse.Namespace) -> Iterator[tuple[Function, CubinModule]]:
    rng = random.Random(options.seed)
    readers = cubins_in(path, options, rng)
    sizes = [len(CubinModule(read()).functions) for read in readers]
    places = [(cubin, number) for cubin, size in enumerate(sizes) for number in range(size)]
    if options.per_cubin:
        places = [(cubin, rng.randrange(size)) for cubin, size in enumerate(sizes) if size]
    chosen = sorted(rng.sample(places, min(options.functions, len(places))))
    print(f"{path.name}: {len(chosen)} of {sum(sizes):,} functions in {len(sizes)} cubins")
    for index, own in groupby(chosen, key=lambda place: place[0]):
        cubin = CubinModule(readers[index]())
        yield from ((cubin.functions[number], cubin) for _, number in own)


def report(path: Path, options: argparse.Namespace) -> None:
    reasons, instructions, editable = Counter[str | None](), 0, 0
    for function, cubin in sample(path, options):
        reason, size = obstacle(function, cubin), len(function.code) // WORD_BYTES
        if options.verbose:
            print(f"{function.label}, {size:,} instructions: {reason or 'open'}", flush=True)
        reasons[reason and re.sub(r"0x\w+|\bU?[RP]\d+|\b\d+\b", "_", reason)] += 1
        instructions += size
        if not reason:
            editable += len(editable_addresses(whole(function), control_flow(function)))
    print(
        f"{reasons[None]:6}  open ({reasons[None] / reasons.total():.1%}), where the passes may"
        f" change {editable:,} of the sample's {instructions:,} instructions"
    )
    print(*(f"{count:6}  {kind}" for kind, count in reasons.most_common() if kind), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--arch", nargs="+", default=TARGETS)
    parser.add_argument("--cubins", type=int, default=200, help="from each library")
    parser.add_argument("--functions", type=int, default=100, help="from each FILE")
    parser.add_argument("--per-cubin", action="store_true", help="take one function from each")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="give each function's verdict")
    options = parser.parse_args()
    for path in options.files:
        report(path, options)


if __name__ == "__main__":
    main()

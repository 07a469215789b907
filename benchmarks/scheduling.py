"""The figures of docs/internals/scheduling.md.

python -m benchmarks.scheduling patch|speed|anew|shuffled LIBRARY... [--arch A,B] [--instructions N]
python -m benchmarks.scheduling workloads [--arch A,B]
python -m benchmarks.scheduling growth
"""

import argparse
import random
import statistics
import time
import tracemalloc
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import workloads
from sassopt.backend.controls import with_new_controls
from sassopt.backend.limits import require_editable_throughout
from sassopt.backend.schedule.bounds import bounds_of
from sassopt.backend.schedule.dependence_graph import DependenceGraph
from sassopt.backend.schedule.margins import Margins
from sassopt.backend.schedule.model import all_costs, entry_clock
from sassopt.backend.schedule.windows import Routine
from sassopt.binary.load import load_module
from sassopt.binary.model import Function
from sassopt.checks.hazards import function_hazards
from sassopt.driver.jobs import Job
from sassopt.driver.patch import Outcome, optimize
from sassopt.driver.program import flow_of, run_launch
from sassopt.emulator.run import Run, Wanted
from sassopt.emulator.timing.recording import Recording
from sassopt.errors import Unsupported
from sassopt.inputs.launch import Launch
from sassopt.ir.cost import issue_cycles
from sassopt.ir.flow import Flow
from sassopt.isa.codec import encode
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.parser import parse_instruction
from sassopt.isa.targets import target_named
from tools.sampling import sampled_functions

PASSES = ("schedule", "stalls")
_LARGEST = 6000  # instructions, so that no one function is most of a sample


def patched(function: Function, launches=(), passes=PASSES) -> Outcome:
    job = Job(function, [(0, len(function.code) - 1)], launches=list(launches))
    return optimize(job, passes, float_mode=FloatMode.EXACT)


def anew(function: Function, code=None) -> Function:
    """With every control word thrown away, and computed from the instructions alone."""
    flow = flow_of(function)
    require_editable_throughout(flow.code, function.target.latencies)
    code = with_new_controls(
        code or flow.code,
        flow.reachable,
        function.target,
        lambda code: Flow(code, function.switches, function.subroutines),
    )
    return replace(function, code=encode(code))


def shuffled(function: Function, rng: random.Random) -> Function:
    """With each window in a random legal order."""
    flow = flow_of(function)
    routine, code = Routine(function, flow, ()), list(flow.code)
    for window in routine.windows:
        span = window.span
        margins = Margins(span, routine.rows, routine.controls, flow, routine.table)
        clock = entry_clock(window, {}, routine.table)
        graph = DependenceGraph(
            routine.rows[span.start : span.stop], window.pending, margins, clock
        )
        blockers = [len(edges) for edges in graph.before]
        ready = [position for position, count in enumerate(blockers) if not count]
        for index in span:
            position = ready.pop(rng.randrange(len(ready)))
            code[index] = flow.code[span[position]]
            for later, *_ in graph.after[position]:
                blockers[later] -= 1
                ready += [later] * (not blockers[later])
    return anew(function, code)


def _figures(function: Function) -> Counter:
    routine = Routine(function, flow_of(function), ())
    rows, table = routine.rows, routine.table
    windows = (rows[window.span.start : window.span.stop] for window in routine.windows)
    return Counter(
        issue=issue_cycles(routine.flow, function.target),
        time=sum(cost.time for cost in all_costs(routine, rows, routine.controls).values()),
        bound=sum(bounds_of(window, table).lower_bound for window in windows),
    )


def _measure(mode: str, old: Function) -> Counter:
    if function_hazards(old):
        raise Unsupported("it has a hazard")
    new = old
    if mode != "patch":
        new = anew(old) if mode == "anew" else shuffled(old, random.Random(0))
    counts = Counter(functions=1, hazards=bool(function_hazards(new)) if new is not old else 0)
    if mode != "anew":
        outcome = patched(new)
        counts["rejected"] = any("the new code" in remark.text for remark in outcome.remarks)
        new = outcome.patched.function if outcome.patched else new
    before, after = _figures(old), _figures(new)
    counts.update({**before, "new issue": after["issue"], "new time": after["time"]})
    counts["worse"] = after["issue"] > before["issue"]
    return counts


def _speed(functions: list[Function]) -> float:
    """Before anything else has seen their words."""
    start = time.process_time()
    for function in functions:
        patched(function)
    return sum(len(f.code) for f in functions) / WORD_BYTES / (time.process_time() - start)


def _sample(paths: list[Path], archs: list[str], instructions: int) -> dict[str, list[Function]]:
    by_target = defaultdict(list)
    for path in paths:
        for function in sampled_functions(path, instructions, archs):
            if len(function.code) <= _LARGEST * WORD_BYTES:
                by_target[function.target.name].append(replace(function, capsules=False))
    return by_target


def vendor(mode: str, by_target: dict[str, list[Function]]) -> None:
    print("target, functions, instructions; as shares of ptxas's: issue cycles, their lower bound,")
    print("and one warp's time; functions that are worse, have a hazard, or failed a check")
    totals = {"all": Counter()}
    for name, functions in sorted(by_target.items()):
        totals[name] = Counter()
        for function in functions:
            try:
                counts = _measure(mode, function)
            except Unsupported:
                continue
            for total in (totals[name], totals["all"]):
                total.update(counts, instructions=len(function.code) // WORD_BYTES)
    for name, t in totals.items():
        pairs = ("new issue", "issue"), ("bound", "issue"), ("new time", "time")
        ratios = (f"{t[new] / max(t[old], 1):.4f}" for new, old in pairs)
        cells = (
            name,
            t["functions"],
            t["instructions"],
            *ratios,
            t["worse"],
            t["hazards"],
            t["rejected"],
        )
        print(*cells, sep="\t")


def launch_of(name: str, seed: int, scale: int) -> Launch:
    return workloads.launch_of(name, workloads.scene(name).launch(seed, scale))


def _busiest(run: Run) -> tuple[str, float]:
    """The resource that no schedule relieves, and the emulated cycles for which it is busy."""
    name = max(sorted(run.time.usage.keys() - {"registers"}), key=run.time.usage.get)
    return name, run.time.usage[name] * run.cycles


def _spread(old: Function, run: Run, outcome: Outcome) -> list[float]:
    """Its speedups on ten parts of the launch. They differ by how the warps happen to meet."""
    recording, new = Recording(old, run.timer, run.timer.whole), outcome.patched or outcome.original
    sources = [origin // WORD_BYTES for origin in new.origins]
    return [
        recording.cycles(old.code, sorted(sources), share)
        / recording.cycles(new.function.code, sources, share)
        for share in np.arange(10) / 20
    ]


def emulated(archs: list[str]) -> None:
    print("speedups: on the launch; on other data of twice the size; patched without a launch;")
    print(
        "its mean, least and most on parts of the launch; if the busiest resource were never idle."
    )
    print("Then seconds to patch")
    for arch in archs:
        rows = []
        for name in workloads.NAMES:
            (old,) = load_module(workloads.cubin(name, arch)).functions
            own, other = launch_of(name, 0, 1), launch_of(name, 1, 2)
            start, outcome = time.process_time(), patched(old, [own])
            seconds = time.process_time() - start
            new = (outcome.patched or outcome.original).function
            run = run_launch(old, own, Wanted(timer=True))
            resource, bound = _busiest(run)
            blind = _spread(old, run, patched(old))
            rows.append(
                [
                    run.cycles / run_launch(new, own).cycles,
                    run_launch(old, other).cycles / run_launch(new, other).cycles,
                    *(blind[0], statistics.geometric_mean(blind), min(blind), max(blind)),
                    run.cycles / bound,
                ]
            )
            print(arch, f"{name:18}", *map("{:.3f}".format, rows[-1]), resource, f"{seconds:.1f}")
        means = map(statistics.geometric_mean, zip(*rows, strict=True))
        print(arch, f"{'geometric mean':18}", *map("{:.3f}".format, means))


def synthetic(count: int, block: int) -> Function:
    """Loads and dependent arithmetic, with a branch after each `block` instructions."""
    rng, target, lines = random.Random(0), target_named("sm_75"), list[str]()
    while len(lines) < count:
        a, b, c = rng.sample(range(8, 24), 3)
        lines += [f"LDG.E.SYS R{a}, [R2+{4 * b}]", f"FFMA R{b}, R{a}, R{c}, R{b}"]
        lines += [
            f"IADD3 R{c}, R{c}, 1, RZ",
            f"FMUL R{a}, R{b}, R{b}",
            f"MUFU.RCP R{c}, R{a}",
        ]
        if len(lines) % block < 5:
            lines += [f"@P0 BRA {(len(lines) + 1) * WORD_BYTES:#x}"]
    code = [parse_instruction(line, target) for line in [*lines, "EXIT"]]
    return Function(
        "f", target, encode(with_new_controls(code, set(range(len(code))), target)), 32, ()
    )


def growth(sizes=(1500, 15_000)) -> None:
    for name, block in (("one block", 10**9), ("many blocks", 20)):
        figures = []
        for function in [synthetic(size, block) for size in sizes]:
            assert patched(function).patched  # this also fills the caches of words
            start = time.process_time()
            patched(function)
            seconds = time.process_time() - start
            tracemalloc.start()
            patched(function)
            figures.append((seconds, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        (small, small_bytes), (large, large_bytes) = figures
        print(f"{name}: time {large / small:.1f}x, memory {large_bytes / small_bytes:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "mode", choices=("patch", "speed", "anew", "shuffled", "workloads", "growth")
    )
    parser.add_argument("libraries", nargs="*", type=Path)
    parser.add_argument("--arch", default="sm_75,sm_80,sm_86,sm_90")
    parser.add_argument("--instructions", type=int, default=9000, help="a library and target")
    options = parser.parse_args()
    if options.mode == "growth":
        growth()
    elif options.mode == "workloads":
        emulated(options.arch.split(","))
    else:
        sample = _sample(options.libraries, options.arch.split(","), options.instructions)
        for name, functions in sample.items() if options.mode == "speed" else ():
            print(f"{name}: {_speed(functions):,.0f} instructions a second")
        if options.mode != "speed":
            vendor(options.mode, sample)


if __name__ == "__main__":
    main()

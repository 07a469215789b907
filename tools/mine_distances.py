"""Mines the least distance that ptxas leaves for each pair of classes.

python -m tools.mine_distances FILE... [--instructions N] [--write]

It lists where the latency tables ask for more than ptxas leaves, and where they ask for less than a
well-supported figure. With --write it updates isa_tables/latencies/mined/.

A wait or a branch makes a latency look shorter than it is, so only windows without either count.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, groupby
from pathlib import Path

from sassopt.binary.model import Function
from sassopt.checks.distances import Dependence, dependences
from sassopt.checks.hazards import read_scheduled
from sassopt.errors import Unsupported
from sassopt.isa.latencies import KINDS, Latencies, Pair
from tools.sampling import sampled_functions

MINED = Path(__file__).parent.parent / "isa_tables/latencies/mined"
WELL_SUPPORTED = 20  # times that the least distance must be seen
Histograms = dict[Pair, Counter]
_HEADER = """\
# Written by tools/mine_distances.py. Each cell has the least distance that ptxas is seen to leave,
# how often it leaves that, and how often the pair is near enough to matter.
"""


def windows(function: Function) -> Iterator[Dependence]:
    """Each dependence on a fixed latency that nothing but stall counts separates."""
    code = read_scheduled(function)
    code.edges = [
        [] if usage.like.form.flow else onward
        for usage, onward in zip(code.usages, code.edges, strict=True)
    ]
    waits = list(accumulate(bool(control.waits) for control in code.controls))
    for found in dependences(code, slack=1):
        # What is protected twice has a wait in nearly every window.
        is_plain = waits[found.first] == waits[found.second] or code.timings[found.first].also_fixed
        # Beyond the worst case, a distance tells nothing.
        kind, file, row, _ = found.pair
        if is_plain and found.given <= code.latencies.reach(row, file, kind == "WaR"):
            yield found


def mine(functions: Iterable[Function]) -> dict[Latencies, Histograms]:
    seen = defaultdict(lambda: defaultdict(Counter))
    for function in functions:
        with suppress(Unsupported):
            histograms = seen[function.target.latencies]
            for found in windows(function):
                histograms[found.pair][found.given] += 1
    return seen


def disagreements(latencies: Latencies, histograms: Histograms) -> Iterator[str]:
    for pair, counts in sorted(histograms.items()):
        least, table = min(counts), latencies.figure(pair)
        if least < table or (least > table and counts[least] >= WELL_SUPPORTED):
            seen = ", ".join(f"{d} ({counts[d]}x)" for d in sorted(counts)[:3])
            verdict = "  ptxas is tighter" if least < table else ""
            yield f"{latencies.name} {' '.join(pair):40} table {table:2}  seen {seen}{verdict}"


def toml_lines(histograms: Histograms) -> Iterator[str]:
    pairs = sorted(histograms, key=lambda pair: (KINDS.index(pair.kind), pair))
    for (kind, file), table in groupby(pairs, lambda pair: pair[:2]):
        yield f"\n[{kind}.{file}]\n"
        for pair in table:
            counts, least = histograms[pair], min(histograms[pair])
            yield f"{pair.row}.{pair.column} = {[least, counts[least], counts.total()]}\n"


def report(functions: Iterable[Function], write: bool) -> None:
    for latencies, histograms in mine(functions).items():
        print(*disagreements(latencies, histograms), sep="\n")
        if write:
            (MINED / f"{latencies.name}.toml").write_text(_HEADER + "".join(toml_lines(histograms)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--instructions", type=int, default=100_000, help="of each file and target")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    functions = (f for path in options.files for f in sampled_functions(path, options.instructions))
    report(functions, options.write)


if __name__ == "__main__":
    main()

"""Sets the least distance that ptxas leaves for each pair of classes beside the latency tables.

python -m tools.mine_distances FILE.cubin...

A wait or a branch makes a latency look shorter than it is, so only windows without either count.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from sassopt.binary.load import load_module
from sassopt.binary.model import Function
from sassopt.isa.codec import decode
from sassopt.isa.instruction import Instruction
from sassopt.isa.latencies import Need
from sassopt.verify.hazards import joints


def distances(function: Function) -> Iterator[tuple[Need, int]]:
    """Each dependence on a fixed latency, with the distance that the code gives it."""
    code, latencies = decode(function.code, function.target), function.target.latencies
    known = [isinstance(word, Instruction) and bool(word.form.timing) for word in code] + [False]
    edges = [
        [i + 1]
        if known[i] and known[i + 1] and not (op.form.flow or code[i + 1].control.waits)
        else []
        for i, op in enumerate(code)
    ]
    for first in filter(known.__getitem__, range(len(code))):
        for joint in joints(code, first, edges, latencies, latencies.horizon + 2):
            for need in latencies.needs(code[first], code[joint.second]):
                if not joint.exclusive and (need.kind == "WaR" or need.location in joint.live):
                    yield need, joint.distance


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cubins", nargs="+", type=Path)
    seen, table = defaultdict(Counter), defaultdict(set)
    for path in parser.parse_args().cubins:
        for function in load_module(path.read_bytes()).functions:
            for need, distance in distances(function):
                key = function.target.name, need.kind, need.location.file, *need.cell
                seen[key][distance] += 1
                table[key].add(need.cycles)
    for key, counts in sorted(seen.items()):
        least = ", ".join(f"{d} ({counts[d]}x)" for d in sorted(counts)[:2])
        verdict = "  ptxas is tighter" if min(table[key]) > min(counts) else ""
        print(f"{' '.join(key):42} table {min(table[key]):2}  seen {least}{verdict}")


if __name__ == "__main__":
    main()

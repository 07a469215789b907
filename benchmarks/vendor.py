"""Holds sassopt against code that it did not write, such as NVIDIA's libraries.

python -m benchmarks.vendor FOLDER...

Each folder holds cubins, from `cuobjdump -xelf all LIBRARY`. In the functions that are
modelled, this counts hazards; there should be none.
"""

import argparse
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from sassopt.binary.load import load_module
from sassopt.errors import Unsupported
from sassopt.pipeline.program import flow_of
from sassopt.verify.hazards import find_hazards

COLUMNS = ("functions", "modelled", "instructions", "with hazards")


def survey(path: Path) -> dict[str, Counter]:
    totals = defaultdict(Counter)
    for function in load_module(path.read_bytes()).functions:
        counts = totals[function.target.name]
        counts["functions"] += 1
        try:
            flow = flow_of(function)
            hazards = find_hazards(flow.code, function.target.latencies)
        except Unsupported:
            continue
        counts.update(
            {"modelled": 1, "instructions": len(flow.code), "with hazards": bool(hazards)}
        )
        for hazard in hazards[:1]:
            print(f"{path}: {function.name}+{hazard}", flush=True)
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    print("| library | target |", " | ".join(COLUMNS), "|")
    for folder in parser.parse_args().folders:
        totals = defaultdict(Counter)
        with ProcessPoolExecutor() as pool:
            for part in pool.map(survey, sorted(folder.glob("*.cubin"))):
                for target, counts in part.items():
                    totals[target].update(counts)
        for target, counts in sorted(totals.items()):
            cells = " | ".join(str(counts[column]) for column in COLUMNS)
            print(f"| {folder.name} | {target} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

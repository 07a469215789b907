"""Holds `check` against code that sassopt did not write, such as NVIDIA's libraries.

python -m benchmarks.vendor FILE... [--instructions N] [--targets sm_90 ...]

It lists each function that has a finding or cannot be checked, and then a row for each target.
The seconds are those of one core, for decoding and checking.
"""

import argparse
import time
from collections import Counter, defaultdict
from pathlib import Path

from sassopt.binary.model import Function
from sassopt.checks.hazards import function_hazards
from sassopt.errors import Unsupported
from sassopt.isa.instruction import WORD_BYTES
from tools.sampling import sampled_functions

COLUMNS = ("functions", "checked", "listed", "instructions", "with findings", "findings")


def survey(path: Path, function: Function) -> Counter:
    place = f"{path.name}: {function.name[:100]} ({function.target.name})"
    start = time.process_time()
    try:
        hazards = function_hazards(function)
    except Unsupported as reason:
        print(f"{place}: not checked: {reason}", flush=True)
        return Counter(functions=1, listed=1)
    counts = Counter(functions=1, checked=1, instructions=len(function.code) // WORD_BYTES)
    counts["seconds"] = time.process_time() - start
    if hazards:
        print(f"{place}: {hazards[0]}", flush=True)
        counts.update({"with findings": 1, "findings": len(hazards)})
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--instructions", type=int, default=100_000, help="of each file and target")
    parser.add_argument("--targets", nargs="+", default=[])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    totals = defaultdict(Counter)
    for path in options.files:
        sample = sampled_functions(path, options.instructions, options.targets, options.seed)
        for function in sample:
            totals[function.target.entry.get("sm", 0)].update(survey(path, function))
    rows = {f"sm_{sm}": totals[sm] for sm in sorted(totals)}
    rows["all"] = sum(totals.values(), Counter())
    print("| target |", " | ".join(COLUMNS), "| seconds per million |")
    for name, counts in rows.items():
        pace = counts["seconds"] / max(1, counts["instructions"]) * 1e6
        print(f"| {name} |", *(f"{counts[column]:,} |" for column in COLUMNS), f"{pace:.1f} |")


if __name__ == "__main__":
    main()

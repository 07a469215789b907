"""Holds the emulator's arithmetic against the PTX manual, on every target.

python -m benchmarks.arithmetic [--targets 75 120 ...] [--supplies registers ...] [--rows 1024]

Ends with the entries that have a meaning which no case reached.
"""

import argparse
import sys

from sassopt.isa.meanings import meanings
from sassopt.isa.targets import real_targets
from sassopt.semantics.evaluate import OPERATIONS
from tools.ptx.cases import SUPPLIES, cases, check


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    every_sm = [int(name.removeprefix("sm_")) for name in real_targets()]
    parser.add_argument("--targets", nargs="+", type=int, default=every_sm)
    parser.add_argument("--supplies", nargs="+", choices=SUPPLIES, default=list(SUPPLIES))
    parser.add_argument("--rows", type=int, default=1024, help="a multiple of 32")
    options = parser.parse_args()
    print("| target | cases | results compared | cases wrong |\n|---|--:|--:|--:|")
    wrong, reached = [], set()
    for sm in options.targets:
        chosen = cases(sm)
        outcomes = {supply: check(chosen, sm, supply, options.rows) for supply in options.supplies}
        found = [f"sm_{sm}, {name}: {line}" for name, o in outcomes.items() for line in o.wrong]
        compared = sum(outcome.compared for outcome in outcomes.values())
        print(f"| sm_{sm} | {len(chosen)} | {compared:,} | {len(found)} |", flush=True)
        wrong += found
        reached.update(*(outcome.entries for outcome in outcomes.values()))
    entries = {name for name, meaning in meanings().items() if meaning.operation in OPERATIONS}
    print(f"\n{len(entries & reached)} of {len(entries)} entries ran. These did not:")
    print(" ".join(sorted(entries - reached)))
    sys.exit("\n".join(wrong) or None)


if __name__ == "__main__":
    main()

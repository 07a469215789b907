"""The share of a library's functions in which the emulator knows every instruction, by target.

python -m benchmarks.semantics_share LIBRARY... [--targets sm_90...] [--cubins N]

An instruction counts as unknown too if it reads a word of the driver's that is not known.
"""

import argparse
import random
from collections import Counter
from functools import cache
from pathlib import Path

from sassopt.binary.cubin import CubinModule
from sassopt.binary.load import load_module
from sassopt.binary.model import Function
from sassopt.emulator.constants import constant_reads, driver_fills, is_indexed
from sassopt.isa import control
from sassopt.isa.codec import decode_word
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.targets import Target
from tools.sampling import by_number


@cache
def _gap(word: int, target: Target) -> str | None:
    op = decode_word(word, 0, target)
    if not isinstance(op, Instruction):
        return f"opcode {word & 0xFFF:#x}"
    if op.unknown_part:
        return op.form.name + op.unknown_part.removeprefix("this instruction")
    unknown = (at for bank, at in constant_reads(op) if not bank and not driver_fills(target, at))
    return None if is_indexed(op) else next((f"c[0x0][{at:#x}]" for at in unknown), None)


def gaps(function: Function) -> set[str]:
    code, ignored = function.code, control.MASK | 0xF << control.REUSE_SHIFT
    starts = range(0, len(code), WORD_BYTES)
    words = {int.from_bytes(code[at : at + WORD_BYTES], "little") & ~ignored for at in starts}
    return {gap for word in words if (gap := _gap(word, function.target))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", type=Path)
    parser.add_argument("--targets", nargs="+", default=[])
    parser.add_argument("--cubins", type=int, help="a seeded sample of so many for each target")
    parser.add_argument("--gaps", type=int, default=3, help="how many of the commonest to name")
    options = parser.parse_args()
    print("| library | target | functions | known | commonest gaps |\n|---|---|--:|--:|---|")
    for library in options.libraries:
        entries = list(load_module(library.read_bytes()).entries)
        random.Random(0).shuffle(entries)
        for target in options.targets or sorted({e.target for e in entries}, key=by_number):
            chosen = [entry for entry in entries if entry.target == target][: options.cubins]
            found = [gaps(f) for entry in chosen for f in CubinModule(entry.cubin()).functions]
            if not found:
                continue
            counts = Counter(gap for own in found for gap in own)
            named = ", ".join(f"{gap} ({n})" for gap, n in counts.most_common(options.gaps))
            share = found.count(set()) / len(found)
            row = f"{library.name.split('.')[0]} | {target} | {len(found)} | {share:.1%} | {named}"
            print(f"| {row} |", flush=True)
            _gap.cache_clear()


if __name__ == "__main__":
    main()

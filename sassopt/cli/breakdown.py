"""Where the cycles of a run went, by reason and by instruction.

The timer charges each cycle of each warp to one reason and one instruction. A share of those is
given here as the same share of the run's cycles.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sassopt.binary.model import Function
from sassopt.commands.advice import RESOURCES, WAITS
from sassopt.commands.sources import lines_at
from sassopt.emulator.run import Run
from sassopt.emulator.timing.state import REASONS
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.printer import instruction_text
from sassopt.semantics.floats import Array

_SHOWN = 10  # instructions in the text; the JSON has all that ran


def breakdown(function: Function, run: Run) -> dict[str, Any]:
    assert run.time
    lines = lines_at(function, range(0, len(function.code), WORD_BYTES))
    sources = {address // WORD_BYTES: str(line) for address, line in lines.items()}
    cycles = run.time.spent * (run.cycles / run.time.spent.sum())
    return {
        "bound": run.time.bound,
        "usage": {name: round(share, 3) for name, share in run.time.usage.items()},
        "resident_warps": run.time.resident_warps,
        "by_reason": _by_reason(cycles.sum(axis=0)),
        "by_instruction": [
            _entry(run, index, cycles[index]) | {"source": sources.get(index)}
            for index in np.argsort(-cycles.sum(axis=1), kind="stable").tolist()
            if run.executed[index]
        ],
    }


def _entry(run: Run, index: int, cycles: Array) -> dict[str, Any]:
    name, indices = run.image.part_of(index)
    return {
        "function": name,
        "address": (index - indices.start) * WORD_BYTES,
        "text": instruction_text(run.image.code[index]),
        "warps": run.executed[index],
        "cycles": round(float(cycles.sum()), 2),
        "by_reason": _by_reason(cycles),
    }


def _by_reason(cycles: Array) -> dict[str, float]:
    ranked = sorted(zip(REASONS, cycles.tolist(), strict=True), key=lambda pair: -pair[1])
    return {reason: round(amount, 2) for reason, amount in ranked if amount}


def breakdown_lines(document: Mapping[str, Any], kernel: str) -> Iterator[str]:
    total = document["cycles"]
    used = ((key, share) for key, share in document["usage"].items() if round(share, 2))
    usage = (f"{RESOURCES[key].name} {share:.0%}" for key, share in used)
    yield f"in use: {', '.join(usage)}"
    yield f"where the time of a warp went, with up to {document['resident_warps']} resident:"
    for reason, cycles in document["by_reason"].items():
        if round(cycles / total, 3):
            yield f"  {cycles / total:6.1%}  {WAITS[reason].label}"
    yield "the instructions at which most of it went:"
    width = max(len(wait.label) for wait in WAITS.values())
    for entry in document["by_instruction"][:_SHOWN]:
        reason = next((WAITS[key].label for key in entry["by_reason"]), "")
        callee = "" if entry["function"] == kernel else f"  in {entry['function']}"
        source = f"  [{entry['source']}]" if entry["source"] else ""
        line = f"/*{entry['address']:04x}*/ {entry['text']}{callee}{source}"
        yield f"  {entry['cycles'] / total:6.1%}  {reason:{width}}  {line}"

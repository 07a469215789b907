"""A seeded sample of a library's functions, spread over its cubins."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from sassopt.binary.container import Container
from sassopt.binary.cubin import CubinModule
from sassopt.binary.load import load_module
from sassopt.binary.model import Function
from sassopt.isa.instruction import WORD_BYTES

_LEAST_SHARE = 3000  # instructions from a cubin, so that opening it costs less than using it


def by_number(target: str) -> tuple[int, str]:
    """A key that sorts sm_90a before sm_100."""
    return len(target.rstrip("af")), target


def sampled_functions(
    path: Path, instructions: int, targets: Collection[str] = (), seed: int = 0
) -> Iterator[Function]:
    """For each target about that many instructions, if the file has them."""
    module, rng = load_module(path.read_bytes()), random.Random(seed)
    if not isinstance(module, Container):
        yield from module.functions
        return
    by_target = defaultdict(list)
    for entry in module.entries:
        if not targets or entry.target in targets:
            by_target[entry.target].append(entry)
    for entries in by_target.values():
        chosen = rng.sample(entries, min(len(entries), max(1, instructions // _LEAST_SHARE)))
        taken = 0
        # The small ones come first, so that the large ones make up for them.
        for number, entry in enumerate(sorted(chosen, key=lambda entry: entry.size), 1):
            functions = list(CubinModule(entry.cubin()).functions)
            rng.shuffle(functions)
            while functions and taken < instructions * number / len(chosen):
                taken += len(functions[-1].code) // WORD_BYTES
                yield functions.pop()

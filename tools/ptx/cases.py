"""Compiles the cases of `cases.txt`, runs them in the emulator, and compares with the reference."""

import random
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sassopt.binary.load import load_module
from sassopt.emulator.link import link
from sassopt.emulator.run import Run, Wanted, emulate_image
from sassopt.inputs.arguments import Argument
from sassopt.inputs.launch import Launch
from tools.nvidia import arch_name, compile_cubin
from tools.ptx import reference
from tools.ptx.numbers import TYPE, size
from tools.ptx.values import rows

# Where most sources are, and where one is. That decides the forms that ptxas picks: it uses the
# uniform datapath only for constants at fixed addresses, so those cases take a launch for each row.
SUPPLIES = {
    "registers": ("register", "register"),
    "immediate": ("register", "immediate"),
    "constant": ("register", "constant"),
    "uniform": ("constant", "constant"),
    "uniform-immediate": ("constant", "immediate"),
}
_EXPRESSIONS = {
    "register": "in[{index} * THREADS]",
    "immediate": "{bits}ull",
    "constant": "constants[{index}]",
}
_KERNEL = """
__constant__ unsigned long long constants[{words}];
extern "C" __global__ void k(unsigned long long *in, unsigned long long *out) {{
    const int THREADS = {threads};
    in += blockIdx.x * 32 + threadIdx.x, out += blockIdx.x * 32 + threadIdx.x;
    {body}
}}"""
_POOL_ROWS, _FEW_THREADS, _LAUNCHES = 256, 64, 8
_CASES_IN_A_KERNEL = 40
_REGISTERS = {16: ("unsigned short", "h"), 32: ("unsigned", "r"), 64: ("unsigned long long", "l")}
_CHOICES = re.compile(r"\{([^}]*)\}")
_expected = cache(reference.expected)


class Case(NamedTuple):
    text: str
    result: str
    sources: tuple[str, ...]

    def rows(self, count: int) -> list[tuple[int, ...]]:
        columns = ([row[at] for row in rows(kind, count)] for at, kind in enumerate(self.sources))
        return list(zip(*columns, strict=True))


class Kernel(NamedTuple):
    batch: Sequence[Case]
    sources: list[list[tuple[int, ...]]]  # the rows of each case
    cubin: bytes
    launches: list[Launch]

    def emulated(self) -> list[Run]:
        (function,) = load_module(self.cubin).functions
        image = link(function)
        return [emulate_image(function, image, one, Wanted(time=False)) for one in self.launches]

    def results(self, runs: Sequence) -> list[list[int]]:
        """For each case and row, from the runs of all launches."""
        return np.hstack([run.buffers["out"].reshape(len(self.batch), -1) for run in runs]).tolist()


class Outcome(NamedTuple):
    compared: int
    wrong: list[str]  # the first wrong result of each case
    entries: set[str]  # of the instruction tables, that ran


def cases(sm: int) -> list[Case]:
    found = []
    for line in Path(__file__).with_name("cases.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            targets, types, text = line.split(" | ")
            found += _expanded(types, text) if _has(sm, targets.split()) else []
    return found


def _has(sm: int, targets: list[str]) -> bool:
    """One target means that and all later ones. Several mean their own families."""
    first = [int(target.rstrip("a")) for target in targets]
    return sm >= first[0] if len(first) == 1 else any(0 <= sm - each <= 1 for each in first)


def _expanded(types: str, template: str) -> Iterator[Case]:
    for picks in product(*(choices.split("/") for choices in _CHOICES.findall(template))):
        line = f"{types}:{_CHOICES.sub('{}', template).format(*picks)}"
        for number, pick in enumerate(picks, 1):
            line = line.replace(f"${number}", pick)
        kinds, text = line.split(":")
        last = [flag for flag in text.split()[0].split(".") if TYPE.fullmatch(flag)][-1]
        result, *sources = kinds.replace("$T", last).split()
        operands = "" if " " in text else " " + ", ".join("dabc"[: 1 + len(sources)])
        yield Case(text + operands, result, tuple(sources))


def _places(case: Case, supply: str) -> list[str]:
    """Where each source is. The odd one out is never the first of several."""
    usual, odd = SUPPLIES[supply]
    at = random.Random(case.text).randrange(len(case.sources) > 1, len(case.sources))
    return [odd if index == at else usual for index in range(len(case.sources))]


def _sources(case: Case, supply: str, count: int) -> list[tuple[int, ...]]:
    """A row for each thread, or each launch. An odd source is one edge value in all."""
    usual, odd = SUPPLIES[supply]
    if usual == odd == "register":
        return case.rows(count)
    rng, pool = random.Random(case.text), case.rows(_POOL_ROWS)
    shared, places = rng.choice(pool[_POOL_ROWS // 4 :: 2]), _places(case, supply)
    return [
        tuple(x if at == usual else y for x, y, at in zip(row, shared, places, strict=True))
        for row in rng.sample(pool, _FEW_THREADS if usual == "register" else _LAUNCHES)
    ]


def _statement(case: Case, number: int, supply: str, first_row: Sequence[int]) -> str:
    text = re.sub(r"\b[dabc]\b(?!\.)", lambda m: f"%{'dabc'.index(m[0])}", case.text)
    text = text.replace("(", "{").replace(")", "}")
    scratch = "".join(
        f".reg .{kind} {names.replace(' ', ',')};" for kind, names in reference.SCRATCH.items()
    )
    inputs = []
    for at, place in enumerate(_places(case, supply)):
        declared, letter = _REGISTERS[size(case.sources[at])]
        value = _EXPRESSIONS[place].format(index=3 * number + at, bits=first_row[at])
        inputs.append(f'"{letter}"(({declared}){value})')
    declared, letter = _REGISTERS[size(case.result)]
    # The XOR with a zero of each thread's own lets `d` be a uniform register.
    return (
        f'{{ {declared} d; asm("{{ {scratch} {text}; }}" : "={letter}"(d) : {", ".join(inputs)}); '
        f"*({declared} *)&out[{number} * THREADS] = d ^ threadIdx.y; }}"
    )


def batches(chosen: Sequence[Case]) -> list[Sequence[Case]]:
    return [
        chosen[at : at + _CASES_IN_A_KERNEL] for at in range(0, len(chosen), _CASES_IN_A_KERNEL)
    ]


def kernel_for(batch: Sequence[Case], sm: int, supply: str, count: int) -> Kernel:
    """`count` is the rows of each case whose sources are all in registers, a multiple of 32."""
    sources = [_sources(case, supply, count) for case in batch]
    padded = [[(*row, 0, 0)[:3] for row in rows] for rows in sources]
    words = np.array(padded, np.uint64).transpose(0, 2, 1).reshape(3 * len(batch), -1)
    parts = [words] if SUPPLIES[supply][0] == "register" else np.hsplit(words, _LAUNCHES)
    body = (_statement(case, n, supply, sources[n][0]) for n, case in enumerate(batch))
    source = _KERNEL.format(words=len(words), threads=parts[0].shape[1], body="\n".join(body))
    return Kernel(batch, sources, compile_cubin(source, arch_name(sm)), list(map(_launch, parts)))


def _launch(words: np.ndarray) -> Launch:
    threads = words.shape[1]
    out = np.zeros(words.size // 3, np.uint64)
    arguments = Argument("in", "file", words.ravel()), Argument("out", "file", out)
    constants = (Argument("constants", "file", words[:, 0].copy()),)
    shape = (-(-threads // 32), 1, 1), (min(threads, 32), 1, 1)
    return Launch(Path("cases"), "k", *shape, 0, arguments, constants)


def check(chosen: Sequence[Case], sm: int, supply: str, count: int) -> Outcome:
    compared, wrong, entries = 0, [], set()
    for batch in batches(chosen):
        kernel = kernel_for(batch, sm, supply, count)
        runs = kernel.emulated()
        for run in runs:
            ran = zip(run.image.code, run.executed, strict=True)
            entries |= {op.form.name for op, warps in ran if warps}
        for case, inputs, found in zip(batch, kernel.sources, kernel.results(runs), strict=True):
            wanted = [_expected(case.text, case.result, row) for row in inputs]
            compared += len(wanted) - wanted.count(None)
            wrong += [
                f"{case.text} of {', '.join(map(hex, row))} is {right:#x}, not {word:#x}"
                for row, right, word in zip(inputs, wanted, found, strict=True)
                if not reference.agrees(case.text, case.result, right, word)
            ][:1]
    return Outcome(compared, wrong, entries)

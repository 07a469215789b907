"""The emulator's arithmetic against the GPU's, bit for bit. Folding and the proof rest on it."""

import re
from collections import Counter
from functools import partial
from itertools import product

from benchmarks.hardware.report import Report
from benchmarks.hardware.speedups import versions
from tools.ptx import reference
from tools.ptx.cases import SUPPLIES, Case, Kernel, batches, cases, kernel_for

_ROWS = 1024
_SAME, _WRONG = "the same bits", "other bits, with no excuse"


def _prepare(item: tuple, sm: int) -> tuple[Kernel, list[list[int]]]:
    batch, supply = item
    kernel = kernel_for(batch, sm, supply, _ROWS)
    return kernel, kernel.results(kernel.emulated())


def section(report: Report, containing: str) -> None:
    sm, totals = report.gpu.card.sm, Counter({_SAME: 0, _WRONG: 0})
    chosen = [case for case in cases(sm) if containing in case.text]
    examples: dict[tuple[str, str], list[str]] = {}

    def use(prepared: tuple[Kernel, list[list[int]]]) -> None:
        kernel, emulated = prepared
        code = versions(kernel.cubin)
        real = kernel.results(
            [report.gpu.run(code, one, timed=False)[0] for one in kernel.launches]
        )
        for case, *columns in zip(kernel.batch, kernel.sources, emulated, real, strict=True):
            for row, ours, theirs in zip(*columns, strict=True):
                totals[kind := _kind(case, row, ours, theirs)] += 1
                if kind != _SAME:
                    line = f"{', '.join(map(hex, row))}: {theirs:#x}, not {ours:#x}"
                    examples.setdefault((kind, case.text), []).append(line)

    report.each(partial(_prepare, sm=sm), product(batches(chosen), SUPPLIES), use)
    report.say(f"{len(chosen)} cases. arithmetic.txt has examples of each difference.\n")
    report.table("the GPU's result has", "results", "cases")
    for kind, count in totals.most_common():
        report.row(kind, f"{count:,}", sum(kind == own for own, _ in examples) or "")
    with (report.folder / "arithmetic.txt").open("w") as file:
        for (kind, text), lines in sorted(examples.items()):
            print(f"{kind}: {text} ({len(lines)})", *lines[:12], sep="\n    ", file=file)
    if totals[_WRONG]:
        report.fail(f"{totals[_WRONG]} results of arithmetic differ")


def _kind(case: Case, row: tuple[int, ...], ours: int, theirs: int) -> str:
    if ours == theirs:
        return _SAME
    if reference.expected(case.text, case.result, row) is None:
        return "other bits, where PTX leaves them open"
    if re.search(r"\.(approx|full)", case.text):
        return "another estimate"
    return "another NaN" if reference.agrees(case.text, case.result, ours, theirs) else _WRONG

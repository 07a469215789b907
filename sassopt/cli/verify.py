"""The `verify` command."""

from argparse import Namespace
from collections.abc import Iterator

from sassopt.cli.output import FINDING, SUCCESS, change, report
from sassopt.pipeline.compare import Comparison, compare
from sassopt.pipeline.program import open_program
from sassopt.verify.equivalence import EQUAL


def verify(options: Namespace) -> int:
    a, b = (
        open_program(path, options.arch, options.kernel, options.copy)
        for path in (options.first, options.second)
    )
    result = compare(a, b, options.launch, options.fast_math)
    cycles = [
        sum(old.cycles for _, old, _ in result.runs),
        sum(new.cycles for *_, new in result.runs),
    ]
    document = {
        "equal": not result.findings,
        "cycles": cycles if result.runs else None,
        "verdict": result.verdict,
        "findings": result.findings,
        "unproven": result.unproven,
    }
    report(options.json, document, _lines(result, options.fast_math))
    return FINDING if result.findings else SUCCESS


def _lines(result: Comparison, fast_math: bool) -> Iterator[str]:
    for what, old, new in result.runs:
        rough = " (hazards not checked, cycles rough)" if old.unchecked or new.unchecked else ""
        yield f"{what}{rough}:"
        yield f"  emulated cycles    {change(old.cycles, new.cycles)}"
        yield f"  warp instructions  {change(old.warp_instructions, new.warp_instructions)}"
        yield f"  bytes loaded       {change(old.bytes_loaded, new.bytes_loaded)}"
    yield from result.findings or result.unproven
    if result.verdict == EQUAL:
        yield "equal: proven for every launch" + " (with the fast-math identities)" * fast_math
    elif not result.findings:
        yield result.verdict

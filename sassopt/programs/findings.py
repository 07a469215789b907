"""What `patch` found out about a recorded kernel, for the advice and the report.

It is stored apart from the result, which `exec` must read quickly.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from sassopt.commands.advice import Advice, Place
from sassopt.commands.sources import remark_sources
from sassopt.driver.patch import Outcome
from sassopt.driver.program import control_flow, open_program
from sassopt.driver.version import Version
from sassopt.errors import InputError
from sassopt.isa.instruction import WORD_BYTES
from sassopt.passes.interface import Remark
from sassopt.programs.recording import KERNEL, VARIANT, read_stored, write_sealed

FINDINGS = "findings.json"


@dataclass
class _Remark:
    address: int | None
    step: str
    applied: bool
    text: str


@dataclass
class _Zero:
    address: int
    register: str
    rate: float


@dataclass
class Findings:
    """On one of its launches."""

    launch: str  # the folder
    advice: Advice
    skipped: str | None
    remarks: list[_Remark]
    zeros: list[_Zero]
    origins: list[int | None]  # of the variant's instructions; empty if the launch has no variant
    cycles: list[int]  # before and after, or empty
    microseconds: list[float]  # the same, from a GPU
    places: list[Place]  # of the remarks that have a source line

    @property
    def all_remarks(self) -> list[Remark]:
        return [Remark(**asdict(remark)) for remark in self.remarks]


def findings_of(outcome: Outcome, advice: Advice, launches: Sequence[Path]) -> Findings:
    """On the first launch that gains, or else the first. The most costly come first."""
    old, new = outcome.original, outcome.patched or outcome.original
    cycles = list(zip(old.cycles, new.cycles, strict=True)) if old and new else []
    times = outcome.microseconds or cycles
    gaining = [number for number, (before, after) in enumerate(times) if after < before]
    number = gaining[0] if gaining else 0
    return Findings(
        launches[number].parent.name,
        advice,
        outcome.skipped,
        [_Remark(*remark) for remark in outcome.remarks],
        [_Zero(*result, round(rate, 3)) for result, rate in outcome.zero_rates.items()],
        list(new.origins) if gaining and new else [],
        list(cycles[number]) if cycles else [],
        list(outcome.microseconds[number]) if outcome.microseconds else [],
        [Place(*pair) for pair in remark_sources(outcome.function, outcome.remarks).items()],
    )


def write_findings(folder: Path, findings: Findings) -> None:
    write_sealed(folder / FINDINGS, asdict(findings))


def read_findings(folder: Path) -> Findings:
    return read_stored(folder / FINDINGS, Findings, is_sealed=True)


def outcome_of(folder: Path, name: str, findings: Findings) -> Outcome:
    """As the optimizer gave it, from the files in the launch's folder."""
    (function,) = open_program(folder / KERNEL).select([name])
    remarks = findings.all_remarks
    if findings.skipped:
        return Outcome(function, findings.skipped, remarks=remarks)
    origins = [op.origin for op in control_flow(function).code]
    original, patched = Version(function, origins, {}, findings.cycles[:1]), None
    if findings.origins:
        (variant,) = open_program(folder / VARIANT).select([name])
        if len(variant.code) != len(findings.origins) * WORD_BYTES:
            raise InputError(f"{folder / VARIANT}: this is not the variant that `patch` wrote")
        patched = Version(variant, findings.origins, {}, findings.cycles[1:])
    zeros = {(zero.address, zero.register): zero.rate for zero in findings.zeros}
    times = findings.microseconds
    medians = [(times[0], times[1])] if times else []
    return Outcome(function, None, original, patched, remarks, zeros, medians)

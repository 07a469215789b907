"""Optimizes the chosen functions of a binary, and puts those that improved back into it."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from sassopt.backend.limits import pinned, require_editable
from sassopt.backend.lower import lower
from sassopt.binary.catalog import catalog_of
from sassopt.binary.load import load_module
from sassopt.binary.model import KEEPS_CAPSULES, Function, Module
from sassopt.checks.hazards import flow_hazards
from sassopt.driver.bisection import bisect
from sassopt.driver.jobs import Job
from sassopt.driver.judge import Judge
from sassopt.driver.program import control_flow, merged_profile
from sassopt.driver.table import PASSES
from sassopt.driver.version import Version
from sassopt.driver.work import Work, after_passes, lifted
from sassopt.errors import Unsupported, contained
from sassopt.inputs.profile import Result
from sassopt.ir.body import Body
from sassopt.ir.cost import frequencies
from sassopt.ir.flow import Flow
from sassopt.ir.lift import lift
from sassopt.ir.printer import Printer
from sassopt.isa.codec import encode
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.machine import MAX_REGISTERS
from sassopt.passes.interface import Remark
from sassopt.passes.statistics import Statistics, measured
from sassopt.passes.tolerance import FloatModes

_COLLECT_AFTER = 2_000_000  # new objects
NO_EVIDENCE = Remark(None, "all passes", False, "no launch or profile shows what would gain")


class Step(NamedTuple):
    """What one pass changed."""

    before: Version
    after: Version

    @property
    def speedup(self) -> float:
        return sum(self.before.cycles) / sum(self.after.cycles)


@dataclass(frozen=True)
class Outcome:
    function: Function
    skipped: str | None = None  # the reason
    original: Version | None = None
    patched: Version | None = None
    remarks: Sequence[Remark] = field(default_factory=list)
    zero_rates: Mapping[Result, float] = field(default_factory=dict)
    microseconds: Sequence[tuple[float, float]] = ()  # a GPU's medians on each launch, old and new
    failed: bool = False  # it was skipped for an error of sassopt's own
    dump: Sequence[str] = ()  # the lines of the IR, for --dump-after
    steps: Mapping[str, Step] = field(default_factory=dict)  # of the passes that launches timed

    @property
    def status(self) -> str:
        return "skipped" if self.skipped else "patched" if self.patched else "unchanged"

    @property
    def reason(self) -> str:
        reasons = (str(r) for r in self.remarks if r.applied == bool(self.patched))
        return self.skipped or "; ".join(reasons) or "nothing to change"


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Passes make many small objects and few cycles, so the usual search wastes a tenth.

    It is cheapest at the end, when most are gone and the rest are still in the processor's cache.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(_COLLECT_AFTER)
    try:
        yield
    finally:
        gc.collect(0)
        gc.set_threshold(*thresholds)


@seldom_collecting()
def optimize(job: Job, passes: Sequence[str], float_mode: FloatMode) -> Outcome:
    function = job.function
    if not job.has_evidence:
        unchanged = (
            optimize(replace(job, is_requested=True), [], float_mode) if job.dump_after else None
        )
        return Outcome(function, remarks=[NO_EVIDENCE], dump=unchanged.dump if unchanged else ())
    try:
        flow = control_flow(function)
        if not passes:
            _check_round_trip(function, body := lift(flow, function.target))
            return Outcome(function, dump=list(Printer(body).lines()) if job.dump_after else ())
        _check_optimizable(function, flow)
        judge = Judge(function, flow, job.launches, float_mode)
    except Unsupported as reason:
        return Outcome(function, skipped=str(reason))
    work = Work(
        judge,
        editable_addresses(job, flow),
        _statistics(job, flow, judge),
        FloatModes(flow, float_mode),
        judge.original,
        job.thresholds,
        needs_sure_gain=bool(job.launches) and not job.is_timed_on_gpu,
        is_whole=len(job.addresses()) == len(flow.code),
        has_guard=job.has_guard,
    )
    work = after_passes(work, {name: PASSES[name] for name in passes})
    rates = work.statistics.zero_rates
    patched = None if work.best is judge.original else work.best.packed()
    dump = _dump(work.after[job.dump_after]) if job.dump_after else ()
    original, steps = judge.original.packed(), _steps(work) if job.launches else {}
    return Outcome(function, None, original, patched, work.remarks, rates, dump=dump, steps=steps)


def _steps(work: Work) -> dict[str, Step]:
    pairs = zip(work.after, pairwise([work.judge.original, *work.after.values()]), strict=True)
    return {name: Step(old.packed(), new.packed()) for name, (old, new) in pairs if new is not old}


def editable_addresses(job: Job, flow: Flow) -> frozenset[int]:
    return job.addresses() - pinned(flow, job.function.target.latencies)


def _dump(version: Version) -> list[str]:
    return list(Printer(lifted(version, ())).lines())


def _check_round_trip(function: Function, body: Body) -> None:
    if encode(lower(body, MAX_REGISTERS).code) != function.code:
        raise Unsupported("lifting and lowering it changes its bytes; please report this")


def _check_optimizable(function: Function, flow: Flow) -> None:
    if function.opaque:
        raise Unsupported(function.opaque)
    function.target.latencies.require_modelled(flow.code)
    if function.capsules:
        raise Unsupported(KEEPS_CAPSULES)
    require_editable(flow.code, function.target.latencies)
    if hazards := flow_hazards(flow, function.target):
        raise Unsupported(f"the input has a hazard at {hazards[0]} (see `sassopt check`)")


def _statistics(job: Job, flow: Flow, judge: Judge) -> Statistics:
    profile = merged_profile(job.function, [*job.profiles, *(run.profile for run in judge.runs)])
    counts = frequencies(flow, profile.blocks or None)
    return measured(profile, counts, job.stated_rates)


def rebuild(module: Module, outcomes: Sequence[Outcome]) -> tuple[bytes, list[Outcome]]:
    """The new file. A function that its container cannot follow is skipped after all."""
    files, skipped = [module.data], {}

    def attempt(chosen: Sequence[Outcome]) -> None:
        with contained():
            files[:] = [_rebuilt(module, chosen)]

    def refuse(outcome: Outcome, reason: str) -> list[Outcome]:
        skipped[outcome.function.key] = Outcome(outcome.function, skipped=reason)
        return []

    bisect([outcome for outcome in outcomes if outcome.patched], attempt, refuse)
    return files[0], [skipped.get(outcome.function.key, outcome) for outcome in outcomes]


def _rebuilt(module: Module, outcomes: Sequence[Outcome]) -> bytes:
    versions = {o.function.key: o.patched for o in outcomes if o.patched}
    data = module.edited({key: version.edit for key, version in versions.items()})
    changed = [outcome.function for outcome in outcomes]
    old = catalog_of(module).beside(changed)
    expected = [versions[f.key].function if f.key in versions else f for f in old]
    if catalog_of(load_module(data)).beside(changed) != expected:
        raise Unsupported("the new file does not read back as it was written; please report this")
    return data

"""The `azp` step: tries each promising region's plans, and keeps the fastest that pass."""

from collections.abc import Iterator, Sequence

from sassopt.backend.lower import lower
from sassopt.errors import Unsupported
from sassopt.ir.flow import Flow
from sassopt.ir.lift import lift
from sassopt.passes.azp.candidates import MIN_RATE, find_candidates
from sassopt.passes.azp.checks import Check
from sassopt.passes.azp.plans import Plan, make_plans
from sassopt.passes.azp.regions import Region, find_regions
from sassopt.passes.azp.version import version
from sassopt.pipeline.judge import Version
from sassopt.pipeline.work import Remark, Work

MAX_REGIONS = 12  # for one function, since each costs a lift and several runs
_MIN_STATIC_GAIN = 8  # cycles for each run of a region, when no launch can confirm it


def specialize_zeros(work: Work) -> None:
    if not work.statistics.zero_rates and not work.judge.launches:
        _decline(work, None, "no launch, profile or -zero line says which values are zero")
        return
    if reason := work.best.function.immovable:
        _decline(work, None, f"the code cannot move: {reason}")
        return
    if work.best.function.names_registers:
        _decline(work, None, "its attributes name registers, so none may be renamed")
        return
    ranked = sorted(_first_plans(work), key=lambda plan: -plan.gain * _frequency(work, plan.region))
    for plan in ranked[:MAX_REGIONS]:
        # An earlier region's edit has made a new graph.
        (region,) = _regions(work, plan.region.addresses)
        _try_region(work, region)
    for plan in ranked[MAX_REGIONS:]:
        _decline(work, plan.region.start, f"only the best {MAX_REGIONS} regions are tried")
    if not any(remark.step == "azp" for remark in work.remarks):
        often = f"zero in {MIN_RATE:.0%} of warps"
        _decline(work, None, f"no value that the ranges read is {often} and pays for its check")


def _regions(work: Work, addresses: frozenset[int]) -> Iterator[Region]:
    return find_regions(lift(Flow(work.best.code), work.best.function.target), addresses)


def _frequency(work: Work, region: Region) -> int:
    return work.statistics.frequencies[region.start]


def _plans(work: Work, region: Region, fast_math: bool) -> Iterator[Plan]:
    plans = make_plans(region, find_candidates(region, work.statistics), fast_math)
    return (plan for plan in plans if work.judge.launches or plan.gain >= _MIN_STATIC_GAIN)


def _first_plans(work: Work) -> Iterator[Plan]:
    """The most promising plan of each region. Says where fast-math would have found one."""
    for region in _regions(work, work.addresses):
        if not _frequency(work, region):
            continue
        if plan := next(_plans(work, region, work.judge.fast_math), None):
            yield plan
        elif not work.judge.fast_math and (plan := next(_plans(work, region, True), None)):
            for check in plan.checks:
                text = (
                    f"{_rate(check)}, but x * 0 -> 0 needs --fast-math (would skip {_work(check)})"
                )
                _decline(work, check.candidate.address, text)


def _try_region(work: Work, region: Region) -> None:
    function = work.judge.original.function
    budget = min(
        function.register_limit, function.target.machine.register_budget(function.registers)
    )
    trials: list[tuple[Version, Plan]] = []
    failures = []
    for plan in _plans(work, region, work.judge.fast_math):
        try:
            trials.append((work.judge.admit(lower(version(plan), budget)), plan))
        except Unsupported as reason:
            failures.append((plan, str(reason)))
        if trials and not work.judge.launches:
            break
    winners = [trial for trial in trials if trial[0].beats(work.best)]
    if winners:
        work.best, plan = min(winners, key=lambda trial: sum(trial[0].cycles))
        work.remarks += _descriptions(plan.checks)
    elif trials:
        tried, plan = min(trials, key=lambda trial: sum(trial[0].cycles))
        cycles = f"{sum(work.best.cycles)} -> {sum(tried.cycles)} cycles"
        _decline_plan(work, plan, f"the emulator shows no sure gain ({cycles})")
    elif failures:
        _decline_plan(work, *failures[0])


def _descriptions(checks: Sequence[Check]) -> Iterator[Remark]:
    for check in checks:
        text = f"{_rate(check)}; the fast path skips {_work(check)}"
        yield Remark(check.candidate.address, "azp", True, text)


def _rate(check: Check) -> str:
    values = check.candidate.values
    names = ", ".join(str(value.home) for value in values)
    return f"{names} {'are' if values[1:] else 'is'} zero in {check.candidate.rate:.0%} of warps"


def _work(check: Check) -> str:
    loads = f" ({check.dead_loads} load{'s' * (check.dead_loads > 1)})" if check.dead_loads else ""
    count = check.dead.bit_count()
    return f"{count} instruction{'s' * (count > 1)}{loads}"


def _decline_plan(work: Work, plan: Plan, reason: str) -> None:
    check = plan.checks[0]
    _decline(work, check.candidate.address, f"{_rate(check)}, but {reason}")


def _decline(work: Work, address: int | None, text: str) -> None:
    work.remarks.append(Remark(address, "azp", False, text))

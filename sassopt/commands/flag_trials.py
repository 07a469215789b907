"""Gathers the advice. To find what a flag would gain, it optimizes the function again with it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from sassopt.binary.model import KEEPS_CAPSULES
from sassopt.commands.advice import DROP_CAPSULES, Advice, Limit, Offer
from sassopt.commands.suggestions import Adviser
from sassopt.driver.jobs import Job
from sassopt.driver.measured import emulated_launches
from sassopt.driver.patch import Outcome, optimize
from sassopt.driver.version import Version
from sassopt.errors import Fault, InputError, Unsupported, contained
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.targets import TOY

_SLOW_PASS = "schedule"  # it takes seconds and seldom gains, so a trial's gain is a lower bound


def advice_on(
    job: Job, outcome: Outcome, passes: Sequence[str], mode: FloatMode, device: str
) -> Advice:
    advice, last = Advice(), outcome.patched or outcome.original
    if last and last.times:
        longest = max(last.times, key=lambda time: time.cycles)
        advice.limit = Limit.of(outcome.function, longest, last.origins)
    if not job.launches:
        advice.offers = list(_untimed_offers(outcome))
        return advice
    launches = emulated_launches(job.function, job.launches, device)
    # The result stands without the advice, so a trial that fails costs only its own part.
    with suppress(Unsupported, Fault, InputError), contained():
        _add_trials(advice, replace(job, launches=launches), outcome, passes, mode)
    return advice


def _untimed_offers(outcome: Outcome) -> Iterator[Offer]:
    if outcome.skipped == KEEPS_CAPSULES:
        yield Offer(DROP_CAPSULES, None)
    if _names(outcome, FloatMode.FAST_MATH):
        yield Offer(FloatMode.FAST_MATH.options, None)


def _add_trials(
    advice: Advice, job: Job, outcome: Outcome, passes: Sequence[str], mode: FloatMode
) -> None:
    given = ""
    if outcome.skipped == KEEPS_CAPSULES:
        job.drop_capsules()
        if (outcome := optimize(job, passes, mode)).original:
            given = f"{DROP_CAPSULES} "
            advice.offers.append(Offer(DROP_CAPSULES, _speedup(outcome)))
    if not (original := outcome.original):
        return
    adviser = Adviser(original, job.launches[0], job.has_guard)
    if job.function.target.name != TOY:  # which no compiler makes
        advice.suggestions = adviser.found
    adviser.learn(outcome, mode)
    adviser.note_divisions(outcome.remarks)
    divides = "specialize" in passes and adviser.divides_floats
    known = FloatMode.REASSOCIATE if divides else FloatMode.EXACT
    for looser, trial in _better_trials(job, outcome, passes, mode, known):
        advice.offers.append(Offer(given + (looser & ~mode).options, _speedup(trial)))
        adviser.learn(trial, looser, looser & ~mode)
    flag = FloatMode.FAST_MATH
    if _names(outcome, flag) and not any(flag.options in offer.flags for offer in advice.offers):
        advice.offers.append(Offer(flag.options, 1))  # or the remark would raise false hopes


def _better_trials(
    job: Job, outcome: Outcome, passes: Sequence[str], mode: FloatMode, known: FloatMode
) -> Iterator[tuple[FloatMode, Outcome]]:
    """`known` has flags that are worth a trial, whatever else is."""
    last = outcome.patched or outcome.original
    assert last
    if not any(remark.applied and remark.step == _SLOW_PASS for remark in outcome.remarks):
        passes = [name for name in passes if name != _SLOW_PASS]
    useful, found = _useful(outcome, last, passes, mode) | known, {mode: last}
    for looser in (looser for looser in mode.looser() if looser & ~mode in useful):
        trial = optimize(job, passes, looser)
        rivals = [version for stricter, version in found.items() if stricter in looser]
        if trial.patched and all(map(trial.patched.surely_beats, rivals)):
            found[looser] = trial.patched
            yield looser, trial


def _useful(outcome: Outcome, last: Version, passes: Sequence[str], mode: FloatMode) -> FloatMode:
    """The flags that would let some pass do more. This runs nothing, and so is quick."""
    job = Job(last.function, [(0, len(last.function.code) - 1)])

    def simplified(mode: FloatMode) -> bytes | None:
        patched = optimize(job, ["algebra"], mode).patched
        return patched.function.code if patched else None

    useful, may_simplify = FloatMode.EXACT, "algebra" in passes and simplified(~FloatMode.EXACT)
    for flag in ~mode:
        if _names(outcome, flag) or (may_simplify and simplified(mode | flag) != simplified(mode)):
            useful |= flag
    return useful


def _names(outcome: Outcome, flag: FloatMode) -> bool:
    return any(flag.options in remark.text for remark in outcome.remarks if not remark.applied)


def _speedup(outcome: Outcome) -> float:
    assert outcome.original
    after = outcome.patched or outcome.original
    return sum(outcome.original.cycles) / sum(after.cycles)

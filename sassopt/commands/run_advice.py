"""The changes to the source that `run` suggests. Timing them takes as long as a patch."""

from contextlib import suppress

from sassopt.binary.model import Function
from sassopt.commands.advice import Suggestion
from sassopt.commands.flag_trials import advice_on
from sassopt.commands.suggestions import PASSES, Adviser
from sassopt.driver.jobs import Job
from sassopt.driver.patch import optimize
from sassopt.driver.version import Version
from sassopt.emulator.run import Run
from sassopt.errors import Unsupported, contained
from sassopt.inputs.launch import Launch
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.targets import TOY

_HINT = "--advise tries changes to the source in the binary, and gives the gain of each"


def source_advice(
    function: Function, launch: Launch, run: Run, is_timed: bool
) -> tuple[list[Suggestion], list[str]]:
    """With the notes to print after them."""
    if not is_timed:
        return _untimed(function, launch, run), [_HINT] * (function.target.name != TOY)
    job = Job(function, [(0, len(function.code) - 1)], launches=[launch], has_guard=False)
    job.drop_capsules()  # nothing is written
    if function.target.name == TOY:
        return [], ["toy128 code has no source to change; `patch` says what it can gain"]
    try:
        with contained():
            outcome = optimize(job, PASSES, FloatMode.EXACT)
        if outcome.skipped:
            raise Unsupported(outcome.skipped)
    except Unsupported as reason:
        return _untimed(function, launch, run), [f"no change could be tried: {reason}"]
    advice = advice_on(job, outcome, PASSES, FloatMode.EXACT, "emulator")
    if advice.suggestions:
        return advice.suggestions, []
    tried = (f"  {one}" for one in (*outcome.remarks, *advice.offers))
    return [], ["no change that was tried gains more than the noise on this launch", *tried]


def _untimed(function: Function, launch: Launch, run: Run) -> list[Suggestion]:
    assert run.time
    origins = range(0, len(function.code), WORD_BYTES)
    adviser = Adviser(Version(function, origins, {}, times=[run.time]), launch)
    with suppress(Unsupported), contained():  # the emulator runs some code that cannot be lifted
        adviser.note_divisions()
    return adviser.found

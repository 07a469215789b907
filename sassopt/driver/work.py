"""One function on its way through the passes."""

from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sassopt.driver.arguments import arguments_of
from sassopt.driver.judge import DraftRefused, Judge
from sassopt.driver.version import Version
from sassopt.emulator.timing.noise import NOISE
from sassopt.errors import Unsupported
from sassopt.inputs.config import Thresholds
from sassopt.ir.body import Body
from sassopt.ir.lift import lift
from sassopt.isa.operands import Location
from sassopt.passes.interface import Context, Remark
from sassopt.passes.statistics import Statistics
from sassopt.passes.tolerance import FloatModes

_MAX_DRAFTED = 5000  # instructions; longer code fails more often, and costs more to do again


@dataclass
class Work:
    judge: Judge
    addresses: frozenset[int]  # of the input's instructions that may change
    statistics: Statistics
    float_modes: FloatModes
    best: Version
    thresholds: Thresholds = field(default_factory=Thresholds)
    needs_sure_gain: bool = False  # the emulator has the last word, so each pass must be sure
    is_whole: bool = True  # whether the ranges cover the function
    has_guard: bool = True  # see `Job`
    may_draft: bool = False  # whether a pass may leave its checks to a later one
    step: str = ""  # the pass that is running
    remarks: list[Remark] = field(default_factory=list)
    after: dict[str, Version] = field(default_factory=dict)  # each pass
    _lifted: tuple[Version, Body, int] | None = None

    def remark(self, address: int | None, applied: bool, text: str) -> None:
        self.remarks.append(Remark(address, self.step, applied, text))

    def require_movable(self) -> None:
        if reason := self.best.function.immovable:
            raise Unsupported(f"the code cannot move: {reason}")

    def context(self) -> Context:
        original = self.judge.original
        return Context(
            self.lift,
            self.remark,
            original.code,
            self.statistics,
            self.float_modes,
            self.thresholds,
            [arguments_of(original.function, launch) for launch in self.judge.launches],
            self.is_whole,
            self.has_guard,
            self.best.idle,
        )

    def lift(self) -> Body:
        """The IR of the best version. If that is still the same, so is the IR, with no edits."""
        if not self._lifted or self._lifted[0] is not self.best:
            body = lifted(self.best, self.addresses)
            self._lifted = self.best, body, body.mark()
        _, body, mark = self._lifted
        body.undo(mark)
        return body


def lifted(version: Version, addresses: Container[int | None]) -> Body:
    function = version.function
    named = {at: [Location("R", n) for n in own] for at, own in function.named_registers.items()}
    return lift(version.flow, function.target, lambda op: op.origin not in addresses, named)


Passes = Mapping[str, Callable[[Work], None]]


def after_passes(start: Work, passes: Passes) -> Work:
    """Its best version has passed every check against the input.

    A proof costs as much for many changes as for one, and seldom fails. So with no launch to time
    each change, they are checked together, and one by one only if that fails.
    """
    if not start.judge.launches and len(start.best.code) <= _MAX_DRAFTED:
        with suppress(DraftRefused):
            work = _run(replace(start, remarks=[], after={}, may_draft=True), passes)
            if work.best.is_draft:
                work.best = work.judge.checked(work.best)
            return work
    return _run(start, passes)


def _run(work: Work, passes: Passes) -> Work:
    for name, apply in passes.items():
        old, said, work.step = work.best, len(work.remarks), name
        try:
            apply(work)
        except Unsupported as reason:  # such as code that cannot move
            work.remark(None, False, str(reason))
        if work.needs_sure_gain and work.best is not old and not work.best.surely_beats(old):
            work.remarks[said:] = [_within_noise(r, old, work.best) for r in work.remarks[said:]]
            work.best = old
        work.after[name] = work.best
    return work


def _within_noise(remark: Remark, old: Version, new: Version) -> Remark:
    text = f"{remark.text}, but {new.shortfall(old)}, within the emulator's noise of {NOISE:.0%}"
    return remark._replace(applied=False, text=text) if remark.applied else remark

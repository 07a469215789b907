"""What `patch` says of each of AZP's candidates: the last word on it, or that it was taken."""

from collections.abc import Iterable, Mapping, Sequence

from sassopt.inputs.config import Thresholds
from sassopt.inputs.profile import Result, Vector
from sassopt.passes.azp.checks import Check

Remark = tuple[int | None, bool, str]  # the address, whether it is applied, and the text
_WORTH_A_THOUGHT = 4  # instructions that a candidate must let a warp skip
_BLOCKED = "it overlaps a check that gains more"


class Explanations:
    def __init__(self, thresholds: Thresholds) -> None:
        self.thresholds = thresholds
        self._taken: list[Check] = []
        self._declined: dict[Vector, tuple[Check, str]] = {}
        self._closing: list[Remark] = []

    def weigh(self, checks: Iterable[Check], least: float) -> None:
        """Notes what will be the reason, unless a trial gives another."""
        for check in checks:
            reason = self._too_seldom(check.candidate.rate) or (
                _BLOCKED if check.gain > least else "that does not pay for the check"
            )
            if check.gain > least or len(check.skipped) >= _WORTH_A_THOUGHT:
                self._declined.setdefault(check.candidate.results, (check, reason))

    def miss(self, loose: Iterable[Check], exact: Sequence[Check], reason: str) -> None:
        gains = {check.candidate.results: check.gain for check in exact}
        for check in loose:
            often = check.candidate.rate >= self.thresholds.min_rate
            if often and check.gain > max(0, gains.get(check.candidate.results, 0)):
                self.decline([check], reason)

    def decline(self, checks: Iterable[Check], reason: str) -> None:
        self._declined.update((check.candidate.results, (check, reason)) for check in checks)

    def accept(self, check: Check) -> None:
        self._taken.append(check)

    def answer(self, stated: Mapping[Result, float]) -> None:
        """Says which `-zero` lines led to no candidate worth a thought."""
        vectors = *self._declined, *(check.candidate.results for check in self._taken)
        weighed = {address for vector in vectors for address, _ in vector}
        for address, rate in sorted({at: rate for (at, _), rate in stated.items()}.items()):
            if address not in weighed:
                reason = self._too_seldom(rate) or "a check would add no gain inside the ranges"
                text = f"-zero gives {rate:.0%} of warps, but {reason}"
                self._closing.append((address, False, text))

    def _too_seldom(self, rate: float) -> str | None:
        least = self.thresholds.min_rate
        return f"that is under the threshold of {least:.0%}" if rate < least else None

    def remarks(self) -> list[Remark]:
        found: list[Remark] = []
        for check in self._taken:
            gain = f"the fast path skips {_work(check)}"
            found.append((check.candidate.address, True, f"{_rate(check)}; {gain}"))
        told = {op.origin for check in self._taken for op in check.skipped}
        for check, reason in sorted(
            self._declined.values(), key=lambda pair: (pair[1] == _BLOCKED, -pair[0].gain)
        ):
            # Many candidates kill the same work, and the best of them speaks for the rest.
            origins = {op.origin for op in check.skipped}
            if 2 * len(origins - told) > len(origins):
                told |= origins
                text = f"{_rate(check)}, but {reason} (would skip {_work(check)})"
                found.append((check.candidate.address, False, text))
        if not found and not self._closing:
            often = f"in all lanes of {self.thresholds.min_rate:.0%} of warps"
            return [(None, False, f"no value is zero often enough ({often}) to pay for a check")]
        return sorted(found, key=lambda remark: (not remark[1], remark[0])) + self._closing


def _rate(check: Check) -> str:
    candidate = check.candidate
    names = [
        name.lstrip("!") + f" at {at:#06x}" * (at != candidate.address)
        for at, name in candidate.results
    ]
    if names[0].startswith("P"):
        state = "is true" if candidate.bits else "is false"
    else:
        state = "are zero" if names[1:] else "is zero"
    return f"{', '.join(names)} {state} in {candidate.rate:.0%} of warps"


def _work(check: Check) -> str:
    loads = f" ({check.dead_loads} load{'s' * (check.dead_loads > 1)})" if check.dead_loads else ""
    count = len(check.skipped)
    return f"{count} instruction{'s' * (count != 1)}{loads}"

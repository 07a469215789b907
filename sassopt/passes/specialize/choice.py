"""Chooses the words that a clone relies on, by estimating the kernel without each of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sassopt.passes.specialize.estimate import Estimate
from sassopt.passes.specialize.guard import guard_size
from sassopt.passes.specialize.ranges import Words

_MOST_SHAPES = 4
_WORTH_A_WORD = 0.004  # of the instructions. Each word turns away the launches that differ in it
_WORTH_A_SHAPE = 0.1  # for launches that differ to get a clone each
_BUDGET = 20_000  # of work, for each kind of estimate: about 3 s. Untried words stay
_Estimator = Callable[[Words], Estimate]


@dataclass(frozen=True)
class Chooser:
    rough: _Estimator
    exact: _Estimator  # by simplifying the kernel, which takes far longer
    has_guard: bool

    def shapes(self, launches: Sequence[Words]) -> list[Estimate]:
        """One for each clone, with its guard. Together they cover all launches."""
        shared = self._paying(_common(launches))
        distinct = [words for n, words in enumerate(launches) if words not in launches[:n]]
        if not self.has_guard or not 1 < len(distinct) <= _MOST_SHAPES:
            return [shared]
        own = list(map(self._paying, distinct))
        if sum(one.executed for one in own) / len(own) > shared.executed * (1 - _WORTH_A_SHAPE):
            return [shared]
        return [one for n, one in enumerate(own) if one.words not in [o.words for o in own[:n]]]

    def common(self, launches: Sequence[Words]) -> Words:
        """Every word that they share, and that the kernel reads."""
        return self.rough(_common(launches)).words

    def _paying(self, words: Words) -> Estimate:
        """The rough estimate names the words to drop. The exact one takes them in halves."""
        best = self._guarded(self.exact, words)
        groups, left = [self._doubtful(best.words)], _BUDGET - best.work
        while groups and left > 0:
            if group := [offset for offset in groups.pop(0) if offset in best.words]:
                less = self._guarded(self.exact, _without(best.words, group))
                left -= less.work
                if less.executed <= best.executed * (1 + _WORTH_A_WORD * len(group) ** 0.5):
                    best = less
                elif group[1:]:
                    groups += group[: len(group) // 2], group[len(group) // 2 :]
        return best

    def _doubtful(self, words: Words) -> list[int]:
        best = first = self._guarded(self.rough, words)
        for offset in sorted(first.words, reverse=True)[: _BUDGET // max(1, first.work)]:
            if offset in best.words:
                less = self._guarded(self.rough, _without(best.words, [offset]))
                best = less if less.executed <= best.executed * (1 + _WORTH_A_WORD) else best
        return sorted(first.words.keys() - best.words.keys())

    def _guarded(self, estimator: _Estimator, words: Words) -> Estimate:
        executed, read, work = estimator(words)
        return Estimate(executed + guard_size(read) * self.has_guard, read, work)


def _common(launches: Sequence[Words]) -> Words:
    return {at: w for at, w in launches[0].items() if all(o.get(at) == w for o in launches)}


def _without(words: Words, offsets: Sequence[int]) -> Words:
    return {offset: word for offset, word in words.items() if offset not in offsets}

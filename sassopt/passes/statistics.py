"""How often code runs and results are zero, by the addresses and registers of the input."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from sassopt.inputs.profile import Profile, Result, Vector
from sassopt.isa.instruction import Instruction


@dataclass(frozen=True)
class Statistics:
    frequencies: Mapping[int, int]
    zero_rates: Mapping[Result, float]
    patterns: Mapping[Vector, Mapping[int, float]] = field(default_factory=dict)  # as rates
    stated: Collection[Result] = ()  # those whose rate the user gave

    def runs(self, op: Instruction) -> int:
        return 0 if op.origin is None else self.frequencies[op.origin]

    def has_zeros(self, op: Instruction) -> bool:
        return op.origin in self._with_zeros

    @cached_property
    def _with_zeros(self) -> Collection[int]:
        return {address for (address, _), rate in self.zero_rates.items() if rate}

    @cached_property
    def vector_of(self) -> Mapping[Result, Vector]:
        """The words that may be zero together: those measured so, or those of one instruction."""
        by_address = defaultdict(list)
        for result in self.zero_rates:
            if result[1].startswith("R"):
                by_address[result[0]].append(result)
        vectors = *map(tuple, by_address.values()), *self.patterns
        return {word: vector for vector in vectors for word in vector}

    def joint_rate(self, words: Sequence[Result]) -> float:
        """How often all are zero at once. Of several vectors, that is at most the least rate."""
        by_vector = defaultdict(list)
        for word in words:
            by_vector[self.vector_of.get(word, ())].append(word)
        return min(self._within(vector, own) for vector, own in by_vector.items())

    def _within(self, vector: Vector, words: Sequence[Result]) -> float:
        rate = min(self.zero_rates.get(word, 0) for word in words)
        if len(words) == 1 or vector not in self.patterns:
            return rate
        mask = sum(1 << vector.index(word) for word in words)
        return min(rate, sum(r for p, r in self.patterns[vector].items() if p & mask == mask))

    def independent_rate(self, words: Sequence[Result]) -> float:
        """The paper's estimate of the same."""
        return math.prod(self.zero_rates.get(word, 0) for word in words)

    def on_slow_path(
        self, rate: float, slow: Collection[int], implied: Iterable[Result]
    ) -> "Statistics":
        """Once a check takes this share of warps past the `slow` addresses and these zeros."""
        left = max(1 - rate, 1e-9)
        frequencies = {address: math.ceil(self.frequencies[address] * left) for address in slow}
        rates = {
            r: max(0, self.zero_rates[r] - rate) / left for r in implied if r in self.zero_rates
        }
        return replace(
            self,
            frequencies={**self.frequencies, **frequencies},
            zero_rates={**self.zero_rates, **rates},
        )


def measured(
    profile: Profile, counts: Mapping[int, int], stated: Mapping[Result, float]
) -> Statistics:
    """A stated rate overrules the profile."""
    rates = {r: min(1, n / counts[r[0]]) for r, n in profile.zeros.items() if counts.get(r[0])}
    patterns = {
        vector: {pattern: warps / counts[vector[0][0]] for pattern, warps in found.items()}
        for vector, found in profile.patterns.items()
        if vector and counts.get(vector[0][0]) and stated.keys().isdisjoint(vector)
    }
    return Statistics(counts, {**rates, **stated}, patterns, frozenset(stated))

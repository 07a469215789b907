"""Measured times, as medians with intervals that assume nothing about the noise's distribution."""

import math
import statistics
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

CONFIDENCE = 0.99
_LEAST_SPEEDUP = 1.01
_RESOLUTION = 0.5  # of an event, in microseconds: the driver API's documentation


class Interval(NamedTuple):
    median: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.median:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def median_of(samples: Sequence[float]) -> Interval:
    """The number of samples below the true median is binomial, which gives the two ends."""
    ordered, count = sorted(samples), len(samples)
    tails = accumulate(math.comb(count, below) / 2**count for below in range(count))
    outside = max(0, sum(tail <= (1 - CONFIDENCE) / 2 for tail in tails) - 1)
    return Interval(statistics.median(ordered), ordered[outside], ordered[-1 - outside])


def speedup(old: Sequence[float], new: Sequence[float]) -> Interval:
    """From the runs that were neighbours in time."""
    pairs = zip(old, new, strict=True)
    return median_of([max(a, _RESOLUTION) / max(b, _RESOLUTION) for a, b in pairs])


def is_gain(old: Sequence[float], new: Sequence[float]) -> bool:
    """A gain inside the noise, or inside one tick of the clock, is no gain."""
    saved = statistics.median(old) - statistics.median(new)
    return speedup(old, new).low >= _LEAST_SPEEDUP and saved > _RESOLUTION


def described(old: Sequence[float], new: Sequence[float]) -> str:
    times = f"{median_of(old):.2f} -> {median_of(new):.2f} microseconds"
    return f"{times}; speedup {speedup(old, new):.3f}{'' if is_gain(old, new) else ', no gain'}"

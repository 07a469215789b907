"""Newton's method for Kepler's equation, whose result replaces only the flagged guesses."""

import triton
import triton.language as tl


@triton.jit
def selective_refine(out, guess, flags, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mean = tl.load(guess + at, mask=at < count)
    angle = mean
    for _ in tl.static_range(8):
        square = angle * angle
        sine = angle * (1 - square * (1 / 6 - square / 120))
        cosine = 1 - square * (1 / 2 - square / 24)
        angle -= (angle - 0.3 * sine - mean) / (1 - 0.3 * cosine)
    flagged = tl.load(flags + at, mask=at < count) != 0
    tl.store(out + at, tl.where(flagged, angle, mean), mask=at < count)

"""There are no useful zeros: lanes leave an integer loop at different times, then use atomics."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, widen

EXPECT = "neutral"
RTOL, ATOL = 0.0, 0.0


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    count, bins = 2040 * scale, 24
    args = {
        "steps": np.zeros(count, np.int32),
        "histogram": np.zeros(bins, np.uint32),
        "starts": rng.integers(1, 1000, count, np.uint32),
        "count": np.int32(count),
        "bins": np.int32(bins),
        "bin_width": np.int32(7),
    }
    return cover((count,), (128,), args, shared_bytes=4 * bins)


def reference(args: Args) -> Args:
    a = widen(args)
    n, steps = a.starts, np.zeros_like(a.starts)
    while (running := n > 1).any():
        n = np.where(running, np.where(n & 1, 3 * n + 1, n >> 1), n)
        steps += running
    binned = np.minimum(steps // a.bin_width, a.bins - 1)
    return {"steps": steps, "histogram": np.bincount(binned, minlength=a.bins)}

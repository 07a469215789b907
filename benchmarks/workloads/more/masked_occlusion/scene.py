"""The mask is zero over the sky, where a whole loop is of no use."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, f32, noise, patches, shifted, widen

EXPECT = "faster"
RTOL, ATOL = 1e-4, 1e-4


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    width, height, taps = 96, 48 * scale, 23
    args = {
        "shade": np.zeros((height, width), np.float32),
        "depth": f32(5 + noise(rng, (height, width), 14)),
        "mask": patches(rng, (height, width), cell=40, zeros=0.7),
        "taps": rng.integers(-6, 7, (taps, 2), np.int32),
        "tap_count": np.int32(taps),
        "width": np.int32(width),
        "height": np.int32(height),
    }
    return cover((width, height), (8, 8), args)


def reference(args: Args) -> Args:
    a = widen(args)
    rises = np.stack([a.depth - shifted(a.depth, dy, dx) for dx, dy in a.taps])
    return {"shade": 1 - a.mask * (np.maximum(rises, 0) * np.exp(-(rises**2))).sum(0)}


def without_zeros(args: Args) -> Args:
    return args | {"mask": f32(args["mask"] + 0.05)}

"""The flag is clear in long runs. It feeds a select, so specializing is bit-exact."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, f32, patches, widen

EXPECT = "faster"
RTOL, ATOL = 1e-5, 1e-6
CONSTANTS = {"BLOCK": 256}


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    count = 8176 * scale
    args = {
        "out": np.zeros(count, np.float32),
        "guess": f32(rng.uniform(-1, 1, count)),
        "flags": (patches(rng, (count,), cell=500, zeros=0.75) > 0).astype(np.int8),
        "count": np.int32(count),
    }
    return cover((count // 2,), (128,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    angle = a.guess
    for _ in range(8):
        sine, cosine = angle - angle**3 / 6 + angle**5 / 120, 1 - angle**2 / 2 + angle**4 / 24
        angle = angle - (angle - 0.3 * sine - a.guess) / (1 - 0.3 * cosine)
    return {"out": np.where(a.flags, angle, a.guess)}


def without_zeros(args: Args) -> Args:
    return args | {"flags": np.ones_like(args["flags"])}

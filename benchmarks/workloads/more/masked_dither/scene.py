"""The mask is zero outside the secret fields. All is integer, so specializing is bit-exact."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, patches

EXPECT = "faster"
RTOL, ATOL = 0.0, 0.0


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    count = 8000 * scale
    words, bits = rng.integers(1 << 32, size=(2, count), dtype=np.uint32)
    args = {
        "output": np.zeros(count, np.uint32),
        "input": words,
        "mask": bits * (patches(rng, (count,), cell=400, zeros=0.7) > 0),
        "count": np.int32(count),
        "key": np.uint32(0x9E3779B9),
    }
    return cover((2048 * scale,), (128,), args)


def reference(args: Args) -> Args:
    a, b = np.arange(args["count"], dtype=np.uint32), np.full(args["count"], args["key"])
    for shift in (5 + 3 * n % 23 for n in range(40)):
        a += b
        b = (b << shift | b >> 32 - shift) ^ a
    return {"output": args["input"] ^ (b & args["mask"])}


def without_zeros(args: Args) -> Args:
    return args | {"mask": args["mask"] | 1}

"""A filter has zeroed the weights of runs of records."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, patches, widen

EXPECT = "faster"
RTOL, ATOL = 0, 0


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    count, width = 16384 * scale - 3, 1021
    args = {
        "sketch": np.zeros((4, width), np.uint32),
        "keys": rng.integers(0, 1 << 20, count, np.uint32),
        "weights": np.ceil(9 * patches(rng, (count,), 400, 0.6)).astype(np.uint32),
        "width": np.uint32(width),
        "count": np.int32(count),
    }
    return cover((count,), (128,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    mixed = a.keys
    for row, counts in enumerate(a.sketch):
        mixed = ((mixed ^ mixed >> 15) * 0x2C1B3C6D + row) % 2**32
        np.add.at(counts, mixed % a.width, a.weights)
    return {"sketch": a.sketch}


def without_zeros(args: Args) -> Args:
    return args | {"weights": args["weights"] + np.uint32(1)}

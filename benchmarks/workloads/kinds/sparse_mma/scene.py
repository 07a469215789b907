"""Pruning has left three blocks of the left matrix in ten."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, widen

EXPECT = "faster"
RTOL, ATOL = 1e-3, 1e-3


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    rows, depth = 2048 * scale, 256
    kept = np.kron(rng.random((rows // 16, depth // 16)) < 0.3, np.ones((16, 16)))
    args = {
        "out": np.zeros((rows, 64), np.float32),
        "left": np.where(kept, rng.standard_normal((rows, depth)), 0).astype(np.float16),
        "right": rng.standard_normal((64, depth)).astype(np.float16),
        "depth": np.int32(depth),
    }
    return cover((rows * 2,), (128,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    return {"out": a.left @ a.right.T}


def without_zeros(args: Args) -> Args:
    return args | {"left": args["left"] + np.float16(0.125)}

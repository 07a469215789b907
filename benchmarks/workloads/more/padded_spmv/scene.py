"""Neighbouring rows are about as long as each other, so their padding is zero together."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, f32, noise, widen

EXPECT = "faster"
RTOL, ATOL = 1e-4, 1e-5


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    rows, longest = 2048 * scale, 16
    lengths = 6 + 3 * noise(rng, (rows,), 150) + rng.uniform(-1, 1, rows)
    filled = np.arange(longest)[:, None] < np.maximum(lengths, 1)
    near = (np.arange(rows) + rng.integers(-40, 41, filled.shape)) % rows
    args = {
        "y": np.zeros((rows, 4), np.float32),
        "values": f32(np.where(filled, rng.normal(0, 1, filled.shape), 0)),
        "columns": np.where(filled, near, np.arange(rows)).astype(np.int32),
        "x": f32(rng.normal(0, 1, (rows, 4))),
        "rows": np.int32(rows),
        "longest": np.int32(longest),
    }
    return cover((rows,), (64,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    return {"y": (a.values[..., None] * a.x[a.columns]).sum(0)}


def without_zeros(args: Args) -> Args:
    return args | {"values": f32(abs(args["values"]) + 0.01)}

"""The samples lie along rays, and those behind the first surface have no gradient."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, f32, padding, widen

EXPECT = "faster"
RTOL, ATOL = 1e-3, 1e-3


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    count, levels, side = 8192 * scale, 3, 64
    is_seen = padding(rng, count, 512)[:, None]
    ends = rng.uniform(0.01, 0.99, (2, count // 512, 1, 2))
    points = ends[0] + (ends[1] - ends[0]) * np.linspace(0, 1, 512)[:, None]
    args = {
        "grid_gradients": np.zeros((levels, side, side, 2), np.float32),
        "gradients": (rng.standard_normal((count, 2)) * is_seen).astype(np.float16),
        "points": f32(points.reshape(count, 2)),
        "count": np.int32(count),
        "levels": np.int32(levels),
        "side": np.int32(side),
    }
    return cover((count,), (128,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    for level, grid in enumerate(a.grid_gradients):
        place = a.points * ((a.side >> level) - 1)
        for corner in np.ndindex(2, 2):
            cell = place.astype(int) + corner
            weight = np.prod(1 - abs(place - cell), axis=1, keepdims=True)
            np.add.at(grid, (cell[:, 1], cell[:, 0]), weight * a.gradients)
    return {"grid_gradients": a.grid_gradients}


def without_zeros(args: Args) -> Args:
    return args | {"gradients": args["gradients"] + np.float16(0.01)}

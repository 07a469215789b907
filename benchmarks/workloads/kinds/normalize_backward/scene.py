"""Only the pixels that the object covers have a gradient."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, dot, f32, patches, unit, widen

EXPECT = "faster"
RTOL, ATOL = 1e-4, 1e-5


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    shape = 128 * scale, 256
    is_covered = patches(rng, shape, 80, 0.65)[..., None] > 0
    args = {
        "out": np.ones((*shape, 4), np.float32),
        "gradients": f32(np.where(is_covered, rng.standard_normal((*shape, 4)), 0)),
        "vectors": f32(rng.uniform(0.2, 1, (*shape, 4))),
        "count": np.int32(is_covered.size),
    }
    return cover((is_covered.size,), (128,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    g, v = a.gradients[..., :3], a.vectors[..., :3]
    across = (g - dot(g, unit(v)) * unit(v)) / np.sqrt(dot(v, v))
    return {"out": np.dstack([across, np.zeros(v.shape[:2])])}


def without_zeros(args: Args) -> Args:
    return args | {"gradients": args["gradients"] + np.float32(0.01)}

"""Most parts of a mesh follow only one or two bones, so the last weights are zero there."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, f32, noise, widen

EXPECT = "faster"
RTOL, ATOL = 1e-4, 1e-4


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    vertices, bones, poses = 4096 * scale - 5, 24, 6
    used = np.clip(np.round(1.7 + noise(rng, (vertices,), 300)), 1, 4)[:, None]
    weights = rng.uniform(0.2, 1, (vertices, 4)) * (np.arange(4) < used)
    nearest = np.arange(vertices)[:, None] * bones // vertices
    args = {
        "posed": np.zeros((vertices, 4), np.float32),
        "rest": f32(rng.normal(0, 1, (vertices, 4))),
        "joints": ((nearest + rng.integers(0, 3, (vertices, 4))) % bones).astype(np.uint8),
        "weights": (255 * weights / weights.sum(1, keepdims=True)).astype(np.uint8),
        "bones": f32(rng.normal(0, 1, (bones, poses, 3, 4))),
        "vertices": np.int32(vertices),
        "poses": np.int32(poses),
    }
    return cover((vertices,), (128,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    ones = np.ones((a.vertices, 1))
    moved = np.einsum(
        "vk,vkprc,vc->vr", a.weights / 255, a.bones[a.joints], np.hstack([a.rest[:, :3], ones])
    )
    return {"posed": np.hstack([moved / a.poses, ones])}


def without_zeros(args: Args) -> Args:
    return args | {"weights": np.maximum(args["weights"], 1)}

"""Each of the four layer weights is zero outside its own regions: four specializations in a row."""

import numpy as np

from benchmarks.workloads.scenes import (
    Args,
    Launch,
    bilinear,
    cover,
    f32,
    noise,
    pack,
    surface,
    widen,
)

EXPECT = "faster"
RTOL, ATOL = 1e-4, 5e-5


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    width, height = 128, 64 * scale
    position, _ = surface(rng, height, width)
    score = np.dstack([noise(rng, (height, width), 44) for _ in range(4)])
    score += rng.uniform(-0.06, 0.06, score.shape)
    weights = np.maximum(score - score.max(axis=-1, keepdims=True) + 0.3, 0)
    args = {
        "material": np.zeros((height, width, 4), np.float32),
        "uv": pack(position[..., :2] + position[..., 2:]),
        "splat": f32(weights / weights.sum(axis=-1, keepdims=True)),
        "layers": f32(rng.uniform(0.1, 0.9, (4, 32, 32, 4))),
        "tiling": f32(rng.uniform(4, 12, 4)),
        "width": np.int32(width),
        "height": np.int32(height),
    }
    return cover((width, height), (8, 16), args)


def reference(args: Args) -> Args:
    a = widen(args)
    u, v = a.uv[..., 0], a.uv[..., 1]
    texels = [bilinear(layer, u * t, v * t) for layer, t in zip(a.layers, a.tiling, strict=True)]
    return {"material": np.einsum("yxk,kyxc->yxc", a.splat, texels)}


def without_zeros(args: Args) -> Args:
    return args | {"splat": f32(args["splat"] * 0.8 + 0.05)}

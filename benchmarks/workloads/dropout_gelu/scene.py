"""The dropout mask is zero in 60% of lanes, scattered so that no whole warp is ever zero."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, f32, widen

EXPECT = "neutral"
RTOL, ATOL = 1e-4, 1e-5


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    rows, features, keep_rate = 200 * scale, 96, 0.4
    shape = (rows, features)
    args = {
        "output": np.zeros(shape, np.float32),
        "input": f32(rng.normal(0, 1.5, shape)),
        "bias": f32(rng.normal(0, 0.2, features)),
        "residual": f32(rng.normal(0, 1, shape)),
        "keep": f32(rng.random(shape) < keep_rate),
        "count": np.int32(rows * features),
        "features": np.int32(features),
        "keep_scale": np.float32(1 / keep_rate),
    }
    return cover((4096 * scale,), (256,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    x = a.input + a.bias
    gelu = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return {"output": a.residual + a.keep * a.keep_scale * gelu}

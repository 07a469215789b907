"""The activation is zero after ReLU, in the regions where a channel's feature map is negative."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, f32, noise, widen

EXPECT = "faster"
RTOL, ATOL = 1e-4, 1e-5
OUTPUTS = 16


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    channels, shape = 32, (48 * scale, 64)
    pixels = shape[0] * shape[1]
    maps = np.stack([noise(rng, shape, 40).ravel() for _ in range(channels)])
    args = {
        "output": np.zeros((OUTPUTS, pixels), np.float32),
        "input": f32(maps + rng.uniform(-0.06, 0.06, maps.shape) - 0.6),
        "weights": f32(rng.normal(0, 0.25, (channels, OUTPUTS))),
        "bias": f32(rng.normal(0, 0.1, OUTPUTS)),
        "channels": np.int32(channels),
        "pixels": np.int32(pixels),
    }
    return cover((pixels,), (128,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    return {"output": a.weights.T @ np.maximum(a.input, 0) + a.bias[:, None]}


def without_zeros(args: Args) -> Args:
    return args | {"input": f32(abs(args["input"]) + 0.01)}

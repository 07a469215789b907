"""Three separate loads are zero together, and only all three together free any work."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, f32, patches, widen

EXPECT = "faster"
RTOL, ATOL = 1e-3, 1e-4
PLANES = ("red", "green", "blue")


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    width, height = 64, 48 * scale
    glow = patches(rng, (height, width), cell=30, zeros=0.75)
    args = {
        "frame": np.zeros((3, height, width), np.float32),
        **{plane: f32(glow * rng.uniform(0.1, 1, glow.shape)) for plane in PLANES},
        "width": np.int32(width),
        "height": np.int32(height),
        "time": np.float32(0.7),
    }
    return cover((width, height), (8, 8), args)


def reference(args: Args) -> Args:
    a = widen(args)
    k, y, x = np.mgrid[1:25, : a.height, : a.width]
    waves = np.sin(0.01 * k * x + a.time) * np.cos(0.013 * k * y) / (1 + k * a.time)
    return {"frame": np.stack([a.red, a.green, a.blue]) * (1 + waves.sum(0))}


def without_zeros(args: Args) -> Args:
    return args | {plane: f32(args[plane] + 0.05) for plane in PLANES}

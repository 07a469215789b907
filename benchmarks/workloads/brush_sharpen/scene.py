"""The integer brush strength is zero where nothing was painted, so specializing is bit-exact."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, noise, patches, shifted, widen

EXPECT = "faster"
RTOL, ATOL = 0.0, 0.0


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    width, height = 125, 64 * scale
    shape = (height, width)
    photo = 128 + 45 * noise(rng, shape, 10) + rng.normal(0, 12, shape)
    args = {
        "output": np.zeros(shape, np.uint8),
        "image": np.clip(photo, 0, 255).astype(np.uint8),
        "brush": np.ceil(255 * patches(rng, shape, cell=40, zeros=0.66)).astype(np.uint8),
        "width": np.int32(width),
        "height": np.int32(height),
    }
    return cover((width, height), (16, 8), args)


def reference(args: Args) -> Args:
    a = widen(args)
    taps = {-2: 1, -1: 4, 0: 6, 1: 4, 2: 1}
    across = sum(tap * shifted(a.image, 0, dx) for dx, tap in taps.items())
    blurred = sum(tap * shifted(across, dy, 0) for dy, tap in taps.items())
    boost = (a.brush * (256 * a.image - blurred) + 16384) // 32768
    return {"output": np.clip(a.image + boost, 0, 255)}


def without_zeros(args: Args) -> Args:
    return args | {"brush": np.maximum(args["brush"], 1)}

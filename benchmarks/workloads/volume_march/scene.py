"""The density, and with it each step's weight, is zero in the empty space between clouds."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, f32, pack, patches, saturate, widen

EXPECT = "faster"
RTOL, ATOL = 1e-4, 1e-5
RAMP_SIZE = 64  # a power of two, so that the index into the ramp involves no rounding


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    width, height, depth = 64, 32 * scale, 34
    args = {
        "image": np.zeros((height, width, 4), np.float32),
        "volume": patches(rng, (depth + 2, height + 2, width + 2), cell=18, zeros=0.83),
        "ramp": f32(np.linspace(rng.uniform(0.1, 1, 4), rng.uniform(0.1, 1, 4), RAMP_SIZE)),
        "ramp_size": np.int32(RAMP_SIZE),
        "width": np.int32(width),
        "height": np.int32(height),
        "depth": np.int32(depth),
        "opacity": np.float32(0.12),
        "light_x": np.float32(0.48),
        "light_y": np.float32(0.6),
        "light_z": np.float32(0.64),
    }
    return cover((width, height), (8, 8), args)


def reference(args: Args) -> Args:
    a = widen(args)
    density = a.volume[1:-1, 1:-1, 1:-1]
    gradient = 2 * np.stack(np.gradient(a.volume), axis=-1)[1:-1, 1:-1, 1:-1]
    facing = gradient @ [a.light_z, a.light_y, a.light_x] / np.sqrt((gradient**2).sum(-1) + 1e-4)
    tint = a.ramp[np.minimum((density * a.ramp_size).astype(int), a.ramp_size - 1), :3]
    alpha = saturate(density * a.opacity)
    behind = np.cumprod(1 - alpha, axis=0)
    weight = alpha * np.concatenate([np.ones_like(behind[:1]), behind[:-1]])
    rgb = np.einsum("zyx,zyxc->yxc", weight * (0.3 + 0.7 * abs(facing)), tint)
    return {"image": pack(rgb, 1 - behind[-1])}


def without_zeros(args: Args) -> Args:
    return args | {"volume": f32(args["volume"] * 0.9 + 0.01)}

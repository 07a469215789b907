"""The decal's red, green, blue and alpha are zero together wherever there is no decal."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, f32, noise, pack, patches, unit, widen

EXPECT = "faster"
RTOL, ATOL = 1e-4, 1e-5


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    width, height = 128, 63 * scale
    shape = (height, width)
    alpha = patches(rng, shape, cell=30, zeros=0.93)
    harmonics = rng.uniform(-0.12, 0.12, (9, 4))
    harmonics[0] += 1
    args = {
        "frame": f32(rng.uniform(0.05, 1, (*shape, 4))),
        "decal": pack(alpha[..., None] * rng.uniform(0.1, 1, (*shape, 3)), alpha),
        "normal": pack(*(np.tanh(0.5 * noise(rng, shape, 12)) for _ in range(2))),
        "depth": f32(20 * np.exp(0.3 * noise(rng, shape, 24))),
        "harmonics": f32(harmonics),
        "width": np.int32(width),
        "height": np.int32(height),
        "haze": np.float32(0.02),
    }
    return cover((width, height), (16, 16), args)


def reference(args: Args) -> Args:
    a = widen(args)
    up = 1 - abs(a.normal).sum(axis=-1, keepdims=True)
    folded = (1 - abs(a.normal[..., ::-1])) * np.sign(a.normal)
    x, y, z = np.moveaxis(unit(np.dstack([np.where(up < 0, folded, a.normal), up])), -1, 0)
    basis = [np.ones_like(x), y, z, x, x * y, y * z, 3 * z**2 - 1, x * z, x**2 - y**2]
    light = np.dstack(basis) @ a.harmonics[:, :3] * np.exp(-a.haze * a.depth)[..., None]
    lit = np.dstack([a.decal[..., :3] * light, a.decal[..., 3]])
    return {"frame": a.frame * (1 - a.decal[..., 3:]) + lit}


def without_zeros(args: Args) -> Args:
    return args | {"decal": f32(args["decal"] * 0.9 + 0.05)}

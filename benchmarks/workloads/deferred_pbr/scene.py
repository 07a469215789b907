"""The shadow factor is zero wherever the sun is blocked."""

import numpy as np

from benchmarks.workloads.scenes import (
    Args,
    Launch,
    cover,
    dot,
    pack,
    patches,
    saturate,
    surface,
    unit,
    widen,
)

EXPECT = "faster"
RTOL, ATOL = 3e-4, 1e-5


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    width, height = 124, 64 * scale
    shape = (height, width)
    position, normal = surface(rng, height, width)
    args = {
        "color": np.zeros((*shape, 4), np.float32),
        "position": pack(position, np.ones(shape)),
        "normal_rough": pack(normal, rng.uniform(0.4, 0.9, shape)),
        "albedo_metal": pack(rng.uniform(0.05, 0.95, (*shape, 4))),
        "shadow": patches(rng, shape, cell=36, zeros=0.74),
        "width": np.int32(width),
        "height": np.int32(height),
        "eye_x": np.float32(4),
        "eye_y": np.float32(-2),
        "eye_z": np.float32(6),
        "sun_x": np.float32(0.36),
        "sun_y": np.float32(0.48),
        "sun_z": np.float32(0.8),
        "sun_power": np.float32(3),
        "ambient": np.float32(0.15),
    }
    return cover((width, height), (16, 8), args)


def reference(args: Args) -> Args:
    a = widen(args)
    albedo, metal = a.albedo_metal[..., :3], a.albedo_metal[..., 3:]
    normal, alpha = unit(a.normal_rough[..., :3]), a.normal_rough[..., 3:] ** 2
    sun = np.array([a.sun_x, a.sun_y, a.sun_z])
    view = unit([a.eye_x, a.eye_y, a.eye_z] - a.position[..., :3])
    half = unit(view + sun)
    nl, nv, nh = (saturate(dot(normal, w)) for w in (sun, view, half))
    ggx = alpha**2 / (np.pi * (nh**2 * (alpha**2 - 1) + 1) ** 2)
    smith = 1 / (4 * (nl + (1 - nl) * alpha / 2) * (nv + (1 - nv) * alpha / 2))
    f0 = 0.04 * (1 - metal) + albedo * metal
    fresnel = f0 + (1 - f0) * (1 - saturate(dot(view, half))) ** 5
    brdf = (1 - fresnel) * (1 - metal) * albedo / np.pi + fresnel * ggx * smith
    rgb = a.ambient * albedo + a.sun_power * nl * a.shadow[..., None] * brdf
    return {"color": pack(rgb, np.ones_like(a.shadow))}


def without_zeros(args: Args) -> Args:
    return args | {"shadow": np.maximum(args["shadow"], np.float32(0.05))}

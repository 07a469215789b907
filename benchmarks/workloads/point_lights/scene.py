"""The clamped attenuation, computed inside the light loop, is zero beyond each light's radius."""

import numpy as np

from benchmarks.workloads.scenes import (
    Args,
    Launch,
    cover,
    dot,
    f32,
    pack,
    saturate,
    surface,
    unit,
    widen,
)

EXPECT = "faster"
RTOL, ATOL = 2e-4, 1e-5


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    width, height, lights = 64, 64 * scale, 18
    shape = (height, width)
    position, normal = surface(rng, height, width)
    centers = rng.uniform([0, 0, 0.5], [width / 16, height / 16, 0.8], (lights, 3))
    radii = rng.uniform(1, 1.5, lights) * scale ** (2 / 3)
    args = {
        "color": np.zeros((*shape, 4), np.float32),
        "position": pack(position, np.ones(shape)),
        "normal_gloss": pack(normal, rng.uniform(8, 40, shape)),
        "albedo_specular": f32(rng.uniform(0.1, 0.9, (*shape, 4))),
        "light_position": f32(np.column_stack([centers, radii**-2])),
        "light_color": f32(rng.uniform(0.5, 4, (lights, 4))),
        "lights": np.int32(lights),
        "width": np.int32(width),
        "height": np.int32(height),
        "eye_x": np.float32(2),
        "eye_y": np.float32(-1),
        "eye_z": np.float32(5),
    }
    return cover((width, height), (8, 8), args)


def reference(args: Args) -> Args:
    a = widen(args)
    position, normal, gloss = a.position[..., :3], a.normal_gloss[..., :3], a.normal_gloss[..., 3:]
    albedo, shine = a.albedo_specular[..., :3], a.albedo_specular[..., 3:]
    view = unit([a.eye_x, a.eye_y, a.eye_z] - position)
    rgb = 0.05 * albedo
    for light, tint in zip(a.light_position, a.light_color, strict=True):
        ray = light[:3] - position
        attenuation = saturate(1 - dot(ray, ray) * light[3]) ** 2 / (dot(ray, ray) + 1)
        highlight = np.maximum(dot(normal, unit(unit(ray) + view)), 1e-4) ** gloss
        facing = np.maximum(dot(normal, unit(ray)), 0)
        rgb += tint[:3] * attenuation * facing * (albedo + shine * highlight)
    return {"color": pack(rgb, np.ones_like(gloss))}


def without_zeros(args: Args) -> Args:
    return args | {"light_position": args["light_position"] * f32([1, 1, 1, 0.01])}

"""The loss is masked, as for a sky or for passers-by, so patches of pixels have no gradient."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, f32, patches, widen

EXPECT = "faster"
RTOL, ATOL = 1e-3, 1e-3
TILE = 16, 8


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    width, height, per_tile = 128, 64 * scale, 12
    rows, columns = np.mgrid[0 : height : TILE[1], 0 : width : TILE[0]].reshape(2, -1, 1)
    shape = len(rows), per_tile
    centres = columns + rng.uniform(0, TILE[0], shape), rows + rng.uniform(0, TILE[1], shape)
    conic = (
        rng.uniform(0.1, 0.4, shape),
        rng.uniform(-0.05, 0.05, shape),
        rng.uniform(0.2, 1, shape),
    )
    mask = patches(rng, (height, width), 40, 0.6) > 0
    args = {
        "splat_gradients": np.zeros((*shape, 8), np.float32),
        "pixel_gradients": f32(np.where(mask, rng.standard_normal((3, height, width)), 0)),
        "final_transmittance": f32(rng.uniform(0.01, 0.1, (height, width))),
        "splats": f32(np.dstack([*centres, rng.uniform(0.1, 0.4, shape), np.zeros(shape)])),
        "shapes": f32(np.dstack([*conic, np.zeros(shape)])),
        "colors": f32(rng.random((*shape, 4))),
        "per_tile": np.int32(per_tile),
    }
    return cover((width, height), TILE, args)


def reference(args: Args) -> Args:
    a = widen(args)
    y, x = np.indices(a.final_transmittance.shape)
    tile = y // TILE[1] * (x.shape[1] // TILE[0]) + x // TILE[0]
    gradient, transmittance, behind = (
        np.moveaxis(a.pixel_gradients, 0, -1),
        a.final_transmittance,
        0,
    )
    for j in range(a.per_tile):
        (cx, cy, opacity, _), (p, q, r, _) = (
            np.moveaxis(array[tile, j], -1, 0) for array in (a.splats, a.shapes)
        )
        dx, dy = cx - x, cy - y
        falloff = np.exp(-0.5 * (p * dx * dx + r * dy * dy) - q * dx * dy)
        falloff *= opacity * falloff >= 1 / 255
        alpha, contrast = opacity * falloff, a.colors[tile, j, :3] - behind
        transmittance = transmittance / (1 - alpha)
        by_alpha = (contrast * gradient).sum(-1) * transmittance
        behind = behind + alpha[..., None] * contrast
        parts = [
            (alpha * transmittance)[..., None] * gradient,
            -alpha * by_alpha * (p * dx + q * dy),
            -alpha * by_alpha * (r * dy + q * dx),
            falloff * by_alpha,
        ]
        np.add.at(a.splat_gradients[:, j, :6], tile, np.dstack(parts))
    return {"splat_gradients": a.splat_gradients}


def without_zeros(args: Args) -> Args:
    return args | {"pixel_gradients": args["pixel_gradients"] + np.float32(0.01)}

"""The taper is zero for ions beyond the cutoff; a warp's particles share a cell of the box."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, dot, f32, widen

EXPECT = "faster"
RTOL, ATOL = 1e-4, 2e-5


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    count, ions, box = 2048 * scale - 11, 32, 4
    positions = rng.uniform(0, box, (count, 3))
    cells = (positions * [1, 1, scale]).astype(int)
    cells[:, 0] *= 1 - 2 * (cells[:, 1] % 2)  # a snake order keeps successive cells adjacent
    positions = positions[np.lexsort(cells.T)]
    charges = rng.choice([-2, -1, 1, 2], ions)
    args = {
        "force": np.zeros((count, 4), np.float32),
        "particles": f32(np.column_stack([positions, rng.uniform(-1, 1, count)])),
        "ions": f32(np.column_stack([rng.uniform(0, box, (ions, 3)), charges])),
        "particle_count": np.int32(count),
        "ion_count": np.int32(ions),
        "cutoff": np.float32(1.35),
        "kappa": np.float32(0.8),
        "softening": np.float32(0.05),
    }
    return cover((count,), (128,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    offset = a.particles[:, None, :3] - a.ions[:, :3]
    r = np.sqrt(dot(offset, offset) + a.softening)
    bare = (a.particles[:, 3:] * a.ions[:, 3])[..., None] * np.exp(-a.kappa * r) / r
    taper = np.where(r < a.cutoff, 1 - (r / a.cutoff) ** 2, 0)
    derivative = -bare * (a.kappa + 1 / r) * taper**2 - bare * taper * 4 * r / a.cutoff**2
    return {"force": np.dstack([-derivative * offset / r, bare * taper**2]).sum(axis=1)}


def without_zeros(args: Args) -> Args:
    return args | {"cutoff": np.float32(8)}

"""Splats that others hide have no gradient, and neighbours in space are neighbours in memory."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, f32, patches, widen

EXPECT = "faster"
RTOL, ATOL = 1e-3, 1e-4
ROWS, COLUMNS = np.triu_indices(3)


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    count = 32768 * scale - 7
    axes = rng.uniform(-0.5, 0.5, (count, 3, 3))
    is_seen = patches(rng, (count,), 600, 0.65) > 0
    args = {
        "covariance_gradients": np.ones((count, 6), np.float32),
        "blur_gradients": np.ones(count, np.float32),
        "conic_gradients": f32(np.where(is_seen[:, None], rng.standard_normal((count, 4)), 0)),
        "means": f32(rng.uniform(-1, 1, (count, 3))),
        "covariances": f32((axes @ axes.mT)[:, ROWS, COLUMNS]),
        "view": f32(np.column_stack([np.linalg.qr(rng.standard_normal((3, 3)))[0], [0, 0, 4]])),
        "focal": np.float32(8),
        "count": np.int32(count),
    }
    return cover((count,), (256,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    t = a.means @ a.view[:, :3].T + a.view[:, 3]
    slopes = np.clip(t[:, :2] / t[:, 2:], -1.3, 1.3)[..., None]
    jacobian = a.focal / t[:, 2, None, None] * (a.view[:2, :3] - slopes * a.view[2, :3])
    in_space = np.zeros((len(t), 3, 3))
    in_space[:, ROWS, COLUMNS] = in_space[:, COLUMNS, ROWS] = a.covariances
    conic = np.linalg.inv(jacobian @ in_space @ jacobian.mT + 0.3 * np.eye(2))
    on_screen = -conic @ a.conic_gradients[:, [[0, 1], [1, 3]]] @ conic
    gradients = jacobian.mT @ on_screen @ jacobian * (2 - np.eye(3))
    return {
        "covariance_gradients": gradients[:, ROWS, COLUMNS],
        "blur_gradients": np.trace(on_screen, axis1=1, axis2=2),
    }


def without_zeros(args: Args) -> Args:
    return args | {"conic_gradients": args["conic_gradients"] + np.float32(0.01)}

"""A token's mask is zero in the padding, and a row of 256 halves is one warp's work."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, padding, widen

EXPECT = "faster"
RTOL, ATOL = 1e-2, 1e-2


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    shape = 1024 * scale, 256
    residuals, gates, values = rng.uniform(-2, 2, (3, *shape)).astype(np.float16)
    args = {
        "out": np.zeros(shape, np.float16),
        "residuals": residuals,
        "gates": gates,
        "values": values,
        "masks": padding(rng, shape[0]).astype(np.float16),
        "width": np.int32(5),
        "count": np.int32(gates.size // 8),
    }
    return cover((gates.size // 8,), (128,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    return {"out": a.residuals + a.masks[:, None] * a.values * a.gates / (1 + np.exp(-a.gates))}


def without_zeros(args: Args) -> Args:
    return args | {"masks": np.ones_like(args["masks"])}

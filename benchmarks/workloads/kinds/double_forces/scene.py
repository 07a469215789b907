"""As in a coarse-grained model, most beads carry no charge."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, dot, widen

EXPECT = "faster"
RTOL, ATOL = 1e-10, 1e-10


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    count, sources = 2048 * scale - 5, 32
    args = {
        "forces": np.zeros((count, 3)),
        "positions": rng.uniform(0, 4, (count, 3)),
        "charges": rng.permutation(np.resize([0.0, 1.0, 0.0, -1.0, 0.0], sources)),
        "count": np.int32(count),
        "sources": np.int32(sources),
        "softening": np.float64(0.05),
    }
    return cover((count,), (128,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    offset = a.positions[:, None] - a.positions[: a.sources]
    pulls = a.charges[:, None] * offset / (dot(offset, offset) + a.softening) ** 1.5
    return {"forces": pulls.sum(axis=1)}


def without_zeros(args: Args) -> Args:
    return args | {"charges": args["charges"] + 0.5}

"""A router gives each token two experts of eight, so the other gates are zero."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, f32, widen

EXPECT = "faster"
RTOL, ATOL = 1e-4, 1e-5
CONSTANTS = {"WIDTH": 512}


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    tokens, experts, width = 32 * scale, 8, CONSTANTS["WIDTH"]
    scores = rng.uniform(0.1, 1, (tokens, experts))
    args = {
        "out": np.zeros((tokens, width), np.float32),
        "x": f32(rng.normal(0, 1, (tokens, width))),
        "gates": f32(scores * (scores >= np.sort(scores)[:, -2:-1])),
        "gains": f32(rng.normal(0, 1, (experts, width))),
        "offsets": f32(rng.normal(0, 1, (experts, width))),
        "experts": np.int32(experts),
    }
    return cover((tokens * 128,), (128,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    hidden = a.x[:, None] * a.gains + a.offsets
    return {"out": (a.gates[..., None] * hidden / (1 + np.exp(-hidden))).sum(1)}


def without_zeros(args: Args) -> Args:
    return args | {"gates": f32(args["gates"] + 0.01)}

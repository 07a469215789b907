"""The matrices are dense; the only zeros pad the tiles at their edges."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, cover, f32, widen

EXPECT = "neutral"
RTOL, ATOL = 1e-4, 3e-5


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    m, n, k = 63 * scale, 60, 126
    args = {
        "c": f32(rng.uniform(-1, 1, (m, n))),
        "a": f32(rng.uniform(-1, 1, (m, k))),
        "b": f32(rng.uniform(-1, 1, (k, n))),
        "m": np.int32(m),
        "n": np.int32(n),
        "k": np.int32(k),
        "alpha": np.float32(1.25),
        "beta": np.float32(0.5),
    }
    return cover((n, m), (16, 16), args)


def reference(args: Args) -> Args:
    a = widen(args)
    return {"c": a.alpha * a.a @ a.b + a.beta * a.c}

"""Anchors outside the images, which are padded to one size, have no weight."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, bf16, cover, f32, padding, widen

EXPECT = "faster"
RTOL, ATOL = 1e-4, 1e-9


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    count = 16384 * scale
    args = {
        "sums": rng.uniform(1e-5, 1e-4, count),
        "weights": bf16(rng.uniform(0.5, 1, count) * padding(rng, count, 1024)),
        "logits": f32(rng.uniform(-3, 3, count)),
        "labels": (rng.random(count) < 0.1).astype(np.int32),
        "gamma": np.float32(1.5),
        "count": np.int32(count),
    }
    return cover((count,), (128,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    sign = np.where(a.labels, 1, -1)
    right = 1 / (1 + np.exp(-sign * a.logits))
    slope = sign * (1 - right) ** a.gamma * (a.gamma * right * np.log(right) + right - 1)
    return {"sums": a.sums + a.weights * slope / a.count}


def without_zeros(args: Args) -> Args:
    return args | {"weights": bf16(np.ones(args["weights"].shape))}

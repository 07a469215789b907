"""Sequences are padded to one length. A mask has zeroed their gradients, so half are -0."""

import numpy as np

from benchmarks.workloads.scenes import Args, Launch, bf16, cover, padding, widen

EXPECT = "faster"
RTOL, ATOL = 1e-2, 1e-3


def launch(seed: int, scale: int) -> Launch:
    rng = np.random.default_rng(seed)
    shape = 1024 * scale, 256
    args = {
        "gradients": bf16(rng.standard_normal(shape) * padding(rng, shape[0])[:, None]),
        "inputs": bf16(rng.standard_normal(shape)),
    }
    return cover((shape[0] * shape[1] // 8,), (128,), args)


def reference(args: Args) -> Args:
    a = widen(args)
    x, factor = a.inputs, np.sqrt(2 / np.pi)
    t = np.tanh(factor * (x + 0.044715 * x**3))
    derivative = (1 + t + x * (1 - t * t) * factor * (1 + 0.134145 * x * x)) / 2
    return {"gradients": a.gradients * derivative}


def without_zeros(args: Args) -> Args:
    return args | {"gradients": args["inputs"][::-1]}

"""A dense mixture of experts, each a gain and an offset before a SiLU, for one token a program."""

import triton
import triton.language as tl


@triton.jit
def gated_experts(out, x, gates, gains, offsets, experts, WIDTH: tl.constexpr):
    token, column = tl.program_id(0), tl.arange(0, WIDTH)
    value = tl.load(x + token * WIDTH + column)
    total = tl.zeros([WIDTH], tl.float32)
    for expert in range(experts):
        at = expert * WIDTH + column
        hidden = value * tl.load(gains + at) + tl.load(offsets + at)
        total += tl.load(gates + token * experts + expert) * (hidden * tl.sigmoid(hidden))
    tl.store(out + token * WIDTH + column, total)

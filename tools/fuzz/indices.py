"""Random kernels of index arithmetic, and random arguments, for `specialize`.

Threads write apart, loops are short, and accesses stay in their buffers, whatever the arguments.
Signed numbers may overflow, which does no harm: the oracle is the compiled kernel, not its source.
"""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np

from sassopt.inputs.arguments import Argument
from sassopt.inputs.launch import Launch
from tools.fuzz.kernels import Body, Generator, lines_of

_MOST_THREADS, _SLOTS = 256, 8
_HEAD = f"""
typedef unsigned u32; typedef long long i64; typedef unsigned long long u64;
#define OUT(slot) out[(slot) * {_MOST_THREADS} + place]
extern "C" __global__ void k(const u32* __restrict__ in, u64* out, int s0, int s1, u32 u0, u32 u1,
                             i64 l0, u64 q0, short h0, short h1, int n, int trips, int stride) {{
    __shared__ u32 cells[{_MOST_THREADS}];
    const int own = threadIdx.y * blockDim.x + threadIdx.x, size = blockDim.x * blockDim.y;
    const int t = blockIdx.x * size + own, place = t + blockIdx.y * gridDim.x * size;
    int i0 = t, i1 = in[t], i2 = t - n, i3 = 0;
    i64 f0 = t, f1 = ((const i64*)in)[t], f2 = (i64)t * s1, f3 = 0;
"""
_TAIL = """    OUT(0) ^= i0 + 3 * i1; OUT(1) ^= i2 + 3 * i3;
    OUT(2) ^= f0 + 3 * f1 + 5 * f2 + 7 * f3;
}
"""
# As in kernels.py, but <f> and <x> are 64-bit integers. <a> and <w> are arguments, and never zero.
_RULES = {
    "i": (
        "(<i> + <i>)", "(<i> - <i>)", "(<i> * <a>)", "(<i> * <a> + <i>)", "(<i> * <i>)",
        "((int)<i> / (int)<a>)", "((int)<i> % (int)<a>)", "((u32)<i> / <a>)", "((u32)<i> % <a>)",
        "(<i> / <n>)", "(<i> % <n>)", "(<i> >> (<a> & 31))", "(<i> << (<a> & 31))", "(<i> & <i>)",
        "(<i> | <a>)", "(<i> ^ <i>)", "min((int)<i>, (int)<i>)", "max((u32)<i>, (u32)<a>)",
        "abs((int)<i>)", "(<c> ? <i> : <i>)", "__umulhi(<i>, <a>)", "__mulhi(<i>, <a>)", "(int)<f>",
        "(int)(<f> >> 32)", "(short)<i>", "(unsigned char)<i>", "in[<i> & 1023]",
    ),
    "f": (
        "(<f> + <f>)", "(<f> - <f>)", "(<f> * <w>)", "((i64)<i> * <a> + <f>)", "(i64)<i>",
        "((i64)<f> / (i64)<w>)", "((i64)<f> % (i64)<w>)", "((u64)<f> / <w>)", "((u64)<f> % <w>)",
        "(<f> >> (<a> & 63))", "(<f> << <n>)", "(<c> ? <f> : <f>)", "min((i64)<f>, (i64)<w>)",
    ),
    "c": (
        "(<i> < <i>)", "(<i> >= <a>)", "(<i> == <i>)", "(<f> < <f>)", "((u64)<f> <= <w>)",
        "(<c> && <c>)", "(<c> || <c>)",
    ),
}  # fmt: skip
_LEAVES = {
    "i": (
        "<j>",
        "<j>",
        "<j>",
        "t",
        "t",
        "<a>",
        "threadIdx.x",
        "blockIdx.x",
        "in[t * stride + <n>]",
    ),
    "f": ("<x>", "<x>", "<x>", "(i64)t", "<w>", "(i64)in[(i64)t * stride]"),
    "c": ("(t < n)", "(<j> < n)", "(<x> < l0)", "(trips > <n>)", "(stride == 1)", "(t < <a>)"),
    "a": ("s0", "s1", "u0", "u1", "h0", "h1", "n", "blockDim.x", "gridDim.x"),
    "w": ("l0", "q0", "(i64)s0", "(u64)u0"),
}
_STATEMENTS = (
    "<j> = <i>;", "<j> += <i>;", "<x> = <f>;", "<x> += <f>;", "OUT(3 + (<i> & 3)) += <f>;",
    "OUT(7) = <i>;", "{ auto d = <a>; <j> += <j> % d * <a>; <j> /= d; }",
    "<j> += in[(u32)<i> % (u32)n + t * stride];", "<j> += in[(i64)t * stride + trips - 1 + n];",
    "OUT(7) = <f>; <x> += out[(u32)<i> % 8 * 256 + place];",
)  # fmt: skip
_WHOLE_BLOCK = (
    "cells[own] = <i>; __syncthreads(); <j> += cells[(u32)<i> % size]; __syncthreads();",
    "<j> += __shfl_xor_sync(~0u, <j>, trips);",
)
_BLOCKS = (
    ("if (<c>)", False),
    ("if (<j> >= 0 && <j> < n)", False),
    ("if ((u32)<j> < <a>)", False),
    ("if (trips > 2)", True),
    ("if (s0 > <a>)", True),
    ("for (int u = 0; u < trips; u++, i2 += u)", True),
    ('_Pragma("unroll 1") for (int u = trips; u > 0; u--, i3 += in[u * stride + t])', True),
    ('_Pragma("unroll 1") for (int u = own; u < n; u += size, i0 += u)', False),
    ('_Pragma("unroll 1") for (i64 u = t; u < n && <c>; u += size * gridDim.x, f0 += u)', False),
)
_SHAPES = (  # of the grid and the block
    ((2, 1, 1), (64, 1, 1)),
    ((3, 1, 1), (32, 1, 1)),
    ((1, 2, 1), (16, 4, 1)),
    ((1, 1, 1), (96, 1, 1)),
    ((4, 1, 1), (8, 4, 1)),
)
_WIDE = {
    "s0": "i4",
    "s1": "i4",
    "u0": "u4",
    "u1": "u4",
    "l0": "i8",
    "q0": "u8",
    "h0": "i2",
    "h1": "i2",
}
_SMALL = {
    "n": (1, 31, 32, 64, 65, 96, 100, 128, 200),
    "trips": range(10),
    "stride": (0, 1, 1, 2, 3, 4),
}


class IndexGenerator(Generator):
    leaves, statements, whole_block, blocks = _LEAVES, _STATEMENTS, _WHOLE_BLOCK, _BLOCKS

    def __init__(self, seed: int) -> None:
        super().__init__(seed, tame=False)
        self.rules = {**_LEAVES, **_RULES}


def source_of(body: Body) -> str:
    return _HEAD.lstrip() + "".join(lines_of(body, "    ")) + _TAIL


def launch_for(seed: int, data: int = 0) -> Launch:
    """`data` is the seed of its buffers alone."""
    rng, words = random.Random(seed), np.random.default_rng([seed, data])
    inputs = words.integers(0, 1 << 32, 2048, np.uint32) >> words.integers(0, 32, 2048, np.uint32)
    inputs = np.where(words.random(2048) < 0.3, ~inputs, inputs)
    scalars = {name: _edgy(rng, np.dtype(kind)) for name, kind in _WIDE.items()}
    scalars |= {name: np.int32(rng.choice(values)) for name, values in _SMALL.items()}
    arguments = (
        Argument("in", "file", inputs),
        Argument("out", "file", np.arange(_SLOTS * _MOST_THREADS, dtype=np.uint64)),
        *(Argument(name, value.dtype.name, value.tobytes()) for name, value in scalars.items()),
    )
    return Launch(Path("fuzz.toml"), "k", *rng.choice(_SHAPES), 0, arguments)


def launches_around(seed: int) -> list[Launch]:
    """With the values of `launch_for`, with all but one, with other sizes, and with none."""
    same, other = launch_for(seed, data=1), launch_for(seed + 1)
    near = (
        replace(same, arguments=(*same.arguments[:at], argument, *same.arguments[at + 1 :]))
        for at, argument in enumerate(other.arguments)
        if argument.is_scalar
    )
    return [
        same,
        launch_for(seed, data=2),
        *near,
        replace(same, grid=other.grid, block=other.block),
        other,
    ]


def _edgy(rng: random.Random, kind: np.dtype[np.integer]) -> np.integer:
    """Mostly a small number, or else one beside a power of two, or any. Never zero."""
    bits = 8 * kind.itemsize
    small, edge = rng.randint(1, 40), (1 << rng.randint(1, bits)) + rng.randint(-1, 1)
    value = rng.choice((small, small, rng.randint(1, 5000), edge, edge, rng.getrandbits(bits)))
    value = (-value if rng.random() < 0.15 else value) % (1 << bits) or 1
    result: np.integer = np.frombuffer(value.to_bytes(kind.itemsize, "little"), kind)[0]
    return result

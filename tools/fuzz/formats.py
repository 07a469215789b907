"""Random kernels with zeros of both signs in halves, bfloat16 and doubles, atomics and MMAs.

A tame one keeps its floats finite, but may look at the sign of a zero. Each float atomic has a cell
of its own, so that the order of the warps changes no sum.
"""

from pathlib import Path

import numpy as np

from sassopt.inputs.arguments import Argument
from sassopt.inputs.bfloat16 import BFLOAT16
from sassopt.inputs.launch import Launch
from tools.fuzz.kernels import BLOCKS, THREADS, Body, Generator, lines_of

ROWS, SLOTS = 8, 4
_ALL = BLOCKS * THREADS
_HEAD = f"""
typedef unsigned U;
#define IN(array, row) array[((row) & {ROWS - 1}) * {_ALL} + t]
#define OUT(array, slot) array[((slot) & {SLOTS - 1}) * {_ALL} + t]
#define F(row) IN(fin, row)
#define H(row) IN(hin, row)
#define B(row) IN(bin, row)
#define D(row) IN(din, row)
#define I(row) IN(iin, row)
#define BOUND(x) fminf(fmaxf(x, -64.f), 64.f)
#define HATOM(at, x) {{ U old; asm volatile("atom.add.noftz.f16x2 %0, [%1], %2;" \\
    : "=r"(old) : "l"(at), "r"(x) : "memory"); }}
#define PTX(name, text) __device__ U name(U a, U b, U c = 0) {{ \\
    U d; asm(text : "=r"(d) : "r"(a), "r"(b), "r"(c)); return d; }}
PTX(hadd, "add.f16x2 %0, %1, %2;") PTX(hsub, "sub.f16x2 %0, %1, %2;")
PTX(hmul, "mul.f16x2 %0, %1, %2;") PTX(hfma, "fma.rn.f16x2 %0, %1, %2, %3;")
PTX(hflush, "fma.rn.ftz.f16x2 %0, %1, %2, %3;")
__device__ float widen(U h) {{
    float f; asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"((short)h)); return f;
}}
__device__ U narrow(float f) {{
    unsigned short h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(f)); return h;
}}
__device__ float low(U b) {{ return __uint_as_float(b << 16); }}
__device__ float high(U b) {{ return __uint_as_float(b & 0xffff0000); }}
#if __CUDA_ARCH__ >= 800
PTX(bfma, "fma.rn.bf16x2 %0, %1, %2, %3;")
__device__ U pack(float a, float b) {{
    U d; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(d) : "f"(a), "f"(b)); return d;
}}
#else
__device__ U pack(float a, float b) {{
    return __byte_perm(__float_as_uint(b), __float_as_uint(a), 0x7632);
}}
__device__ U bfma(U a, U b, U c) {{
    return pack(high(a) * high(b) + high(c), low(a) * low(b) + low(c));
}}
#endif
#define MMA(a0, a1, b) asm volatile( \\
    "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {{%0,%1,%2,%3}}, {{%4,%5}}, {{%6}}, " \\
    "{{%0,%1,%2,%3}};" : "+f"(m0), "+f"(m1), "+f"(m2), "+f"(m3) : "r"(a0), "r"(a1), "r"(b))
#define IMMA(a, b) asm volatile( \\
    "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {{%0,%1}}, {{%2}}, {{%3}}, {{%0,%1}};" \\
    : "+r"(i0), "+r"(i1) : "r"(a), "r"(b))
#define INPUT(type) const type* __restrict__
extern "C" __global__ void k(INPUT(float) fin, INPUT(U) hin, INPUT(U) bin, INPUT(double) din,
                             INPUT(U) iin, float* fout, U* hout, U* bout, double* dout, U* iout,
                             int n) {{
    const U t = blockIdx.x * {THREADS} + threadIdx.x;
    float f0 = F(0), f1 = F(1), f2 = 0.75f, f3 = 0, m0 = 0, m1 = 0, m2 = 0, m3 = 0;
    U i0 = I(0), i1 = 1, i2 = t, i3 = 0, h = 0, last = 0, has_last = 0;
    double d = 0;
"""
_TAIL = """    OUT(fout, 0) = f0 + f1 + f2 + f3 + m0 + m1 + m2 + m3;
    OUT(hout, 0) = h; OUT(dout, 0) = d; OUT(iout, 0) = i0 + i1 + i2 + i3;
    if (has_last) HATOM(&OUT(hout, 1), last);
}
"""
# <h> and <p> are pairs of halves and of bfloat16, and <d> is a double. See kernels.py for the rest.
_RULES = {
    "f": (
        "(<f> + <f>)", "(<f> * <f>)", "fmaf(<f>, <f>, <f>)", "(<c> ? <f> : <f>)", "__sinf(<f>)",
        "(<f> / (1.f + fabsf(<f>)))", "(-<f> / 3.3f)", "widen(<h>)", "widen(<h> >> 16)",
        "low(<p>)", "high(<p>)", "(float)<d>", "copysignf(0.5f, <f>)",
    ),
    "h": (
        "hadd(<h>, <h>)", "hsub(<h>, <h>)", "hmul(<h>, <h>)", "hfma(<h>, <h>, <h>)",
        "hflush(<h>, <h>, <h>)", "__byte_perm(narrow(__sinf(<f>)), narrow(F(<n>) * 0.5f), 0x5410)",
        "(<c> ? <h> : <h>)", "__byte_perm(<h>, 0, 0x1010)",
    ),
    "p": ("bfma(<p>, <p>, <p>)", "bfma(<p>, <p>, 0x80008000)", "pack(<f>, <f>)"),
    "d": (
        "(<d> + <d>)", "(<d> * <d>)", "fma(<d>, <d>, <d>)", "(<d> / (1. + fabs(D(<n>))))",
        "(-<d> / 3.3)", "(double)<f>", "(<c> ? <d> : <d>)", "copysign(0.5, <d>)",
    ),
    "i": ("(<i> * <i> + <i>)", "(<i> ^ <i>)", "(<h> >> 15 & 1)", "(<p> >> 31)"),
    "c": ("(<f> > <f>)", "(<d> != 0)", "(<i> & 1)"),
}  # fmt: skip
_LEAVES = {
    "f": ("<x>", "F(<n>)", "F(<n>)", "<n>.5f"),
    "h": ("H(<n>)",),
    "p": ("B(<n>)",),
    "d": ("D(<n>)", "D(<n>)", "<n>.25"),
    "i": ("<j>", "I(<n>)"),
    "c": ("(t & 32)", "(t & 2)", "(n > <n>)", "(<x> > 0.5f)", "(F(<n>) != 0)"),
}
_STATEMENTS = (
    "<x> = <b>(F(<n>) * (<f> + <f> * <f>));", "<x> += F(<n>) * <b>(<f>) / (1.f + fabsf(<f>));",
    "<x> = <b>(low(B(<n>)) * <f> + high(B(<n>)) * <f>);", "<x> += widen(H(<n>)) * <b>(<f> * <f>);",
    "h = hfma(H(<n>), <h>, h);", "OUT(hout, <n>) = hmul(H(<n>), <h>);",
    "OUT(hout, <n>) = hadd(hmul(H(<n>), <h>), H(<n>));",
    "{ U& p = OUT(bout, <n>); p = pack(high(p) * <b>(<f>) / 64, low(p) * __sinf(<f>)); }",
    "OUT(bout, <n>) = bfma(B(<n>), pack(<b>(<f>), <b>(<f>)), B(<n>));",
    "d += D(<n>) * (<d> + <d>);", "d += D(<n>) / (2. + fabs(<d>));",
    "OUT(dout, <n>) += D(<n>) * <d>;", "<j> += <i>;",
    "atomicAdd(&OUT(fout, <n>), F(<n>) * <b>(<f> * <f>));", "atomicAdd(&OUT(fout, <n>), f1 * f2);",
    "atomicAdd(&OUT(dout, <n>), D(<n>) * <d>);", "atomicAdd(&OUT(iout, <i>), I(<n>));",
    "atomicXor(&OUT(iout, <i>), i0 * <i>);", "atomicAnd(&OUT(iout, <i>), I(<n>) * <i>);",
    "{ f2 = __sinf(f2 + <f>); atomicAdd(&OUT(fout, 3), f0 * f2); }",
    "HATOM(&OUT(hout, <n>), hmul(H(<n>), <h>));", "last = hmul(H(<n>), <h>), has_last = 1;",
    "<x> += F(<n>) * <b>(sinf(<f>));",  # whose rare side writes uniform registers
    "if (<c>) OUT(fout, 2) = F(<n>) * <b>(<f>); else OUT(fout, 2) = 0;",
)  # fmt: skip
_WHOLE_BLOCK = (
    "MMA(H(<n>), H(<n>), <h>);", "MMA(<h>, <h>, H(<n>));", "IMMA(I(<n>), <i> * <i>);",
    "__syncthreads();",
    # A loop of atomics whose state outlasts a barrier.
    '''{ float s = 1, g = F(<n>); _Pragma("unroll 1") for (int v = 0; v < n; v++) {
        __syncthreads(); _Pragma("unroll 1") for (U w = 0; w < n + (t & <n>) % 2; w++) {
        s = __sinf(s + F(w)); if (<c>) atomicAdd(&OUT(fout, w), g * s); } } }''',
)  # fmt: skip
_BLOCKS = (
    ("if (<c>)", False),
    ("if (n > <n>)", True),
    ("for (int u = 0; u < n; u++, i2 += u)", True),
    ('_Pragma("unroll 1") for (int u = 0; u < n; u++)', True),
    ('_Pragma("unroll 1") for (U u = <i> & 3; u; u--)', False),
)


class FormatGenerator(Generator):
    leaves, statements, whole_block, blocks = _LEAVES, _STATEMENTS, _WHOLE_BLOCK, _BLOCKS

    def __init__(self, seed: int, tame: bool) -> None:
        super().__init__(seed, tame)
        self.rules = _RULES


def source_of(body: Body) -> str:
    return _HEAD.lstrip() + "".join(lines_of(body, "    ")) + _TAIL


def launch_for(seed: int, tame: bool) -> Launch:
    """Half of the warps have zeros in all of a row, of either sign or only positive."""
    rng = np.random.default_rng(seed)
    odd = [0.0, 1.0] if tame else [np.nan, np.inf, 1e-41, 6e-8, 5e-324]

    def numbers(rows: int, per_lane: int = 1) -> np.ndarray:
        shape = rows, _ALL // 32, 32 * per_lane
        values = np.where(
            rng.random(shape) < 0.02, rng.choice(odd, shape), rng.uniform(-1, 1, shape)
        )
        is_zero = (rng.random((rows, shape[1], 1)) < 0.4) | (np.arange(shape[1])[:, None] < 2)
        zeros = np.where(rng.random((rows, shape[1], 1)) < 0.5, 0, np.copysign(0, values))
        return np.where(is_zero & (rng.random(shape) > 0.002), zeros, values)

    def bfloats(rows: int) -> np.ndarray:
        return (numbers(rows, 2).astype("f4").view("u4") >> 16).astype("u2").view(BFLOAT16)

    buffers = {
        "fin": numbers(ROWS).astype("f4"),
        "hin": numbers(ROWS, 2).astype("f2"),
        "bin": bfloats(ROWS),
        "din": numbers(ROWS),
        "iin": np.where(numbers(ROWS) == 0, 0, rng.integers(1, 1 << 32, 32)).astype("u4"),
        "fout": numbers(SLOTS).astype("f4"),
        "hout": numbers(SLOTS, 2).astype("f2"),
        "bout": bfloats(SLOTS),
        "dout": numbers(SLOTS),
        "iout": np.arange(SLOTS * _ALL, dtype="u4"),
    }
    arguments = (
        *(Argument(name, "file", array) for name, array in buffers.items()),
        Argument("n", "int32", np.int32(rng.integers(2, 6)).tobytes()),
    )
    return Launch(Path("fuzz.toml"), "k", (BLOCKS, 1, 1), (THREADS, 1, 1), 0, arguments)

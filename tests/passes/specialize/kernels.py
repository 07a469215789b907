"""Small kernels whose work depends on their arguments, each with the same in NumPy."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple
from unittest import mock

import numpy as np

import sassopt
from sassopt.binary.load import load_module
from sassopt.checks.equivalence import EQUAL, prove
from sassopt.driver.program import flow_of, run_launch
from sassopt.driver.version import Version
from sassopt.emulator.run import Wanted
from sassopt.isa.codec import decode, encode
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.parser import parse_instruction
from tests.support import texts
from tools.nvidia import compile_cubin

COUNT = 256
_PRELUDE = """
typedef unsigned u32; typedef long long i64; typedef unsigned long long u64;
#define KERNEL(...) extern "C" __global__ void k(i64* out, const int* in, __VA_ARGS__)
#define I (blockIdx.x * blockDim.x + threadIdx.x)
"""
INPUT = np.random.default_rng(0).integers(-(2**31), 2**31, 4096, np.int32)
INPUT[:4] = 0, -1, 2**31 - 1, -(2**31) + 1


class Kernel(NamedTuple):
    source: str
    model: Callable  # of the threads' indices, the input and the values
    values: dict
    others: list[dict]  # each changes some of those

    @property
    def code(self):
        return _PRELUDE + self.source

    def cubin(self, arch):
        return compile_cubin(self.code, arch)

    def launch(self, threads=64, data=INPUT, **changes):
        arguments = {"out": np.zeros(COUNT, np.int64), "in": data, **self.values, **changes}
        return sassopt.Launch("k", COUNT // threads, threads, arguments)

    def executed(self, cubin, **changes):
        return self.run(cubin, **changes).warp_instructions

    def run(self, cubin, threads=64, data=INPUT, **changes):
        """It must give what NumPy does."""
        launch = self.launch(threads, data, **changes)._launch
        run = run_launch(function_in(cubin), launch, Wanted(time=False))
        expected = self.model(np.arange(COUNT), data.astype(np.int64), **self.values | changes)
        assert np.array_equal(run.buffers["out"], expected), changes
        return run


def function_in(cubin):
    return load_module(cubin).functions[0]


def keeping_what_is_shorter():
    """These launches are a few warps, which wait longer for the guard's words than they gain."""
    return mock.patch.object(Version, "beats", lambda new, old, *_: new.executed < old.executed)


def patch(cubin, *launches, passes=("specialize",)):
    """The new cubin, and what `patch` says of it."""
    with keeping_what_is_shorter():
        result = sassopt.patch(cubin, *launches, passes=passes, drop_capsules=True)
    (report,) = result.functions
    assert report.status == "patched", report.reason
    return bytes(result.binary), report.reason


@cache
def patched(name, arch):
    kernel = KERNELS[name]
    return patch(kernel.cubin(arch), kernel.launch())[0]


def mutants(function, old, new):
    """With that pattern replaced, in one instruction at a time."""
    code = decode(function.code, function.target)
    for at, text in enumerate(texts(code)):
        if re.search(old, text):
            op = parse_instruction(re.sub(old, new, text), function.target)
            op = replace(op, control=code[at].control, origin=code[at].origin)
            yield replace(function, code=encode([*code[:at], op, *code[at + 1 :]]))


def is_proven(old, new, mode=FloatMode.EXACT, facts=None):
    return prove((old, flow_of(old)), (new, flow_of(new)), mode, facts).answer == EQUAL


def _c_divmod(x, divisor):
    rest = np.fmod(x, divisor)
    return (x - rest) // divisor, rest


def _signed(i, x, a, b):
    quotient, rest = _c_divmod(x[i], a)
    return quotient + 3 * rest + 5 * _c_divmod(i - 100, b)[1]


def _long(i, x, a, b):
    numbers = x[2 * i] % 2**32 + (x[2 * i + 1] << 32)
    return _c_divmod(numbers, a)[0] + (numbers.astype(np.uint64) % b).astype(np.int64)


def _bounded(i, x, n, a):
    value = x[i] >> (i & 31)
    is_small, (quotient, rest) = value % 2**32 < n, _c_divmod(value, a)
    return np.where(is_small, x[(quotient * 3 + rest) * is_small], quotient + x[rest + a])


def _clamped(i, x, scale, width, rows):
    column = np.minimum((i % 28 * scale).astype(int), width - 1)
    return sum(x[row * width + column + i // 28] for row in range(rows))


def _flags(i, x, squares, twice, shift):
    value = x[i].astype(np.int32)
    for _ in range(8 * bool(squares)):
        value = value * value + 1
    return (value >> shift).astype(np.int64) * (1 + bool(twice))


def _strided(i, x, shape):
    place = 0
    for axis in range(shape["rank"]):
        i, place = (
            i // shape["sizes"][axis],
            place + i % shape["sizes"][axis] * shape["steps"][axis],
        )
    return x[place]


def _shape(rank, sizes, steps):
    return {"rank": rank, "sizes": sizes, "steps": steps}


KERNELS = {
    "unsigned": Kernel(
        """KERNEL(u32 a, u32 b) { u32 x = in[I];
            out[I] = (i64)(x / a) + in[I / b * 8 + I % b] + x % b; }""",
        lambda i, x, a, b: x[i] % 2**32 // int(a) + x[i // b * 8 + i % b] + x[i] % 2**32 % b,
        {"a": 7, "b": 12},
        [{"a": 8}, {"b": 13}, {"a": np.uint32(2**32 - 1), "b": 1}],
    ),
    "signed": Kernel(
        """KERNEL(int a, int b) { int x = in[I], i = I - 100;
            out[I] = x / a + 3ll * (x % a) + 5 * (i % b); }""",
        _signed,
        {"a": -10, "b": 16},
        [{"a": 10}, {"b": -16}, {"a": -1, "b": 2**31 - 1}],
    ),
    "wide": Kernel(
        """KERNEL(i64 n, i64 width, i64 pitch) { i64 i = (i64)blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) out[i] = in[i / width * pitch + i % width] + i / width; }""",
        lambda i, x, n, width, pitch: (i < n) * (x[i // width * pitch + i % width] + i // width),
        {"n": np.int64(250), "width": np.int64(24), "pitch": np.int64(32)},
        [{"n": np.int64(250 - 2**32)}, {"width": np.int64(24 + 2**32)}, {"pitch": np.int64(0)}],
    ),
    "long": Kernel(
        "KERNEL(i64 a, u64 b) { i64 x = ((const i64*)in)[I]; out[I] = x / a + (u64)x % b; }",
        _long,
        {"a": np.int64(-1000), "b": np.uint64(2**40 + 9)},
        [{"a": np.int64(1000)}, {"b": np.uint64(9)}],
    ),
    "flags": Kernel(  # Each has padding in its word.
        """KERNEL(bool squares, bool twice, signed char shift) { u32 x = in[I];
            _Pragma("unroll 1") for (int n = 0; n < 8 * squares; n++) x = x * x + 1;
            out[I] = (i64)((int)x >> shift) * (1 + twice); }""",
        _flags,
        {"squares": np.True_, "twice": np.False_, "shift": np.int8(3)},
        [{"squares": np.False_}, {"twice": np.True_}, {"shift": np.int8(4)}],
    ),
    "blocks": Kernel(  # ptxas divides on the uniform datapath here.
        """KERNEL(i64 n, i64 width) { i64 sum = 0;
            for (i64 row = blockIdx.y; row < n; row += 65535)
                sum += in[row / width + row % width + I];
            out[I] = sum; }""",
        lambda i, x, n, width: x[i] * (n > 0),
        {"n": np.int64(1), "width": np.int64(14)},
        [{"n": np.int64(0)}, {"width": np.int64(2**33)}],
    ),
    "bounded": Kernel(  # Only the first side may take x for small, in the same division.
        """KERNEL(u32 n, int a) { int x = in[I] >> (I & 31);
            if ((u32)x < n) { out[I] = in[x / a * 3 + x % a]; return; }
            out[I] = x / a + (i64)in[x % a + a]; }""",
        _bounded,
        {"n": 1000, "a": 7},
        [{"n": 1001}, {"n": 0}, {"a": 8}],
    ),
    "clamped": Kernel(  # As nearest upsampling does, with the minimum of an integer of any size.
        """KERNEL(float scale, int width, int rows) {
            int i = I, x = min((int)(i % 28 * scale), width - 1);
            for (int row = 0; row < rows; row++)
                out[i] += in[(size_t)(row * width + x) + i / 28]; }""",
        _clamped,
        {"scale": 0.75, "width": 14, "rows": 3},
        [{"scale": 0.25}, {"width": 15}, {"rows": 2}],
    ),
    "bins": Kernel(  # The short magic numbers hold only between both bounds.
        """KERNEL(int low, int high, int a) { int x = in[I] >> (I & 31);
            out[I] = max(min(x, high), low) / a + 100 * (min(max(x, 0), high) / a); }""",
        lambda i, x, low, high, a: (
            _c_divmod(np.clip(x[i] >> (i & 31), low, high), a)[0]
            + 100 * (np.clip(x[i] >> (i & 31), 0, high) // a)
        ),
        {"low": -20, "high": 19, "a": 7},
        [{"low": -(2**31)}, {"high": 2**24}, {"a": 3}],
    ),
    "loop": Kernel(
        """KERNEL(int n, int taps, int step) { int i = I; if (i >= n) return;
            i64 sum = 0;
            _Pragma("unroll 1") for (int t = 0; t < taps; t++) sum += in[i + t * step] >> t;
            out[i] = sum; }""",
        lambda i, x, n, taps, step: (i < n) * sum(x[i + t * step] >> t for t in range(taps)),
        {"n": 256, "taps": 5, "step": 3},
        [{"n": 255}, {"taps": 4}, {"taps": 6}, {"taps": 0}, {"step": 0}],
    ),
    "struct": Kernel(
        """struct Shape { int rank; u32 sizes[3], steps[3]; };
        KERNEL(Shape shape) { u32 i = I, place = 0;
            for (int axis = 0; axis < 3 && axis < shape.rank; axis++) {
                place += i % shape.sizes[axis] * shape.steps[axis]; i /= shape.sizes[axis]; }
            out[I] = in[place]; }""",
        _strided,
        {"shape": _shape(2, (6, 50, 9), (64, 1, 7))},
        [
            {"shape": _shape(3, (6, 5, 9), (64, 1, 7))},
            {"shape": _shape(2, (6, 50, 9), (64, 2, 7))},
            {"shape": _shape(2, (6, 50, 1), (64, 1, 0))},
        ],
    ),
}

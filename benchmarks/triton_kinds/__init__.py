"""Triton's tutorial kinds, compiled with no GPU: each gives a cubin, a launch and a reference."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.workloads import write_launch

WARPS = 4
SCRATCH = {"global_scratch": np.int64(0), "profile_scratch": np.int64(0)}  # Triton adds these
_TYPES = {"float16": "fp16", "float32": "fp32", "int8": "i8", "int32": "i32"}


class Case(NamedTuple):
    kernel: str
    programs: int
    args: dict  # the first is `out`
    constants: dict
    expected: np.ndarray
    tolerance: float  # relative and absolute

    def is_right(self, buffers: dict) -> bool:
        return np.allclose(buffers["out"], self.expected, self.tolerance, self.tolerance)


def softmax(rng: np.random.Generator, rows: int = 64, columns: int = 784) -> Case:
    x = rng.normal(0, 3, (rows, columns)).astype(np.float32)
    weights = np.exp(x.astype(float))
    args = {"out": np.zeros_like(x), "x": x, "columns": np.int32(columns)}
    return Case("softmax", rows, args, {"BLOCK": 1024}, weights / weights.sum(1)[:, None], 1e-6)


def layer_norm(rng: np.random.Generator, rows: int = 64, columns: int = 1200) -> Case:
    x = rng.normal(-2, 0.5, (rows, columns)).astype(np.float16)
    gain, bias = rng.random((2, columns)).astype(np.float16)
    args = {"out": np.zeros_like(x), "x": x, "gain": gain, "bias": bias}
    args |= {"columns": np.int32(columns), "epsilon": np.float32(1e-5)}
    centred = x - x.mean(1, float)[:, None]
    expected = centred / np.sqrt(centred.var(1)[:, None] + 1e-5) * gain + bias
    return Case("layer_norm", rows, args, {"BLOCK": 512}, expected, 1e-3)


def matmul(dtype: str, tile: int, depth: int) -> Callable[[np.random.Generator], Case]:
    """No size is a multiple of the tile's. TF32 holds the inputs exactly."""

    def case(rng: np.random.Generator, m: int = 144, n: int = 208, k: int = 176) -> Case:
        scale = 1 if dtype == "int8" else 1 / 64
        a, b = ((rng.integers(-99, 99, size) * scale).astype(dtype) for size in ((m, k), (k, n)))
        out = np.zeros((m, n), "int32" if dtype == "int8" else dtype)
        args = {"out": out, "a": a, "b": b, "m": np.int32(m), "n": np.int32(n), "k": np.int32(k)}
        expected = (a.astype(float) @ b).astype(out.dtype)
        constants = {"TILE": tile, "DEPTH": depth, "GROUP": 2}
        return Case("matmul", -(-m // tile) * -(-n // tile), args, constants, expected, 0)

    return case


def attention(rng: np.random.Generator, length: int = 256, width: int = 64) -> Case:
    q, k, v = rng.normal(0, 0.7, (3, length, width)).astype(np.float16)
    weights = np.exp(q.astype(float) @ k.T)
    args = {"out": np.zeros_like(q), "q": q, "k": k, "v": v, "keys": np.int32(length)}
    expected = weights / weights.sum(1)[:, None] @ v
    return Case("attention", length // 64, args, {"TILE": 64, "WIDTH": width}, expected, 2e-3)


CASES = {
    "softmax": softmax,
    "layer_norm": layer_norm,
    "matmul": matmul("float16", 64, 32),
    "matmul_large": matmul("float16", 128, 64),
    "matmul_tf32": matmul("float32", 64, 32),
    "matmul_int8": matmul("int8", 64, 64),
    "attention": attention,
}
# Triton uses no tensor cores on sm_75, and fails on a dot of int8 there.
ON_TURING = ("softmax", "layer_norm", "matmul")


def build(case: Case, arch: str, folder: Path) -> tuple[Path, Path]:
    """Writes the cubin and the launch file, and returns their paths."""
    from benchmarks.triton_kinds import kernels

    compiled = compile_kernel(getattr(kernels, case.kernel), case.args, case.constants, arch)
    launch = {"grid": [case.programs], "block": [32 * WARPS], "args": case.args | SCRATCH}
    path = write_launch(case.kernel, launch | {"shared_bytes": compiled.metadata.shared}, folder)
    cubin = folder / f"{case.kernel}.cubin"
    cubin.write_bytes(compiled.asm["cubin"])
    return cubin, path


def compile_kernel(kernel, args: dict, constants: dict, arch: str):
    import triton
    from triton.backends.compiler import GPUTarget

    signature = {name: "*" * bool(v.ndim) + _TYPES[v.dtype.name] for name, v in args.items()}
    # As at a real launch, Triton learns which addresses and integers are multiples of 16.
    aligned = (n for n, v in enumerate(args.values()) if v.ndim or v % 16 == 0)
    source = triton.compiler.ASTSource(
        kernel,
        signature | dict.fromkeys(constants, "constexpr"),
        constants,
        {(number,): [["tt.divisibility", 16]] for number in aligned},
    )
    with (
        tempfile.TemporaryDirectory() as cache,
        patch.dict(os.environ, TRITON_CACHE_DIR=cache, TRITON_DEFAULT_FP_FUSION="1"),
    ):
        target = GPUTarget("cuda", int(arch.removeprefix("sm_")), 32)
        return triton.compile(source, target, {"num_warps": WARPS})

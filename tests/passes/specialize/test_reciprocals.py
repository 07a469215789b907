import re
from pathlib import Path

import numpy as np
import pytest

from sassopt.checks.equivalence import proof
from sassopt.driver.jobs import Job
from sassopt.driver.patch import optimize
from sassopt.driver.program import emulated
from sassopt.inputs.arguments import Argument
from sassopt.inputs.launch import Launch
from sassopt.isa.float_mode import FloatMode
from sassopt.passes.specialize import reciprocals
from tests.passes.specialize.kernels import is_proven, keeping_what_is_shorter, mutants
from tests.support.running import compiled

SOURCE = """extern "C" __global__ void k(float* out, const float* x, float c) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = x[i] / c + x[i + 64] / c + x[i + 128] / c;
}"""
X = np.random.default_rng(0).uniform(1, 2, 256).astype(np.float32)


def launch_with(divisor):
    arguments = (
        Argument("out", "file", np.zeros(64, np.float32)),
        Argument("x", "file", X),
        Argument("c", "float32", np.float32(divisor).tobytes()),
    )
    return Launch(Path("a.toml"), "k", (1, 1, 1), (64, 1, 1), 0, arguments)


def specialized(arch, divisor, mode, source=SOURCE):
    function = compiled(source, arch)["k"]
    job = Job(function, [(0, len(function.code) - 1)], launches=[launch_with(divisor)])
    with keeping_what_is_shorter():
        outcome = optimize(job, ["specialize"], mode)
    return outcome.patched or outcome.original


def output(version, divisor):
    """And the number of divisions that ran."""
    run = emulated(version.function, launch_with(divisor))
    checks = (
        n for op, n in zip(version.code, run.executed, strict=False) if op.operation == "FCHK"
    )
    return next(iter(run.buffers.values())), sum(checks)


def total(terms):
    return terms[:64] + terms[64:128] + terms[128:192]


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_a_division_by_an_argument_becomes_a_product(arch):
    version = specialized(arch, 3, FloatMode.REASSOCIATE)
    got, divisions = output(version, 3)
    assert divisions == 0
    np.testing.assert_array_equal(got, total(X * (np.float32(1) / np.float32(3))))
    np.testing.assert_array_equal(output(version, 7)[0], total(X / np.float32(7)))


@pytest.mark.parametrize(
    ("divisor", "mode"), [(3, FloatMode.FAST_MATH), (3e30, FloatMode.REASSOCIATE)]
)
def test_it_stays_without_the_flag_or_with_an_extreme_divisor(divisor, mode):
    got, divisions = output(specialized("sm_90", divisor, mode), divisor)
    assert divisions == 6
    np.testing.assert_array_equal(got, total(X / np.float32(divisor)))


LOOP = """extern "C" __global__ void k(float* out, const float* x, float c) {
    float divisor = x[threadIdx.x];
    _Pragma("unroll 1") for (int j = 0, n = x[255]; j < n; j++)
        out[64 * j + threadIdx.x] = x[64 + j] / divisor;
}"""
EXTREMES = (0, -0.0, np.inf, np.nan, 1e-45, -3e-39, 2.0**-126, 2.0**126, 1e38, -3.4e38)


def looping(divisors, dividends):
    x = np.zeros(256, np.float32)
    x[:64], x[64 : 64 + len(dividends)], x[255] = np.resize(divisors, 64), dividends, len(dividends)
    out = Argument("out", "file", np.zeros(64 * len(dividends), np.float32))
    arguments = out, Argument("x", "file", x), launch_with(1).arguments[2]
    return x, Launch(Path("a.toml"), "k", (1, 1, 1), (64, 1, 1), 0, arguments)


@pytest.mark.parametrize("arch", ["sm_86", "sm_90"])
def test_a_division_by_an_invariant_is_a_product_even_with_extreme_numbers(arch, monkeypatch):
    function = compiled(LOOP, arch)["k"]
    job = Job(function, [(0, len(function.code) - 1)], launches=[looping(X, X[:40])[1]])
    with keeping_what_is_shorter():
        assert not optimize(job, ["specialize"], FloatMode.FAST_MATH).patched
        version = optimize(job, ["specialize"], FloatMode.REASSOCIATE).patched
    assert "FCHK" not in [op.operation for op in version.code]
    numbers = (*EXTREMES, 3, -7e-20, 5e19)
    x, launch = looping(numbers, numbers)
    with np.errstate(all="ignore"):
        expected = x[64 : 64 + len(numbers), None] / x[:64]
    got = emulated(version.function, launch).buffers["out"]
    np.testing.assert_allclose(got, expected.ravel(), rtol=3e-7, atol=3e-45)

    # Without the scaling, the reciprocal of a tiny divisor would be infinite.
    monkeypatch.setattr(proof, "_UNROLLINGS", [(0, 0)])  # The others only fail more slowly.
    (unscaled,) = mutants(version.function, "16777216", "1")
    assert is_proven(function, version.function, FloatMode.REASSOCIATE)
    assert not is_proven(function, unscaled, FloatMode.REASSOCIATE)


@pytest.mark.parametrize(("divisor", "left"), [(-0.5, 4), (3, 6)])
def test_an_integer_over_a_power_of_two_needs_no_flag(divisor, left):
    source = SOURCE.replace("x[i] / c", "(i - 9) / c")
    got, divisions = output(specialized("sm_90", divisor, FloatMode.EXACT, source), divisor)
    dividends = np.concatenate([np.arange(-9, 55, dtype=np.float32), X[64:]])
    assert divisions == left
    np.testing.assert_array_equal(got, total(dividends / np.float32(divisor)))


def test_a_division_that_flushes_denormals_stays():
    flushing = """__device__ float over(float a, float b) {
        asm("div.rn.ftz.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }"""
    source = flushing + re.sub(r"(x\[.*?\]) / c", r"over(\1, c)", SOURCE)
    assert output(specialized("sm_90", 3, FloatMode.REASSOCIATE, source), 3)[1] == 6


@pytest.mark.parametrize("flushes", [False, True])
def test_a_product_is_not_proven_for_a_division_that_flushes_denormals(flushes, monkeypatch):
    """Both have the same inline code, but 1e-39 / 1e-6 is 0 in one and 1e-33 in the other."""
    monkeypatch.setattr(reciprocals, "_keeps_denormals", lambda _: True)
    source = SOURCE.replace(" + x[i + 64] / c + x[i + 128] / c", "")
    function = compiled(source, "sm_90", f"--ftz={flushes}".lower())["k"]
    job = Job(function, [(0, len(function.code) - 1)], launches=[launch_with(3)])
    with keeping_what_is_shorter():
        outcome = optimize(job, ["specialize"], FloatMode.REASSOCIATE)
    assert output(outcome.patched or outcome.original, 3)[1] == 2 * flushes


def test_a_kernel_that_flushes_denormals_is_specialized_around_its_exact_division():
    """CuPy compiles every kernel so."""
    source = """extern "C" __global__ void k(float* out, const float* x, float c) {
        out[threadIdx.x] = x[threadIdx.x * 7 / gridDim.x % blockDim.x] + threadIdx.x / c;
    }"""
    function = compiled(source, "sm_90", "--ftz=true")["k"]
    job = Job(function, [(0, len(function.code) - 1)], launches=[launch_with(4)])
    with keeping_what_is_shorter():
        outcome = optimize(job, ["specialize"], FloatMode.EXACT)
    assert outcome.patched, outcome.reason
    threads = np.arange(64)
    expected = X[threads * 7 % 64] + (threads / 4).astype(np.float32)
    np.testing.assert_array_equal(output(outcome.patched, 4)[0], expected)

"""Zeros in the formats, divisions, atomics and tensor cores of real code, from a profile alone."""

import re

import numpy as np
import pytest

import sassopt
from benchmarks import workloads
from benchmarks.speedups import MEASURED_SEED, Workload
from sassopt.binary.load import load_module
from sassopt.checks.buffers import Leeway, first_difference
from sassopt.driver.program import run_launch
from sassopt.emulator.run import Wanted
from sassopt.ir.generic_atomics import DONE
from sassopt.ir.relocated import FunctionFlow
from tests.support import texts
from tools.nvidia import compile_cubin

TARGETS = {
    "double_forces": "sm_120",
    "gelu_backward": "sm_86",
    "grid_scatter": "sm_75",
    "half_gate": "sm_80",
    "sparse_mma": "sm_89",
    "splat_backward": "sm_90",
    "weighted_sketch": "sm_100",
}


@pytest.mark.parametrize(("name", "arch"), TARGETS.items())
def test_it_skips_most_of_what_a_vote_in_the_source_does(name, arch):
    workload = Workload(name, arch)
    scene = workload.scene(MEASURED_SEED)
    functions = workload.function, workload.patched(["azp"], timed=False), workload.voted()
    runs = [run_launch(f, workload.launch(scene), Wanted(time=False)) for f in functions]
    assert not workloads.wrong_buffers(name, scene, runs[1].buffers)
    old, new, voted = (run.warp_instructions for run in runs)
    assert old - new >= 0.7 * (old - voted) > 0


@pytest.mark.parametrize(
    ("kind", "raw"), [("f2", "u1"), ("f2", "i2"), ("f4", "u1"), ("f8", "u1"), ("f8", "f8")]
)
def test_fast_math_lets_a_zero_change_its_sign_in_raw_bytes_too(kind, raw):
    old, new, wrong = ({"a": np.array(x, kind).view(raw)} for x in ([0, 1], [-0.0, 1], [0, -1]))
    assert first_difference(old, new, Leeway.SPECIALS) is None
    assert first_difference(old, new, Leeway.NONE)
    assert first_difference(old, wrong, Leeway.SPECIALS)


SCATTER = """
extern "C" __global__ void k(TYPE* out, const int* places, const TYPE* weights, int n) {
    TYPE weight = weights[threadIdx.x];
    _Pragma("unroll 1")
    for (int j = 0; j < n; j++) { TYPE* at = out + places[j + threadIdx.x]; BODY; }
}"""
HALVES = """TYPE old; asm volatile("atom.add.noftz.f16x2 %0, [%1], %2;"
    : "=r"(old) : "l"(at), "r"(weight) : "memory")"""


def scattered(body, kind, fast_math):
    source = SCATTER.replace("BODY", body).replace("TYPE", kind)
    zeros = np.zeros(256, np.uint8)
    launch = sassopt.Launch("k", 1, 32, [zeros, np.arange(64, dtype=np.int32), zeros.copy(), 32])
    result = sassopt.patch(
        compile_cubin(source, "sm_90"), launch, fast_math=fast_math, passes=["azp"]
    )
    return result.functions[0].reason


@pytest.mark.parametrize(
    ("body", "kind", "fast_math", "reason"),
    [
        ("atomicAdd(at, weight)", "int", False, "the fast path skips"),
        ("atomicAdd(at, weight)", "float", False, "needs --fast-math"),
        ("atomicAdd(at, weight)", "float", True, "the fast path skips"),
        (HALVES, "unsigned", True, "the fast path skips"),
        ("atomicAdd(at, weight); __threadfence()", "float", True, "const __restrict__"),
        ("atomicMin(at, weight)", "int", True, "no value is zero often enough"),
        ("n -= atomicAdd(at, weight)", "int", True, "no value is zero often enough"),
    ],
)
def test_an_atomic_goes_only_if_nothing_can_tell(body, kind, fast_math, reason):
    assert reason in scattered(body, kind, fast_math)


FINAL = """
extern "C" __global__ void k(unsigned* at, const unsigned* weights, const float* x, int n) {
    unsigned weight = weights[threadIdx.x];
    float h = 0;
    for (int j = 0; j < 4; j++) h += __sinf(x[32 * j + threadIdx.x] + h);
    asm("mul.f16x2 %0, %0, %1;" : "+r"(weight) : "r"(__float_as_uint(h) & 0x3fff3fff));
    BODY;
}""".replace("BODY", HALVES.replace("TYPE", "unsigned"))


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_an_atomic_on_halves_goes_at_the_end_of_a_kernel_too(arch):
    cubin, weights = compile_cubin(FINAL, arch), np.zeros(32, np.uint32)
    launch = sassopt.Launch("k", 1, 32, [weights.copy(), weights, np.ones(128, np.float32), 0])
    result = sassopt.patch(cubin, launch, fast_math=True, passes=["azp"])
    (function,) = load_module(bytes(result.binary)).functions
    assert texts(FunctionFlow(function).code).count(DONE) == 1
    assert sassopt.verify(cubin, result.binary, fast_math=True)
    assert not sassopt.verify(cubin, result.binary)


def test_a_branch_that_writes_uniform_registers_is_skipped_whole():
    source = """extern "C" __global__ void k(float* out, const float* weights, const float* x) {
        out[threadIdx.x] = weights[threadIdx.x] * sinf(x[threadIdx.x]); }"""
    cubin, zeros = compile_cubin(source, "sm_90"), np.zeros(1024, np.float32)
    launch = sassopt.Launch("k", 1, 1024, [zeros.copy(), zeros, zeros + 1])
    (function,) = sassopt.patch(cubin, launch, fast_math=True, passes=["azp"]).functions
    assert int(re.findall(r"fast path skips (\d+)", function.reason)[0]) > 100


READ_BACK = """
extern "C" __global__ void k(float* out, const float* __restrict__ x, int* bad, float* other) {
    int i = threadIdx.x;
    float s = 0;
    for (int j = 1; j < 7; j++) s += __sinf(x[i + 32 * j]);
    atomicAdd(out + i, x[i] * s);
    BODY;
}"""


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90", "sm_120"])
@pytest.mark.parametrize(
    ("body", "is_seen"),
    [
        ("bad[i] = isnan(out[i])", True),
        ("bad[i] = isnan(out[((long long*)bad)[64 + i]])", True),
        ("__syncwarp(); bad[i] = isnan(other[i ^ 1])", True),
        ("bad[i] = isnan(other[i])", False),
    ],
)
def test_an_atomic_stays_if_its_warp_reads_the_sum_back(arch, body, is_seen):
    cubin, zeros = compile_cubin(READ_BACK.replace("BODY", body), arch), np.zeros(256, np.float32)
    launch = sassopt.Launch("k", 1, 32, [zeros.copy() for _ in range(4)])
    result = sassopt.patch(cubin, launch, fast_math=True, passes=["azp"], drop_capsules=True)
    assert ("later code might tell" in result.functions[0].reason) == is_seen


@pytest.mark.parametrize("body", ["bad[i] = isnan(out[i])", "__syncwarp(); *bad = isnan(*other)"])
def test_the_proof_sees_such_a_read_too(body, monkeypatch):
    monkeypatch.setattr("sassopt.passes.tolerance.reads_back_reductions", lambda *_: False)
    cubin = compile_cubin(READ_BACK.replace("BODY", body), "sm_80")
    launch = sassopt.Launch("k", 8, 1024, [np.zeros(2048, np.float32) for _ in range(4)])
    (function,) = sassopt.patch(cubin, launch, fast_math=True, passes=["azp"]).functions
    assert "not proven" in function.reason

"""What hides the time of loads: prefetches, and more warps."""

from dataclasses import replace

import numpy as np
import pytest

import sassopt
from sassopt.driver.jobs import Job
from sassopt.driver.patch import optimize
from sassopt.driver.program import emulated
from sassopt.isa.codec import encode
from sassopt.isa.float_mode import FloatMode
from tests.passes.specialize.kernels import function_in, is_proven
from tools.nvidia import compile_cubin

COPIES = """extern "C" __global__ void k(short* out, const short* in, unsigned width, int n) {
    for (int j = 0; j < 4; j++) {
        unsigned i = blockIdx.x * 512 + j * 128 + threadIdx.x;
        if (i < n) out[i] = in[i / width * width + (i + 1) % width] + 1;
        BETWEEN
    }
}"""
COUNT = 512 * 48


def variant(source, launch):
    function = function_in(compile_cubin(source, "sm_90"))
    job = Job(function, [(0, len(function.code) - 1)], launches=[launch._launch], has_guard=False)
    outcome = optimize(job, ["specialize"], FloatMode.EXACT)
    return outcome.original, outcome.patched


def copying(out, source):
    return sassopt.Launch("k", 48, 128, [out, source, np.uint32(96), np.int32(COUNT)])


def accesses(version):
    return "".join(op.form.mnemonic[0] for op in version.code if op.form.space == "global")


@pytest.fixture(scope="module")
def prefetching():
    launch = copying(np.zeros(COUNT, np.int16), np.arange(COUNT, dtype=np.int16))
    return variant(COPIES.replace("BETWEEN", ""), launch)


def test_loads_behind_a_store_are_prefetched(prefetching):
    old, new = prefetching
    assert (accesses(old), accesses(new)) == ("LS" * 4, "LLLLS" + "LS" * 3)
    assert new.cycles[0] < 0.8 * old.cycles[0]


def test_a_load_still_sees_the_store_before_it(prefetching):
    shared = np.arange(COUNT + 128, dtype=np.int16)
    launch = copying(shared[128:], shared[:-128])._launch
    old, new = (emulated(version.function, launch).buffers for version in prefetching)
    assert all(np.array_equal(old[name], new[name]) for name in old)


def test_a_prefetch_of_an_address_that_the_kernel_never_loads_is_not_proven(prefetching):
    old, new = prefetching
    facts, code = new.function.stated_words, list(new.code)
    at = [index for index, op in enumerate(code) if op.form.mnemonic == "LDG"][3]
    code[at] = code[at].with_operands(offset=code[at].operands["offset"] + 0x1000)
    assert is_proven(old.function, new.function, facts=facts)
    assert not is_proven(old.function, replace(new.function, code=encode(code)), facts=facts)


def test_nothing_is_prefetched_over_a_fence():
    launch = copying(np.zeros(COUNT, np.int16), np.arange(COUNT, dtype=np.int16))
    _, new = variant(COPIES.replace("BETWEEN", "__threadfence_block();"), launch)
    assert accesses(new) == "LS" * 4


def test_registers_that_come_free_raise_the_occupancy():
    source = """extern "C" __global__ void k(float* out, const float* in, int is_long) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        float sum = in[(int)in[i] + i];
        if (is_long) {
            float x[40];
            for (int j = 0; j < 40; j++) x[j] = __ldcg(in + i + 64 * j);
            __syncthreads();
            for (int j = 0; j < 40; j++) sum = sum / x[j] + x[39 - j];
        }
        out[i] = sum;
    }"""
    zeros = np.zeros(1 << 14, np.float32)
    old, new = variant(source, sassopt.Launch("k", 32, 256, [zeros.copy(), zeros, np.int32(0)]))
    assert old.times[0].resident_warps < 64
    assert new.times[0].resident_warps == 64
    assert new.cycles[0] < 0.9 * old.cycles[0]

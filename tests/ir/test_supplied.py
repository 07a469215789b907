"""Kernels that call `printf`, `malloc` or `assert` are edited, and the proof checks each call."""

from dataclasses import replace

import numpy as np
import pytest

import sassopt
from sassopt.binary.load import load_module
from sassopt.checks.equivalence import EQUAL, prove
from sassopt.driver.patch import optimize
from sassopt.driver.program import flow_of
from sassopt.ir.relocated import is_supplied_call
from sassopt.ir.supplied import pointer_load, return_code
from sassopt.isa.codec import decode, encode
from sassopt.isa.float_mode import FloatMode
from tools.edits import clone, rewrite, whole
from tools.nvidia import compile_cubin

HEAD = """extern "C" __device__ int printf(const char*, ...);
extern "C" __device__ void __assertfail(const char*, const char*, unsigned, const char*, size_t);
extern "C" __global__ void k(const float* w, const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;"""
PRINTS = (
    HEAD
    + """if (i == 5) printf("%d\\n", 3 * i);
    float s = 0;
    for (int k = 0; k < 12; k++) s += x[k * 2048 + i] * x[k * 2048 + i];
    ((int*)y)[i] = ((int*)w)[i] * (int)s; }"""
)
ALLOCATES = HEAD + "float* p = (float*)malloc(8); *(float**)y = p; free(*(float**)x); }"
ASSERTS = HEAD + '__assertfail("claim", "file", 7, "function", 1); }'


def function_of(source, arch):
    return replace(load_module(compile_cubin(source, arch)).functions[0], capsules=False)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_a_kernel_that_prints_gets_a_fast_path(arch):
    rng = np.random.default_rng(1)
    w = np.repeat(rng.random(64) < 0.15, 32).astype("i4") * 3
    x = rng.integers(-4, 5, (12, 2048)).astype("f4")
    launch = sassopt.Launch("k", 16, 128, {"w": w, "x": x, "y": 0 * w})
    result = sassopt.patch(cubin := compile_cubin(PRINTS, arch), launch, passes=["azp"])
    before, after = (sassopt.run(code, launch) for code in (cubin, result.binary))
    assert (after.buffers["y"] == w * (x * x).sum(axis=0)).all()
    assert after.printed == "15\n"
    assert after.cycles < 0.7 * before.cycles


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize("source", [PRINTS, ALLOCATES], ids=["printf", "malloc"])
def test_calls_are_still_known_once_they_have_moved(source, arch):
    count = sum(map(is_supplied_call, flow_of(function := function_of(source, arch)).code))
    assert count
    assert sum(map(is_supplied_call, rewrite(function).code)) == count
    assert sum(map(is_supplied_call, clone(function).code)) == 2 * count


def wrong_versions(op):
    """With each operand that counts changed in turn."""
    for name, old in op.operands.items():
        if isinstance(old, int) and name in ("b", "target", "offset"):
            yield op.with_operands(**{name: old + 16})
        elif name != "guard" and op.locations(name):
            yield op.with_operands(**{name: replace(old, number=old.number ^ 2)})
    yield op.with_operands(guard=replace(op.operands["guard"], number=5))


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_a_wrong_callee_argument_or_return_address_is_not_proven(arch):
    first = function_of(PRINTS, arch)
    flow = (second := rewrite(first)).flow
    (call,) = (index for index, op in enumerate(flow.code) if is_supplied_call(op))
    arguments = [
        max(i for i in range(call) if f"R{n}" in (str(a.location) for a in flow.code[i].writes))
        for n in (4, 5, 6, 7)
    ]
    tried = 0
    for index in {*pointer_load(flow, call)[1], *return_code(flow, call), *arguments}:
        for wrong in wrong_versions(flow.code[index]):
            code = decode(second.function.code, first.target)
            code[index] = wrong
            function = replace(second.function, code=encode(code))
            try:
                verdict = prove(
                    (first, flow_of(first)), (function, flow_of(function)), FloatMode.EXACT
                )
            except sassopt.errors.Unsupported:
                continue
            tried += 1
            assert verdict.answer != EQUAL, wrong
    assert tried > 15


def test_the_scheduler_leaves_the_arguments_of_an_assertion_in_their_registers():
    outcome = optimize(whole(function_of(ASSERTS, "sm_86")), ["schedule"], FloatMode.EXACT)
    assert "not proven" not in outcome.reason

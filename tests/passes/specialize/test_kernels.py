"""The pass from end to end, with its guard in the binary."""

import numpy as np
import pytest

import sassopt
from sassopt.isa.codec import decode
from sassopt.passes.specialize.division import magic_for
from tests.passes.specialize.kernels import (
    COUNT,
    INPUT,
    KERNELS,
    Kernel,
    function_in,
    is_proven,
    mutants,
    patch,
    patched,
)
from tests.support import texts

CASES = [
    *(("unsigned", arch) for arch in ("sm_75", "sm_90", "sm_120")),
    *(("signed", arch) for arch in ("sm_86", "sm_120")),
    *(("wide", arch) for arch in ("sm_75", "sm_90")),
    *(("loop", arch) for arch in ("sm_86", "sm_120")),
    *(("struct", arch) for arch in ("sm_75", "sm_90")),
    *(("long", arch) for arch in ("sm_86", "sm_120")),
    ("flags", "sm_90"),
    ("blocks", "sm_90"),
    ("bounded", "sm_86"),
    ("clamped", "sm_120"),
    ("bins", "sm_86"),
]


@pytest.mark.parametrize(("name", "arch"), CASES)
def test_it_is_shorter_on_its_launch_and_right_on_every_other(name, arch):
    kernel = KERNELS[name]
    old, new = kernel.cubin(arch), patched(name, arch)
    assert kernel.executed(new) < 0.9 * kernel.executed(old)
    for changes in ({"threads": 32}, {"threads": 128}, {"data": ~INPUT | 1}, *kernel.others):
        kernel.executed(new, **changes)
    assert sassopt.verify(old, new).verdict == "equal"


@pytest.mark.parametrize(
    ("name", "arch"), [case for case in CASES if case[0] not in ("loop", "flags", "clamped")]
)
def test_no_reciprocal_is_left_in_the_clone(name, arch):
    def reciprocals(cubin):
        run = KERNELS[name].run(cubin)
        code = texts(decode(function_in(cubin).code, function_in(cubin).target))
        return sum(count for text, count in zip(code, run.executed, strict=False) if "MUFU" in text)

    assert reciprocals(patched(name, arch)) == 0 < reciprocals(KERNELS[name].cubin(arch))


def test_a_clamped_index_is_proven_at_the_first_try():
    kernel = KERNELS["clamped"]  # The plain clone that would take its place saves only a fifth.
    old, new = map(kernel.executed, (kernel.cubin("sm_120"), patched("clamped", "sm_120")))
    assert new < 0.6 * old


def test_a_launch_that_fills_the_machine_is_faster_with_the_default_passes():
    old, i = KERNELS["wide"].cubin("sm_90"), np.arange(16384)
    sizes = {"n": np.int64(i.size), "width": np.int64(24), "pitch": np.int64(3)}
    launch = sassopt.Launch("k", 64, 256, {"out": 0 * i, "in": INPUT, **sizes})
    result = sassopt.patch(old, launch)
    before, after = (sassopt.run(binary, launch) for binary in (old, result.binary))
    assert "specialize: " in result.functions[0].reason
    assert after.cycles < before.cycles
    assert np.array_equal(after.buffers["out"], KERNELS["wide"].model(i, INPUT, **sizes))


def test_a_value_that_varies_is_left_free():
    kernel = KERNELS["loop"]
    old = kernel.cubin("sm_90")
    new, reason = patch(old, *(kernel.launch(n=n) for n in (200, 210, 220, 230, 240)))
    assert "taps = 5" in reason
    assert "n = " not in reason
    assert kernel.executed(new, n=123) < kernel.executed(old, n=123)


def test_shapes_that_differ_in_what_pays_get_a_clone_each():
    kernel, shapes = KERNELS["unsigned"], ({"a": 7, "b": 12}, {"a": 9, "b": 16})
    old = kernel.cubin("sm_86")
    new, _ = patch(old, *(kernel.launch(**shape) for shape in shapes))
    for shape in shapes:
        assert kernel.executed(new, **shape) < kernel.executed(old, **shape)
    kernel.executed(new, a=7, b=16)
    kernel.executed(new, a=9, b=12)
    assert sassopt.verify(old, new).verdict == "equal"


def test_a_kernel_that_does_nothing_with_its_arguments_is_left_alone():
    kernel = Kernel("KERNEL(int a) { out[threadIdx.x] = in[threadIdx.x] ^ a; }", None, {"a": 5}, [])
    result = sassopt.patch(kernel.cubin("sm_90"), kernel.launch(256), passes=["specialize"])
    assert bytes(result.binary) == kernel.cubin("sm_90")


def _sparse(i, x, a, b):
    value = x[COUNT + i // a * b + i % a].astype(np.int32)
    for _ in range(64):
        value = value * value + b
    return x[i].astype(np.int32) * value + (i // b + i % b // a)


def test_both_copies_have_the_fast_path_for_zeros():
    source = """KERNEL(u32 a, u32 b) { u32 x = in[256 + I / a * b + I % a];
        _Pragma("unroll") for (int n = 0; n < 64; n++) x = x * x + b;
        out[I] = (i64)(int)(in[I] * x) + (I / b + I % b / a); }"""
    kernel, zeros = Kernel(source, _sparse, {"a": 7, "b": 12}, []), INPUT.copy()
    zeros[:COUNT] = 0
    old = kernel.cubin("sm_90")
    new, _ = patch(old, kernel.launch(data=zeros), passes=["azp", "specialize"])
    same, other = (
        [kernel.executed(new, data=data, a=a) for data in (zeros, INPUT)] for a in (7, 5)
    )
    assert same[0] < same[1] < other[1]
    assert same[0] < other[0] < 0.8 * kernel.executed(old, data=zeros, a=5)
    assert sassopt.verify(old, new).verdict == "equal"


MAGIC = magic_for(7, 2**32 - 1).factor % 2**32
LONG_MAGIC = magic_for(1000, 2**64 - 1, 2**64).factor >> 32 & 2**32 - 1
MUTANTS = {
    "a guard's value": ("unsigned", "sm_90", "0xc, UR", "0xd, UR"),
    "a word that the guard leaves out": ("unsigned", "sm_75", ", 0xbe,", ", 0xaa,"),
    "a guard that forgets its earlier words": ("wide", "sm_90", r"(UR\d+), 0xbe", r"\1, 0x3c"),
    "a magic number too small": ("unsigned", "sm_90", hex(MAGIC), hex(MAGIC - 1)),
    "a magic number too large": ("unsigned", "sm_75", hex(MAGIC), hex(MAGIC + 1)),
    "a 64-bit magic number": ("long", "sm_86", hex(LONG_MAGIC), hex(LONG_MAGIC + 1)),
    "a byte of the guard": ("flags", "sm_90", r"(ULDC.U8 UR\d+, c.0x0..0x22)0", r"\g<1>3"),
    "a trip too few": ("loop", "sm_86", "0x5, UR", "0x6, UR"),
    "a trip too many": ("loop", "sm_120", "0x5, UR", "0x4, UR"),
}


@pytest.mark.parametrize("case", MUTANTS)
def test_mutants_are_never_called_equal(case):
    name, arch, right, wrong = MUTANTS[case]
    old, new = function_in(KERNELS[name].cubin(arch)), function_in(patched(name, arch))
    assert is_proven(old, next(mutants(new, right, r"\g<0>")))
    assert not any(is_proven(old, mutant) for mutant in mutants(new, right, wrong))


def test_a_call_through_a_pointer_is_named_as_the_obstacle():
    source = """__device__ __noinline__ int f(int x) { return x * 3; }
        __device__ __noinline__ int g(int x) { return x - 3; }
        KERNEL(u32 a, u32 b) { int (*call)(int) = in[I] & 1 ? f : g; out[I] = call(I / a % b); }"""
    kernel = KERNELS["unsigned"]._replace(source=source)
    result = sassopt.patch(kernel.cubin("sm_90"), kernel.launch(), passes=["specialize"])
    assert "through a pointer" in result.functions[0].reason

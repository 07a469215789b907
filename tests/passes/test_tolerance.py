"""What --fast-math and --reassociate must leave alone, by the passes and by the proof alike."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import sassopt
from benchmarks.speedups import Workload
from sassopt.binary.load import load_module
from sassopt.checks.buffers import Leeway, first_difference
from sassopt.checks.equivalence import EQUAL, prove
from sassopt.checks.equivalence.exactness import exactness_of
from sassopt.checks.equivalence.graph import InlinedGraph
from sassopt.checks.equivalence.reordering import read_code
from sassopt.checks.equivalence.terms import Budget
from sassopt.driver.program import flow_of
from sassopt.driver.version import Version
from sassopt.isa.codec import encode
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.operands import RZ
from sassopt.isa.parser import parse_instruction
from sassopt.passes.tolerance import FloatModes
from tests.support.listing_cases import function_of, output_of, patched
from tools.nvidia import compile_cubin

KERNEL = """
#define BITS __float_as_uint
#define INF __uint_as_float(0x7f800000)
__device__ __noinline__ float sign_of(float x) { return copysignf(5.f, x); }
__device__ __noinline__ float square(float x) { return x * x; }
__device__ short half(float x) {
    short h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h;
}
extern "C" __global__ void k(float* o, const float* __restrict__ a, int n) {
    __shared__ float tile[32];
    int i = threadIdx.x;
    float y = a[i + 32], r = __fmul_rn(a[i], 0.f);
    BODY;
}"""
SHARED = "tile[i] = r; __syncthreads(); r = tile[i ^ 1];"
LOCAL = "float t[40]; for (int j = 0; j < n; j++) t[j] = r; r = t[(int)y & 1];"
SHUFFLED = "r = __shfl_xor_sync(~0u, r, 1);"
LOOPED = 'float s = y; _Pragma("unroll 1") for (int j = 0; j < n; j++) { y = s; s = r; } r = y;'
# In each of these, a lost sign or a lost NaN would become another number.
TELLING = (
    *(
        f"o[i] = {result}"
        for result in (
            "atan2f(r, -1.f)",
            "copysignf(5.f, r)",
            "signbit(r) ? 1.f : 2.f",
            "1.f / r",
            "y / r",
            "__fdividef(y, r)",
            "rsqrtf(r)",
            "powf(r, -3.f)",
            "BITS(r) >> 31",
            "(float)(BITS(r) + 1)",
            "BITS(r) == 0",
            "a[32 * (BITS(r) >> 31)]",
            "1.f / fminf(r, 0.f)",
            "1. / (double)r",
            "(float)half(r)",
            "(long long)r",
            "sign_of(r)",
            "copysignf(5.f, __sinf(r) * y)",
            "copysignf(5.f, r / y)",
            "copysignf(5.f, y > 0 ? r : y)",
            "isnan(r)",
            "r != r ? 1.f : 2.f",
            "isfinite(r) ? r : -777.f",
            "r == 0",
            "fabsf(r + y) < INF",
            "fabsf(r) <= 3.402823466e38f",
            "(BITS(r) & 0x7f800000) == 0x7f800000",
            "__fsub_rn(r, r) == 0",
            "fmaxf(r, -1.f)",
            "fminf(r + y, 1e30f)",
            "__saturatef(r + y)",
            "fmaxf(r + 1, 0)",
            "r >= 0 ? 1.f : 2.f",
            "__all_sync(~0u, BITS(r) == 0)",
            "__popc(__ballot_sync(~0u, r != r))",
        )
    ),
    *(f"{way} o[i] = copysignf(5.f, r)" for way in (SHARED, LOCAL, SHUFFLED, LOOPED)),
    "if (r == r) o[i] = 3",
    "((char*)o)[4 * i + 2] = BITS(r); ((char*)o)[4 * i + 3] = 0x40",
    "((short*)o)[2 * i] = BITS(r)",
    "o[i + 32] = r; __syncthreads(); o[i] = copysignf(5.f, o[32 + (i ^ 1)])",
    "atomicAdd(o + 32, r); __syncthreads(); o[i] = isnan(atomicAdd(o + 32, 1.f))",
    "atomicMax((int*)o + i, BITS(r) >> 8)",
)
BLIND = (
    *(
        f"o[i] = {result}"
        for result in (
            "r",
            "-r * y + 3",
            "fabsf(r) - y",
            "y > 0 ? r : y",
            "(r + y) / n",
            "(r - y) / a[i + 33]",
            "(r + 1) / y",
            "(r + 1) / 3",
            "r / (r + 1)",
            "y / (1 + r)",
            "__sinf(r) + __cosf(r)",
            "square(r)",
            "r + copysignf(5.f, y)",
        )
    ),
    *(f"{way} o[i] = r + 1" for way in (SHARED, LOCAL, SHUFFLED, LOOPED)),
    "((short*)o)[i] = half(r + y)",
    "atomicAdd(o + i, r + y)",
    "o[i] = o[i] * y + r",
)
ARCHS = ("sm_75", "sm_86", "sm_90", "sm_120")


def with_and_without_the_product(body):
    """The kernel, the same with a plain zero for `r`, and whether the passes and proof agree."""
    number = (TELLING + BLIND).index(body)
    flags = ("--use_fast_math",) * (number % 3 == 0)
    cubin = compile_cubin(KERNEL.replace("BODY", body), ARCHS[number % 4], *flags)
    (old,) = load_module(cubin).functions
    code = list((flow := flow_of(old)).code)
    index = next(
        index
        for index, op in enumerate(code)
        if op.operation == "FMUL" and RZ in (op.operands["a"], op.operands["b"])
    )
    product = code[index]
    move = parse_instruction(f"IMAD.U32 R{product.register('d').number}, RZ, RZ, RZ", old.target)
    code[index] = move.with_operands(guard=product.operands["guard"]).with_control(
        replace(product.control, reuse=0)
    )
    new = replace(old, code=encode(code))
    may_fold = bool(FloatModes(flow, FloatMode.FAST_MATH).at(product))
    return cubin, cubin.replace(old.code, new.code), may_fold, is_proven(old, new)


def is_proven(old, new, mode=FloatMode.FAST_MATH):
    return prove((old, flow_of(old)), (new, flow_of(new)), mode).answer == EQUAL


def differ(cubins, dtype=np.float32):
    """Whether they give other numbers for a negative or an infinite factor."""
    for value in (-1, np.inf):
        a = np.repeat(np.float32([value, 2, 2]), 32)
        launch = sassopt.Launch("k", 1, 32, {"o": np.zeros(64, dtype), "a": a, "n": 3})
        runs = (sassopt.run(cubin, launch).buffers for cubin in cubins)
        if first_difference(*runs, Leeway.SPECIALS):
            return True
    return False


@pytest.mark.parametrize("body", TELLING)
def test_a_zero_product_stays_where_its_sign_or_its_nan_would_tell(body):
    *cubins, may_fold, proven = with_and_without_the_product(body)
    assert (differ(cubins), may_fold, proven) == (True, False, False)


@pytest.mark.parametrize("body", BLIND)
def test_a_zero_product_may_go_where_nothing_would_tell(body):
    *cubins, may_fold, proven = with_and_without_the_product(body)
    dtype = np.float16 if "half" in body else np.float32
    assert (differ(cubins, dtype), may_fold, proven) == (False, True, True)


def test_a_saturated_sum_keeps_its_own_zero_product():
    old = function_of("MUFU.RCP R12, R9; FFMA.SAT R8, R12, RZ, R10")
    assert not patched(old, "algebra", FloatMode.FAST_MATH).patched
    assert not is_proven(old, function_of("FFMA.SAT R8, RZ, RZ, R10"))


STEPS = (
    *("FADD {0}, {1}, {2}", "FMUL {0}, {1}, -{2}", "FFMA {0}, {1}, {2}, {0}", "MOV {0}, {1}") * 2,
    "FSEL {0}, {1}, {2}, P1",
    "FSETP.GTU.AND P1, PT, {1}, {2}, PT",
    "FMNMX {0}, {1}, {2}, PT",
    "FMNMX {0}, {1}, RZ, !PT",
    "FSETP.GE.AND P1, PT, {1}, RZ, PT; FSEL {0}, {1}, RZ, P1",
    "FADD {0}, {1}, 1",
    "FADD.SAT {0}, {1}, {2}",
    "MUFU.RCP {0}, {1}",
    "LOP3.LUT {0}, {1}, 0x40000000, RZ, 0xfc, !PT",
    "STG.E.SYS [R4+0x20], {1}",
    "LDG.E.SYS {0}, [R4+0x20]",
)
GUARDS = ("", "", "@P0 ", "@!P0 ", "@P1 ", "@!P1 ")


def random_code(rng):
    """A loop and a branch, with a place for one more step."""
    registers = [f"R{number}" for number in range(8, 14)]
    steps = [
        rng.choice(GUARDS) + rng.choice(STEPS).format(*rng.choices(registers, k=3))
        for _ in range(6)
    ]
    steps.insert(rng.randrange(6), rng.choice(GUARDS) + "{}")
    steps[1:1] = [".again: IADD3 R6, R6, -0x1, RZ"]
    steps[3:5] = ["@P0 BRA .over", *steps[3:5], ".over: NOP"]
    steps[-1:-1] = ["ISETP.NE.AND P2, PT, R6, RZ, PT; @P2 BRA .again"]
    return ";".join(["MOV R6, 0x2; MOV R12, R9; MOV R13, R10", *steps]), rng.sample(registers, 2)


def test_whatever_the_passes_or_the_proof_allow_changes_no_number():
    rng, counts = random.Random(0), Counter()
    values = np.float32([0, -0.0, 1, -2, 0.5, np.inf, -np.inf, np.nan])
    words = np.random.default_rng(0).choice(values, (256, 16))
    for _ in range(80):
        code, (d, a) = random_code(rng)
        old, new = (function_of(code.format(s)) for s in (f"FMUL {d}, {a}, RZ", f"MOV {d}, RZ"))
        flow = flow_of(old)
        (product,) = (op for op in flow.code if op.operation == "FMUL" and op.operands["b"] == RZ)
        may_fold = bool(FloatModes(flow, FloatMode.FAST_MATH).at(product))
        assert is_proven(old, new) or not may_fold, code
        if "SAT" in code or "RZ, !PT" in code or "FSETP.GE" in code:  # a clamp may hide the NaN
            reference = function_of(code.format(f"LOP3.LUT {d}, {a}, 0x80000000, RZ, 0xc0, !PT"))
        else:
            reference = old
        outputs = ({"out": output_of(function, words)} for function in (reference, new))
        difference = first_difference(*outputs, Leeway.SPECIALS)
        assert not (difference and is_proven(old, new)), code
        counts.update(folds=may_fold, differs=bool(difference))
    assert min(counts.values()) >= 5


SPARSE = """
extern "C" __global__ void k(float* o, const float* w, const float* a) {
    int i = threadIdx.x;
    float s = 0;
    for (int j = 0; j < 8; j++) { float v = a[(i + j * 33) & 255]; s = s * 0.5f + v * v * v + v; }
    float r = w[i] * s;
    o[i] = RESULT;
}"""


def sparse_status(result):
    args = [np.zeros(256, np.float32), np.zeros(256, np.float32), np.ones(256, np.float32)]
    cubin = compile_cubin(SPARSE.replace("RESULT", result), "sm_86")
    launch = sassopt.Launch("k", 1, 256, args)
    (report,) = sassopt.patch(cubin, launch, fast_math=True, passes=["azp"]).functions
    return report.status, report.reason


def test_a_fast_path_is_made_where_nothing_would_tell():
    assert sparse_status("r + 1")[0] == "patched"


def test_a_sum_that_is_divided_at_the_end_still_gains():
    workload = Workload("bone_skinning", "sm_90")
    new = workload.patched(["azp"], timed=False)
    assert workload.run(new).cycles < workload.run(workload.function).cycles


@pytest.mark.parametrize("result", ["copysignf(5.f, r)", "isfinite(r) ? r : -777.f", "1 / r"])
def test_no_fast_path_is_made_where_it_would_tell_and_the_proof_would_drop_it(result, monkeypatch):
    monkeypatch.setattr(Version, "beats", lambda *_: True)  # Only a winner comes to the proof.
    status, reason = sparse_status(result)
    assert (status, "not proven" in reason) == ("unchanged", False)
    monkeypatch.setattr(FloatModes, "at", lambda self, op: self.mode)
    status, reason = sparse_status(result)
    assert (status, "not proven" in reason) == ("unchanged", True)


CLAMPS = (
    "fmaxf(r + 0.25f, 0)",
    "r < 0 ? 0 : r",
    "r >= 0 ? r : 0",
    "r > 0 ? r : 0.01f * r",
    "r < 0 ? 0 : r > 6 ? 6 : r",
    "fminf(fmaxf(r, -1), 1)",
    "fminf(r * 255, 255)",
    "__saturatef(r)",
    "__saturatef(w[i] * s + a[i])",
    "__saturatef(__fdividef(r, 1 + r))",
)
TESTS_FOR_SPECIALS = (
    "fmaxf(r, -1)",
    "fminf(r, 65504)",
    "fmaxf(r, a[i])",
    "r >= 0 ? r : -1",
    "r >= 0 ? a[i] : 0",
    "r > -100 && r < 100 ? r : 0",
    "fabsf(r) < 100 ? r : 100",
    "fminf(r, 1) == 1",
    "fmaxf(r, 0) - fminf(r, 1)",
    "__saturatef(__fsub_rn(r, r) + 1)",
    "__saturatef(r * 0 + 1)",
    "__saturatef(fabsf(r) + a[i])",
    "__saturatef(r * r + 1)",
    "fminf(r * 1e-38f, 1)",
    "fmaxf(__cosf(r) + 2, 0)",
    "copysignf(5, r < 0 ? 0 : r)",
    "1 / fminf(r, 1)",
    "a[i] / (r > 0 ? r : 0.01f * r)",
)


@pytest.mark.parametrize("result", CLAMPS)
def test_a_clamped_or_tone_mapped_product_still_gains_and_keeps_its_numbers(result):
    chased = SPARSE.replace("j * 33", "__float_as_int(u)").replace("s = 0;", "s = 0, u = 0;")
    source = chased.replace("float v =", "float v = u =").replace("RESULT", result)
    cubin = compile_cubin(source, ARCHS[CLAMPS.index(result) % 3], "-ftz=true")
    out, w = np.zeros((2, 64), np.float32)
    launch = sassopt.Launch("k", 1, 64, [out.copy(), w, np.ones(256, np.float32)])
    patched = sassopt.patch(cubin, launch, fast_math=True, passes=["azp"])
    assert patched.functions[0].status == "patched"
    w[32:], negative = 0.01, -np.random.default_rng(0).random(256, np.float32)
    launch = sassopt.Launch("k", 1, 64, [out, w, negative])
    old, new = (sassopt.run(one, launch).buffers["arg0"] for one in (cubin, patched.binary))
    assert old.tolist() == new.tolist()


@pytest.mark.parametrize("result", TESTS_FOR_SPECIALS)
def test_a_clamp_that_may_reveal_a_nan_or_a_sign_keeps_the_product(result):
    source = SPARSE.replace("w[i] * s", "__fmul_rn(w[i], s)").replace("RESULT", result)
    (function,) = load_module(compile_cubin(source, "sm_86")).functions
    flow = flow_of(function)
    product = next(op for op in flow.code if op.operation == "FMUL")
    assert not FloatModes(flow, FloatMode.FAST_MATH).at(product)
    graph = InlinedGraph(read_code(function, flow), Budget(10**6))
    assert product.origin in exactness_of(graph, is_first=True).needed


def chain(operation, j, k):
    """Two steps, and the same in one."""
    total = (np.multiply if operation == "FMUL" else np.add)(np.float32(j), np.float32(k))
    two = f"{operation} R12, R8, {j!r}; {operation} R8, R12, {k!r}"
    return function_of(two), function_of(f"{operation} R8, R8, {float(total)!r}")


@pytest.mark.parametrize("steps", [("FMUL", 0.01, 100.5), ("FMUL", 4, 8), ("FADD", 3, -1)])
def test_only_reassociate_merges_two_roundings(steps):
    old, new = chain(*steps)
    for mode in FloatMode:
        merges = mode is FloatMode.REASSOCIATE
        assert bool(patched(old, "algebra", mode).patched) == is_proven(old, new, mode) == merges


@pytest.mark.parametrize(
    "steps",
    [
        ("FMUL", 2.0**112, 2.0**-110),  # overflows, in a conversion to half precision
        ("FMUL", 2.0**-126, 2.0**120),  # rounds to a denormal
        ("FMUL", 2.0**24, 0.75),  # lifts a denormal
        ("FADD", 1.5 * 2**23, -(2.0**23)),  # rounds to an integer, with a bias
        ("FADD", 2.0**23, -(2.0**23) - 127),
        ("FADD", 49152.0, -32768.0),  # rounds to 8 bits of fraction
        ("FADD", 192.0, -191.0),
        ("FADD", -0.693359375, 2.12194440e-4),  # Cody and Waite's two parts of ln 2
    ],
)
def test_constants_that_round_or_overflow_are_never_merged(steps):
    old, new = chain(*steps)
    assert not patched(old, "algebra", ~FloatMode.EXACT).patched
    assert not is_proven(old, new, ~FloatMode.EXACT)

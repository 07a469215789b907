"""What AZP may move and drop, on listings whose every rate is stated."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import sassopt
from sassopt.backend.lower import lower
from sassopt.checks.equivalence import EQUAL, Verdict, prove
from sassopt.checks.equivalence.verdict import NOT_PROVEN
from sassopt.driver.judge import Judge
from sassopt.driver.program import flow_of
from sassopt.errors import Unsupported
from sassopt.inputs.config import Thresholds
from sassopt.ir.flow import Flow
from sassopt.ir.lift import lift
from sassopt.ir.verifier import verify
from sassopt.isa.control import Control
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.targets import target_named
from sassopt.passes.azp.candidates import find_candidates
from sassopt.passes.azp.chains import chains_of
from sassopt.passes.azp.checks import Checker
from sassopt.passes.azp.exits import hoist_exits
from sassopt.passes.azp.plans import make_plans, survey
from sassopt.passes.azp.version import version
from sassopt.passes.statistics import Statistics
from sassopt.passes.tolerance import FloatModes
from tests.support import flow_from, launch_of, texts, toy_function
from tools.nvidia import compile_cubin
from tools.random_programs import check_program

HEAVY = "\n".join(f"MUFU.{function} R8, R8" for function in ("RCP", "EX2", "LG2", "RSQ"))


def plans_for(body, arch="toy128"):
    """The line marked `// zero` writes a value that is nearly always zero, or false."""
    lines = [line for line in body.strip().splitlines() if line.strip() and not line.endswith(":")]
    code = [replace(op, origin=16 * index) for index, op in enumerate(flow_from(body, arch).code)]
    marked = next(index for index, line in enumerate(lines) if "// zero" in line)
    rates = {(16 * marked, str(access.location)): 0.95 for access in code[marked].writes}
    addresses = {op.origin for op in code}
    statistics = Statistics(dict.fromkeys(addresses, 1), rates)
    modes = FloatModes(Flow(code), FloatMode.EXACT)
    for chain in chains_of(lift(Flow(code), target_named(arch)), statistics):
        checker = Checker(chain, Thresholds(), modes)
        yield from make_plans(checker, survey(checker, find_candidates(chain, code, 0.5)), 0)


def first_plan(body, arch="toy128"):
    return next(plans_for(body, arch), None)


def specialized(body, arch="toy128"):
    if not (plan := first_plan(body, arch)):
        return None
    body = plan.chain.body
    version(plan, FloatModes(Flow(body.code), FloatMode.EXACT))
    verify(body)
    return texts(lower(body, 32).code)


def position(lines, start):
    return next(index for index, line in enumerate(lines) if line.startswith(start))


@pytest.mark.parametrize(("order", "rises"), [("CONSTANT.SYS", True), ("SYS", False)])
def test_only_a_constant_load_rises_above_a_store(order, rises):
    lines = specialized(f"""
        {HEAVY}
        STG.E.SYS [R4], R6
        LDG.E.{order} R9, [R2]  // zero
        IMAD R9, R9, R8, RZ
        STG.E.SYS [R4+0x4], R9
        EXIT""")
    assert (position(lines, "LDG") < position(lines, "STG")) == rises
    assert position(lines, "VOTE") < position(lines, "MUFU")


@pytest.mark.parametrize(
    ("arch", "mask"), [("sm_80", "__match_any_sync(~0u, i / 8)"), ("sm_90", "~0u")]
)
def test_loads_that_ptxas_starts_before_a_shuffle_are_skipped(arch, mask):
    source = """extern "C" __global__ void k(int* y, const int* w, const int* x) {
        __shared__ int cells[128];
        int i = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
        cells[threadIdx.x ^ 1] = i ^ 1;
        __syncthreads();
        int own = __shfl_sync(MASK, cells[threadIdx.x], threadIdx.x);
        for (int j = 0; j < 16; j++) sum += x[i + j * 2048] * own;
        y[i] = w[i] * sum; }""".replace("MASK", mask)
    rng = np.random.default_rng(0)
    w, x = np.repeat(rng.random(64) < 0.1, 32).astype("i4"), rng.integers(0, 9, (16, 2048), "i4")
    launch = sassopt.Launch("k", 16, 128, {"y": 0 * w, "w": w, "x": x})
    result = sassopt.patch(cubin := compile_cubin(source, arch), launch, passes=["azp"])
    before, after = (sassopt.run(code, launch) for code in (cubin, result.binary))
    assert (after.buffers["y"] == w * x.sum(axis=0) * np.arange(2048)).all()
    assert after.cycles < 0.6 * before.cycles


def test_a_dying_load_does_not_sink_below_a_store_that_the_check_needs():
    lines = specialized(f"""
        LDG.E.SYS R8, [R4]
        STG.E.SYS [R4], R6
        LDG.E.SYS R9, [R2]  // zero
        {HEAVY}
        IMAD R9, R9, R8, RZ
        STG.E.SYS [R4+0x4], R9
        EXIT""")
    assert position(lines, "LDG.E.SYS R8") < position(lines, "STG") < position(lines, "VOTE")


@pytest.mark.parametrize("barrier", ["@P0 EXIT", "VOTE.ANY P1, P0", "BSYNC B0"])
def test_nothing_crosses_a_side_effect(barrier):
    body = (
        f"{HEAVY}\n{{}}\nLDG.E.SYS R9, [R2] // zero\nIMAD R9, R9, R8, RZ\nSTG.E.SYS [R4], R9\nEXIT"
    )
    assert specialized(body.format(barrier)) is None
    assert specialized(body.format("MOV R20, RZ")) is not None


def test_uniform_writes_and_code_that_was_dead_already_run_on_both_paths():
    lines = specialized(
        f"""
        ULDC UR4, c[0x0][0x160]
        FMUL R8, R8, UR4
        {HEAVY}
        @!PT LDS RZ, [RZ]
        LDS R9, [R2]  // zero
        IMAD R9, R9, R8, RZ
        STS [R2], R9
        EXIT""",
        "sm_90",
    )
    vote = position(lines, "VOTE")
    assert (
        max(position(lines, "ULDC"), position(lines, "@!PT LDS")) < vote < position(lines, "FMUL")
    )


def test_a_vector_is_tested_in_all_of_its_words():
    lines = specialized(f"""
        {HEAVY}
        LDG.E.128.SYS R12, [R2]  // zero
        IMAD R12, R12, R8, R13
        IMAD R13, R14, R8, R15
        STG.E.64.SYS [R4], R12
        EXIT""")
    assert lines[1:4] == [
        "LOP3.LUT P0, RZ, R12, R13, R14, 0xfe, !PT",
        "LOP3.LUT P0, RZ, R15, RZ, RZ, 0xfe, P0",
        "VOTE.ALL P0, !P0",
    ]


PRODUCT = "LDG.E.SYS R9, [R2] // zero\nIMAD R9, R9, R8, RZ\nSTG.E.SYS [R4], R9\nEXIT"


def opcodes(lines):
    return [line.split()[line.startswith("@")].split(".")[0] for line in lines]


@pytest.mark.parametrize(
    ("inside", "dies"),
    [
        ("MOV R8, R8", True),
        ("STG.E.SYS [R4+0x4], R8", False),
        ("VOTE.ANY P1, P0", False),
    ],
)
def test_a_diamond_sinks_below_the_check_and_dies_unless_it_has_an_effect(inside, dies):
    lines = specialized(f"""
        BSSY B0, .join
        ISETP.LT.AND P0, PT, R8, R6, PT
        @P0 BRA .sync
        {HEAVY}
        {inside}
        .sync: BSYNC B0
        .join: {PRODUCT}""")
    assert bool(lines) == dies
    if dies:
        assert opcodes(lines)[:7] == ["LDG", "ISETP", "VOTE", "BRA", "ISETP", "BSSY", "BRA"]
        assert opcodes(lines).count("BSSY") == 1


@pytest.mark.parametrize(
    ("step", "test", "fast_path"),
    [
        ("MOV R11, R11", "R6", []),
        ("IADD3 R10, R10, R6, RZ", "R6", ["BRA", "IADD3", "IADD3", "ISETP", "BRA"]),
        ("LDS R11, [R6]", "R11", ["BRA", "LDS", "IADD3", "ISETP", "BRA"]),  # It may be a wait.
    ],
)
def test_a_loop_is_versioned_whole_on_an_invariant_and_goes_if_it_is_idle(step, test, fast_path):
    lines = specialized(
        f"""
        LDG.E.SYS R9, [R2]  // zero
        .loop: LDG.E.SYS R8, [R2+0x4]
        {HEAVY}
        IMAD R10, R9, R8, R10
        {step}
        IADD3 R6, R6, -0x1, RZ
        ISETP.NE.AND P0, PT, {test}, RZ, PT
        @P0 BRA .loop
        STG.E.SYS [R4], R10
        EXIT""",
        "sm_75",
    )
    names = [name for name in opcodes(lines) if name != "NOP"]
    assert names[:4] == ["LDG", "ISETP", "VOTE", "BRA"]
    assert names[names.index("BRA", 4) + 1 : names.index("STG")] == fast_path


@pytest.mark.parametrize(
    ("other", "dies"), [("0x0], RZ", True), ("0x4], RZ", False), ("0x0], R6", False)]
)
def test_a_condition_dies_if_both_of_its_sides_store_the_same_zeros(other, dies):
    lines = specialized(f"""
        LDG.E.SYS R9, [R2]  // zero
        {HEAVY}
        FSETP.GT.AND P0, PT, R8, RZ, PT
        BSSY B0, .join
        @P0 STG.E.SYS [R4+{other}
        @P0 BRA .sync
        IMAD R9, R9, R8, RZ
        STG.E.SYS [R4], R9
        .sync: BSYNC B0
        .join: EXIT""")
    assert (lines is not None and position(lines, "VOTE") < position(lines, "MUFU")) == dies


def test_a_sum_that_starts_at_zero_stays_zero_through_a_branch():
    lines = specialized(f"""
        LDG.E.SYS R9, [R2]  // zero
        MOV R10, RZ
        @P1 BRA .over
        IMAD R10, R9, R6, R10
        .over: {HEAVY}
        IMAD R10, R10, R8, RZ
        STG.E.SYS [R4], R10
        EXIT""")
    assert position(lines, "VOTE") < position(lines, "MUFU")


def test_a_predicate_that_feeds_a_select_is_voted_on_as_it_is():
    lines = specialized(f"""
        {HEAVY}
        ISETP.LT.AND P1, PT, R6, R7, PT  // zero
        SEL R9, R8, R6, P1
        STG.E.SYS [R4], R9
        EXIT""")
    assert lines[:2] == ["ISETP.LT.AND P1, PT, R6, R7, PT", "VOTE.ALL P0, !P1"]


@pytest.mark.parametrize(
    ("between", "offset", "is_silent"),
    [("MOV R6, R6", 0, True), ("MOV R6, R6", 4, False), ("STG.E.SYS [R2], R6", 0, False)],
)
def test_a_store_of_what_was_loaded_leaves_the_fast_path(between, offset, is_silent):
    plan = first_plan(f"""
        LDG.E.SYS R9, [R2]  // zero
        LDG.E.SYS R10, [R4]
        {between}
        {HEAVY}
        IMAD R10, R9, R8, R10
        STG.E.SYS [R4+{offset}], R10
        EXIT""")
    assert any(op.stores for op in plan.checks[0].skipped) == is_silent


def test_when_a_plan_is_not_proven_one_that_keeps_the_silent_store_follows(cli, monkeypatch):
    def doubting(old, new, *rest):
        lines = texts(new[1].code)
        skips = new[1].targets[position(lines, "@P0 BRA")] > position(lines, "STG")
        return Verdict(NOT_PROVEN, "a doubt") if skips else prove(old, new, *rest)

    monkeypatch.setattr("sassopt.driver.judge.prove", doubting)
    loads = "LDG.E.SYS R9, [R2]\nLDG.E.SYS R10, [R4]"
    Path("a.sass").write_text(
        f".function f\n{loads}\n{HEAVY}\nIMAD R10, R9, R8, R10\nSTG.E.SYS [R4], R10\nEXIT"
    )
    Path("a.cfg").write_text("f\n-zero 0:0.95")
    cli("asm", "a.sass", "-o", "a.bin")
    report = cli("patch", "a.bin", "--config", "a.cfg", "--passes", "azp").out
    assert "the fast path skips 5 instructions\n" in report


@pytest.mark.parametrize(("guard", "is_checked"), [("", True), ("@P0", False)])
def test_a_value_that_only_some_lanes_define_is_no_candidate(guard, is_checked):
    plan = first_plan(f"""
        MOV R9, RZ
        @P0 LDG.E.SYS R9, [R2]  // zero
        {HEAVY}
        {guard} IMAD R10, R9, R8, R10
        STG.E.SYS [R4], R10
        EXIT""")
    assert bool(plan) == is_checked


@pytest.mark.parametrize(
    ("between", "rises"),
    [("MOV R6, R6", True), ("STS [R6], R6", False), ("ISETP.EQ.AND P0, PT, R8, RZ, PT", False)],
)
def test_a_guarded_exit_rises_above_work_that_has_no_effect(between, rises):
    work = "\n".join(["LDS R8, [R6]", *[HEAVY] * 4, between])
    flow = flow_from(f"{work}\n@P0 EXIT\nSTG.E.SYS [R4], R8\nEXIT", "sm_75")
    hoist_exits(body := lift(flow, target_named("sm_75")))
    assert body.ops[0].is_branch == rises


def test_plans_keep_none_one_three_or_all_of_the_dying_loads_ahead_of_the_vote():
    sums = "\n".join(f"LDG.E.SYS R{n}, [R4+{4 * n}]\nFADD R8, R8, R{n}" for n in range(10, 15))
    plans = plans_for(f"{sums}\n{HEAVY}\n{PRODUCT}")
    assert {5 - plan.checks[0].dead_loads for plan in plans} == {0, 1, 3, 5}


def test_a_zero_line_that_leads_to_nothing_is_answered(cli):
    Path("a.cfg").write_text("shade\n-zero 2b0:0.1\n-zero 0")
    report = cli("patch", "samples/kernel.bin", "--config", "a.cfg", "--passes", "azp").out
    assert "0x02b0: -zero gives 10% of warps, but that is under the threshold of 32%" in report
    assert "0x0000: -zero gives 80% of warps, but a check would add no gain" in report


def test_profile_files_add_up(cli):
    cli("profile", "samples/kernel.bin", "--launch", "samples/launch.toml", "-o", "sparse.json")
    document = json.loads(Path("sparse.json").read_text())
    document["functions"][0]["zeros"] = []
    Path("dense.json").write_text(json.dumps(document))
    profiles = "--profile", "sparse.json", "--profile", "dense.json"
    report = cli("patch", "samples/kernel.bin", *profiles, "--fast-math", "--passes", "azp").out
    assert "R28 is zero in 32% of warps" in report  # 64% in the first


def test_with_every_predicate_live_the_old_code_stays(cli):
    uses = "\n".join(f"@P{n} STG.E.SYS [R4], R9" for n in range(7))
    Path("a.sass").write_text(
        f".function f\nLDG.E.SYS R9, [R2]\n{HEAVY}\nIMAD R9, R9, R8, RZ\nNOP\n{uses}\nEXIT"
    )
    Path("a.cfg").write_text("f\n-zero 0:0.95")
    cli("asm", "a.sass", "-o", "a.bin")
    assert "not enough P registers" in cli("patch", "a.bin", "--config", "a.cfg").out
    assert Path("a.opt.bin").read_bytes() == Path("a.bin").read_bytes()


def test_the_judge_refuses_wrong_values_hazards_and_faults(monkeypatch):
    monkeypatch.setattr("sassopt.driver.judge.prove", lambda *_: Verdict(EQUAL))
    body = "MOV R2, c[0x0][0x160]\nMOV R3, c[0x0][0x164]\n{}MOV R0, {}\nSTG.E.SYS [R2+{}], R0\nEXIT"
    function = toy_function(body.format("", 1, 0), buffers=1)
    judge = Judge(
        function, flow_of(function), [launch_of(np.zeros(1, np.int32))], float_mode=FloatMode.EXACT
    )
    code = list(flow_of(function).code)
    assert judge.checked(judge.draft(code, {})).cycles == judge.original.cycles
    for wrong, reason in (
        (flow_from(body.format("", 2, 0)).code, r"p0\[0\] is 2, not 1"),
        (flow_from(body.format("", 1, 4)).code, "out of bounds"),
        ([*code[:2], code[2].with_control(Control()), *code[3:]], "RaW hazard"),
    ):
        with pytest.raises(Unsupported, match=reason):
            judge.checked(judge.draft(wrong, {}))


def test_plans_for_random_programs_compute_the_same():
    counts = sum(map(check_program, range(4)), Counter())
    assert counts["plans"] > 8 * counts["plans not proven"]
    assert counts["regions trimmed"] > 10


def test_the_random_programs_would_notice_a_load_that_crosses_a_store():
    with (
        mock.patch("sassopt.ir.dependences.memory_order", return_value=()),
        mock.patch("sassopt.driver.judge.prove", return_value=Verdict(EQUAL)),
        pytest.raises(Unsupported, match="differs"),
    ):
        for seed in range(13, 43):
            check_program(seed)

"""The proof, on pairs of listings, and against the emulator on mutants."""

import random
import re
import tomllib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks import disguises, mutations, workloads
from sassopt.binary.load import load_module
from sassopt.binary.model import Function
from sassopt.checks.equivalence import DIFFERENT, EQUAL, NOT_PROVEN, proof, prove
from sassopt.commands.counterexample import find_difference
from sassopt.driver.program import flow_of
from sassopt.ir.flow import Flow
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.targets import target_named
from sassopt.listing.words import parsed
from tests.support import ROOT, flow_from, toy_function
from tools.hosts import pack_fatbin
from tools.nvidia import compile_cubin
from tools.snippets import listing_from

CASES = tomllib.loads((ROOT / "tests/checks/equivalence_cases.toml").read_text())
START = """
S2R R0, SR_TID.X; MOV R7, 0x40
IMAD.WIDE R2, R0, R7, c[0x0][0x160]; IMAD.WIDE R4, R0, R7, c[0x0][0x168]; LDG.E.128.SYS R8, [R2]
ISETP.LT.AND P0, PT, R10, R11, PT; ISETP.LT.AND P1, PT, R9, R11, PT
"""
END = "\nSTG.E.128.SYS [R4], R8; EXIT"


def function_of(code):
    return listed_function(START + code + END)


def listed_function(code, switches=()):
    """`{.label}` is a label's address."""
    lines = [line.strip() for line in re.split("[;\n]", code) if line.strip()]
    addresses = {line.partition(":")[0]: hex(16 * index) for index, line in enumerate(lines)}
    text = re.sub(r"\{(\.\w+)\}", lambda found: addresses[found[1]], "\n".join(lines))
    target = target_named("sm_75")
    code = parsed(listing_from(f".function f\n{text}")[0], target)
    return Function("f", target, b"", 32, ()), Flow(code, dict(switches))


def side(code, mark):
    kept = (line for line in code.splitlines() if line[0] not in "+-" or line[0] == mark)
    return "\n".join(line.removeprefix(mark) for line in kept)


@pytest.mark.parametrize("name", CASES)
def test_a_right_change_is_proven_and_its_wrong_twins_are_not(name):
    case = CASES[name]
    first, second = function_of(side(case["code"], "-")), side(case["code"], "+")
    float_mode = FloatMode.of(case.get("fast_math"), case.get("reassociate"))
    assert prove(first, function_of(second), float_mode) == (EQUAL, "")
    assert not float_mode or prove(first, function_of(second), FloatMode.EXACT).answer != EQUAL
    for old, new in case["breaks"]:
        assert old in second
        assert (
            prove(first, function_of(second.replace(old, new)), ~FloatMode.EXACT).answer != EQUAL
        ), new


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("an_integer_atomic_adds_zero", "XOR", "MIN"),
        ("a_loop_of_float_atomics_adds_zero", "YIELD", "STS [R7], R6"),
        ("a_loop_of_float_atomics_adds_zero", "IADD3 R6, R6, -0x1, RZ", "LDS R6, [R7]"),
        (
            "a_loop_of_float_atomics_adds_zero",
            ".end: NOP",
            ".end: BAR.SYNC 0x0; LDG.E.SYS R9, [R2]; POPC R9, R9",
        ),
        ("a_loop_of_float_atomics_adds_zero", ".end: NOP", ".end: MOV R9, R6"),
        (
            "state_that_only_a_slow_path_reads",
            "MOV R6, 0x3",
            "MOV R6, 0x3; @P0 BRA .on; NOP; .on: NOP",
        ),
        ("both_sides_store_zeros", "@!P0 STG.E.SYS [R4+0x24]", "@!P1 STG.E.SYS [R4+0x24]"),
        ("a_zero_divided", ".end: NOP", ".end: POPC R11, R11"),
        ("halves_and_their_conversions", ".end: NOP", ".end: FADD R11, R11, R10"),
        ("a_double_is_zero_in_both_words", ".end: NOP", ".end: FADD R11, R11, R11"),
        ("a_fragment_is_zero_in_the_whole_warp", ".end: NOP", ".end: MUFU.RCP R8, R8"),
        ("a_zero_is_stored_over_a_zero", "FMUL", "STG.E.SYS [R4+0x10], R9; FMUL"),
    ],
)
def test_a_fast_path_is_not_proven_where_the_program_itself_would_tell(name, old, new):
    code = CASES[name]["code"]
    assert old in code
    pair = (function_of(side(code.replace(old, new), mark)) for mark in "-+")
    assert prove(*pair, FloatMode.FAST_MATH).answer == NOT_PROVEN


def test_a_difference_names_the_first_store_in_both():
    stores = "STG.E.SYS [R4+0x20], R8; IADD3 R9, R9, {}, RZ; STG.E.SYS [R4+0x24], R9"
    verdict = prove(
        function_of(stores.format(1)), function_of("NOP;" + stores.format(2)), FloatMode.EXACT
    )
    assert verdict.answer == NOT_PROVEN
    assert re.findall("0x....", verdict.reason) == ["0x00a0", "0x0090"]


@pytest.mark.parametrize(
    ("code", "differs"),
    [
        ("@!P0 STG.E.SYS [R4+0x20], R9; @P0 STG.E.SYS [R4+0x20], R8", False),
        ("STG.E.SYS [R4+0x20], R9; @P0 STG.E.SYS [R4+0x20], R8", False),
        ("@P0 STG.E.SYS [R4+0x20], R8", True),
        ("@P1 STG.E.SYS [R4+0x20], R8; @!P1 STG.E.SYS [R4+0x20], R9", True),
    ],
)
def test_only_code_that_runs_differently_is_called_different(code, differs):
    codes = "@P0 STG.E.SYS [R4+0x20], R8; @!P0 STG.E.SYS [R4+0x20], R9", code
    assert prove(*map(function_of, codes), FloatMode.EXACT).answer == NOT_PROVEN
    old, new = (toy_function((START + code + END).replace(";", "\n")) for code in codes)
    assert bool(find_difference(old, new, FloatMode.EXACT)) == differs


@pytest.mark.parametrize("moved", ["", "NOP\n"])
def test_a_wait_that_orders_memory_must_stay(moved):
    def acquire(wait, before=""):
        load = "[B------:R-:W0:Y:S02] LDG.E.STRONG.GPU R12, [R2+0x10]"
        text = f"{before}{load}\n[B{wait}-----:R-:W-:Y:S02] CCTL.IVALL\nEXIT"
        return function_of("NOP")[0], flow_from(text, "sm_75")

    assert prove(acquire("-"), acquire("0", moved), FloatMode.EXACT).answer == EQUAL
    assert "no longer waits" in prove(acquire("0"), acquire("-", moved), FloatMode.EXACT).reason


def test_the_declarations_must_fit():
    function, flow = function_of("NOP")
    for change, reason in (({"shared_bytes": 4}, "shared bytes"), ({"registers": 12}, "registers")):
        assert (
            reason
            in prove((function, flow), (replace(function, **change), flow), FloatMode.EXACT).reason
        )


def test_many_checks_and_long_chains_need_no_more_than_linear_work():
    work = "LDG.E.SYS R12, [R2+{0}]; {1} MUFU.RCP R13, R12; IMAD R8, R13, R12, R8; .j{0}: NOP;"
    check = "ISETP.EQ.AND P2, PT, R12, RZ, PT; VOTE.ALL P2, P2; @P2 BRA .j{0};"
    chain = "FADD R9, R9, R10;" * 3000 + "@P0 STG.E.SYS [R4+0x20], R9; MOV R9, RZ"
    plain = "".join(work.format(4 * n, "") for n in range(100))
    checked = "".join(work.format(4 * n, check.format(4 * n)) for n in range(100))
    first = function_of(plain + "SEL R9, R9, RZ, P0;" + chain)
    assert prove(first, function_of(checked + chain), FloatMode.EXACT).answer == EQUAL


def test_the_work_limit_ends_in_not_proven(monkeypatch):
    monkeypatch.setattr(proof, "_BASE_STEPS", 0)
    monkeypatch.setattr(proof, "_STEPS_PER_INSTRUCTION", 1)
    assert "limit" in prove(function_of(""), function_of("NOP"), FloatMode.EXACT).reason


def test_one_meeting_of_paths_has_a_limit_of_its_own(monkeypatch):
    code = "@P0 BRA .end; @P1 BRA .end; IADD3 R8, R8, R9, RZ; .end: MOV R9, RZ;"
    pair = function_of(code), function_of(code + "NOP")
    assert prove(*pair, FloatMode.EXACT).answer == EQUAL
    monkeypatch.setattr("sassopt.checks.equivalence.walk._MEETING_STEPS", 0)
    assert "limit" in prove(*pair, FloatMode.EXACT).reason


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_compiled_code_equals_itself_renamed_and_shuffled(arch):
    (function,) = load_module(workloads.cubin("pair_force", arch)).functions
    flow = flow_of(function)
    other = Flow(disguises.disguised(flow, random.Random(0)))
    assert other.code != flow.code
    assert prove((function, flow), (function, other), FloatMode.EXACT).answer == EQUAL


def test_no_mutant_that_runs_differently_is_called_equal(tmp_path):
    sample = ROOT / "samples/figure4"
    subjects = [
        *map(mutations.random_subject, range(3)),
        *mutations.subjects_of(sample.with_suffix(".bin"), sample.with_suffix(".toml"), tmp_path),
    ]
    counts = sum((mutations.check_mutants(s, 16, n) for n, s in enumerate(subjects)), Counter())
    assert counts["runs differently", EQUAL] == 0
    assert counts["runs differently", DIFFERENT] > 2
    assert counts["runs alike", EQUAL] > 5


def test_verify_proves_what_patch_wrote_from_the_files_alone(cli):
    cli("patch", "samples/kernel.bin", "--config", "configs/hot.cfg", "-o", "new.bin")
    files = Path("samples/kernel.bin"), Path("new.bin")
    assert cli("verify", *files, "--fast-math", "--json").json["verdict"] == EQUAL
    assert cli("verify", *files, "--json", status=1).json["verdict"] == NOT_PROVEN
    launched = cli("verify", *files, "--launch", "samples/launch.toml", "--json").json
    assert (launched["equal"], launched["verdict"]) == (True, "equal on these launches")


SCALE = """__device__ int table[2] = {3, 5};
extern "C" __global__ void __launch_bounds__(64) scale(int *p) { p[0] *= table[p[1]]; }"""


@pytest.mark.parametrize(
    ("old", "new", "reason"), [("5", "6", "__device__"), ("64", "32", "launch bounds")]
)
def test_what_lies_outside_the_code_must_match(cli, old, new, reason):
    Path("a.cubin").write_bytes(compile_cubin(SCALE, "sm_90"))
    Path("b.cubin").write_bytes(compile_cubin(SCALE.replace(old, new), "sm_90"))
    cli("verify", "a.cubin", "a.cubin")
    assert reason in cli("verify", "a.cubin", "b.cubin", status=1).out


def test_a_library_is_judged_by_its_changed_and_added_cubins(cli, monkeypatch):
    monkeypatch.setattr("sassopt.commands.verification._LIBRARY_BYTES", 0)
    old, more = ((arch, compile_cubin(SCALE, arch)) for arch in ("sm_80", "sm_86"))
    changed = "sm_86", compile_cubin(SCALE.replace("*=", "+="), "sm_86")
    for name, images in {"a": [old], "b": [old, more], "c": [old, changed]}.items():
        Path(name).write_bytes(pack_fatbin(images))
    assert cli("verify", "b", "b", "--json").json["changed"] == 0
    assert "scale (sm_86): it is not in a" in cli("verify", "a", "b", status=1).out
    report = cli("verify", "b", "c", "--json", status=1).json
    assert report["changed"] == len(report["findings"]) == 1

"""The hazard check, the latency tables, and the control words that the backend makes from them."""

import random
import re
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks import planted, workloads
from sassopt.backend.controls import with_new_controls
from sassopt.binary.load import load_module
from sassopt.checks.distances import dependences
from sassopt.checks.hazards import flow_hazards, flow_scheduled, function_hazards
from sassopt.driver.program import flow_of
from sassopt.errors import InputError
from sassopt.ir.flow import Paths
from sassopt.isa.codec import decode_word
from sassopt.isa.instruction import Instruction
from sassopt.isa.targets import real_targets, target_named
from sassopt.isa.usage import UsageReader, usage_of
from tests.support import ROOT, flow_from, kernel_cubin
from tools.mine_distances import mine, operands, windows
from tools.probe_forms import random_words

TABLES = ("sm_75", "sm_80", "sm_90", "sm_100a", "sm_107a", "sm_110a", "sm_120a")
CASES = tomllib.loads((ROOT / "tests/checks/hazard_cases.toml").read_text())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_planted_hazard_is_found_and_its_correction_is_clean(case):
    arch, lines = case.get("target", "toy128"), case["listing"].splitlines()

    def hazards(choice):
        text = re.sub(
            r"<(.*)\|(.*)>", choice, "\n".join([*(line[2:] for line in lines), "S5 EXIT"])
        )
        flow = flow_from(re.sub(r"(?<!\S)S(\d+) ", r"[B------:R-:W-:-:S\1] ", text), arch)
        found = flow_hazards(flow, target_named(arch))
        return sorted({(hazard.address // 16, hazard.kind) for hazard in found})

    assert hazards(r"\1") == [([line[0] for line in lines].index("!"), case["kind"])]
    assert hazards(r"\2") == []


@pytest.mark.parametrize("arch", TABLES)
def test_fresh_compiler_output_has_no_finding_and_is_never_tighter_than_the_tables(arch):
    names = ("matrix", "float", "warp", "switch_table", "printf_call", "texture")
    cubins = [
        *(kernel_cubin(name, arch) for name in names),
        kernel_cubin("calls", arch, "-rdc=true"),
    ]
    functions = [function for cubin in cubins for function in load_module(cubin).functions]
    assert [str(h) for function in functions for h in function_hazards(function)] == []
    ((latencies, seen),) = mine(functions).items()
    assert len(seen) > 30
    assert [pair for pair, cell in seen.items() if min(cell.counts) < latencies.figure(pair)] == []


@pytest.mark.parametrize("arch", real_targets())
def test_the_tables_agree_with_the_mined_distances(arch):
    latencies = target_named(arch).latencies
    for pair, (least, times, first, second) in latencies.mined.items():
        figure = latencies.figure(pair)
        assert figure <= least == min([least, *first.values(), *second.values()]), pair
        if pair.kind == "RaW" and pair.file == "R" and times >= 200:
            assert figure == least, pair


@pytest.mark.parametrize("arch", real_targets())
def test_an_operand_that_ptxas_was_not_seen_to_hurry_gets_the_worst_case(arch):
    latencies = target_named(arch).latencies
    worst = max(latencies.tables["RaW"]["R"]["fma"].values())
    writer, reader, unseen = ("fma", "FMUL.d"), ("fma", "FFMA.a"), ("fma", "FUTURE.x")
    assert latencies.safe("RaW", "R", writer, reader, False) == 4 < worst
    assert latencies.safe("RaW", "R", writer, unseen, False) == worst
    assert latencies.safe("RaW", "R", unseen, reader, False) == worst


def test_a_wide_operand_is_mined_by_its_word_with_the_least_time():
    def readers(register):
        text = f"[B------:R-:W-:Y:S05] MOV R{register}, RZ\n[B------:R-:W-:-:S01] STS.64 [RZ], R2"
        flow = flow_from(f"{text}\n[B------:R-:W-:-:S05] EXIT", "sm_90")
        code = flow_scheduled(flow, target_named("sm_90"))
        return [key for found in windows(code) for key in operands(code, found)]

    assert readers(2) == [("first", "MOV.d"), ("second", "STS.data"), ("second", "STS.data+")]
    assert readers(3) == [("first", "MOV.d"), ("second", "STS.data+")]


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_usage_from_remembered_pieces_is_that_of_the_decoded_word(arch):
    rng, target = random.Random(0), target_named(arch)
    words = list(random_words(target, samples=1, seed=1))
    words += [word ^ 1 << rng.randrange(12, 128) for word in words for _ in range(3)]
    for word, usage in zip(words, UsageReader(target).read(words), strict=True):
        op = decode_word(word, 0, target)
        assert (usage is not None) == isinstance(op, Instruction)
        assert not usage or (replace(usage, like=op), usage.like.form) == (usage_of(op), op.form)


@pytest.mark.parametrize("arch", ["sm_75", "sm_86", "sm_90", "sm_120"])
def test_no_planted_hazard_is_missed(arch):
    function = load_module(workloads.cubin("pair_force", arch)).functions[0]
    plants = list(planted.plants(function))
    assert {plant.kind for plant in plants} == set(planted.KINDS)
    chosen = random.Random(0).sample(plants, 60)
    assert [plant for plant in chosen if not planted.is_found(function, plant)] == []


@pytest.mark.parametrize("arch", ["sm_75", "sm_86", "sm_107", "sm_120"])
@pytest.mark.parametrize("name", ["row_regression", "pair_force"])
def test_new_control_words_have_no_hazard_and_no_pair_tighter_than_ptxas_leaves(name, arch):
    function = load_module(workloads.cubin(name, arch)).functions[0]
    code, latencies = flow_of(function).code, function.target.latencies
    movable = [index for index, op in enumerate(code) if not op.has_side_effects]
    for fresh in (random.Random(0).sample(movable, 12), movable):
        new = Paths(with_new_controls(code, set(fresh), function.target))
        assert flow_hazards(new, function.target) == []
    for found in dependences(flow_scheduled(new, function.target), slack=1):
        if found.first in movable and found.pair in latencies.mined:
            assert found.given >= latencies.mined[found.pair].least, found


def test_asm_fills_in_control_words_on_any_target_but_not_for_a_group_of_copies():
    code = flow_from("DADD R0, R2, R4\nMOV R6, R0\nEXIT", "sm_86").code
    assert (code[0].control.stall, code[1].control.waits) == (10, code[0].control.sets)
    with pytest.raises(InputError, match="new LDGDEPBAR"):
        flow_from("LDGDEPBAR\nEXIT", "sm_86")


def test_asynchronous_code_is_checked(cli):
    Path("in.cubin").write_bytes(kernel_cubin("wgmma", "sm_90a"))
    assert cli("check", "in.cubin", "--json").json["unchecked"] == []


def test_a_users_table_changes_the_findings(cli):
    Path("slow.toml").write_text("[RaW.R]\nfma.fma = 9\n")
    sample = ROOT / "samples/kernel.bin"
    found = cli("check", sample, "--latencies", "slow.toml", "--json", status=1).json["hazards"][0]
    assert (found["needed"], found["given"] < 9, found["register"][0]) == (9, True, "R")
    assert found["cause"] != found["address"]
    cli("check", sample)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("[RaW", "not valid TOML"),
        ("RaW = 3", "RaW must be a table"),
        ("[RaW.R]\nallu.fma = 4", "did you mean alu"),
        ("[RaW.R]\nalu.fma = 0", "RaW.R.alu.fma must be a number of cycles"),
        ("[classes]\nalu.floor = 'x'", "classes.alu.floor cannot be"),
        ("[classes]\nalu.group = 'fmaa'", "did you mean fma"),
        ("[RaW.R]\nalu.load = 8", "the class load is in the group memory"),
        ("[stalls]", "unknown name stalls; the choices are RaW"),
    ],
)
def test_a_bad_table_is_bad_input(cli, text, error):
    Path("bad.toml").write_text(text)
    message = cli("check", ROOT / "samples/kernel.bin", "--latencies", "bad.toml", status=2).err
    assert "bad.toml" in message
    assert error in message

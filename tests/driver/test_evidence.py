"""`patch` changes only what a launch, a profile or the user speaks for."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sassopt
from sassopt.driver.version import Version
from sassopt.emulator.timing.noise import NOISE
from tests.support import ALL_PASSES
from tools.nvidia import compile_cubin

KERNEL = """
extern "C" __global__ void %s(float* out, const float* weights, const float* in, int mode) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < 32; k++) sum += in[(i + k * 257) & 2047];
    out[i] = weights[i] * sum * %s;
}"""
TABLE = "__device__ float table[4] = {1, 2, 3, 4};"


def launch():
    out, weights, data = np.zeros((3, 2048), np.float32)
    return sassopt.Launch("k", 16, 128, [out.copy(), weights.copy(), data + 1, 3])


@pytest.fixture
def pair(cli):
    source = KERNEL % ("k", "2") + KERNEL % ("other", "__expf(sum)")
    Path("a.cubin").write_bytes(compile_cubin(source, "sm_90"))
    return "a.cubin"


def statuses(result):
    return {entry["name"]: entry["status"] for entry in result.json["functions"]}


@pytest.mark.parametrize("flags", [(), ("--fast-math",), ("--kernel", "k"), ("--config", "a.cfg")])
def test_without_evidence_the_bytes_stay_and_a_few_lines_say_what_to_give(cli, pair, flags):
    Path("a.cfg").write_text("fast-math = on")
    lines = cli("patch", pair, *flags).out.splitlines()
    assert Path("a.opt.cubin").read_bytes() == Path(pair).read_bytes()
    assert len(lines) <= 6 and "--launch" in lines[1]
    assert bytes(sassopt.patch(pair).binary) == Path(pair).read_bytes()


def test_a_launch_speaks_for_its_own_kernel_only(cli, pair):
    launch().save("l.toml")
    flags = "patch", pair, "--launch", "l.toml", "--fast-math", "--json"
    results = cli(*flags), cli(*flags, *ALL_PASSES)
    assert statuses(results[0]) == {"k": "patched", "other": "unchanged"}
    reasons = (result.json["functions"] for result in results)
    alone, asked = (next(e["reason"] for e in es if e["name"] == "other") for es in reasons)
    assert "schedule" in asked and "schedule" not in alone


@pytest.mark.parametrize(
    ("cycles", "executed", "is_sure"),
    [
        ([5000, 5000], 999, False),
        ([5000 * (1 - NOISE) + 1] * 2, 1000, False),
        ([5000 * (1 - NOISE) - 1] * 2, 1000, True),
        ([5000, 5000], 900, True),
        ([5001, 2000], 900, False),
    ],
)
def test_a_gain_is_sure_past_the_noise_or_with_clearly_fewer_instructions(
    cycles, executed, is_sure
):
    old = Version(None, (), {}, [5000, 5000], 1000)
    assert replace(old, cycles=cycles, executed=executed).surely_beats(old) == is_sure


def test_one_instruction_less_is_no_reason_to_change(cli):
    work = "\n".join(["IMAD R0, R0, R0, R0"] * 60)
    body = f"S2R R4, SR_TID.X\nMOV R0, R4\n{work}\nMOV R2, c[0x0][0x160]\nMOV R3, c[0x0][0x164]"
    Path("a.sass").write_text(f".function f\n.param p 0x160 8\n{body}\nSTG.E.SYS [R2], R0\nEXIT")
    cli("asm", "a.sass", "-o", "a.bin")
    sassopt.Launch("f", 1, 1, [np.zeros(1, np.int32)]).save("l.toml")
    flags = "patch", "a.bin", "--passes", "algebra"
    assert "1 instruction removed\n" in cli(*flags).out
    assert "within the emulator's noise" in cli(*flags, "--launch", "l.toml").out
    assert Path("a.opt.bin").read_bytes() == Path("a.bin").read_bytes()


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    "factor", ["sinf(in[i])", "table[i & 3]", '(mode == 9 ? printf("x") : 1)', "(assert(mode), 1)"]
)
def test_a_launch_that_runs_is_not_skipped(arch, factor):
    cubin = compile_cubin(TABLE + KERNEL % ("k", factor), arch)
    result = sassopt.patch(cubin, launch(), fast_math=True, passes=["azp", "stalls"])
    assert result.functions[0].status != "skipped", result.functions[0].reason
    assert sassopt.verify(cubin, result.binary, launch(), fast_math=True)

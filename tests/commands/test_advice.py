"""What bounds a launch, what a flag would gain, and what to do about a refusal."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import sassopt
from sassopt.commands.advice import UNITS, WAITS
from sassopt.commands.remedies import AIMS, REMEDIES, remedy_of
from sassopt.driver.table import PASSES
from sassopt.driver.version import Version
from sassopt.emulator.timing.state import REASONS
from sassopt.isa.targets import target_named
from sassopt.passes.interface import Remark
from tests.support import ROOT, zeros
from tools.nvidia import compile_cubin

KERNEL = """extern "C" __global__ void k(float4* out, const float4* in) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 v = in[i];
    {}
    out[i] = v;
}}"""
CHAIN = '_Pragma("unroll") for (int n = 0; n < {}; n++) v.x = {};'
SCATTERED = "out[i].x = 2 * in[i % blockDim.x * gridDim.x + i / blockDim.x].x; return;"
GAIN = r"would give at least (\d+\.\d\d)x \(emulated, noise 3%\)"


def files(work, blocks, *flags, arch="sm_90"):
    Path("k.cubin").write_bytes(compile_cubin(KERNEL.format(work), arch, *flags))
    data = np.ones((blocks * 128, 4), np.float32)
    sassopt.Launch("k", blocks, 128, {"out": data.copy(), "in": data}).save("k.toml")
    return "k.cubin", "--launch", "k.toml"


def test_a_copy_is_told_first_that_it_has_nothing_to_gain(cli):
    given = files("", 256)
    usage = cli("run", *given, "--json").json["usage"]["dram"]
    limit = f"bound by memory bandwidth: DRAM is at {usage:.0%} of its limit"
    _, first, second, *_ = cli("run", *given).out.splitlines()
    assert first.startswith("little to gain") and second == limit
    first, second, *_ = cli("patch", *given, "--passes", "azp").out.splitlines()
    assert first.startswith("k (sm_90): unchanged: nothing to gain") and second.strip() == limit


@pytest.mark.parametrize(
    ("work", "blocks", "words"),
    [
        (
            CHAIN.format(1000, "v.x * v.y + 1").replace("unroll", "unroll 50"),
            16,
            "bound by instruction",
        ),
        ("", 1, "bound by latency: .* goes to global memory\n.*loads in flight"),
    ],
    ids=["issue", "latency"],
)
def test_run_names_the_bound(cli, work, blocks, words):
    text = cli("run", *files(work, blocks)).out
    assert re.search(words, text) and "to gain" not in text and "busy pipe" not in text


@pytest.mark.parametrize(
    ("work", "unit", "remedy"),
    [
        (CHAIN.format(50, "v.x * 0.9 + 0.1"), "the double unit", "`0.5f`"),
        (CHAIN.format(200, "__sinf(v.x)"), "the special-function unit", "sines"),
        ("unsigned m = i;" + CHAIN.format(800, "(m = m * m + 3)"), "multiplier", "indices"),
    ],
    ids=["fp64", "xu", "imad"],
)
def test_a_busy_unit_is_named_with_its_own_remedy(cli, work, unit, remedy):
    given = files(work, 16, arch="sm_86")
    _, limit, advice, *_ = cli("run", *given).out.splitlines()
    assert limit.startswith("bound by instruction throughput") and f"{unit} is at" in limit
    assert remedy in advice


def test_every_named_unit_is_in_the_tables():
    assert set(UNITS) <= {one.pipe for one in target_named("sm_90").latencies.classes.values()}


@pytest.mark.parametrize("command", [["run"], ["patch", "--passes", "specialize"]])
def test_a_bound_by_memory_names_the_line_with_the_scattered_access(cli, command):
    given = files(SCATTERED, 48, "-lineinfo")
    text = cli(*command, *given).out
    assert re.search(r"bound by memory bandwidth: .* wait longest at kernel.cu:4\n", text)
    assert command == ["run"] or ": patched" in text


def offered(cli, flag, *given):
    """The speedup on the first screen, which the flag must then give."""
    lines = cli("patch", *given, "-o", "plain").out.splitlines()
    assert Path("plain").read_bytes() == Path(given[0]).read_bytes() and "to gain" not in lines[0]
    (speedup,) = re.findall(f"^  {flag} {GAIN}", "\n".join(lines[:3]), re.MULTILINE)
    text = cli("patch", *given, flag).out
    assert f"patched: {speedup}x as fast (emulated, noise 3%)" in text and " would give" not in text


def test_what_fast_math_would_gain(cli):
    given = "samples/kernel.bin", "--launch", "samples/launch.toml", "--passes", "azp"
    offered(cli, "--fast-math", *given)


def test_what_reassociation_would_gain(cli):
    given = files(CHAIN.format(100, "v.x * 1.01f"), 1)
    offered(cli, "--reassociate", *given, "--passes", "algebra")


def test_what_dropping_the_capsules_would_gain(cli):
    Path("k.cubin").write_bytes(compile_cubin(zeros.SOURCE, "sm_120"))
    sassopt.Launch("k", 2, 128, zeros.arguments()).save("k.toml")
    offered(cli, "--drop-capsules", "k.cubin", "--launch", "k.toml", "--passes", "azp")


@pytest.mark.parametrize(
    ("cycles", "reason", "remedy"),
    [
        ([100, 110], "it would be slower (", "the old code is faster"),
        ([90, 101], "it would be slower on another launch", "each kind of launch"),
        ([100, 99], "it would gain only 0.5%", "would not show"),
    ],
)
def test_a_loss_and_a_small_gain_read_differently(cycles, reason, remedy):
    text = Version(None, (), {}, cycles).shortfall(Version(None, (), {}, [100, 100]))
    assert text.startswith(reason) and remedy in remedy_of(Remark(None, "azp", False, text))


def test_every_pass_and_wait_has_words_and_every_remedy_a_reason_that_is_given():
    assert set(PASSES) <= set(AIMS) and tuple(WAITS) == REASONS
    texts = "\n".join(
        node.value
        for package in ("backend", "binary", "driver", "passes")
        for path in (ROOT / "sassopt" / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    assert [phrase for phrase in REMEDIES if phrase not in texts] == []

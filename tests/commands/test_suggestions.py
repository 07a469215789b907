"""Advice by source line. Compiling the changed source is the evidence for its figures."""

import re
from pathlib import Path

import numpy as np
import pytest

import sassopt
from benchmarks import workloads
from sassopt.binary.load import load_module
from sassopt.commands.sources import SourceFiles, parameter_names
from tools.nvidia import compile_cubin

KERNEL = """extern "C" __global__ void k(int* out, float* mask, {type} rows, {type} columns) {{
    {type} i = blockIdx.x * blockDim.x + threadIdx.x;{constants}
    {work};
}}"""
SUM = 'auto s = i; _Pragma("unroll") for (int n = 0; n < 8; n++) s += {}; out[(int)i] = s'
DIVIDES = SUM.format("s / columns % rows")
SKIPS = """float m = mask[i];
    float x = i;
    _Pragma("unroll") for (int n = 0; n < 60; n++) x = __sinf(x);
    out[i] = __float_as_int(1 + m * x)"""
NUMBERS = {"int": np.int32, "unsigned": np.uint32, "long": np.int64, "float": np.float32}


def files(work=DIVIDES, kind="int", arch="sm_90", flags=("-lineinfo",), constants=""):
    source = KERNEL.format(type=kind, work=work, constants=constants)
    Path("k.cubin").write_bytes(compile_cubin(source, arch, *flags))
    arrays = {"out": np.zeros(2048, np.int32), "mask": np.zeros(2048, np.float32)}
    numbers = {"rows": NUMBERS[kind](7), "columns": NUMBERS[kind](12)}
    sassopt.Launch("k", 16, 128, arrays | numbers).save("k.toml")
    return "k.cubin", "--launch", "k.toml"


def lines(suggestion):
    return [int(place["source"].rpartition(":")[2]) for place in suggestion["places"]]


@pytest.mark.parametrize(
    ("arch", "kind"), [("sm_75", "int"), ("sm_86", "unsigned"), ("sm_90", "int"), ("sm_120", "int")]
)
def test_the_share_of_the_divisions_is_what_goes_without_them(cli, arch, kind):
    found = cli("run", *files(DIVIDES, kind, arch), "--json").json
    (one,) = found["suggestions"]
    assert (one["arguments"], lines(one), one["speedup"]) == (["rows", "columns"], [3], None)
    without = cli("run", *files(SUM.format("s ^ columns ^ rows"), kind, arch), "--json").json
    share = 100 * (1 - without["warp_instructions"] / found["warp_instructions"])
    assert int(re.match(r"about (\d+)%", one["finding"])[1]) == pytest.approx(share, abs=7)
    assert without["suggestions"] == []


def test_a_subroutine_that_divides_counts_at_its_call(cli):
    work = SUM.format("(s + (1L << 40)) / columns + rows")
    (one,) = cli("run", *files(work, "long"), "--json").json["suggestions"]
    assert (one["arguments"], lines(one)) == (["columns"], [3])


def test_a_divisor_that_differs_between_threads_is_left_out(cli):
    found = cli("run", *files(SUM.format("rows / (s + columns)")), "--json").json
    assert found["suggestions"] == []


def test_the_gain_of_template_arguments_is_that_of_compiling_with_them(cli):
    found = cli("run", *files(), "--advise", "--json").json
    (one,) = found["suggestions"]
    assert one["arguments"][:2] == ["rows", "columns"] and not one["has_guard"]
    cycles = cli("run", *files(constants="rows = 7, columns = 12;"), "--json").json["cycles"]
    assert 1.2 < one["speedup"] == pytest.approx(found["cycles"] / cycles, rel=0.15)


def test_a_vote_names_its_buffer_its_line_and_what_it_risks(cli):
    text = cli("run", *files(SKIPS), "--advise").out
    assert re.search(r":3: a value from `mask` is zero in all lanes of 100% of the warps\n", text)
    assert re.search(r"__all_sync.*: \d\.\d\dx \(emulated, noise 3%\); like --fast-math", text)


def test_a_division_of_floats_is_offered_with_its_flag(cli):
    given = files(SUM.format("s / columns / rows"), "float")
    text = cli("patch", *given, "--passes", "specialize").out
    assert "  --reassociate would give" in text
    assert int(re.search(r"about (\d+)% of the instructions divide", text)[1]) > 60
    assert re.search("reciprocal of `rows` and `columns`: .*like --reassociate", text)


def test_a_kernel_that_no_change_speeds_up_is_told_what_was_tried(cli):
    text = cli("run", *files(SKIPS.replace("60", "10")), "--advise").out
    assert "needs --fast-math" in text and "--fast-math would gain nothing" in text
    assert "no change that was tried gains" in text and "in the source" not in text


def test_with_no_line_table_it_gives_an_address_and_the_flag(cli):
    text = cli("patch", *files(flags=()), "--passes", "specialize").out
    assert re.search(r"in the source, at 0x\w+: about \d+% of the instructions divide by", text)
    assert "compile with -lineinfo" in text
    (gain,) = re.findall(r"patched: (\S+)x as fast", text)
    assert f"{gain}x even behind a guard (emulated" in text


def test_a_gain_in_the_source_stays_emulated_beside_a_measured_one(cli, stand_in):
    given = files(SKIPS)
    text = cli("patch", *given, "--passes", "azp", "--fast-math", "--device", "gpu").out
    assert re.search(r"x as fast \(measured\)\n(.*\n)+.*__all_sync.*x \(emulated, noise", text)


@pytest.mark.parametrize(
    ("parameters", "names"),
    [
        ("float* __restrict__ out, // where to, or not\n const int n /* (a, b) */", ["out", "n"]),
        ("Pair<int, float> pair, int rows[4], int n = 3", ["pair", "rows", "n"]),
        ("float* out, unsigned int", []),
        ("float* __restrict__, int n", []),
        ("BOTH", []),
    ],
)
def test_parameters_get_the_names_in_the_source_or_none(cli, parameters, names):
    source = f"""template <class A, class B> struct Pair {{ A a; B b; }};
        #define BOTH int a, int b
        __global__ void __launch_bounds__(128)
        k({parameters})
        {{
        }}"""
    (function,) = load_module(compile_cubin(source, "sm_90", "-lineinfo")).functions
    files = SourceFiles(Path())
    assert parameter_names(function, files) == []  # the source is not at hand
    files.file_of = lambda line: source.split("\n")
    assert parameter_names(function, files) == names


def test_the_votes_of_an_unrolled_loop_are_one_finding(cli):
    Path("k.cubin").write_bytes(workloads.cubin("point_lights", "sm_90", "-lineinfo"))
    scene = workloads.scene("point_lights").launch(0, 1)
    launch = workloads.write_launch("point_lights", scene, Path())
    given = "k.cubin", "--launch", launch, "--fast-math", "--passes", "azp"
    (entry,) = cli("patch", *given, "--json").json["functions"]
    (one,) = entry["advice"]["suggestions"]
    assert sum(remark["applied"] for remark in entry["remarks"]) > 1
    assert lines(one) == [29] and one["finding"].count("is zero") == 1

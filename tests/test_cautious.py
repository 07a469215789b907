"""Control words that are left out in code whose latencies are not modelled."""

import random
import re
from pathlib import Path

import pytest

from benchmarks import workloads
from sassopt.backend.cautious import with_cautious_controls
from sassopt.binary.load import load_module
from sassopt.ir.flow import Flow
from sassopt.isa.control import Control
from sassopt.pipeline.program import flow_of
from sassopt.verify.hazards import find_hazards
from tests.support import ARCHS, kernel_cubin


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("name", ["tiled_gemm", "pair_force"])
def test_copied_lines_get_no_hazard_where_the_tables_can_tell(name, arch):
    function = load_module(workloads.cubin(name, arch)).functions[0]
    code, rng = flow_of(function).code, random.Random(0)
    plain = [op for op in code if not op.is_wall and op.form.name != "MOV"]
    places = [index for index, op in enumerate(code) if op in plain]
    for _ in range(8):
        # The line keeps its place and its meaning, and loses all that protected it.
        fresh = rng.sample(places, 12)
        edited = [op.with_control(Control()) if i in fresh else op for i, op in enumerate(code)]
        assert find_hazards(edited, function.target.latencies)
        mended = with_cautious_controls(Flow(edited), fresh, function.target)
        assert [
            h for h in find_hazards(mended, function.target.latencies) if h.kind != "scoreboard"
        ] == []


def inserted(cli, name, arch, after, line, status=0):
    Path("a.cubin").write_bytes(kernel_cubin(name, arch))
    listing = re.sub(rf"( {after}.*\n)", rf"\1{line}\n", cli("dis", "a.cubin").out, count=1)
    Path("a.sass").write_text(listing)
    return cli(
        "asm", "a.sass", "--into", "a.cubin", "-o", "b.cubin", "--drop-capsules", status=status
    )


@pytest.mark.parametrize("arch", ["sm_86", "sm_120"])
def test_a_new_line_runs_alone(cli, arch):
    result = inserted(cli, "divide_subroutine", arch, "S2R", "MUFU.RCP R40, R40")
    assert "not checked for hazards" in result.err
    lines = cli("dis", "b.cubin").out.splitlines()
    at = next(index for index, line in enumerate(lines) if "R40, R40" in line)
    assert lines[at].startswith("[B012345:R-:W5:Y:S15]")
    assert (lines[at - 1][15:20], lines[at + 1][7]) == ("Y:S15", "5")
    assert ".registers 43" in lines


def test_an_unknown_latency_is_not_guessed(cli):
    line = "HMMA.16816.F32 R8, R4, R2, R8"
    assert (
        "latency of HMMA is not known"
        in inserted(cli, "divide_subroutine", "sm_86", "S2R", line, 2).err
    )

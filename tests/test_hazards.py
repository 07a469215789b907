"""Each case has a hazard, and a twin that differs in one place and has none."""

import re
import tomllib
from dataclasses import replace

import pytest

from benchmarks import workloads
from sassopt.binary.load import load_module
from sassopt.isa.targets import target_named
from sassopt.pipeline.program import flow_of
from sassopt.verify.hazards import find_hazards
from tests.support import ARCHS, ROOT, flow_from

CASES = tomllib.loads((ROOT / "tests/hazard_cases.toml").read_text())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_planted_hazard_is_found_and_its_twin_is_clean(case):
    arch, lines = case.get("target", "toy128"), case["listing"].splitlines()

    def hazards(choice):
        text = re.sub(
            r"<(.*)\|(.*)>", choice, "\n".join([*(line[2:] for line in lines), "S5 EXIT"])
        )
        code = flow_from(re.sub(r"(?<!\S)S(\d+) ", r"[B------:R-:W-:-:S\1] ", text), arch).code
        return [(h.address // 16, h.kind) for h in find_hazards(code, target_named(arch).latencies)]

    assert hazards(r"\1") == [([line[0] for line in lines].index("!"), case["kind"])]
    assert hazards(r"\2") == []


@pytest.mark.parametrize("arch", ARCHS)
def test_ptxas_code_needs_nearly_all_of_its_waits(arch):
    function = load_module(workloads.cubin("deferred_pbr", arch)).functions[0]
    code = list(flow_of(function).code)
    waiters = [index for index, op in enumerate(code) if op.control.waits]
    missed = []
    for index in waiters:
        mutant = code.copy()
        mutant[index] = code[index].with_control(replace(code[index].control, waits=0))
        missed += [] if find_hazards(mutant, function.target.latencies) else [index]
    assert len(waiters) > 10
    assert missed == []

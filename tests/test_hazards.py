"""Each case has a hazard, and a twin that differs in one place and has none."""

from dataclasses import replace

import pytest

from benchmarks import workloads
from sassopt.binary.load import load_module
from sassopt.pipeline.program import flow_of
from sassopt.verify.hazards import find_hazards
from sassopt.isa.targets import target_named
from tests.support import ARCHS, flow_from

S = "[B------:R-:W-:-:S{:02}]".format
# The target, the listing with a blank, what makes the hazard, what mends it, and the finding.
CASES = {
    "read too soon": ("toy128", f"{{}} FMUL R0, R2, R2\n{S(1)} FADD R3, R0, R0", S(3), S(4), (1, "RaW")),
    "high word": ("toy128", f"{S(2)} MOV R{{}}, RZ\n{S(1)} STG.E.SYS [R2], R0", "3", "4", (1, "RaW")),
    "guard": ("toy128", f"{{}} ISETP.EQ.AND P0, PT, R0, RZ, PT\n{S(5)} @P0 EXIT", S(11), "[B------:R-:W-:Y:S12]", (1, "RaW")),
    "write too soon": ("toy128", f"{{}} MOV R0, RZ\n{S(1)} FADD R0, R2, R2", S(4), S(5), (1, "WaW")),
    "back edge": ("toy128", f".top: {S(1)} LDG.E.SYS RZ, [RZ]\n[B------:R-:W0:-:S02] S2R R0, SR_TID.X\n[B0-----:R-:W-:-:S01] NOP\n{{}} ISETP.EQ.AND P0, PT, R0, RZ, PT\n{S(5)} @P1 BRA .next\n{S(9)} NOP\n.next: {S(5)} @P0 BRA .top", S(6), S(7), (6, "RaW")),
    "missing wait": ("toy128", f"[B------:R-:W1:-:S02] LDG.E.SYS R0, [R2]\n{S(5)} @P0 BRA .on\n[B-1----:R-:W-:-:S01] NOP\n.on: [B{{}}:R-:W-:-:S01] MOV R4, R0", "0-----", "-1----", (3, "RaW")),
    "load lands late": ("toy128", "[B------:R0:W1:-:S02] LDG.E.SYS R0, [R2]\n[B{}:R-:W-:-:S01] MOV R0, RZ", "0-----", "-1----", (1, "WaW")),
    "source changes": ("toy128", "[B------:R{}:W-:-:S02] STG.E.SYS [R2], R0\n[B0-----:R-:W-:-:S01] MOV R0, RZ", "-", "0", (1, "WaR")),
    "early wait": ("toy128", "[B------:R-:W0:-:S0{}] S2R R0, SR_TID.X\n[B0-----:R-:W-:-:S01] MOV R2, R0", "1", "2", (1, "scoreboard")),
    "long stall": ("toy128", "[B------:R-:W-:{}:S12] NOP", "-", "Y", (0, "control")),
    "branch floor": ("toy128", "{} @P0 EXIT", S(4), S(5), (0, "control")),
    "stale reuse": ("toy128", f"{S(4)} FMUL R0, R0{{}}, R3\n{S(4)} FMUL R4, R0, R3", ".reuse", "", (1, "reuse")),
    "drain": ("toy128", f"{{}} MOV R0, RZ\n{S(5)} BSYNC B0", S(2), S(3), (2, "drain")),
    "opposite guards": ("toy128", f"[B------:R-:W0:-:S02] @P0 LDG.E.SYS R0, [R2]\n{S(1)} @{{}} MOV R0, RZ", "!P1", "!P0", (1, "WaW")),
    "one queue": ("sm_75", f"{S(8)} MUFU.RCP R0, R2\n[B------:R-:W0:-:S02] {{}}\n[B0-----:R-:W-:-:S01] MOV R5, R0", "LDS R3, [R4]", "MUFU.RCP R3, R4", (2, "RaW")),
    "after a barrier": ("sm_90", f"{{}} BAR.SYNC.DEFER_BLOCKING 0x0\n{S(1)} STS [R0], R2", S(5), S(6), (1, "control")),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_a_planted_hazard_is_found_and_its_twin_is_clean(case):
    arch, listing, broken, mended, finding = CASES[case]

    def hazards(blank):
        code = flow_from(f"{listing.format(blank)}\n{S(5)} EXIT", arch).code
        return [(h.address // 16, h.kind) for h in find_hazards(code, target_named(arch).latencies)]

    assert hazards(broken) == [finding]
    assert hazards(mended) == []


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

"""Each row of formulas.toml against the emulator, since the passes and the proof both trust it."""

import numpy as np
import pytest

from sassopt.binary.model import Function, Parameter
from sassopt.driver.program import run_launch
from sassopt.emulator.run import Wanted
from sassopt.isa.codec import encode
from sassopt.isa.data import read_table
from sassopt.isa.formulas import formula_of, magnitude_bits, passes_term, sign_bits
from sassopt.isa.parser import parse_instruction
from sassopt.isa.targets import target_named
from sassopt.isa.traits import covers
from tests.support import flow_from, launch_of

# Sources are in R8 to R19, and results in R20 to R23, or in the memory at R4.
CASES = {
    "sm_89": """
        FADD R20, R8, R12; FMUL R20, R8, R12; FFMA R20, R8, R12, R16; FFMA.FTZ R20, R8, R12, R16
        DADD R20, R8, R12; DMUL R20, R8, R12; DFMA R20, R8, R12, R16; DFMA R20, R8, R12, -R16
        HADD2 R20, R8, R12; HMUL2 R20, R8.H1_H1, R12; HFMA2 R20, R8.H0_H0, R12, R16
        HFMA2 R20, R8, R12, R16.H0_H0; HFMA2.BF16_V2 R20, R8, R12, R16
        HADD2.F32 R20, R8.H0_H0, R12.H1_H1; F2F.F64.F32 R20, R8; F2F.F32.F64 R20, R8
        F2FP.F16.F32.PACK_AB R20, R8, R12; F2FP.BF16.F32.PACK_AB R20, R8, R12
        HMMA.16816.F16 R20, R8, R12, R16; HMMA.16816.F32 R20, R8, R12, R16
        HMMA.16816.F32.BF16 R20, R8, R12, R16; HMMA.1688.F32.TF32 R20, R8, R12, R16
        QMMA.16832.F16.E4M3.E4M3 R20, R8.ROW, R12.COL, R16
        QMMA.16832.F32.E4M3.E4M3 R20, R8.ROW, R12.COL, R16
        IMMA.16832.S8.S8.SAT R20, R8.ROW, R12.COL, R16; DMMA.884 R20, R8, R12, R16""",
    "sm_80": "F2FP.PACK_AB R20, R8, R12; F2FP.BF16.PACK_AB R20, R8, R12",
    "sm_90": """
        HADD2.BF16_V2 R20, R8, R12; HMUL2.BF16_V2 R20, R8, R12
        REDG.E.ADD.F16x2.RN.STRONG.GPU @, R8; REDG.E.ADD.BF16x2.RN.STRONG.GPU @, R8
        REDG.E.ADD.F32.FTZ.RN.STRONG.GPU @, R8; REDG.E.ADD.F64.RN.STRONG.GPU @, R8
        REDG.E.XOR.STRONG.GPU @, R8; REDG.E.OR.64.STRONG.GPU @, R8; REDG.E.ADD.STRONG.GPU @, R8""",
}
LISTED = [
    (arch, text.strip().replace("@", "desc[UR4][R4.64]"))
    for arch, texts in CASES.items()
    for text in texts.replace("\n", ";").split(";")
    if text.strip()
]


def outputs(arch, text, words):
    """Four words for each lane of a warp: the result, or the memory, which starts as R16 to R19."""
    target = target_named(arch)
    start, at = target.bank0["parameters"], "desc[UR4]"
    store = "NOP" if "R4" in text else f"STG.E.128 {at}[R4.64], R20"
    listing = f"""
        S2R R0, SR_TID.X; ULDC.64 UR4, c[0x0][{target.bank0["descriptor"]:#x}]
        LDC.64 R2, c[0x0][{start:#x}]; LDC.64 R4, c[0x0][{start + 8:#x}]
        IMAD.WIDE R2, R0, 0x30, R2; IMAD.WIDE R4, R0, 0x10, R4; LDG.E.128 R8, {at}[R2.64]
        LDG.E.128 R12, {at}[R2.64+0x10]; LDG.E.128 R16, {at}[R2.64+0x20]
        CS2R R20, SRZ; CS2R R22, SRZ; {text}; NOP; NOP; NOP; NOP; {store}; EXIT"""
    code = encode(flow_from(listing.replace(";", "\n"), arch).code)
    function = Function("f", target, code, 32, (Parameter(start, 8), Parameter(start + 8, 8)))
    launch = launch_of(words, words[:, 8:].copy(), threads=32)
    return run_launch(function, launch, Wanted(time=False)).buffers["p1"]


def test_every_row_has_a_case():
    ops = [parse_instruction(text, target_named(arch)) for arch, text in LISTED]
    for row in read_table("formulas.toml")["formulas"]:
        assert any(covers(row, op.variant, op.operation) for op in ops), row


@pytest.mark.parametrize(("arch", "text"), LISTED)
def test_a_zero_does_what_its_formula_says(arch, text):
    op, rng = parse_instruction(text, target_named(arch)), np.random.default_rng(0)
    formula = formula_of(op)
    # In every format these are normal numbers of moderate size, with either sign.
    numbers = rng.integers(0, 1 << 32, (32, 12), np.uint32) & 0x81018101 | 0x3C3C3C3C

    def with_zeros(names):
        words = numbers.copy()
        for name in names:
            for word, place in enumerate(op.locations(name)):
                words[:, place.number - 8] &= 0xFFFFFFFF ^ magnitude_bits(op, formula, name, word)
        return outputs(arch, text, words)

    assert (with_zeros(()) != with_zeros(formula.operands)).any()
    if op.stores:
        assert (with_zeros(formula.terms) == numbers[:, 8:]).all()
        return
    width = op.width("d")
    magnitudes = np.uint32([0xFFFFFFFF ^ sign_bits(formula.result, n) for n in range(width)])
    for factor in formula.factors or [None]:
        zeros = [factor] if factor else []
        assert not (with_zeros([*zeros, *formula.terms])[:, :width] & magnitudes).any()
        for term in formula.terms if len(formula.operands) > 1 else ():
            result = with_zeros([*zeros, *set(formula.terms) - {term}])[:, :width]
            first = op.register(term).number - 8
            is_passed = (result == numbers[:, first : first + width]).all()
            assert is_passed == passes_term(op, formula, term) or "FTZ" in text

"""Arithmetic as ptxas compiles it, against the PTX manual. benchmarks/arithmetic.py does more."""

import numpy as np
import pytest

from sassopt.isa.operands import Location
from sassopt.semantics import floats, logic
from sassopt.semantics.evaluate import evaluate
from tests.support import flow_from
from tools.ptx import reference
from tools.ptx.cases import cases, check


@pytest.mark.parametrize(
    ("sm", "supply", "step"),
    [
        (75, "registers", 1),
        (90, "registers", 1),
        (120, "registers", 1),
        (80, "constant", 3),
        (100, "immediate", 1),
        (120, "uniform", 3),
    ],
)
def test_compiled_ptx_computes_what_the_manual_defines(sm, supply, step):
    chosen = cases(sm)[::step]
    outcome = check(chosen, sm, supply, count=192)
    assert not outcome.wrong
    assert outcome.compared > 5 * len(chosen)


def test_rounding_twice_is_noticed(monkeypatch):
    monkeypatch.setattr(floats, "odd_sum", lambda x, y, mode: x + y)
    chosen = [case for case in cases(75) if case.text == "fma.rn.f32 d, a, b, c"]
    assert check(chosen, 75, "registers", count=256).wrong


@pytest.mark.parametrize(
    ("text", "kind", "words", "result"),
    [
        ("add.rz.f32 d, a, b", "f32", (0x7F7FFFFF, 0x7F7FFFFF), 0x7F7FFFFF),
        ("cvt.rn.f16.f32 d, a", "f16", (0x477FF000,), 0x7C00),
        ("cvt.rn.satfinite.e4m3x2.f32 d, a, b", "u16", (0x7F800000, 0xBF800000), 0x7EB8),
        ("sqrt.rn.f64 d, a", "f64", (0x4000000000000000,), 0x3FF6A09E667F3BCD),
        ("bfe.s32 d, a, b, c", "s32", (0x80, 4, 4), 0xFFFFFFF8),
    ],
)
def test_the_reference_on_known_values(text, kind, words, result):
    assert reference.expected(text, kind, words) == result


def test_every_truth_table():
    columns = [np.array([bits], np.uint8) for bits in (0xF0, 0xCC, 0xAA)]
    assert [logic.look_up(table, *columns).item() for table in range(256)] == list(range(256))


def results(text, **registers):
    op = flow_from(f"{text}\nEXIT", "sm_90").code[0]

    def word(at: Location):
        return np.array([registers[str(at)]], bool if at.file == "P" else np.uint32)

    with np.errstate(all="ignore"):
        found = evaluate(op, lambda name: [word(at) for at in op.locations(name)])
    return [word.item() for words in found.values() for word in words]


def test_predicates_come_back_from_a_register():
    (packed,) = results("P2R.B1 R0, PR, R1, 0x25", R1=0xFFFFFFFF, P0=1, P2=0, P5=1)
    assert packed == 0xFFFFFBFF
    assert results("R2P PR, R0.B1, 0x25", R0=packed) == [True, False, True]


def test_fmz_makes_zero_times_anything_zero():
    infinity, minus_one, denormal = 0x7F800000, 0xBF800000, 1
    assert results("FMUL.FMZ R0, R1, R2", R1=infinity, R2=denormal) == [0]
    assert results("FMUL.FMZ R0, R1, RZ", R1=minus_one) == [0]
    assert results("FFMA.FMZ R0, R1, RZ, R2", R1=infinity, R2=minus_one) == [minus_one]


def test_a_denormal_sum_rounds_once():
    # The product is a little over half of the least denormal, by less than a double can add.
    a, b = (np.array([x * 2.0**-75], np.float32) for x in (1 + 2**-12, 1 - 2**-12 + 2**-24))
    words = {"R1": a.view(np.uint32).item(), "R2": b.view(np.uint32).item(), "R3": 0x400000}
    assert results("FFMA R0, R1, R2, R3", **words) == [0x400001]

"""Each rewrite rule, proven with Z3 if it is exact, and run in the emulator."""

from itertools import count, product

import numpy as np
import pytest
import z3

from sassopt.passes.algebra.expressions import FOLDS, Node, filled, parse
from sassopt.passes.algebra.rules import RULES, rule, simplified
from sassopt.verify.buffers import first_difference
from tests.listing_cases import function_of, output_of

EDGES = (0, 1, 2, 31, 0x12345678, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)
FLOATS = np.array([0, -0.0, 1, -1.1, 0.3, 2.7, -5.9, 7.3], np.float32).view(np.uint32).tolist()


def _float(function):
    def on_bits(*words):
        floats = (z3.fpBVToFP(word, z3.Float32()) for word in words)
        return z3.fpToIEEEBV(function(z3.RNE(), *floats))

    return on_bits


def _dot(x, y):
    def byte(word, at):
        return z3.SignExt(24, z3.Extract(at + 7, at, word))

    return sum(byte(x, at) * byte(y, at) for at in range(0, 32, 8))


def _wide_product(x, y):
    """Both words matter, so this is zero only if both are."""
    wide = z3.SignExt(32, x) * z3.SignExt(32, y)
    return z3.Extract(63, 32, wide) | z3.Extract(31, 0, wide)


# What each name means to Z3, and as SASS with {0} for the result.
MEANINGS = {
    "iadd": (lambda x, y: x + y, "IADD3 {0}, {1}, {2}, RZ"),
    "imul": (lambda x, y: x * y, "IMAD {0}, {1}, {2}, RZ"),
    "imul64": (_wide_product, "IMAD.HI {0}, {1}, {2}, RZ"),
    "idot": (_dot, "IDP.4A.S8.S8 {0}, {1}, {2}, RZ"),
    "iand": (lambda x, y: x & y, "LOP3.LUT {0}, {1}, {2}, RZ, 0xc0, !PT"),
    "ior": (lambda x, y: x | y, "LOP3.LUT {0}, {1}, {2}, RZ, 0xfc, !PT"),
    "ixor": (lambda x, y: x ^ y, "LOP3.LUT {0}, {1}, {2}, RZ, 0x3c, !PT"),
    "select": (
        lambda p, x, y: z3.If(p != 0, x, y),
        "ISETP.NE.AND P2, PT, {1}, RZ, PT; SEL {0}, {2}, {3}, P2",
    ),
    "fneg": (lambda x: x ^ 1 << 31, "FSEL {0}, -{1}, RZ, PT"),
    "fabs": (lambda x: x & ~(1 << 31), "FSEL {0}, |{1}|, RZ, PT"),
    "fadd": (_float(z3.fpAdd), "FADD {0}, {1}, {2}"),
    "fmul": (_float(z3.fpMul), "FMUL {0}, {1}, {2}"),
    "ffma": (_float(z3.fpFMA), "FFMA {0}, {1}, {2}, {3}"),
    "{}": (lambda x: x, None),
}


def formula(pattern):
    if isinstance(pattern, Node):
        return MEANINGS[pattern.name][0](*map(formula, pattern.args))
    if isinstance(pattern, str):
        return z3.BitVec(pattern.lstrip("#"), 32)
    return z3.BitVecVal(pattern, 32)


def is_proven(each):
    solver = z3.Solver()
    solver.add(z3.simplify(formula(each.pattern) - formula(each.result), som=True) != 0)
    return solver.check() == z3.unsat


@pytest.mark.parametrize("each", [r for r in RULES if r.exact], ids=lambda each: each.text)
def test_an_exact_rule_is_proven(each):
    assert each.when is None
    assert is_proven(each)


@pytest.mark.parametrize(
    "text",
    ["imul(iadd(x, #j), #k) -> iadd(imul(x, k), j)", "fadd(x, 0.0) -> x", "fmul(x, 0.0) -> 0"],
)
def test_a_wrong_or_inexact_rule_is_not(text):
    assert not is_proven(rule(text))


@pytest.mark.parametrize("name", FOLDS)
def test_constants_are_worked_out_as_the_proofs_assume(name):
    for args in product(EDGES, repeat=FOLDS[name].__code__.co_argcount):
        assert z3.simplify(formula(Node(name, args))).as_long() == FOLDS[name](*args)


def sass(expression, lines, registers):
    """Adds an instruction for each node, and returns the register of the result."""
    if isinstance(expression, str):
        return {"x": "R8", "y": "R9", "p": "R10"}[expression]
    args = [sass(arg, lines, registers) for arg in getattr(expression, "args", ())]
    text = MEANINGS[expression.name][1] if args else f"MOV {{0}}, {expression:#x}"
    lines.append(text.format(result := f"R{next(registers)}", *args))
    return result


def run(expression, values):
    lines = []
    result = sass(expression, lines, count(12))
    words = np.zeros((64, 16), np.uint32)
    words[:, :2], words[::2, 2] = list(product(values, repeat=2)), 1
    return output_of(function_of(";".join([*lines, f"MOV R8, {result}"])), words)[:, 0].copy()


def without_marks(pattern):
    if isinstance(pattern, Node):
        return Node(pattern.name, tuple(map(without_marks, pattern.args)))
    return pattern.lstrip("#") if isinstance(pattern, str) else pattern


@pytest.mark.parametrize("each", RULES, ids=lambda each: each.text)
def test_both_sides_of_a_rule_run_alike(each):
    if each.exact:
        constants = {"j": 0x80000003, "k": 0xFFFFFFF9}
    else:
        constants = {"j": parse("0.7"), "k": parse("-2.3" if "#j" in each.text else "-0.0")}
    bound = {"x": "x", "y": "y", "p": "p", **constants}
    sides = [filled(without_marks(side), bound) for side in (each.pattern, each.result)]
    assert simplified(sides[0], fast_math=True) == simplified(sides[1], fast_math=True)
    assert each.exact or simplified(sides[0], fast_math=False) == sides[0]
    old, new = (run(side, EDGES if each.exact else FLOATS).view(np.float32) for side in sides)
    assert first_difference({"out": old}, {"out": new}, fast_math=not each.exact) is None


def test_fast_math_allows_a_few_roundings_of_a_single_and_no_more():
    def differs(old, new, kind=np.float32, fast_math=True):
        pair = ({"out": np.array([1, 1, 1, value], kind)} for value in (old, new))
        return first_difference(*pair, fast_math) is not None

    assert not differs(1000, 1000.0005)
    assert not differs(0, 5e-7)  # as where typical values cancel
    assert differs(1000, 1000.002)
    assert differs(0, 2e-6)
    assert differs(np.inf, 3e38)
    assert differs(3e38, np.inf)
    assert differs(1, np.nan)
    assert differs(1000, 1000.0005, fast_math=False)
    assert differs(1000, 1000.0005, np.float64)

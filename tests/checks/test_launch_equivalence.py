"""Translation validation under facts about a launch, behind guards, and with moved jump tables."""

import struct
import tomllib
from dataclasses import replace
from functools import cache
from itertools import product

import pytest
import z3

from benchmarks import integer_terms
from sassopt.binary.load import load_module
from sassopt.binary.model import Piece, Relocation
from sassopt.checks.equivalence import EQUAL, prove
from sassopt.driver.program import flow_of
from sassopt.ir.flow import Flow
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.operands import PT
from tests.checks.test_equivalence import END, START, function_of, listed_function, side
from tests.support import ROOT
from tools.nvidia import compile_cubin

CASES = tomllib.loads((ROOT / "tests/checks/launch_cases.toml").read_text())


def is_equal(first, second, facts=None):
    return prove(first, second, FloatMode.EXACT, facts).answer == EQUAL


@pytest.mark.parametrize("name", CASES)
def test_specialized_code_is_proven_just_under_its_facts(name):
    case = CASES[name]
    first, second = function_of(side(case["code"], "-")), side(case["code"], "+")
    facts = {int(offset, 16): word for offset, word in case["facts"].items()}
    assert prove(first, function_of(second), FloatMode.EXACT, facts) == (EQUAL, "")
    for offset in facts:
        others = {key: word for key, word in facts.items() if key != offset}
        assert not is_equal(first, function_of(second), others), hex(offset)
    for old, new in case["breaks"]:
        assert old in second
        assert not is_equal(first, function_of(second.replace(old, new)), facts), new


BODY = "IMAD R8, R8, {}, RZ; BAR.SYNC 0x0; SHFL.BFLY PT, R9, R8, 0x8, 0x1f; IADD3 R9, R9, {}, RZ"
GENERAL = START + BODY.format("c[0x0][0x170]", "c[0x0][0x174]") + END
CLONES = [START + BODY.format(*values) + END for values in (("0x3", "0x5"), ("0x4", "0x5"))]
GUARDS = {
    "compares": """MOV R1, c[0x0][0x170]; MOV R2, c[0x0][0x174]; ISETP.NE.AND P0, PT, R1, 0x3, PT
        ISETP.NE.OR P0, PT, R2, 0x5, P0; @P0 BRA .old""",
    "logic": """LDC.64 R2, c[0x0][0x170]; LOP3.LUT R2, R2, 0x3, RZ, 0x3c, !PT
        LOP3.LUT P0, RZ, R3, 0x5, R2, 0xbe, !PT; @P0 BRA .old""",
    "uniform": """ULDC.64 UR4, c[0x0][0x170]; UISETP.EQ.AND UP0, UPT, UR4, 0x3, UPT
        UISETP.EQ.AND UP0, UPT, UR5, 0x5, UP0; PLOP3.LUT P0, PT, PT, PT, UP0, 0x80, 0x0
        @!P0 BRA .old""",
    "two branches": """LDC.64 R2, c[0x0][0x170]; ISETP.NE.AND P0, PT, R2, 0x3, PT; @P0 BRA .old
        ISETP.EQ.AND P0, PT, R3, 0x5, PT; @P0 BRA .new; BRA .old; .new: NOP""",
}


@pytest.mark.parametrize("name", GUARDS)
@pytest.mark.parametrize("original", [GENERAL, "NOP;" + GENERAL], ids=["as it was", "changed"])
def test_a_guard_must_test_all_that_its_clone_relies_on(name, original):
    def guarded(guard, original=original):
        return listed_function(f"{guard};{CLONES[0]}; .old: {original.strip()}")

    first, guard = listed_function(GENERAL), GUARDS[name]
    assert prove(first, guarded(guard), FloatMode.EXACT) == (EQUAL, "")
    changes = [("0x3,", "0x4,"), ("0x5,", "0x3,"), ("0x170", "0x178"), ("BRA .old", "NOP")]
    changes += [("@P0", "@!P0"), ("@!P0", "@P0"), ("NE.OR", "NE.AND"), ("0xbe", "0x28")]
    for old, new in (change for change in changes if change[0] in guard):
        assert not is_equal(first, guarded(guard.replace(old, new, 1))), new
    assert not is_equal(first, guarded(guard, original.replace("0x174", "0x178")))


def test_clones_are_chained():
    tests = [
        f"""MOV R1, c[0x0][0x170]; MOV R2, c[0x0][0x174]; ISETP.EQ.AND P0, PT, R1, {value}, PT
        ISETP.EQ.AND P0, PT, R2, 0x5, P0; @P0 BRA .for{value};"""
        for value in (3, 4)
    ]
    start = "".join(tests) + GENERAL
    for order, expected in ((CLONES, True), (CLONES[::-1], False)):
        second = f"{start}; .for3: {order[0].strip()}; .for4: {order[1].strip()}"
        assert is_equal(listed_function(GENERAL), listed_function(second)) == expected


def test_a_guard_that_differs_between_lanes_is_none():
    guard = """S2R R3, SR_TID.X; MOV R1, c[0x0][0x170]; MOV R2, c[0x0][0x174]
        ISETP.NE.AND P0, PT, R1, 0x3, PT; ISETP.NE.OR P0, PT, R2, 0x5, P0
        ISETP.NE.OR P0, PT, R3, RZ, P0; @P0 BRA .old"""
    second = listed_function(f"{guard};{CLONES[0]}; .old: {GENERAL.strip()}")
    assert not is_equal(listed_function(GENERAL), second)


def test_the_original_behind_a_guard_need_not_be_understood():
    tangle = """ISETP.EQ.AND P2, PT, RZ, c[0x0][0x174], PT; @!P2 BRA .end{0}; @P0 BRA .b{0}
        .a{0}: IADD3 R8, R8, 0x1, RZ; .b{0}: ISETP.LT.AND P1, PT, R8, R9, PT; @P1 BRA .a{0}
        .end{0}: NOP;"""
    general = START + tangle + BODY.format("c[0x0][0x170]", "c[0x0][0x174]") + END
    second = f"{GUARDS['compares']};{CLONES[0]}; .old: {general.format(1).strip()}"
    first = listed_function(general.format(0))
    assert prove(first, listed_function(second), FloatMode.EXACT) == (EQUAL, "")
    assert not is_equal(first, listed_function(second.replace("@P1 BRA .a", "@P1 BRA .b")))


@pytest.mark.parametrize(("symbol", "expected"), [("__assertfail", True), ("vprintf", False)])
def test_an_assertion_may_stay(symbol, expected):
    call = """@P0 BRA .fine; MOV R14, 0x8; LDC.64 R14, c[0x4][R14]; MOV R8, {}; MOV R6, RZ
        MOV R12, RZ; MOV R13, RZ; MOV R16, {{.fine}}; MOV R17, {{.here}}
        .here: LEPC R20; IADD3 R20, R20, R16, -R17; CALL.ABS.NOINC R14; .fine: NOP"""
    bank = Piece(bytes(16), 16, (Relocation(8, 2, symbol, "", 0, 0),), ())
    first, second, wrong = (
        (replace(function, pieces={".nv.constant4": bank}), flow)
        for function, flow in map(
            function_of, (call.format(7), "NOP;" + call.format(7), call.format(8))
        )
    )
    assert is_equal(first, second) == expected
    assert not is_equal(first, wrong)


def switch(padding, order=(0, 1, 0), rest=b"\1\0\0\0"):
    """A switch with three slots and two targets, and one more constant."""
    code = f"""{"NOP;" * padding} IMNMX.U32 R12, R8, 0x2, PT; SHF.L.U32 R12, R12, 0x2, RZ
        LDC R12, c[0x2][R12]; SHF.R.S32.HI R13, RZ, 0x1f, R12; BRX R12 {-16 * (12 + padding):#x}
        IADD3 R9, R9, c[0x2][0xc], RZ; IADD3 R10, R10, R9, RZ"""
    branch, *targets = (16 * (padding + index) for index in (11, 12, 13))
    switches = {branch: tuple(targets[way] for way in order)}
    function, flow = listed_function(START + code + END, switches=switches)
    bank = struct.pack("<3I", *switches[branch]) + rest
    return replace(function, constants={2: bank}, switches=switches), flow


@pytest.mark.parametrize("facts", [None, {}])
def test_a_jump_table_follows_its_targets(facts):
    assert prove(switch(0), switch(2), FloatMode.EXACT, facts) == (EQUAL, "")
    for padding in (0, 2):
        assert not is_equal(switch(0), switch(padding, order=(1, 0, 0)), facts)
        assert not is_equal(switch(0), switch(padding, order=(0, 1, 1)), facts)
        assert not is_equal(switch(0), switch(padding, rest=b"\2\0\0\0"), facts)
    function, flow = switch(2)
    assert not is_equal(
        switch(0), (replace(function, constants=switch(0)[0].constants), flow), facts
    )


def test_a_shorter_table_with_the_same_targets_hides_no_slot():
    def beside_another(padding, last_slot=None):
        function, flow = switch(padding)
        (targets,) = function.switches.values()
        bank = (
            struct.pack("<3I", *targets[:2], last_slot or targets[2]) + function.constants[2][12:]
        )
        switches = {**function.switches, 0x1000: targets[:2]}
        return replace(function, constants={2: bank}, switches=switches), flow

    assert is_equal(beside_another(0), beside_another(2))
    assert not is_equal(beside_another(0), beside_another(2, last_slot=16 * 12))


TYPES = {"u32": "unsigned", "s32": "int", "u64": "unsigned long long", "s64": "long long"}
DIVISORS = 3, 7, 64, 768


@cache
def divisions(arch):
    """ptxas's code for a variable divisor, and its code for some constants."""
    source = ""
    for name, kind in TYPES.items():
        for divisor in ("d", *DIVISORS):
            # ptxas's signed 64-bit magic is not followed, so the sign is taken off first.
            size = f"(p[0] < 0 ? -({TYPES['u64']})p[0] : p[0]) / {divisor}"
            is_split = name == "s64" and divisor != "d"
            quotient = f"p[0] < 0 ? -({size}) : {size}" if is_split else f"p[0] / {divisor}"
            source += f"""extern "C" __global__ void {name}_{divisor}({kind} *p, {kind} d) {{
                p += threadIdx.x; {kind} q = {quotient}, r = p[0] - q * {divisor};
                p[64] = q; __syncthreads(); p[0] = r; }}"""
    return {f.name: f for f in load_module(compile_cubin(source, arch)).functions}


@pytest.mark.parametrize(
    ("name", "arch"), [*product(TYPES, ["sm_75", "sm_90"]), ("s32", "sm_120"), ("u64", "sm_120")]
)
def test_division_by_a_known_argument_is_division_by_that_constant(name, arch):
    general = divisions(arch)[f"{name}_d"]
    offset, first = general.parameters[1].offset, (general, flow_of(general))
    for divisor in DIVISORS:
        code = flow_of(divisions(arch)[f"{name}_{divisor}"]).code
        second = general, Flow(code)
        assert prove(first, second, FloatMode.EXACT, {offset: divisor, offset + 4: 0}) == (
            EQUAL,
            "",
        )
    assert not is_equal(first, second, {offset: divisor + 1, offset + 4: 0})


def test_a_float_division_becomes_a_product_only_under_reassociation():
    bodies = {"general": "/= d", "right": "*= 1.0f / 3", "wrong": "*= 0.3333f"}
    source = "".join(
        f'extern "C" __global__ void {name}(float *p, float d) {{ p[threadIdx.x] {body}; }}'
        for name, body in bodies.items()
    )
    functions = {f.name: f for f in load_module(compile_cubin(source, "sm_90")).functions}
    general = functions["general"]
    first, right, wrong = ((general, Flow(flow_of(functions[name]).code)) for name in bodies)
    code = list(first[1].code)  # without its slow path
    branch = next(index for index, op in enumerate(code) if op.form.flow == "jump")
    code[branch] = code[branch].with_operands(guard=PT)
    facts = {general.parameters[1].offset: 0x40400000}
    assert prove(first, right, FloatMode.REASSOCIATE, facts) == (EQUAL, "")
    assert prove(first, right, FloatMode.FAST_MATH, facts).answer != EQUAL
    for second in (wrong, (general, Flow(code))):
        assert prove(first, second, FloatMode.REASSOCIATE, facts).answer != EQUAL


def is_theorem(premises, conclusion):
    solver = z3.Solver()
    solver.add(*premises)
    assert solver.check() == z3.sat
    solver.add(z3.Not(conclusion))
    return solver.check() == z3.unsat


def is_floor(quotient, dividend, divisor):
    """Over the reals, where Z3 decides products. Integers less than one apart are equal."""
    return z3.And(
        divisor >= 1, quotient * divisor <= dividend, dividend <= quotient * divisor + divisor - 1
    )


def test_the_lemma_on_reciprocals():
    x, d, r, m, k, exact, rough = z3.Reals("x d r m k exact rough")
    premises = [x >= 0, m - d * r >= 0, x * (m - d * r) <= k * m * d]
    premises += [is_floor(exact, x, d), is_floor(rough, x * r, m)]
    assert is_theorem(premises, z3.And(exact - rough > -1, exact - rough < k + 1))
    assert not is_theorem(premises, exact - rough < k)


def test_the_lemma_on_magic_numbers():
    x, d, n, m, exact, magic = z3.Reals("x d n m exact magic")
    premises = [d * n - m * x >= 0, is_floor(exact, x, d), is_floor(magic, n, m)]
    conclusion = z3.And(exact - magic > -1, exact - magic < 1)
    assert is_theorem([*premises, d * n - m * x < m], conclusion)
    assert not is_theorem([*premises, d * n - m * x <= m], conclusion)


def test_exact_integers_agree_with_the_emulators_semantics():
    assert sum(integer_terms.check(seed)["compared"] for seed in range(15, 30)) > 10_000


def test_the_range_of_logic_that_is_compared_with_its_own_argument_is_found():
    assert integer_terms.check(452)["compared"]

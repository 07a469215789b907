"""From the IR back to code: copies, registers, code addresses, and the check of the registers."""

import random
from itertools import product

import numpy as np
import pytest

from sassopt.backend.assignment_check import is_valid
from sassopt.backend.copies import moves
from sassopt.backend.lower import lower
from sassopt.binary.load import load_module
from sassopt.binary.model import Function
from sassopt.driver.judge import Judge
from sassopt.driver.program import control_flow
from sassopt.driver.work import lifted
from sassopt.errors import Unsupported
from sassopt.ir.lift import lift
from sassopt.ir.liveness import live_values
from sassopt.ir.printer import Printer
from sassopt.ir.ssa import Value, new_copy, new_op
from sassopt.ir.verifier import verify
from sassopt.isa.codec import encode, encoded_words
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.operands import Location
from sassopt.isa.targets import target_named
from tests.support import flow_from, kernel_cubin, launch_of, texts
from tests.support.bodies import body_of, bypass, lines_of, lowered
from tests.support.listing_cases import THREADS, function_of

SM_75 = target_named("sm_75")
WORDS = np.random.default_rng(0).integers(0, 2**32, (THREADS, 16), np.uint32)


def register(number):
    return Location("R", number)


def checked_edit(function, edit, launches=()):
    """The new version. It has no hazard, is proven equal, and gives the same on the launches."""
    judge = Judge(function, control_flow(function), launches, FloatMode.EXACT)
    edit(body := lifted(judge.original, set(judge.original.origins)))
    verify(body)
    new = lower(body, 32)
    return judge.checked(judge.draft(new.code, new.labels))


def edited_listing(code, edit):
    launch = launch_of(WORDS, np.zeros_like(WORDS), threads=THREADS)
    return checked_edit(function_of(code), edit, [launch]).code


def bypass_moves(body):
    for op in [op for op in body.ops if op.instruction.form.name == "MOV" and op.uses]:
        bypass(body, op)


def move_home(body, value, home):
    body.rename([value.definition, *value.users], {value: Value(home)})


def test_every_parallel_copy_of_four_registers_gives_each_the_old_content_of_its_source():
    for sources in product(range(4), repeat=4):
        held = [1, 2, 4, 8]
        for op in moves({register(to): register(at) for to, at in enumerate(sources)}, SM_75):
            to, source = op.register("d").number, op.register("b").number
            held[to] = held[source] ^ (held[to] if op.form.mnemonic == "LOP3" else 0)
        assert held == [1 << at for at in sources]


@pytest.mark.parametrize(
    ("file", "mnemonics"),
    [("R", "MOV LOP3"), ("UR", "UMOV ULOP3"), ("P", "ISETP PLOP3"), ("UP", "UISETP UPLOP3")],
)
def test_each_register_file_has_a_move_and_a_swap(file, mnemonics):
    one, two, three = (Location(file, number) for number in (4, 5, 6))
    move, xor = mnemonics.split()
    code = moves({one: two, two: one, three: one}, SM_75)
    assert [op.form.mnemonic for op in code] == [move, xor, xor, xor]


@pytest.mark.parametrize("names", [("R8", "R9"), ("P0", "P1")])
def test_a_swap_needs_no_third_register(names):
    first, second = names
    through = "MOV R12, R8; MOV R8, R9; MOV R9, R12"
    if first == "P0":
        steps = ("P2", "P0"), ("P0", "P1"), ("P1", "P2")
        through = "; ".join(f"ISETP.EQ.AND {to}, PT, RZ, RZ, {old}" for to, old in steps)

    def swap(body):
        save, one, other = body.ops[9:12]
        copies = {one.results[0]: one.uses[0], other.results[0]: save.uses[0]}
        for op in (save, one, other):
            body.delete(op)
        body.insert_before(body.ops[9], new_copy(SM_75, copies, None))
        for op in body.ops:
            body.update(op, is_pinned=not op.is_copy)

    code = edited_listing(f"{through}; SEL R10, R8, R10, P0; SEL R11, R9, R11, P1", swap)[9:12]
    assert [str(op.writes[0].location) for op in code] == [second, first, second]


def test_phis_that_swap_their_values_get_copies():
    loop = """MOV R13, RZ; .top: MOV R12, R8; MOV R8, R9; MOV R9, R12; IADD3 R13, R13, 0x1, RZ
        IMAD R10, R10, R8, R9; ISETP.LT.AND P2, PT, R13, 0x3, PT; @P2 BRA .top"""
    assert texts(edited_listing(loop, bypass_moves)) != texts(control_flow(function_of(loop)).code)


def test_a_value_in_two_words_of_a_wide_operand_is_copied_once():
    body = body_of("LDS R4, [R0]; MOV R5, R4; STS.64 [R0], R4; EXIT")
    bypass_moves(body)
    assert lowered(body) == lines_of("LDS R4, [R0]; MOV R5, R4; STS.64 [R0], R4; EXIT")


def test_a_value_that_outlives_its_register_gets_another():
    body = body_of("LDS R4, [R0]; MOV R5, R4; LDS R4, [R2]; STS [R4], R5; EXIT")
    bypass_moves(body)
    assert lowered(body) == lines_of("LDS R4, [R0]; LDS R0, [R2]; STS [R0], R4; EXIT")


def test_a_guarded_write_of_its_own_guard_in_a_loop_finds_registers():
    body = body_of("""ISETP.NE.AND P1, PT, R0, RZ, PT
        .top: ISETP.EQ.AND P2, PT, RZ, RZ, P1; @P2 ISETP.LT.AND P1, PT, R0, R2, PT
        @P2 STS [R0], R2; @P1 BRA .top; EXIT""")
    bypass(body, body.ops[1])
    assert lowered(body)[1:] == lines_of("""ISETP.EQ.AND P0, PT, RZ, RZ, P1
        @P1 ISETP.LT.AND P0, PT, R0, R2, PT; @P1 STS [R0], R2
        ISETP.EQ.AND P1, PT, RZ, RZ, P0; @P0 BRA 0x10; EXIT""")


def test_too_few_registers_are_refused_and_the_body_stays_as_it_was():
    body = body_of("LDS.128 R4, [R0]; MOV R8, R4; LDS.128 R4, [R2]; STS.128 [R8], R4; EXIT")
    bypass_moves(body)
    before = list(Printer(body).lines())
    with pytest.raises(Unsupported, match="not enough registers"):
        lower(body, 6)
    assert lowered(body, 14)[1:3] == ["LDS.128 R8, [R2]", "STS.128 [R4], R8"]
    assert list(Printer(body).lines()) == before


BRANCHY = """MOV R13, RZ; .top: BSSY B0, .joined; @P0 BRA .else; IMAD.WIDE R8, R9, R10, R8
    BRA .join; .else: @P1 IADD3 R10, R10, R8, RZ; .join: BSYNC B0; .joined: MOV R12, R11
    IADD3 R13, R13, 0x1, RZ; LOP3.LUT R11, R9, R10, RZ, 0x3c, !PT; IADD3 R9, R9, R12, RZ
    ISETP.LT.AND P2, PT, R13, 0x3, PT; @P2 BRA .top"""


@pytest.mark.parametrize("seed", range(4))
def test_values_with_random_homes_get_registers_that_compute_the_same(seed):
    def scatter(body):
        rng = random.Random(seed)
        bypass_moves(body)
        for value in [v for block in body.blocks for node in block.nodes for v in node.results]:
            move_home(body, value, Location(value.home.file, rng.randrange(2, 7)))

    code = edited_listing(BRANCHY, scatter)
    assert texts(code) != texts(control_flow(function_of(BRANCHY)).code)


def test_a_bssy_names_the_copies_that_come_behind_its_bsync():
    body = body_of("""LDS R4, [R0]; MOV R5, R4; BSSY B0, .top; @P0 BRA .join; STS [R0], R0
        .join: BSYNC B0; .top: IADD3 R5, R5, R4, RZ; STS [R0], R5; @P1 BRA .top; EXIT""")
    bypass_moves(body)
    code = lowered(body)
    behind = code.index("BSYNC B0") + 1
    assert code[behind].startswith("MOV")
    assert (code[1], code[-2]) == (f"BSSY B0, {16 * behind:#x}", f"@P1 BRA {16 * behind + 16:#x}")


def test_a_jump_to_the_next_instruction_goes_unless_it_came_as_one():
    body = body_of("BRA .next; .next: BRA .end; MOV R4, RZ; .end: EXIT")
    body.delete(body.ops[2])
    assert lowered(body) == ["BRA 0x10", "EXIT"]


def test_a_call_and_its_return_address_follow_the_code():
    body = body_of("""MOV R9, RZ; MOV R4, .back; CALL.REL.NOINC .sub; .back: EXIT
        .sub: MOV R5, RZ; RET.REL.NODEC R4 0x0""")
    body.delete(body.ops[0])
    assert lowered(body)[:2] == ["MOV R4, 0x20", "CALL.REL.NOINC 0x30"]
    assert lower(body, 32).labels == {0x40: 0x30}


def test_a_jump_table_follows_the_code():
    cubin = kernel_cubin("switch_table", "sm_75", "--jump-table-density=50")
    (old,) = load_module(cubin).functions
    idle = new_op(SM_75, "MOV R0, RZ", d=Value(register(0)))
    new = checked_edit(old, lambda body: body.insert_before(body.ops[0], idle)).function
    assert old.switches
    assert new.switches == {at + 16: tuple(t + 16 for t in to) for at, to in old.switches.items()}
    tables = (np.frombuffer(function.constants[2], np.uint32) for function in (new, old))
    assert set(np.subtract(*tables)) == {16}


@pytest.mark.parametrize(("named", "home"), [({}, "R6"), ({0x10: [register(5)]}, "R5")])
def test_a_register_that_an_attribute_names_holds_its_value_there(named, home):
    code = body_of("LDS R5, [R0]; SHFL.BFLY PT, R2, R2, 0x1, 0x1f; STS [R2], R5; EXIT").code
    flow = control_flow(Function("f", SM_75, encode(code), 24, ()))
    body = lift(flow, SM_75, named=named)
    move_home(body, body.ops[0].results[0], register(6))
    assert lowered(body)[0] == f"LDS {home}, [R0]"


def test_code_away_from_an_edit_keeps_its_words():
    (function,) = load_module(kernel_cubin("divide_subroutine", "sm_86")).functions
    body = lift(control_flow(function), function.target)
    old = encoded_words(body.code)
    assert encode(lower(body, 32).code) == function.code
    at = next(op.index for op in body.ops[4:] if op.is_lane_local)
    body.update(body.ops[at], index=None)
    new = encoded_words(lower(body, 32).code)
    assert len(new) == len(old)
    assert {index for index, word in enumerate(old) if new[index] != word} <= {at - 1, at, at + 1}


CHECKED = """LDS.64 R4, [R0]; LDS R6, [R2]
    .top: @P0 IADD3 R6, R6, R4, RZ; @P1 BRA .top; STS [R5], R6; EXIT"""


@pytest.mark.parametrize(
    ("places", "is_right"),
    [
        ({}, True),
        ({"R4_1": 8, "R5_1": 9, "R6_1": 3, "R6_2": 3, "R6_3": 3}, True),
        ({"R6_1": 5, "R6_2": 5, "R6_3": 5}, False),  # it overwrites a live value
        ({"R4_1": 8}, False),  # the words of a pair are apart
        ({"R4_1": 9, "R5_1": 10}, False),  # or not aligned
        ({"R6_1": 3}, False),  # a phi is not where its input is
        ({"R6_3": 3}, False),  # a guarded write is not where its old value is
        ({"R2_0": 3}, False),  # what the kernel starts with has moved
    ],
)
def test_the_assignment_check(places, is_right):
    body = body_of(CHECKED)
    values = (
        v for block in body.blocks for node in block.nodes for v in (*node.uses, *node.results)
    )
    named = {Printer(body).name(value): value for value in values}
    assignment = {named[name]: register(number) for name, number in places.items()}
    assert is_valid(live_values(body.blocks)[1], assignment) == is_right


@pytest.mark.parametrize(("number", "is_right"), [(6, True), (9, False)])
def test_a_subroutine_may_write_only_what_its_callers_expect_to_lose(number, is_right):
    body = body_of("""MOV R4, .back; CALL.REL.NOINC .sub; .back: STS [R0], R9; EXIT
        .sub: LDS R7, [R0]; STS [R7], R0; MOV R6, RZ; MOV R5, RZ; RET.REL.NODEC R4 0x0""")
    assignment = {body.ops[4].results[0]: register(number)}
    assert is_valid(live_values(body.blocks)[1], assignment) == is_right


def test_a_nop_makes_up_a_distance_that_one_stall_count_cannot_hold():
    target = target_named("sm_80")
    text = "HMMA.16816.F32 R4, R8, R12, R4; MOV R0, RZ; MOV R2, RZ; STS [RZ], R4; EXIT"
    body = lift(flow_from("\n".join(lines_of(text)), "sm_80"), target)
    for move in body.ops[1:3]:
        body.delete(move)
    code = lower(body, 32).code
    assert [op.form.mnemonic for op in code] == ["HMMA", "NOP", "STS", "EXIT"]
    assert code[0].control.stall + code[1].control.stall >= 24

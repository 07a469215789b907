"""Code is edited around its asynchronous regions, and the proof sees that they are as they were."""

from dataclasses import replace

import pytest

import sassopt
from sassopt.backend.asynchronous import asynchronous_regions, product_registers
from sassopt.binary.load import load_module
from sassopt.binary.model import Function
from sassopt.checks.equivalence import EQUAL, prove
from sassopt.driver.program import flow_of
from sassopt.ir.flow import Flow
from sassopt.isa.control import Control
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.parser import parse_instruction
from sassopt.isa.targets import target_named
from tests.backend.test_hardware_findings import STAGED
from tests.support import kernel_cubin
from tools.edits import clone, rewrite
from tools.nvidia import compile_cubin

ARRIVING = """extern "C" __global__ void k(int* data, unsigned at) {
    int value = data[threadIdx.x] * 3 + blockIdx.x;
    asm volatile("{.reg .pred p; .reg .b64 state; mbarrier.arrive.shared.b64 state, [%1];"
                 "again: mbarrier.try_wait.shared.b64 p, [%1], state; @!p bra again;}"
                 : "+r"(value) : "r"(at) : "memory");
    data[threadIdx.x] = value * value; }"""


def function_in(kernel, name):
    return next(f for f in load_module(kernel_cubin(kernel, "sm_90a")).functions if f.name == name)


def staged():
    return load_module(compile_cubin(STAGED, "sm_80")).functions[0]


FUNCTIONS = {
    "LDGSTS": staged,
    "UTMALDG": lambda: function_in("tma", "tensors"),
    "SYNCS": lambda: load_module(compile_cubin(ARRIVING, "sm_90")).functions[0],
    "HGMMA": lambda: function_in("wgmma", "single"),
}


def first_index(code, mnemonic):
    return next(index for index, op in enumerate(code) if op.form.mnemonic == mnemonic)


def reason(function, change):
    code = list(flow_of(function).code)
    change(code)
    verdict = prove((function, flow_of(function)), (function, Flow(code)), FloatMode.EXACT)
    return "" if verdict.answer == EQUAL else verdict.reason


def with_control(code, index, **fields):
    code[index] = code[index].with_control(replace(code[index].control, **fields))


@pytest.mark.parametrize("edit", [rewrite, clone])
@pytest.mark.parametrize("mnemonic", FUNCTIONS)
def test_a_region_keeps_its_words_its_order_and_its_distances(mnemonic, edit):
    function = FUNCTIONS[mnemonic]()
    old, new = flow_of(function), edit(function).code
    region = asynchronous_regions(old, function.target.latencies)
    assert first_index(old.code, mnemonic) in region
    places = {op.origin // 16: index for index, op in enumerate(new) if op.origin is not None}
    for index in region:
        a, b = old.code[index], new[places[index]]
        assert a.target is not None or a.operands == b.operands
        assert b.control.cycles >= a.control.cycles
        assert not a.control.waits & ~b.control.waits
        assert index + 1 not in region or places[index + 1] == places[index] + 1


@pytest.mark.parametrize("mnemonic", FUNCTIONS)
def test_a_neighbour_may_stall_longer_but_not_shorter(mnemonic):
    code = flow_of(function := FUNCTIONS[mnemonic]()).code
    at = first_index(code, mnemonic)
    before = next(index for index in reversed(range(at)) if code[index].control.stall > 1)
    after = next(index for index in range(at, len(code)) if code[index].control.stall > 1)
    for index in (before, after):
        stall = code[index].control.stall
        assert "has come closer" in reason(
            function, lambda code, i=index, n=stall: with_control(code, i, stall=n - 1)
        )
        assert not reason(function, lambda code, i=index: with_control(code, i, stall=15))


def test_padding_may_not_be_split_or_shortened():
    function = staged()
    nop = parse_instruction("NOP", function.target)

    def shortened(code):
        copy = first_index(code, "LDGSTS")
        code[copy - 2] = nop.with_control(code[copy - 2].control)

    assert "is not the first's" in reason(function, shortened)


def test_a_copy_may_not_lose_a_wait_or_change_its_scoreboard():
    code = flow_of(function := FUNCTIONS["UTMALDG"]()).code
    bulk = [index for index, op in enumerate(code) if op.timing == "bulk"]
    setter = next(index for index in bulk if code[index].control.read is not None)
    other = (code[setter].control.read + 1) % 6
    assert "the code around" in reason(function, lambda c: with_control(c, setter, read=other))
    code = flow_of(function := FUNCTIONS["SYNCS"]()).code
    waiter = next(i for i, op in enumerate(code) if op.timing == "mbarrier" and op.control.waits)
    assert "the second's SYNCS" in reason(function, lambda c: with_control(c, waiter, waits=0))


def test_the_wait_for_a_bulk_copy_may_not_go_or_come_later():
    """No register shows why ptxas waits before it exits."""
    code = flow_of(function := function_in("tma", "multicast")).code
    waits = [i for i, op in enumerate(code) if op.form.mnemonic == "EXIT" and op.control.waits]
    assert "comes later" in reason(function, lambda c: with_control(c, waits[-1], waits=0))
    copy = first_index(code, "UTMALDG")
    board = code[copy].control.sets
    waiter = next(i for i in range(copy + 1, len(code)) if code[i].control.waits & board)

    def wait_at(place):
        def change(code):
            with_control(code, waiter, waits=code[waiter].control.waits & ~board)
            with_control(code, place, waits=code[place].control.waits | board)

        return change

    assert "comes later" in reason(function, wait_at(waiter + 1))
    assert not reason(function, lambda c: with_control(c, waiter + 1, waits=63))


def test_the_padding_before_a_fence_may_not_go():
    """Triton's products on sm_90 have this, far from any copy."""
    target = target_named("sm_90")

    def fenced(padding):
        lines = *[padding] * 4, "MEMBAR.ALL.CTA", "FENCE.VIEW.ASYNC.S", "EXIT"
        code = [parse_instruction(line, target).with_control(Control(stall=1)) for line in lines]
        return Function("f", target, b"", 32, ()), Flow(code)

    padded = fenced("@!PT LDS RZ, [RZ]")
    assert prove(padded, padded, FloatMode.EXACT).answer == EQUAL
    assert "is not the first's" in prove(padded, fenced("NOP"), FloatMode.EXACT).reason


def test_no_other_value_moves_into_the_registers_of_a_product():
    old = flow_of(function := FUNCTIONS["HGMMA"]()).code
    registers = product_registers(old)

    def users(code):
        return [op.origin for op in code if registers & {a.location for a in op.reads + op.writes}]

    assert len(registers) >= 16
    assert users(rewrite(function).code) == users(old)


def test_tensor_memory_is_still_skipped():
    cubin = kernel_cubin("tensor_memory", "sm_100a")
    functions = sassopt.patch(cubin, passes=["stalls"], drop_capsules=True).functions
    assert {function.status for function in functions} == {"skipped"}

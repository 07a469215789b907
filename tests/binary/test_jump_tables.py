"""Each copy of a switch gets a jump table of its own."""

import re
import struct
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import sassopt
from sassopt.binary.load import load_module
from sassopt.checks.equivalence.relocation import moved_back
from sassopt.checks.equivalence.reordering import is_reordering, read_code
from sassopt.driver.patch import Outcome, rebuild
from sassopt.driver.program import flow_of
from sassopt.errors import Unsupported
from tests.passes.specialize.kernels import function_in, is_proven, mutants, patch
from tools.edits import clone
from tools.nvidia import compile_cubin, output_of

SOURCE = """extern "C" __global__ void k(unsigned* data, unsigned width, unsigned mode) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, x = data[i] / width;
    switch (CHOICE) {
        case 0: data[i] = x * 3; break;
        case 1: data[i + 256] = x ^ 5; break;
        case 2: data[i] = x * x; break;
        case 3: data[i + 256] = x % width; break;
        case 4: data[i] = i / width; break;
        case 5: data[i + 256] = ~x; break;
    } }"""
DATA = np.random.default_rng(0).integers(0, 2**32, 512, np.uint32)


@cache
def cubin_for(choice, arch, *flags):
    return compile_cubin(SOURCE.replace("CHOICE", choice), arch, "--jump-table-density=0", *flags)


def launch(width=7, mode=3, depth=1):
    arguments = {"data": DATA, "width": np.uint32(width), "mode": np.uint32(mode)}
    return sassopt.Launch("k", (4, 1, depth), 64, arguments)


def assert_runs_alike(old, new, launches):
    for one in launches:
        before, after = (sassopt.run(cubin, one).buffers["data"] for cubin in (old, new))
        assert (before != DATA).any()
        assert (before == after).all()


SWITCHES = [("x & 7", "sm_80", "BRX"), ("mode", "sm_86", "BRX"), ("mode", "sm_90", "BRXU")]


@pytest.mark.parametrize(("choice", "arch", "branch"), SWITCHES)
def test_a_switch_is_specialized_behind_a_guard(choice, arch, branch):
    old = cubin_for(choice, arch)
    assert branch in {op.form.name for op in flow_of(function_in(old)).code}
    new, reason = patch(old, launch(), passes=("specialize", "algebra", "schedule"))
    assert "specialize: about" in reason
    assert_runs_alike(old, new, [launch(), launch(width=9), launch(mode=4)])
    assert sassopt.verify(old, new).verdict == "equal"


def test_nvdisasm_finds_the_targets_of_both_copies():
    module = load_module(cubin_for("x & 7", "sm_90"))
    (old,) = module.functions
    cubin, _ = rebuild(module, [Outcome(old, patched=clone(old))])
    new = function_in(cubin)
    first, second = (new.switches[at] for at in sorted(new.switches))
    assert max(first) < min(second)
    assert new.constants[2] == struct.pack(f"<{2 * len(first)}I", *first, *second)
    lists = re.findall(r'BRANCH_TARGETS ([^"]*)"', output_of("nvdisasm", cubin))
    assert [len(set(labels.split(","))) for labels in lists] == [len(set(first))] * 2
    assert not set(lists[0].split(",")) & set(lists[1].split(","))


@pytest.mark.parametrize(("choice", "arch", "_"), SWITCHES)
def test_a_wrong_slot_in_either_table_is_not_proven(choice, arch, _):
    new = clone(old := function_in(cubin_for(choice, arch))).function
    slots = np.frombuffer(new.constants[2], np.uint32)
    half = len(slots) // 2
    for one, other in ((0, 1), (half, half + 1), (0, half)):
        wrong = slots.copy()
        wrong[[one, other]] = slots[[other, one]]
        assert not is_proven(old, replace(new, constants={2: wrong.tobytes()}))
    assert not is_proven(old, replace(new, constants={2: slots[:-1].tobytes()}))


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_the_original_behind_a_guard_is_found_with_its_table(arch):
    """So that a long kernel needs no second proof."""

    def is_found(new):
        codes = [read_code(function, flow_of(function)) for function in (old, new)]
        starts = (moved_back(*codes, block.start) for block in codes[1].flow.blocks)
        return any(moved and is_reordering(codes[0], moved) for moved in starts)

    old = function_in(cubin_for("x & 7", arch))
    new = function_in(patch(cubin_for("x & 7", arch), launch())[0])
    assert is_found(new)
    slots = np.frombuffer(new.constants[2], np.uint32)
    assert not is_found(replace(new, constants={2: slots[np.r_[1, 0, 2 : len(slots)]].tobytes()}))
    for wrong in ("0x4", "RZ"):  # The address itself would reach the high word.
        shift = r"(SHF.R.S32.HI R\d+, RZ), 0x1f"
        old = next(mutants(function_in(cubin_for("x & 7", arch)), shift, rf"\1, {wrong}"))
        assert not any(map(is_found, mutants(new, shift, rf"\1, {wrong}")))


def test_a_table_that_the_linker_places_is_not_copied():
    with pytest.raises(Unsupported, match="the linker has yet to place"):
        clone(function_in(cubin_for("x & 7", "sm_80", "-rdc=true")))

"""The instruction tables, held against nvdisasm."""

from dataclasses import replace
from itertools import combinations

import pytest

from benchmarks import workloads
from sassopt.binary.load import load_module
from sassopt.emulator.execute import WARP_OPERATIONS
from sassopt.emulator.interpreter import BARRIER_UPDATES, HOLDS
from sassopt.isa.codec import decode, decode_word, encode_word
from sassopt.isa.instruction import Instruction
from sassopt.isa.parser import parse_instruction
from sassopt.isa.printer import instruction_text
from sassopt.isa.targets import target_named
from sassopt.semantics.evaluate import OPERATIONS
from tests.support import ARCHS
from tools.mine_distances import distances
from tools.nvidia import register_marks
from tools.probe_forms import differences, random_words

TARGETS = [target_named(name) for name in (*ARCHS, "toy128")]
each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)


@each_target
def test_random_fields_of_every_form_read_as_nvdisasm_reads_them(target):
    assert [line for _, line in differences(target, samples=12)] == []


@each_target
def test_words_survive_encoding_and_text(target):
    for word in random_words(target, samples=12, seed=1):
        op = decode_word(word, 0, target)
        parsed = parse_instruction(instruction_text(op, exact=True), target)
        parsed = parsed.with_control(replace(op.control, reuse=parsed.control.reuse))
        assert encode_word(op, 0) == encode_word(parsed, 0) == word, instruction_text(op)


@each_target
def test_no_word_has_two_meanings(target):
    for forms in target.forms_by_opcode.values():
        for one, other in combinations(forms, 2):
            overlap = not (one.fixed ^ other.fixed) & ~(one.variable_bits | other.variable_bits)
            assert not overlap or one.operation == other.operation, (one, other)


@each_target
def test_every_form_has_a_meaning_and_a_timing(target):
    known = {*OPERATIONS, *WARP_OPERATIONS, *HOLDS, *BARRIER_UPDATES}
    for form in target.forms:
        assert form.operation in known or form.space or form.flow, form
        assert form.timing in target.latencies.classes, form


@pytest.mark.parametrize("arch", ARCHS)
def test_registers_read_and_written_are_those_that_nvdisasm_marks(arch):
    compared = 0
    for name in workloads.NAMES:
        cubin = workloads.cubin(name, arch)
        marks = register_marks(cubin)[name]
        for op in decode(load_module(cubin).functions[0].code, target_named(arch)):
            # On a call or a return, nvdisasm marks what the calling convention passes.
            if (
                isinstance(op, Instruction)
                and op.origin in marks
                and op.form.flow not in ("call", "return")
            ):
                ours = tuple({str(a.location) for a in side} for side in (op.reads, op.writes))
                assert ours == marks[op.origin], instruction_text(op)
                compared += 1
    assert compared > 2000


@pytest.mark.parametrize("arch", ARCHS)
def test_the_commonest_latencies_are_no_looser_than_ptxas_makes_them(arch):
    """A figure that is too low gives wrong results, and the hazard check would share it."""
    least, table = {}, {}
    for name in workloads.NAMES:
        for need, distance in distances(load_module(workloads.cubin(name, arch)).functions[0]):
            key = need.kind, need.location.file, *need.cell
            least[key], table[key] = min(distance, least.get(key, distance)), need.cycles
    common = [
        ("RaW", "R", row, column)
        for row in ("alu", "fma")
        for column in ("alu", "fma", "xu", "memory")
    ]
    for key in [*common, ("RaW", "P", "alu", "guard"), ("RaW", "P", "alu", "alu")]:
        assert table[key] == least[key], key

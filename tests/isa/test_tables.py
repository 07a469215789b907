"""The instruction tables, held against nvdisasm."""

import random

import pytest

from benchmarks import workloads
from sassopt.binary.load import load_module
from sassopt.isa.bulk import BulkPrinter
from sassopt.isa.codec import decode, decode_word
from sassopt.isa.instruction import Instruction
from sassopt.isa.printer import instruction_text
from sassopt.isa.targets import real_targets, target_named
from tests.support import ARCHS
from tools.nvidia import compile_together, register_marks
from tools.probe_forms import differences, random_words

TARGETS = [target_named(name) for name in (*real_targets(), "toy128")]
each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)


@each_target
def test_random_fields_of_every_form_read_as_nvdisasm_reads_them(target):
    assert [line for _, line in differences(target, samples=3)] == []


@each_target
@pytest.mark.parametrize("exact", [False, True])
def test_the_bulk_printer_prints_what_the_ordinary_one_does(target, exact):
    rng, printer = random.Random(0), BulkPrinter(target, exact)
    words = list(random_words(target, samples=1, seed=1))
    flipped = [word ^ 1 << rng.randrange(12, 128) for word in words for _ in range(3)]
    for address, word in enumerate([*words, *flipped, *words]):
        expected = instruction_text(decode_word(word, address, target), exact)
        assert printer.text(word, address) == expected


@each_target
def test_every_form_has_a_latency_class(target):
    for form in target.forms:
        names = {form.timing, *form.timing_if} if target.name != "toy128" else {form.timing}
        assert names <= target.latencies.classes.keys(), form


@pytest.mark.parametrize("arch", ARCHS)
def test_registers_read_and_written_are_those_that_nvdisasm_marks(arch):
    sources = {name: workloads.folder_of(name) / "kernel.cu" for name in workloads.NAMES}
    cubin = compile_together({name: path.read_text() for name, path in sources.items()}, arch)
    compared, all_marks = 0, register_marks(cubin)
    for function in load_module(cubin).functions:
        marks = all_marks[function.name]
        for op in decode(function.code, function.target):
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

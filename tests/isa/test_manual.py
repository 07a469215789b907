"""Holds docs/internals/toy128.md against sassopt, by its tables and a decoder made from it."""

import itertools
import random
import re
from pathlib import Path

import pytest

from sassopt.backend.rows import table_of
from sassopt.binary.load import load_module
from sassopt.isa.codec import decode_word
from sassopt.isa.instruction import UnknownWord
from sassopt.isa.parser import parse_instruction
from sassopt.isa.printer import control_text, instruction_text
from sassopt.isa.targets import target_named
from tests.isa import manual_decoder
from tools.probe_forms import random_words

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/internals/toy128.md").read_text()
SAMPLES = sorted((ROOT / "samples").glob("*.bin"))
TARGET = target_named("toy128")

# For each class, instructions that write R0, and instructions that read it.
WRITERS = {
    "alu": ["MOV R0, R8", "@P0 IADD3 R0, R8, R9, RZ", "VOTE.ANY R0, PT, P0"],
    "fma": ["FADD R0, R8, R9", "@P0 IMAD R0, R8, R9, R10"],
    "wide": ["IMAD.WIDE R0, R8, R9, R10"],
    "xu": ["MUFU.RCP R0, R8", "I2F R0, R8"],
    "memory": [
        "LDG.E.SYS R0, [R8]",
        "TEX.SCR.LL RZ, R0, R8, R10, 0x0, 0x58, 2D, 0x1",
        "S2R R0, SR_TID.X",
    ],
}
READERS = {
    "alu": ["MOV R4, R0", "FSETP.LT.AND P1, PT, R0, R8, PT"],
    "fma": ["FFMA R4, R8, R9, R0", "IMAD R4, R0, R8, R9"],
    "wide": ["IMAD.WIDE R4, R0, R8, R10", "IMAD.WIDE R4, R8, R9, R0"],
    "xu": ["MUFU.RCP R4, R0", "F2I.NTZ R4, R0"],
    "memory": [
        "LDG.E.SYS R4, [R0]",
        "STG.E.SYS [R8], R0",
        "TEX.SCR.LL RZ, R4, R0, R10, 0x0, 0x58, 2D, 0x1",
    ],
}


def product_view(word, address):
    op = decode_word(word, address, TARGET)
    if isinstance(op, UnknownWord):
        return None
    reads, writes = ({str(access.location) for access in side} for side in (op.reads, op.writes))
    return control_text(op.control), instruction_text(op, exact=True), reads, writes


def manual_view(word, address):
    texts = manual_decoder.decode(word, address)
    return texts and (*texts, *manual_decoder.reads_and_writes(word))


def agreed_view(word, address=0x100):
    view = manual_view(word, address)
    assert view == product_view(word, address), f"{word:#034x}"
    return view


def with_bits(word, low, width, value):
    return word & ~((1 << width) - 1 << low) | value << low


def table_cells(kind):
    """The (row, column, distance) of each cell in one of the manual's latency tables."""
    table = re.search(rf"^\| {kind}, register .*\n(?:\|.*\n)+", MANUAL, re.MULTILINE)[0]
    (_, *columns), _, *rows = (re.findall(r"[^|]+", line) for line in table.splitlines())
    return [
        (row.strip(), column.strip(), int(cell))
        for row, *cells in rows
        for column, cell in zip(columns, cells, strict=True)
    ]


def distance(first, second):
    table = table_of(TARGET)
    rows = (table.row_of(parse_instruction(text, TARGET)) for text in (first, second))
    return table.gap(*rows, safe=False)


@pytest.fixture(scope="module")
def words():
    rng = random.Random(0)
    return [with_bits(word, 105, 17, rng.getrandbits(17)) for word in random_words(TARGET, 30)]


@pytest.fixture(scope="module")
def examples(words):
    """One word of each opcode and layout."""
    return {word & 0xFFF: word for word in words}


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_sample_containers(path):
    data = path.read_bytes()
    assert manual_decoder.read_container(data) == [
        {
            "name": function.name,
            "registers": function.registers,
            "parameters": [(p.name, p.offset, p.size) for p in function.parameters],
            "constants": function.constants.get(2, b""),
            "code": function.code,
        }
        for function in load_module(data).functions
    ]


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_sample_words(path):
    for function in manual_decoder.read_container(path.read_bytes()):
        code = function["code"]
        for address in range(0, len(code), 16):
            assert agreed_view(int.from_bytes(code[address : address + 16], "little"), address)


def test_random_words(words):
    for word in words:
        assert agreed_view(word)


def test_the_manual_has_the_same_opcodes(examples):
    assert set(examples) == {
        opcode | int(layout) << 9
        for opcode, form in manual_decoder.FORMS.items()
        for layout in form.layouts or "0"
    }


def test_single_bit_flips(examples):
    views = [agreed_view(word ^ 1 << bit) for word in examples.values() for bit in range(128)]
    assert any(views)
    assert not all(views)


@pytest.mark.parametrize(
    "bits",
    [0, 1, 0x80000000, 0x7F800000, 0xFF800000, 0x7FC00000, 0x4E6E6B27, 0x4E6E6B28, 0xCE6E6B28],
    ids=hex,
)
def test_float_edges(examples, bits):
    assert agreed_view(with_bits(examples[0x820], 32, 32, bits))


def test_imad_names(examples):
    factors = (0, 1, 2, 3, 1 << 16, 1 << 30, 1 << 31)
    for a, b, c, negate in itertools.product((0, 255), factors, (0, 255), (0, 1)):
        word = with_bits(examples[0x824], 24, 48, a | b << 8 | c << 40)
        assert agreed_view(with_bits(word, 75, 1, negate))


@pytest.mark.parametrize(
    ("kind", "firsts", "seconds"),
    [("RaW", WRITERS, READERS), ("WaW", WRITERS, WRITERS), ("WaR", READERS, WRITERS)],
    ids=["RaW", "WaW", "WaR"],
)
def test_latency_tables(kind, firsts, seconds):
    cells = table_cells(kind)
    assert [cell[:2] for cell in cells] == list(itertools.product(("alu", "fma", "wide"), seconds))
    for row, column, cycles in cells:
        for first, second in itertools.product(firsts[row], seconds[column]):
            assert distance(first, second) == cycles, (first, second)


@pytest.mark.parametrize(
    ("kind", "first", "second", "cycles"),
    [
        ("RaW", "IADD3 R0, P0, R1, R2, RZ", "@P0 MOV R4, R5", 12),
        ("RaW", "IADD3 R0, P0, R1, R2, RZ", "VOTE.ANY P1, P0", 12),
        ("RaW", "IADD3 R0, P0, R1, R2, RZ", "BRA P0, 0x0", 12),
        ("RaW", "IADD3 R0, P0, R1, R2, RZ", "SEL R4, R5, R6, P0", 4),
        ("RaW", "IMAD.WIDE R0, P0, R2, R3, RZ", "SEL R4, R5, R6, P0", 5),
        ("WaW", "IADD3 R0, P0, R1, R2, RZ", "VOTE.ANY P0, P1", 5),
        ("WaR", "SEL R4, R5, R6, P0", "VOTE.ANY P0, P1", 1),
    ],
)
def test_predicate_latencies(kind, first, second, cycles):
    """The manual gives these in prose."""
    assert distance(first, second) == cycles, kind

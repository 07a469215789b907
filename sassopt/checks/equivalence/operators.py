"""An instruction apart from its registers: a function from words and conditions to others."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from sassopt.isa.forms import Field
from sassopt.isa.formulas import formula_of
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import PREDICATE_FILES, Constant, Register
from sassopt.isa.variants import Variant
from sassopt.semantics.evaluate import EXACT, OPERATIONS, evaluate
from sassopt.semantics.floats import Array

Word = tuple[str, int]  # an operand, and which of its registers
Identity = tuple[str, str, Hashable, tuple[tuple[Hashable, ...], ...], Hashable]
ARITHMETIC = ("FADD", "FMUL", "FFMA")
SINGLE_FLOATS = (*ARITHMETIC, "FMNMX", "FSETP", "FSET")
# The table entries that rules are written for, with their uniform twins, and the modifiers that the
# rules understand. A meaning will not do as the key, since it may cover other variants too.
_RULED = (
    ("MOV", "MOV MOV_REGISTER", ""),
    ("SEL", "SEL FSEL", ""),
    ("IADD3", "IADD3 IADD3_CARRY2 IADD3_X IADD3_X_CARRY2 VIADD", ""),
    ("IMAD", "IMAD IMAD_X", "signed"),
    ("IMAD_WIDE", "IMAD_WIDE", "signed"),
    ("IMAD_HI", "IMAD_HI", "signed"),
    ("IDP", "IDP", "a_type b_type"),
    ("LEA", "LEA LEA_NEGATED", ""),
    ("SHF", "SHF", "direction wrap type high"),
    ("LOP3", "LOP3", ""),
    ("PLOP3", "PLOP3 PLOP3_UNIFORM", ""),
    ("ISETP", "ISETP ISETP_EX ISETP_EX_90", "compare signed combine"),
    ("FSETP", "FSETP", "compare flush combine"),
    ("FSET", "FSET", "compare flush combine"),
    ("FMNMX", "FMNMX", "flush"),
    ("FADD", "FADD", "flush round sat"),
    ("FMUL", "FMUL", "flush round sat scale"),
    ("FFMA", "FFMA", "flush round sat"),
)
_ENTRIES = {
    entry: (rule, modifiers.split())
    for rule, entries, modifiers in _RULED
    for entry in entries.split()
}
_WARP_WIDE = ("MMA", "DMMA", "LDSM", "MOVM")
_EXACT_AT_ZERO = [
    "DADD",
    "DMUL",
    "DFMA",
    "DSETP",
    "HADD2",
    "HADD2_F32",
    "HMUL2",
    "HFMA2",
    "HSET2",
    "HSETP2",
    "F2F",
    "F2I_ANY",
]
_COMMUTING = ("FADD", "FMUL", "FFMA", "IMAD_WIDE", "IMAD_HI")
BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "": 4, "64": 8, "128": 16, "U.128": 16}
_BY_OFFSET = ("LDG", "STG", "LDL", "STL")
_MAGNITUDE, _INFINITY = 0x7FFFFFFF, 0x7F800000


def rule_name(op: Instruction) -> str:
    """Empty for a function of which nothing is known, except perhaps its value on numbers."""
    return _rule_name(op.variant) if op.operation else ""


@cache
def _rule_name(variant: Variant) -> str:
    rule, understood = _ENTRIES.get(variant.form.name.removeprefix("U"), ("", []))
    return rule if all(key in understood for key, name in variant.modifiers.items() if name) else ""


def is_warp_wide(op: Instruction) -> bool:
    """Whether its results are a function of the whole warp's sources, and it does nothing else."""
    return op.operation in _WARP_WIDE and not op.is_guarded


def is_exact_at_zero(op: Instruction) -> bool:
    """A conversion to 16 bits is not, since it leaves the rest of its register open."""
    is_narrowing = op.modifiers.get("types", "").startswith(("F16.", "BF16."))
    return op.operation in _EXACT_AT_ZERO and not is_narrowing


def _is_argument(op: Instruction, name: str) -> bool:
    """Whether an operand is a value. The rest are part of what the instruction is."""
    operand, field = op.operands[name], op.form.fields[name]
    if isinstance(operand, Constant):
        return not op.has_side_effects and op.form.space != "constant"
    if isinstance(operand, Register) or field.file:
        return not field.writes
    whole = field.bits.size == 32 and field.style in ("unsigned", "signed", "f32")
    return whole and op.operation in OPERATIONS and name in "abc" and op.width(name) == 1


def _applies_sign(rule: str, field: Field) -> bool:
    """Whether an operand's sign is applied to the argument, before the operator sees it."""
    return field.file in PREDICATE_FILES or rule in SINGLE_FLOATS or rule == "SEL"


def _word_count(op: Instruction, name: str) -> int:
    is_mask = isinstance(op.operands[name], int) and op.form.fields[name].file
    return len(op.locations(name)) if is_mask else op.width(name)


def identity(op: Instruction) -> Identity:
    """Instructions with one identity have one operator."""
    parts: list[tuple[Hashable, ...]] = []
    rule = rule_name(op)
    for name, operand in op.operands.items():
        field = op.form.fields[name]
        if name in ("guard", "batch", "target"):
            continue
        if isinstance(operand, int):
            parts.append((name, False, False) if _is_value(op, name) else (name, operand))
        elif isinstance(operand, Constant) and not _is_argument(op, name):
            parts.append((name, operand))
        elif _applies_sign(rule, field) or field.writes:
            parts.append((name, False, False))
        else:
            parts.append((name, operand.negate, operand.absolute))
    widths = tuple(map(op.variant.widths.get, op.operands))
    return op.form.name, op.operation, tuple(op.modifiers.items()), tuple(parts), widths


def _is_value(op: Instruction, name: str) -> bool:
    return not op.form.fields[name].file and _is_argument(op, name)


class Operator:
    def __init__(self, op: Instruction) -> None:
        names = [name for name in op.form.fields if name not in ("guard", "batch", "target")]
        self.op, self.name, self.modifiers = op, rule_name(op), op.modifiers
        sources = sorted((n for n in names if _is_argument(op, n)), key=lambda n: n == "data")
        self.sources = [(name, i) for name in sources for i in range(_word_count(op, name))]
        self.results = [
            (name, i)
            for name in names
            if op.form.fields[name].writes
            for i in range(_word_count(op, name))
        ]
        self.names = [name for name, _ in self.sources]
        self.formula = formula_of(op)
        self.is_narrow = len(set(self.names)) == len(self.names) and ("d", 1) not in self.results

    def is_predicate(self, name: str) -> bool:
        return self.op.form.fields[name].file in PREDICATE_FILES

    def applies_sign(self, name: str) -> bool:
        return _applies_sign(self.name, self.op.form.fields[name])

    def is_negated(self, name: str) -> bool:
        operand = self.op.operands[name]
        return not isinstance(operand, int) and operand.negate and not self.applies_sign(name)

    @cached_property
    def barriers(self) -> Sequence[int]:
        """The convergence barriers that it names."""
        fields, state = self.op.form.fields.items(), self.modifiers.get("state", "")
        numbers = [self.op.immediate(name) for name, field in fields if field.style == "barrier"]
        return numbers + ([int(state[1:])] if state[1:].isdecimal() else [])

    @cached_property
    def commutes(self) -> bool:
        """Whether its first two arguments may swap, bit for bit."""
        plain = self.name in _COMMUTING and not self.modifiers.get("scale")
        return plain and not any(map(self.is_negated, "ab"))

    @cached_property
    def extent(self) -> range | None:
        """The bytes that an access covers from its base, where that alone may tell two apart."""
        size = BYTES.get(self.modifiers.get("size", "?"))
        if self.op.form.mnemonic not in _BY_OFFSET or not size or "offset" not in self.op.operands:
            return None
        return range(self.op.immediate("offset"), self.op.immediate("offset") + size)

    @cached_property
    def addressing(self) -> tuple[Hashable, int]:
        """How an access makes its base, and from how many of its first arguments."""
        address = self.op.form.syntax.partition("[")[2].rpartition("]")[0]
        shape = address, self.modifiers.get("scale"), self.modifiers.get("extended", "E")
        return shape, sum(name not in ("data", "more") for name in self.names)

    def is_exact(self, values: Sequence[int]) -> bool:
        """From sm_100, ptxas loads a constant as `HFMA2 d, -RZ, RZ, high, low`."""
        if self.op.form.name != "HFMA2_F16_C" or not self.op.operation:
            return self.op.operation in EXACT
        halves = (self.op.immediate(name) & 0x7FFF for name in ("high", "low"))
        return not any(values) and not any(self.modifiers.values()) and max(halves) <= 0x7C00

    def evaluate(self, values: Sequence[int], result: Word) -> int | None:
        """None where a NaN takes part, since our arithmetic may not be the GPU's there."""

        def read(name: str) -> list[Array]:
            kind = bool if self.is_predicate(name) else np.uint32
            return [
                np.array([v], kind) for n, v in zip(self.names, values, strict=True) if n == name
            ]

        with np.errstate(all="ignore"):
            words = evaluate(self._on_registers, read).get(result[0], [])
        if result[1] >= len(words):
            return None
        value = int(words[result[1]].item())
        floats = any(f.absolute or f.style == "f32" for f in self.op.form.fields.values())
        singles = values if self.op.operation.startswith("F2I") else (*values, value)
        has_nan = floats and any(word & _MAGNITUDE > _INFINITY for word in singles)
        return None if has_nan else value

    @cached_property
    def _on_registers(self) -> Instruction:
        """With a register for each argument, so that the semantics ask for its value."""
        operands = {}
        for name, _ in self.sources + self.results:
            operand, register = self.op.operands[name], Register("R", 0)
            if isinstance(operand, int) and self.op.form.fields[name].file:
                continue  # a mask of predicates
            if not isinstance(operand, int) and not self.applies_sign(name):
                register = replace(register, negate=operand.negate, absolute=operand.absolute)
            operands[name] = register
        return self.op.with_operands(**operands)

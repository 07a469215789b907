"""Arithmetic as a product plus some terms, in any format. `isa_tables/formulas.toml` lists it."""

from functools import cache
from typing import NamedTuple

from sassopt.isa.data import read_table
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import RZ, Register
from sassopt.isa.traits import covers
from sassopt.isa.variants import Variant

FORMATS = HALF, BFLOAT, SINGLE, DOUBLE = "F16", "BF16", "F32", "F64"
BITS = "bits"
ANY_SIGNS = 0x80008000  # the bits of a word that a zero of some format may have
HALF_SELECTORS = 0x10, 0x32, 0x54, 0x76  # of a PRMT
_ONES = 0xFFFFFFFF
_SIGNS = {HALF: ANY_SIGNS, BFLOAT: ANY_SIGNS, SINGLE: 1 << 31, DOUBLE: 1 << 31, BITS: 0}
_LANES = {"H0_H0": 0xFFFF, "H1_H1": 0xFFFF0000}
_CHANGING = ("flush", "zeros", "sat", "scale")  # modifiers under which x + 0 may not be x
_IN_ORDER = ("", "F32x2.HI_LO")


class Formula(NamedTuple):
    factors: tuple[str, ...]
    terms: tuple[str, ...]
    source: str
    result: str

    @property
    def operands(self) -> tuple[str, ...]:
        return self.factors + self.terms

    def format_of(self, name: str) -> str:
        return self.result if self.factors and name in self.terms else self.source


def formula_of(op: Instruction) -> Formula | None:
    """An operand that it names may be missing, if immediates stand for it."""
    formula = _formula(op.variant, op.operation)
    is_usual = "keep" not in op.operands or op.operands["keep"] == op.default("keep")
    return formula if is_usual else None


@cache
def _formula(variant: Variant, operation: str) -> Formula | None:
    for row in read_table("formulas.toml")["formulas"]:
        if covers(row, variant, operation):
            if source := row.get("source"):
                result = row.get("result", source)
            else:
                result, source = variant.modifiers["types"].split(".")
            factors, terms = (tuple(row.get(key, "").split()) for key in ("factors", "terms"))
            return Formula(factors, terms, source, result)
    return None


def sign_bits(kind: str, word: int) -> int:
    """Of one word of an operand in this format."""
    return 0 if kind == DOUBLE and word % 2 == 0 else _SIGNS[kind]


def magnitude_bits(op: Instruction, formula: Formula, name: str, word: int) -> int:
    """Those of a word that must be clear for an operand to be zero."""
    read = _LANES.get(op.modifiers.get(f"{name}_lanes", ""), _ONES)
    return read & ~sign_bits(formula.format_of(name), word)


def passes_term(op: Instruction, formula: Formula, name: str) -> bool:
    """Whether the result is that term as it stands, if all else adds zero."""
    operand, m = op.operands.get(name), op.modifiers
    if not isinstance(operand, Register) or operand.negate or operand.absolute:
        return False
    is_changed = any(map(m.get, _CHANGING)) and formula.result != BITS
    is_whole = m.get(f"{name}_lanes", "") in _IN_ORDER and op.width(name) == op.width("d")
    return is_whole and not is_changed and formula.format_of(name) == formula.result


def is_reduction(op: Instruction) -> bool:
    """Whether it is an atomic that does not give the old value, and to which zero adds nothing."""
    if not op.stores or "MMIO" in op.modifiers.get("order", "") or not formula_of(op):
        return False
    return all(write.operand == "pd" and op.form.mnemonic == "ATOM" for write in op.writes)


def is_warp_wide(op: Instruction) -> bool:
    """Whether it needs the whole warp, but has no effect beyond its results."""
    return op.has("warp_wide") and not op.is_guarded


def widened_source(op: Instruction) -> str:
    """The operand, if any, of which it puts one half above 16 zeros. That widens a bfloat16."""
    a, b, c = map(op.operands.get, "abc")
    m, is_plain = op.modifiers, isinstance(a, Register) and not a.negate
    match op.operation:
        case "SHF" if (m["direction"], m["high"], b) == ("L", "", 16):
            return "a"
        case "IMAD" if is_plain and (b, c) == (1 << 16, RZ):
            return "a"
        case "LOP3" if (b, op.operands["table"]) == (0xFFFF0000, 0xC0) and not op.locations("pd"):
            return "a"
        case "PRMT" if op.form.name == "PRMT" and isinstance(b, int):
            names = ["c" if b >> shift & 4 else "a" for shift in (0, 4, 8)]
            is_clear = not b & 0x88 and all(op.operands[name] == RZ for name in names[:2])
            return names[2] if is_clear and b >> 8 in HALF_SELECTORS else ""
    return ""

"""The values of an instruction's source operands, given a way to read its registers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sassopt.isa.forms import Field
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import PREDICATE_FILES, Register
from sassopt.semantics.floats import Array

# The words of a source operand that is a register (other than RZ or PT) or a constant.
Reader = Callable[[str], list[Array]]

# RZ and PT read as these very arrays, so that an operation can skip the work that they void.
ZERO: Array = np.zeros(1, np.uint32)
WIDE_ZERO: Array = np.zeros(1, np.uint64)
TRUE, FALSE = np.ones(1, bool), np.zeros(1, bool)


@dataclass(slots=True)
class Sources:
    """For operations that need more than values: their signs apply to parts, or they carry."""

    op: Instruction
    read: Reader

    def plain(self, name: str) -> Array:
        """A source without its sign or absolute value."""
        return _plain(self.op, name, self.read)

    def negated(self, name: str) -> bool:
        return getattr(self.op.operands.get(name), "negate", False)

    def signed(self, name: str, value: Array) -> Array:
        """A float that was taken from a source, with that source's sign applied."""
        value = abs(value) if getattr(self.op.operands[name], "absolute", False) else value
        return -value if self.negated(name) else value

    def keeps(self, name: str) -> bool:
        """Whether a result goes to a real register."""
        return name in self.op.operands and bool(self.op.locations(name))


def source(instruction: Instruction, name: str, read: Reader) -> Array | None:
    """A source with its sign applied: booleans, 32-bit words, or 64-bit ones for a pair."""
    operand = instruction.operands.get(name)
    if operand is None:
        return None
    value = _plain(instruction, name, read)
    if isinstance(operand, int) or not (operand.negate or operand.absolute):
        return value
    field = instruction.form.fields[name]
    if not field.absolute:  # only floats have that flag
        if field.sign == "-":
            return -value
        return FALSE if value is TRUE else ~value
    sign = 1 << (8 * value.itemsize - 1)
    value = value & (sign - 1) if operand.absolute else value
    return value ^ sign if operand.negate else value


def _plain(instruction: Instruction, name: str, read: Reader) -> Array:
    operand = instruction.operands[name]
    if isinstance(operand, int):
        return _immediate(operand, instruction.form.fields[name])
    if isinstance(operand, Register) and operand.is_null:
        if operand.file in PREDICATE_FILES:
            return TRUE
        return ZERO if instruction.width(name) == 1 else WIDE_ZERO
    words = read(name)
    return words[0] if len(words) == 1 else joined(*words)


def _immediate(bits: int, field: Field) -> Array:
    if field.style == "f64":  # the word holds a double's top half
        return _constant(bits << 32, "u8")
    if field.bits.size <= 32:
        return _constant(bits, "u4")
    return _constant(field.bits.signed(bits) % 2**64, "u8")


@lru_cache(4096)
def _constant(value: int, dtype: str) -> Array:
    return np.array([value], dtype)


def joined(low: Array, high: Array) -> Array:
    wide = high.astype(np.uint64)
    wide <<= 32
    return np.asarray(wide | low)

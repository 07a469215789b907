"""Operand values. An immediate is a plain `int` that holds its field's bits, or a code address."""

from dataclasses import dataclass
from typing import NamedTuple

# A field of all ones names a register that reads as zero (or true), and drops what it is given.
NULL_INDEX = {"R": 255, "UR": 255, "P": 7, "UP": 7}
FILE_SIZES = {"R": 255, "UR": 63, "P": 7, "UP": 7}  # the registers that every target has
UNIFORM_FILES = ("UR", "UP")
PREDICATE_FILES = ("P", "UP")


class Location(NamedTuple):
    """One 32-bit register or one predicate."""

    file: str
    number: int

    def __str__(self) -> str:
        if self.number != NULL_INDEX[self.file]:
            return f"{self.file}{self.number}"
        return self.file + ("T" if self.file in PREDICATE_FILES else "Z")


@dataclass(frozen=True, slots=True)
class Register:
    """The first register of an operand. The instruction's form knows how many follow."""

    file: str
    number: int
    negate: bool = False
    absolute: bool = False

    @property
    def is_null(self) -> bool:
        return self.number == NULL_INDEX[self.file]


@dataclass(frozen=True, slots=True)
class Constant:
    bank: int
    offset: int
    negate: bool = False
    absolute: bool = False


Operand = Register | Constant | int

RZ = Register("R", NULL_INDEX["R"])
PT = Register("P", NULL_INDEX["P"])
NOT_PT = Register("P", NULL_INDEX["P"], negate=True)
STACK_POINTER = Location("R", 1)

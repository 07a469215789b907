"""Instruction forms. Decoding, encoding, text and def/use all derive from these."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property, reduce
from itertools import combinations
from operator import or_
from typing import Literal

from sassopt.isa import control
from sassopt.isa.meanings import Meaning

PLACEHOLDER = re.compile(r"\{(\w+)\}")
Kind = Literal["register", "constant", "immediate"]
Modifiers = Mapping[str, str]
Combinations = Sequence[Mapping[str, Sequence[str]]]  # each has patterns for some modifiers


@dataclass(frozen=True)
class Bits:
    """Runs of bits as (first, count), the value's low part first."""

    runs: tuple[tuple[int, int], ...]

    @staticmethod
    @cache
    def parse(text: str) -> "Bits":
        ends = [[int(end) for end in run.split("-")] for run in text.split()]
        return Bits(tuple((run[0], run[-1] - run[0] + 1) for run in ends))

    @cached_property
    def size(self) -> int:
        return sum(count for _, count in self.runs)

    @cached_property
    def full(self) -> int:
        """The largest value."""
        return (1 << self.size) - 1

    @cached_property
    def mask(self) -> int:
        return self.put(self.full)

    def get(self, word: int) -> int:
        value = 0
        for first, count in reversed(self.runs):
            value = value << count | word >> first & (1 << count) - 1
        return value

    def put(self, value: int) -> int:
        word = 0
        for first, count in self.runs:
            word |= (value & (1 << count) - 1) << first
            value >>= count
        return word

    def signed(self, value: int) -> int:
        return value - (value >> self.size - 1 << self.size)


@dataclass(frozen=True)
class Modifier:
    bits: Bits
    names: Mapping[int, str]
    bare: bool = False  # printed without a dot

    def text(self, name: str) -> str:
        return name if self.bare or not name else f".{name}"


@dataclass(frozen=True)
class Width:
    """How many consecutive registers an operand covers, by the names of some modifiers."""

    modifiers: tuple[str, ...] = ()
    cases: tuple[tuple[tuple[str, ...], int], ...] = ()  # patterns, and the first that fits wins
    default: int = 1

    def of(self, modifiers: Modifiers) -> int:
        for patterns, width in self.cases:
            if all(map(fnmatchcase, map(modifiers.__getitem__, self.modifiers), patterns)):
                return width
        return self.default


@dataclass(frozen=True)
class Field:
    """Where an operand lies in the word, and what the instruction does with it.

    docs/internals/tables.md explains each attribute, under the key of the same name.
    """

    kind: Kind
    bits: Bits
    file: str  # of a register, or of those that an immediate selects
    writes: bool
    charted: bool  # nvdisasm charts it as written too, though ptxas's code shows that it is not
    nullable: bool
    style: str  # of an immediate
    scale: int
    invert: bool
    default: int  # what is left out of the text: an immediate, or whether RZ or PT is negated
    negate: int  # the masks of the operand's flag bits, or 0 where it has none
    absolute: int
    sign: str  # what `negate` means: - for arithmetic, ~ for bits, ! for predicates
    inside: str  # a modifier that is printed inside the bars of an absolute value
    reuse: int  # the operand's flag in `Control.reuse`
    width: Width
    second: bool  # the text names the second register of the pair
    align: int  # the most that a wide operand must be aligned to
    timing: tuple[str, ...]  # the latency class of each word, where not the instruction's own

    @property
    def mask(self) -> int:
        return self.bits.mask | self.negate | self.absolute

    def timing_of(self, word: int) -> str:
        """The last class stands for all further words."""
        return self.timing[min(word, len(self.timing) - 1)] if self.timing else ""


@dataclass(frozen=True, eq=False, repr=False)
class Form:
    name: str  # of the table entry, which has a form for each of its layouts
    meaning: Meaning | None
    syntax: str
    plain_syntax: str  # without what cuobjdump hides
    fixed: int  # the opcode, and every other set bit outside the fields
    modifiers: Mapping[str, Modifier]
    forbidden: Combinations
    fields: Mapping[str, Field]
    timing: str  # its class in the latency tables; empty if that is not known
    timing_if: Mapping[str, Combinations]  # other classes, for some modifiers
    movable: bool  # its operands and its space tell all that it depends on and does
    side_effects_if: Combinations  # the modifiers under which they do not
    effects: frozenset[str]
    space: str | None  # the memory that it touches
    flow: str | None

    def __repr__(self) -> str:
        return f"<{self.name} {self.fixed & 0xFFF:#x}>"

    @cached_property
    def operation(self) -> str:
        """The key to its semantics, which may cover only some of its instructions."""
        return self.meaning.operation if self.meaning else ""

    @cached_property
    def mnemonic(self) -> str:
        return re.split(r"\W", self.syntax)[0]

    @cached_property
    def modifier_bits(self) -> int:
        return union([modifier.bits.mask for modifier in self.modifiers.values()])

    @cached_property
    def variable_bits(self) -> int:
        return self.modifier_bits | union([field.mask for field in self.fields.values()])

    @cached_property
    def fixed_bits(self) -> int:
        """Those that must be as in `fixed`."""
        return ~(control.MASK | self.variable_bits)

    @cached_property
    def is_relative(self) -> bool:
        """Whether its word depends on its address."""
        return any(field.style == "target" for field in self.fields.values())

    @cached_property
    def aliases(self) -> list[tuple[str, str]]:
        """Operands that are printed twice, from the same bits."""
        pairs = combinations(self.fields.items(), 2)
        return [(a, b) for (a, one), (b, other) in pairs if one.bits == other.bits]

    def modifiers_of(self, word: int) -> Modifiers | None:
        """None if a value has no name, or the combination is forbidden."""
        found = {}
        for name, modifier in self.modifiers.items():
            if (text := modifier.names.get(modifier.bits.get(word))) is None:
                return None
            found[name] = text
        return None if self.forbids(found) else found

    def forbids(self, modifiers: Modifiers) -> bool:
        return bool(self.forbidden) and has_any(modifiers, self.forbidden)


def has_any(modifiers: Modifiers, combinations: Combinations) -> bool:
    return any(
        all(
            any(name in modifiers and fnmatchcase(modifiers[name], pattern) for pattern in patterns)
            for name, patterns in combination.items()
        )
        for combination in combinations
    )


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)

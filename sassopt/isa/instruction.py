"""A decoded instruction, on physical registers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sassopt.isa.control import Control, with_whole_control
from sassopt.isa.forms import Form
from sassopt.isa.operands import NULL_INDEX, PT, Location, Operand, Register
from sassopt.isa.traits import has_trait
from sassopt.isa.variants import Variant, default_operand, variant_of

WORD_BYTES = 16


class Access(NamedTuple):
    """One register that an instruction reads or writes."""

    location: Location
    operand: str
    timing: str  # its class in the latency tables


@dataclass(frozen=True)
class UnknownWord:
    """A word that no form accounts for."""

    bits: int
    origin: int | None = None


@dataclass(slots=True)
class Instruction:
    """Never changed once made. It is not frozen only because that makes decoding much slower."""

    form: Form
    modifiers: Mapping[str, str]
    operands: Mapping[str, Operand]  # the guard among them
    control: Control = field(default_factory=Control)
    origin: int | None = None  # its address in the input; copies share it, new code has none
    # Its bits, at the address where it was decoded. A copy with other operands has none.
    word: int | None = field(default=None, init=False, compare=False, repr=False)
    variant: Variant = field(init=False, compare=False, repr=False)
    timing: str = field(init=False, compare=False, repr=False)  # its latency class, if known
    # Worked out when first asked for.
    _reads: tuple[Access, ...] | None = field(default=None, init=False, compare=False, repr=False)
    _writes: tuple[Access, ...] | None = field(default=None, init=False, compare=False, repr=False)
    _operation: str | None = field(default=None, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        self.variant = variant_of(self.form, self.modifiers)
        self.timing = self.variant.timing

    @staticmethod
    def of_word(
        word: int | None,
        variant: Variant,
        operands: Mapping[str, Operand],
        control: Control,
        origin: int | None,
    ) -> "Instruction":
        """The parts must be those of the word. It spares the search for the variant."""
        op = object.__new__(Instruction)
        op.form, op.modifiers, op.timing = variant.form, variant.modifiers, variant.timing
        op.operands, op.control, op.origin = operands, control, origin
        op.word, op.variant = word, variant
        op._reads = op._writes = op._operation = None
        return op

    def register(self, name: str) -> Register:
        operand = self.operands[name]
        assert isinstance(operand, Register)
        return operand

    def immediate(self, name: str) -> int:
        """An immediate operand, with its sign where the field has one."""
        operand, field = self.operands[name], self.form.fields[name]
        assert isinstance(operand, int)
        if field.style == "target":
            return operand
        return (field.bits.signed(operand) if field.style == "signed" else operand) * field.scale

    def default(self, name: str) -> Operand:
        return default_operand(self.form.fields[name])

    def width(self, name: str) -> int:
        return self.variant.widths[name]

    def locations(self, name: str) -> tuple[Location, ...]:
        """The registers behind an operand: none for RZ, PT, constants and plain immediates."""
        if (spans := self.variant.spans.get(name)) is None:
            return ()
        operand = self.operands[name]
        if isinstance(operand, Register):
            return spans[operand.number]
        return spans[operand] if isinstance(operand, int) else ()

    @property
    def reads(self) -> tuple[Access, ...]:
        if self._reads is None:
            self._reads = self._accesses(self.variant.sources)
        return self._reads

    @property
    def writes(self) -> tuple[Access, ...]:
        if self._writes is None:
            self._writes = self._accesses(self.variant.results)
        return self._writes

    @property
    def merges(self) -> bool:
        """Whether a result's old content can outlast it even where the guard holds."""
        return self.variant.merges

    @property
    def is_guarded(self) -> bool:
        guard = self.operands["guard"]
        assert isinstance(guard, Register)
        return guard.negate or guard.number != NULL_INDEX[guard.file]

    @property
    def target(self) -> int | None:
        """The code address that the instruction names, if any."""
        return self.immediate("target") if "target" in self.operands else None

    @property
    def stores(self) -> bool:
        return "stores" in self.form.effects

    @property
    def has_side_effects(self) -> bool:
        """Whether it must keep its place: nothing moves across it, and it is never copied."""
        return self.variant.has_side_effects

    def has(self, trait: str) -> bool:
        return has_trait(self.variant, self.operation, trait)

    @property
    def only_steers(self) -> bool:
        """Whether it is a plain branch, or sets or waits at a convergence barrier."""
        if self.has("sets_convergence_barrier") or self.has("uses_convergence_barrier"):
            is_tested = self.is_guarded or self.operands.get("p", PT) != PT
            return not is_tested or self.form.mnemonic == "BREAK"
        is_plain = all(name in ("", "NOINC") for name in self.modifiers.values())
        return self.form.flow in ("jump", "call") and is_plain

    @property
    def unknown_part(self) -> str | None:
        """What of it has no known meaning, as the end of a message. None if all has one."""
        if part := self.variant.unknown_part:
            return part
        for name, operand in self.variant.fixed_operands.items():
            if self.operands[name] != operand:
                return f"this instruction with operand `{name}`"
        return None

    @property
    def operation(self) -> str:
        """The key to semantics that cover all of it; empty if there are none."""
        if self._operation is None:
            self._operation = "" if self.unknown_part else self.form.operation
        return self._operation

    def with_operands(self, **operands: Operand) -> "Instruction":
        operands = {**self.operands, **operands}
        return Instruction.of_word(None, self.variant, operands, self.control, self.origin)

    def with_code_address(self, address: int) -> "Instruction":
        """For a branch, or for the MOV of a return address."""
        return self.with_operands(**{"target" if "target" in self.operands else "b": address})

    def with_control(self, control: Control) -> "Instruction":
        if control is self.control or control == self.control:
            return self
        word = self.word and with_whole_control(self.word, control)
        return Instruction.of_word(word, self.variant, self.operands, control, self.origin)

    def _accesses(self, names: Iterable[str]) -> tuple[Access, ...]:
        fields, timing = self.form.fields, self.timing
        return tuple(
            Access(location, name, fields[name].timing_of(word) or timing)
            for name in names
            for word, location in enumerate(self.locations(name))
        )

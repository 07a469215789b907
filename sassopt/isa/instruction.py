"""A decoded instruction, on physical registers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

from sassopt.isa.control import Control
from sassopt.isa.forms import Field, Form, has_any
from sassopt.isa.operands import NULL_INDEX, Location, Operand, Register

WORD_BYTES = 16


class Access(NamedTuple):
    """One register that an instruction reads or writes."""

    location: Location
    operand: str
    timing: str  # its class in the latency tables


def default_operand(field: Field) -> Operand:
    """What an operand is when the text leaves it out."""
    if field.kind == "immediate":
        return field.default
    return Register(field.file, NULL_INDEX[field.file], negate=bool(field.default))


@cache
def _is_wall(form: Form, modifiers: tuple[tuple[str, str], ...]) -> bool:
    return has_any(dict(modifiers), form.wall_if)


@cache
def _timing(form: Form, modifiers: tuple[tuple[str, str], ...]) -> str:
    cases = form.timing_if.items()
    return next((name for name, case in cases if has_any(dict(modifiers), case)), form.timing)


@dataclass(frozen=True)
class UnknownWord:
    """A word that no form accounts for."""

    bits: int
    origin: int | None = None


@dataclass(frozen=True)
class Instruction:
    form: Form
    modifiers: Mapping[str, str]
    operands: Mapping[str, Operand]  # the guard among them
    control: Control = field(default_factory=Control)
    origin: int | None = None  # its address in the input; copies share it, new code has none
    # What it was decoded from, at the address that it then had. A changed copy has none.
    word: int | None = field(default=None, init=False, compare=False, repr=False)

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
        return self.form.fields[name].width.of(self.modifiers)

    def locations(self, name: str) -> tuple[Location, ...]:
        """The registers behind an operand: none for RZ, PT, constants and plain immediates."""
        if (found := self._locations.get(name)) is None:
            found = self._locations[name] = self._find_locations(name)
        return found

    @cached_property
    def _locations(self) -> dict[str, tuple[Location, ...]]:
        return {}

    def _find_locations(self, name: str) -> tuple[Location, ...]:
        operand, file = self.operands[name], self.form.fields[name].file
        if isinstance(operand, int) and file:  # a mask of predicates
            return tuple(Location(file, n) for n in range(NULL_INDEX[file]) if operand >> n & 1)
        if not isinstance(operand, Register) or operand.is_null:
            return ()
        return tuple(Location(operand.file, operand.number + i) for i in range(self.width(name)))

    def slot_reads(self, slot: int) -> tuple[Location, ...]:
        """The registers that it reads through one slot of the reuse cache, given as a flag."""
        fields = self.form.fields.items()
        return next((self.locations(name) for name, field in fields if field.reuse == slot), ())

    @cached_property
    def reads(self) -> tuple[Access, ...]:
        return self._accesses(writes=False)

    @cached_property
    def writes(self) -> tuple[Access, ...]:
        return self._accesses(writes=True)

    @property
    def merges(self) -> bool:
        """Whether a result's old content can outlast it even where the guard holds."""
        return "merges" in self.form.effects

    @cached_property
    def is_guarded(self) -> bool:
        guard = self.register("guard")
        return guard.negate or not guard.is_null

    def excludes(self, other: "Instruction") -> bool:
        """Whether the two have opposite guards, so that no lane runs both while it is unchanged."""
        guard = self.register("guard")
        return other.operands["guard"] == replace(guard, negate=not guard.negate)

    @property
    def target(self) -> int | None:
        """The code address that the instruction names, if any."""
        return self.immediate("target") if "target" in self.operands else None

    @property
    def stores(self) -> bool:
        return "stores" in self.form.effects

    @property
    def is_wall(self) -> bool:
        """Whether it must keep its place: nothing moves across it, and it is never copied."""
        form = self.form
        if form.movable and form.wall_if:
            return _is_wall(form, tuple(self.modifiers.items()))
        return not form.movable

    @property
    def timing(self) -> str:
        """Its class in the latency tables; empty if that is not known."""
        form = self.form
        return _timing(form, tuple(self.modifiers.items())) if form.timing_if else form.timing

    @cached_property
    def unknown_part(self) -> str | None:
        """What of it has no known meaning, as the end of a message. None if all has one."""
        if not (meaning := self.form.meaning):
            return "this instruction"
        for key, name in self.modifiers.items():
            if not meaning.allows(key, name):
                return "this instruction " + (f"with .{name}" if name else f"without its `{key}`")
        for key in self.operands if meaning.operands is not None else ():
            if key in (meaning.operands or ()):
                continue
            field = self.form.fields[key]
            field = replace(field, default=1) if key in meaning.false else field
            if field.kind == "constant" or self.operands[key] != default_operand(field):
                return f"this instruction with operand `{key}`"
        return None

    @property
    def operation(self) -> str:
        """The key to semantics that cover all of it; empty if there are none."""
        return "" if self.unknown_part else self.form.operation

    def with_operands(self, **operands: Operand) -> "Instruction":
        return replace(self, operands={**self.operands, **operands})

    def with_code_address(self, address: int) -> "Instruction":
        """For a branch, or for the MOV of a return address."""
        return self.with_operands(**{"target" if "target" in self.operands else "b": address})

    def with_control(self, control: Control) -> "Instruction":
        return self if control == self.control else replace(self, control=control)

    def _accesses(self, writes: bool) -> tuple[Access, ...]:
        return tuple(
            Access(location, name, field.timing_of(word) or self.timing)
            for name, field in self.form.fields.items()
            if field.writes == writes
            for word, location in enumerate(self.locations(name))
        )

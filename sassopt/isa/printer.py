"""Instructions as text: cuobjdump's text, or an exact form that also shows the bits it hides."""

import math
import struct
from collections.abc import Mapping

from sassopt.isa.control import SCOREBOARDS, Control
from sassopt.isa.forms import PLACEHOLDER, Field
from sassopt.isa.instruction import Instruction, UnknownWord
from sassopt.isa.operands import RZ, Constant, Location, Register

FLOAT_FORMATS = {"f32": "<f", "f16": "<e"}
_NO_LABELS: Mapping[int, str] = {}


def control_text(control: Control) -> str:
    waits = "".join(str(i) if control.waits >> i & 1 else "-" for i in range(SCOREBOARDS))
    read, write = ("-" if index is None else index for index in (control.read, control.write))
    return f"[B{waits}:R{read}:W{write}:{'Y' if control.yields else '-'}:S{control.stall:02}]"


def instruction_text(
    instruction: Instruction | UnknownWord,
    exact: bool = False,
    labels: Mapping[int, str] = _NO_LABELS,
) -> str:
    """`labels` names the code address in the instruction, if it has one."""
    if isinstance(instruction, UnknownWord):
        return f".word {instruction.bits:#034x}"
    return _Printer(instruction, exact, labels).text()


class _Printer:
    def __init__(self, instruction: Instruction, exact: bool, labels: Mapping[int, str]) -> None:
        self.instruction = instruction
        self.exact = exact
        self.labels = labels

    def text(self) -> str:
        mnemonic, _, operands = self.instruction.form.syntax.partition(" ")
        items = [
            self._item(item.removesuffix("?"))
            for item in operands.split(", ")
            if not (item.endswith("?") and self._is_default(item[1:-2]))
        ]
        guard = f"@{self._operand('guard')} " if self.instruction.is_guarded else ""
        return f"{guard}{self._fill(mnemonic)} {', '.join(items)}".rstrip()

    def _item(self, item: str) -> str:
        if item[1:-1] in self.instruction.modifiers:
            return self.instruction.modifiers[item[1:-1]]
        if not item.endswith("]"):
            return self._fill(item)
        prefix, _, address = item[:-1].rpartition("[")
        return f"{self._fill(prefix)}[{self._address(address.split('+'))}]"

    def _address(self, parts: list[str]) -> str:
        """A sum that leaves out a zero offset, and a null base beside anything else."""
        texts = [self._fill(part) for part in parts]
        if len(texts) > 1 and texts[-1] == "0x0":
            texts.pop()
        if len(texts) > 1 and texts[0] in ("RZ", "RZ.64"):
            texts.pop(0)
            if len(parts) == 2 and self.instruction.form.space != "constant":
                return f"{self.instruction.operands['offset']:#x}"  # an address has no sign
        return "+".join(texts)

    def _fill(self, template: str) -> str:
        return PLACEHOLDER.sub(lambda match: self._placeholder(match[1]), template)

    def _placeholder(self, name: str) -> str:
        if name in self.instruction.operands:
            return self._operand(name)
        text = (
            _imad_alias(self.instruction) if name == "alias" else self.instruction.modifiers[name]
        )
        return f".{text}" if text else ""

    def _is_default(self, name: str) -> bool:
        if name in self.instruction.modifiers:
            return not self.instruction.modifiers[name]
        register = self.instruction.register(name)
        return register.is_null and not register.negate

    def _operand(self, name: str) -> str:
        operand, field = self.instruction.operands[name], self.instruction.form.fields[name]
        if isinstance(operand, int):
            return self._immediate(operand, field)
        if isinstance(operand, Constant):
            offset = operand.offset - (operand.offset >> 15 << 16)
            text = f"c[{operand.bank:#x}][{offset:#x}]"
        else:
            text = str(Location(operand.file, operand.number))
        text = f"|{text}|" if operand.absolute else text
        control = self.instruction.control
        reused = control.reuse & field.reuse and (self.exact or not control.yields)
        return (field.sign if operand.negate else "") + text + (".reuse" if reused else "")

    def _immediate(self, value: int, field: Field) -> str:
        if field.style in FLOAT_FORMATS:
            return _float_text(value, field, self.exact)
        if field.style == "barrier":
            return f"B{value}"
        if value in self.labels:
            return self.labels[value]
        return hex(field.bits.signed(value) if field.style == "signed" else value)


def _float_text(bits: int, field: Field, exact: bool) -> str:
    size = field.bits.size
    (value,) = struct.unpack(FLOAT_FORMATS[field.style], bits.to_bytes(size // 8, "little"))
    sign = "-" if bits >> size - 1 else "+"
    if math.isnan(value):
        quiet = bits >> (22 if size == 32 else 9) & 1
        return hex(bits) if exact else sign + ("QNAN" if quiet else "SNAN")
    if math.isinf(value):
        return sign + "INF"
    if value == 0:
        return "-0.0" if sign == "-" else "0"
    return f"{value:.20e}" if abs(value) >= 1e9 else f"{value:.20g}"


def _imad_alias(instruction: Instruction) -> str:
    """The name that NVIDIA's tools give an IMAD that moves, adds or shifts."""
    a, b, c = (instruction.operands[name] for name in "abc")
    if any(isinstance(source, Register) and source.file == "UR" for source in (b, c)):
        return ""
    no_addend = isinstance(c, Register) and c.is_null
    if RZ in (a, b) or b == 0 or (b == 1 and no_addend):
        return "MOV"
    if b == 1:
        return "IADD"
    is_shift = isinstance(b, int) and b.bit_count() == 1 and b not in (1 << 16, 1 << 31)
    return "SHL" if is_shift and no_addend else ""

"""Words to instructions and back. A word is known only if a form accounts for every bit."""

from collections.abc import Sequence

from sassopt.errors import Unsupported
from sassopt.isa import control
from sassopt.isa.forms import Field, Form
from sassopt.isa.instruction import WORD_BYTES, Instruction, UnknownWord
from sassopt.isa.operands import NULL_INDEX, Constant, Operand, Register
from sassopt.isa.targets import Target

_CONSTANT_WORD_BITS = 14  # a constant operand is a signed word offset, then the bank
_TARGET_UNIT = 4


class EncodingError(Exception):
    """An operand does not fit its field."""


def decode(code: bytes, target: Target) -> list[Instruction | UnknownWord]:
    return [
        decode_word(int.from_bytes(code[at : at + WORD_BYTES], "little"), at, target)
        for at in range(0, len(code), WORD_BYTES)
    ]


def decode_known(code: bytes, target: Target) -> list[Instruction]:
    """Decodes a function that must be understood whole."""
    if not target.forms:
        raise Unsupported(f"there are no tables for {target.name} yet")
    words = decode(code, target)
    if unknown := [word for word in words if isinstance(word, UnknownWord)]:
        more = f", and {len(unknown) - 1} more" if len(unknown) > 1 else ""
        first = unknown[0]
        raise Unsupported(f"unknown instruction {first.bits:#034x} at {first.origin:#06x}{more}")
    return [word for word in words if isinstance(word, Instruction)]


def decode_word(word: int, address: int, target: Target) -> Instruction | UnknownWord:
    for form in target.forms_by_opcode.get(word & 0xFFF, ()):
        if word & ~control.MASK & ~form.variable_bits == form.fixed:
            instruction = _decode_as(form, word, address)
            if instruction and not _flaw(instruction):
                return instruction
    return UnknownWord(word, address)


def encode(code: Sequence[Instruction | UnknownWord]) -> bytes:
    words = (encode_word(item, index * WORD_BYTES) for index, item in enumerate(code))
    return b"".join(word.to_bytes(WORD_BYTES, "little") for word in words)


def encode_word(instruction: Instruction | UnknownWord, address: int) -> int:
    if isinstance(instruction, UnknownWord):
        return instruction.bits
    if flaw := _flaw(instruction):
        raise EncodingError(flaw)
    form = instruction.form
    word = form.fixed | control.encode_control(instruction.control) << control.SHIFT
    for name, modifier in form.modifiers.items():
        chosen = instruction.modifiers[name]
        word |= modifier.bits.put(next(v for v, text in modifier.names.items() if text == chosen))
    for name, field in form.fields.items():
        word |= _encode_operand(instruction.operands[name], field, address)
    return word


def _decode_as(form: Form, word: int, address: int) -> Instruction | None:
    modifiers = {}
    for name, modifier in form.modifiers.items():
        if (text := modifier.names.get(modifier.bits.get(word))) is None:
            return None
        modifiers[name] = text
    operands = {name: _decode_operand(word, field, address) for name, field in form.fields.items()}
    return Instruction(form, modifiers, operands, control.control_of(word), address)


def _decode_operand(word: int, field: Field, address: int) -> Operand:
    value = field.bits.get(word)
    negate, absolute = bool(word & field.negate), bool(word & field.absolute)
    if field.kind == "register":
        return Register(field.file, value, negate, absolute)
    if field.kind == "constant":
        bank, index = divmod(value, 1 << _CONSTANT_WORD_BITS)
        return Constant(bank, index * 4, negate, absolute)
    if field.style == "target":
        return address + WORD_BYTES + field.bits.signed(value) * _TARGET_UNIT
    return value


def _encode_operand(operand: Operand, field: Field, address: int) -> int:
    if isinstance(operand, int):
        if field.style != "target":
            return _put(operand, field, f"{operand:#x}")
        steps, rest = divmod(operand - address - WORD_BYTES, _TARGET_UNIT)
        if rest or field.bits.signed(steps % (1 << field.bits.size)) != steps:
            raise EncodingError(f"the target {operand:#x} is misaligned or out of reach")
        return field.bits.put(steps)
    if (operand.negate and not field.negate) or (operand.absolute and not field.absolute):
        raise EncodingError("this operand takes no sign or absolute value")
    flags = field.negate * operand.negate | field.absolute * operand.absolute
    if isinstance(operand, Register):
        return flags | _put(operand.number, field, f"{operand.file}{operand.number}")
    index, rest = divmod(operand.offset, 4)
    if rest or index >> _CONSTANT_WORD_BITS:
        raise EncodingError(f"the constant offset {operand.offset:#x} is misaligned or too large")
    return flags | _put(operand.bank << _CONSTANT_WORD_BITS | index, field, "the constant bank")


def _put(value: int, field: Field, what: str) -> int:
    if value >> field.bits.size:
        raise EncodingError(f"{what} does not fit its field")
    return field.bits.put(value)


def _flaw(instruction: Instruction) -> str | None:
    """What makes an instruction illegal although each of its fields is in range."""
    reusable = 0
    for name, field in instruction.form.fields.items():
        reusable |= field.reuse
        operand = instruction.operands[name]
        if not isinstance(operand, Register):
            continue
        if operand.is_null:
            if not field.nullable or (name == "base" and instruction.modifiers.get("scale")):
                return f"operand {name} cannot be RZ or PT here"
        elif field.widths != 1:
            width, first = instruction.width(name), f"{operand.file}{operand.number}"
            if width == 0:
                return f"{first} is not written here, and must be RZ"
            if operand.number % width or operand.number + width > NULL_INDEX[operand.file]:
                return f"{first} cannot start an aligned group of {width} registers"
    if instruction.control.reuse & ~reusable:
        return "a reuse flag is set for an operand that cannot have one"
    return None

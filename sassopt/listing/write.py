"""Prints functions, for `dis`."""

import struct
from collections.abc import Iterator
from functools import cache, lru_cache

from sassopt.binary.model import Function
from sassopt.binary.toy import CONSTANT_BANK
from sassopt.isa import control
from sassopt.isa.bulk import bulk_printer
from sassopt.isa.codec import decode_word, words_of
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.printer import control_text
from sassopt.isa.targets import TOY, Target

_CONSTANTS_A_LINE = 4


def label_name(address: int) -> str:
    """A label keeps the old address in its name, which ties it to the jump tables and symbols."""
    return f".L_{address:x}"


def plain_lines(function: Function) -> list[str]:
    text = bulk_printer(function.target, exact=False).text
    lines = [f"Function : {function.name}", *(_identity(function) if function.cubin else ())]
    return lines + [f"/*{at:04x}*/ {text(word, at)} ;" for at, word in words_of(function.code)]


def listing_lines(function: Function) -> list[str]:
    text_of = bulk_printer(function.target, exact=True).text
    words = words_of(function.code)
    targets = _targets(words, function.target)
    labelled = {*targets.values(), *function.subroutines}.union(*function.switches.values())
    lines = list(_directives(function))
    for at, word in words:
        if at in labelled:
            lines.append(f"{label_name(at)}:")
        text = text_of(word, at)
        if at in targets and not text.startswith(".word"):
            text = text.removesuffix(hex(targets[at])) + label_name(targets[at])
        lines.append(f"{_control_text(word & control.MASK)} /*{at:04x}*/ {text} ;")
    return lines


@cache
def _control_text(bits: int) -> str:
    return control_text(control.control_of(bits))


def _identity(function: Function) -> Iterator[str]:
    yield f".target {function.target.name}"
    if function.copy:
        yield f".copy {function.copy}"


def _directives(function: Function) -> Iterator[str]:
    yield f".function {function.name}"
    yield from _identity(function)
    yield f".registers {function.registers}"
    if function.target.name != TOY:
        return  # `asm --into` takes the rest from the cubin
    for parameter in function.parameters:
        yield f".param {parameter.name} {parameter.offset:#x} {parameter.size}"
    constants = [
        f"{word:#010x}" for (word,) in struct.iter_unpack("<I", function.constants[CONSTANT_BANK])
    ]
    for start in range(0, len(constants), _CONSTANTS_A_LINE):
        yield f".constant {' '.join(constants[start : start + _CONSTANTS_A_LINE])}"


def _targets(words: list[tuple[int, int]], target: Target) -> dict[int, int]:
    """The instruction that each branch names, by address. A RET's operand is only a base."""
    present, inside = (
        {word & 0xFFF for _, word in words},
        range(0, len(words) * WORD_BYTES, WORD_BYTES),
    )
    opcodes = {opcode for opcode in present if _may_branch(opcode, target)}
    steps = (
        (at, _step(word & ~control.MASK, target)) for at, word in words if word & 0xFFF in opcodes
    )
    return {at: at + step for at, step in steps if step is not None and at + step in inside}


@lru_cache(1 << 16)
def _step(word: int, target: Target) -> int | None:
    op = decode_word(word, 0, target)
    if isinstance(op, Instruction) and op.form.flow not in ("return", "pointer_call"):
        return op.target
    return None


@cache
def _may_branch(opcode: int, target: Target) -> bool:
    return any("target" in form.fields for form in target.forms_of(opcode))

"""Prints functions, for `dis`."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from sassopt.binary.model import Function
from sassopt.binary.toy import CONSTANT_BANK
from sassopt.errors import Unsupported
from sassopt.ir.flow import Flow
from sassopt.isa.codec import decode
from sassopt.isa.control import control_of
from sassopt.isa.instruction import WORD_BYTES, Instruction, UnknownWord
from sassopt.isa.printer import control_text, instruction_text
from sassopt.isa.targets import TOY

_CONSTANTS_A_LINE = 4


def plain_lines(function: Function) -> Iterator[str]:
    yield f"Function : {function.name}"
    yield from _identity(function) if function.cubin else ()
    for word in decode(function.code, function.target):
        yield f"/*{word.origin:04x}*/ {instruction_text(word)} ;"


def listing_lines(function: Function) -> Iterator[str]:
    yield from _directives(function)
    words = decode(function.code, function.target)
    named = _code_addresses(words)
    labels = {address: f".L{number}" for number, address in enumerate(sorted(set(named.values())))}
    for index, word in enumerate(words):
        if word.origin in labels:
            yield f"{labels[word.origin]}:"
        text = instruction_text(word, exact=True)
        if index in named:
            text = text.removesuffix(hex(named[index])) + labels[named[index]]
        control = word.control if isinstance(word, Instruction) else control_of(word.bits)
        yield f"{control_text(control)} /*{word.origin:04x}*/ {text} ;"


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


def _code_addresses(words: Sequence[Instruction | UnknownWord]) -> Mapping[int, int]:
    """The address that each branch or return-address MOV names, by index."""
    known = {i: word for i, word in enumerate(words) if isinstance(word, Instruction)}
    named = {i: op.target for i, op in known.items() if op.form.flow != "return"}
    if len(known) == len(words):
        with suppress(Unsupported):
            moves = Flow(list(known.values())).return_moves
            named |= {index: target * WORD_BYTES for index, target in moves.items()}
    inside = range(0, len(words) * WORD_BYTES, WORD_BYTES)
    return {index: at for index, at in named.items() if at is not None and at in inside}

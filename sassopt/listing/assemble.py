"""Builds a binary from a listing, for `asm`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

from sassopt.backend.layout import padded
from sassopt.backend.lower import register_count, with_new_controls
from sassopt.binary import toy
from sassopt.binary.model import Edit, Function, Module
from sassopt.errors import EncodingError, InputError, Unsupported
from sassopt.ir.flow import Flow
from sassopt.isa.codec import decode, decode_known, decode_word, encode, encode_word
from sassopt.isa.control import with_control_bits
from sassopt.isa.instruction import WORD_BYTES, Instruction, UnknownWord
from sassopt.isa.parser import LABEL, parse_control, parse_instruction
from sassopt.isa.targets import TOY, Target, target_named
from sassopt.listing.read import Line, Listed
from sassopt.listing.relink import relinked
from sassopt.listing.write import label_name

_WORD = re.compile(r"\.word\s+0x([0-9a-f]{32})\s*", re.IGNORECASE)
_HAS_LABEL = re.compile(rf"[\s,]{LABEL}")
_parse = lru_cache(1 << 16)(parse_instruction)  # most lines of a library are repeats
Words = Sequence[Instruction | UnknownWord]


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except (EncodingError, Unsupported, InputError) as error:
        raise InputError(f"{place}: {error}") from error


def assemble_toy(listing: Sequence[Listed]) -> bytes:
    with _at(listing[0].place):
        if len(listing) > toy.MAX_FUNCTIONS:
            raise InputError(f"a toy binary holds at most {toy.MAX_FUNCTIONS} functions")
    return toy.build_toy([_toy_function(listed) for listed in listing])


def _toy_function(listed: Listed) -> Function:
    with _at(listed.place):
        if listed.target not in (None, TOY):
            raise InputError(
                f"code for {listed.target} needs --into, to supply the rest of the cubin"
            )
    words = _words(listed, target_named(TOY))
    function = Function(
        name=listed.name,
        target=target_named(TOY),
        code=encode(words),
        registers=max(listed.registers or 0, _registers_used(words)),
        parameters=tuple(listed.parameters),
        constants={toy.CONSTANT_BANK: bytes(listed.constants)},
    )
    with _at(listed.place):
        toy.check_function(function)
    return function


def assemble_into(
    pairs: Sequence[tuple[Listed, Function]], module: Module, drop_capsules: bool = False
) -> bytes:
    """Functions that the listing lacks stay as they are."""
    if isinstance(module, toy.ToyModule):
        new = {old.name: _toy_function(_completed(listed, old)) for listed, old in pairs}
        return toy.build_toy([new.get(old.name, old) for old in module.functions])
    edits = {
        old.key: replace(_edit(listed, old), drop_capsules=drop_capsules) for listed, old in pairs
    }
    with _at(pairs[0][0].place):
        return module.edited(edits)


def _completed(listed: Listed, old: Function) -> Listed:
    return replace(
        listed,
        registers=old.registers if listed.registers is None else listed.registers,
        parameters=listed.parameters or list(old.parameters),
        constants=listed.constants or bytearray(old.constants[toy.CONSTANT_BANK]),
    )


def _edit(listed: Listed, old: Function) -> Edit:
    words = _parsed(listed, old.target)
    registers = old.registers if listed.registers is None else listed.registers
    labels = _old_labels(listed, old)
    with _at(listed.place):
        if listed.parameters or listed.constants:
            raise InputError(".param and .constant are for toy128; a cubin keeps its own")
        if [word.origin for word in words] != list(range(0, len(old.code), WORD_BYTES)):
            words = _moved(words, listed, old, labels)
    words = _with_controls(words, listed, old.target)
    with _at(listed.place):
        code = encode(words)
        if code != old.code or registers != old.registers:
            registers = max(registers, _least_count(words, old))
        if registers > max(old.register_limit, old.registers):
            raise InputError(
                f"it needs {registers} registers, and its limit is {old.register_limit}"
            )
    exits = [
        i * WORD_BYTES
        for i, w in enumerate(words)
        if isinstance(w, Instruction) and w.form.flow == "exit"
    ]
    return Edit(code, registers, [word.origin for word in words], exits, labels)


def _least_count(words: Words, old: Function) -> int:
    """A kernel that trades registers between warps uses more than its count from the start."""
    used = _registers_used(words)
    return (
        used if used > _registers_used(decode(old.code, old.target)) else min(used, old.registers)
    )


def _old_labels(listed: Listed, old: Function) -> dict[int, int]:
    """The new place of each label that stands for an entry of a jump table, or for a symbol."""
    named = set(old.subroutines).union(*old.switches.values())
    return {at: listed.labels[label_name(at)] for at in named if label_name(at) in listed.labels}


def _moved(words: Words, listed: Listed, old: Function, labels: Mapping[int, int]) -> Words:
    _check_move(words, old)
    flow = Flow(decode_known(old.code, old.target), old.switches, old.subroutines)
    known = [word for word in words if isinstance(word, Instruction)]
    draft = Edit(bytes(len(known) * WORD_BYTES), 0, [op.origin for op in known], (), labels)
    return padded(
        relinked(known, [line.text for line in listed.lines], old, flow, draft), old.target
    )


def _check_move(words: Words, old: Function) -> None:
    """The cubin names instructions by address, so each must be traced to its new one."""
    if any(isinstance(word, UnknownWord) for word in words):
        raise InputError("lines cannot be added, removed or moved, since a .word may be a branch")
    origins = {word.origin for word in words} - {None}
    if not origins:
        raise InputError("keep the /*address*/ comments that `dis` printed, on the lines that stay")
    if not origins <= set(range(0, len(old.code), WORD_BYTES)):
        raise InputError("an /*address*/ comment names no instruction of the --into binary")


def _registers_used(words: Words) -> int:
    return register_count([word for word in words if isinstance(word, Instruction)])


def _words(listed: Listed, target: Target) -> Words:
    return _with_controls(_parsed(listed, target), listed, target)


def _parsed(listed: Listed, target: Target) -> Words:
    return [_word(line, i * WORD_BYTES, listed, target) for i, line in enumerate(listed.lines)]


def _with_controls(words: Words, listed: Listed, target: Target) -> Words:
    """Computes the control words that were left out. A NOP only adds time, so any will do."""
    lines = zip(listed.lines, words, strict=False)
    fresh = {
        index
        for index, (line, word) in enumerate(lines)
        if not line.control and not _WORD.fullmatch(line.text)
        if isinstance(word, Instruction) and word.form.operation != "NOP"
    }
    if not fresh:
        return words
    known = [word for word in words if isinstance(word, Instruction)]
    with _at(f"{listed.lines[min(fresh)].place}: this line needs a control word"):
        if len(known) < len(words):
            raise InputError("none can be computed in a function that has a .word")
        target.latencies.require_modelled(known)
        return with_new_controls(known, fresh, target)


def _word(line: Line, address: int, listed: Listed, target: Target) -> Instruction | UnknownWord:
    with _at(line.place):
        control = parse_control(line.control) if line.control else None
        if raw := _WORD.fullmatch(line.text):
            bits = with_control_bits(int(raw[1], 16), control) if control else int(raw[1], 16)
            return replace(decode_word(bits, address, target), origin=line.origin)
        if line.text.lower().startswith(".word"):
            raise InputError(".word takes 0x and 32 hexadecimal digits")
        op = (
            parse_instruction(line.text, target, listed.labels)
            if _HAS_LABEL.search(line.text)
            else _parse(line.text, target)
        )
        op = replace(op, control=replace(control or op.control, reuse=op.control.reuse))
        encode_word(op, address)  # so that an operand which does not fit is named with its line
        return replace(op, origin=line.origin)

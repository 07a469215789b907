"""Builds a binary from a listing, for `asm`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

from sassopt.backend.layout import padded
from sassopt.binary import toy
from sassopt.binary.model import Edit, Function, Module
from sassopt.errors import InputError
from sassopt.ir.flow import Flow
from sassopt.isa.codec import decode, decode_known, encode
from sassopt.isa.instruction import WORD_BYTES, Instruction, UnknownWord
from sassopt.isa.targets import TOY, target_named
from sassopt.listing.read import Listed
from sassopt.listing.relink import Relinker
from sassopt.listing.soundness import check_edit
from sassopt.listing.tracing import traced
from sassopt.listing.words import Words, at_line, parsed, registers_used, with_controls
from sassopt.listing.write import label_name


def assemble_toy(listing: Sequence[Listed]) -> bytes:
    with at_line(listing[0].place):
        if len(listing) > toy.MAX_FUNCTIONS:
            raise InputError(f"a toy binary holds at most {toy.MAX_FUNCTIONS} functions")
    return toy.build_toy([_toy_function(listed) for listed in listing])


def _toy_function(listed: Listed) -> Function:
    with at_line(listed.place):
        if listed.target not in (None, TOY):
            raise InputError(
                f"code for {listed.target} needs --into, to supply the rest of the cubin"
            )
    words = with_controls(parsed(listed, target_named(TOY)), listed, target_named(TOY))
    function = Function(
        name=listed.name,
        target=target_named(TOY),
        code=encode(words),
        registers=max(listed.registers or 0, registers_used(words)),
        parameters=tuple(listed.parameters),
        constants={toy.CONSTANT_BANK: bytes(listed.constants)},
    )
    with at_line(listed.place):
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
    with at_line(pairs[0][0].place):
        return module.edited(edits)


def _completed(listed: Listed, old: Function) -> Listed:
    return replace(
        listed,
        registers=old.registers if listed.registers is None else listed.registers,
        parameters=listed.parameters or list(old.parameters),
        constants=listed.constants or bytearray(old.constants[toy.CONSTANT_BANK]),
    )


def _edit(listed: Listed, old: Function) -> Edit:
    words = parsed(listed, old.target)
    with at_line(listed.place):
        if listed.parameters or listed.constants:
            raise InputError(".param and .constant are for toy128; a cubin keeps its own")
        labels = _old_labels(words, listed, old)
    given = all(line.control for line in listed.lines) and listed.registers in (None, old.registers)
    if given and not _draft(words, labels).moves(old) and encode(words) == old.code:
        return replace(_draft(words, labels), code=old.code, registers=old.registers)
    before, pointers = decode(old.code, old.target), False
    words, old_flow = traced(words, before), cache(partial(_old_flow, old))
    with at_line(listed.place):
        if _draft(words, labels).moves(old):
            _check_move(words, old)
            words, pointers = _moved(words, listed, Relinker(old, old_flow()), labels)
    words = with_controls(words, listed, old.target, lambda code: _new_flow(code, old, labels))
    known = [word for word in words if isinstance(word, Instruction)]
    with at_line(listed.place):
        if len(known) == len(words):
            check_edit(old_flow, lambda: _new_flow(known, old, labels))
        code, registers = encode(words), _register_count(words, before, listed, old)
    exits = [i * WORD_BYTES for i, op in enumerate(known) if op.form.flow == "exit"]
    return Edit(code, registers, [word.origin for word in words], exits, labels, pointers)


def _register_count(words: Words, before: Words, listed: Listed, old: Function) -> int:
    used = registers_used(words)
    # A kernel that trades registers between warps uses more than its count from the start.
    least = used if used > registers_used(before) else min(used, old.registers)
    registers = max(least, old.registers if listed.registers is None else listed.registers)
    if registers > max(old.register_limit, old.registers):
        raise InputError(f"it needs {registers} registers, and its limit is {old.register_limit}")
    return registers


def _old_labels(words: Words, listed: Listed, old: Function) -> dict[int, int]:
    """The new place of each label that stands for an entry of a jump table, or for a symbol."""
    named = sorted(set(old.subroutines).union(*old.switches.values()))
    origins = [word.origin for word in words if word.origin is not None]
    missing = [at for at in named if label_name(at) not in listed.labels]
    if missing and any(first >= second for first, second in pairwise(origins)):
        name = label_name(missing[0])
        raise InputError(f"keep the label {name} when lines move: a jump table or symbol names it")
    return {at: listed.labels[label_name(at)] for at in named if at not in missing}


def _old_flow(old: Function) -> Flow:
    return Flow(decode_known(old.code, old.target), old.switches, old.subroutines)


def _moved(
    words: Words, listed: Listed, relinker: Relinker, labels: Mapping[int, int]
) -> tuple[Words, bool]:
    """The relinked code, and whether it had function pointers in immediates."""
    known = [word for word in words if isinstance(word, Instruction)]
    code = relinker.relinked(known, [line.text for line in listed.lines], _draft(known, labels))
    return padded(code, relinker.old.target), bool(relinker.pointers)


def _draft(words: Words, labels: Mapping[int, int]) -> Edit:
    """Enough of an edit to tell where old addresses went."""
    return Edit(bytes(len(words) * WORD_BYTES), 0, [w.origin for w in words], (), labels)


def _new_flow(code: Sequence[Instruction], old: Function, labels: Mapping[int, int]) -> Flow:
    draft = _draft(code, labels)
    switches = {
        address: [draft.boundary(target, old) for target in targets]
        for branch, targets in old.switches.items()
        for address in draft.copies(branch)
    }
    return Flow(code, switches, [draft.boundary(start, old) for start in old.subroutines])


def _check_move(words: Words, old: Function) -> None:
    """The cubin names instructions by address, so each must be traced to its new one."""
    if any(isinstance(word, UnknownWord) for word in words):
        raise InputError("lines cannot be added, removed or moved, since a .word may be a branch")
    origins = {word.origin for word in words} - {None}
    if not origins:
        raise InputError("keep the /*address*/ comments that `dis` printed, on the lines that stay")
    if not origins <= set(range(0, len(old.code), WORD_BYTES)):
        raise InputError("an /*address*/ comment names no instruction of the --into binary")

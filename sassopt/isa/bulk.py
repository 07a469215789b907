"""Prints many words quickly.

Each operand's text depends on a few bits only, so it is remembered by those bits, and a word is
mostly put together from a handful of look-ups. Any word with a new piece goes the ordinary way,
so this file knows nothing about how pieces look.
"""

from functools import cache

from sassopt.isa import control
from sassopt.isa.codec import decode_word, target_of
from sassopt.isa.forms import PLACEHOLDER, Form
from sassopt.isa.instruction import Instruction, UnknownWord
from sassopt.isa.printer import instruction_text, joined, piece_texts, templates
from sassopt.isa.targets import Target

_REUSE_FLAGS = 0xF << control.REUSE_SHIFT
_MAX_REMEMBERED = 1 << 16  # texts for one piece of one form


class _FormPrinter:
    def __init__(self, form: Form, exact: bool) -> None:
        self.form = form
        self.fixed, self.fixed_bits = form.fixed, ~(form.variable_bits | control.MASK)
        items = templates(form, exact)[1]
        self.pieces: list[tuple[int, dict[int, str]]] = [(_mask(form, i), {}) for i in items]
        shown = {name for item in items for name in PLACEHOLDER.findall(item)}
        # The head answers for all that makes a word illegal and belongs to no one operand.
        others = "".join(f"{{{name}}}" for name in form.fields if name not in shown)
        flags = sum({field.reuse for field in form.fields.values()}) << control.REUSE_SHIFT
        flags |= form.variable_bits
        self.head_mask = form.modifier_bits | _mask(form, others) | _REUSE_FLAGS & ~flags
        self.heads: dict[int, str] = {}
        self.target = form.fields.get("target")
        if self.target:  # always last; what is remembered is the text before its address
            mask, texts = self.pieces[-1]
            self.pieces[-1] = mask & ~self.target.mask, texts

    def learn(self, word: int, op: Instruction, exact: bool) -> str:
        head, texts = piece_texts(op, exact)
        self.heads[word & self.head_mask], whole = head, joined(head, texts)
        if op.target is not None:
            texts[-1] = texts[-1].removesuffix(hex(op.target))
        for (mask, known), text in zip(self.pieces, texts, strict=True):
            if len(known) > _MAX_REMEMBERED:
                known.clear()
            known[word & mask] = text
        return whole


def _mask(form: Form, item: str) -> int:
    """The bits that decide an operand's text, and whether it is legal."""
    mask = 0
    for name in PLACEHOLDER.findall(item):
        if name in form.modifiers:
            mask |= form.modifiers[name].bits.mask
            continue
        field = form.fields[name]
        mask |= field.mask | field.reuse << control.REUSE_SHIFT
        mask |= control.STAYS if field.reuse else 0
        for modifier in filter(None, (*field.width.modifiers, field.inside)):
            mask |= form.modifiers[modifier].bits.mask
    return mask


class BulkPrinter:
    def __init__(self, target: Target, exact: bool) -> None:
        self.target, self.exact = target, exact
        self.by_opcode: dict[int, list[_FormPrinter]] = {}

    def text(self, word: int, address: int) -> str:
        """The same as `instruction_text(decode_word(...))`."""
        for printer in self.by_opcode.get(word & 0xFFF) or self._printers(word & 0xFFF):
            if word & printer.fixed_bits != printer.fixed:
                continue
            try:
                head = printer.heads[word & printer.head_mask]
                operands = [known[word & mask] for mask, known in printer.pieces]
            except KeyError:
                if printer.form.modifiers_of(word) is None:
                    continue
                return self._slowly(word, address, printer)
            if printer.target:
                operands[-1] += hex(target_of(word, printer.target, address))
            return joined(head, operands)
        return instruction_text(UnknownWord(word))

    def _printers(self, opcode: int) -> list[_FormPrinter]:
        forms = self.target.forms_of(opcode)
        self.by_opcode[opcode] = [_FormPrinter(form, self.exact) for form in forms]
        return self.by_opcode[opcode]

    def _slowly(self, word: int, address: int, printer: _FormPrinter) -> str:
        op = decode_word(word, address, self.target)
        if isinstance(op, Instruction) and op.form is printer.form:
            return printer.learn(word, op, self.exact)
        return instruction_text(op, self.exact)


@cache
def bulk_printer(target: Target, exact: bool) -> BulkPrinter:
    return BulkPrinter(target, exact)

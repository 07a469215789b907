"""Text to an instruction, by matching it against each form's syntax."""

import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from sassopt.errors import suggestion
from sassopt.isa.codec import EncodingError
from sassopt.isa.control import MAX_STALL, SCOREBOARDS, Control
from sassopt.isa.forms import PLACEHOLDER, Field, Form
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import NULL_INDEX, Constant, Operand, Register
from sassopt.isa.printer import FLOAT_FORMATS
from sassopt.isa.targets import Target

LABEL = r"\.[A-Za-z_]\w*"
_INTEGER = r"-?(?:0x[0-9a-f]{1,32}|\d{1,20})"
_FLOAT = r"0x[0-9a-f]{1,8}|[-+]?(?:INF|QNAN|(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)"
_IMMEDIATES = {
    "barrier": r"B\d{1,2}",
    "target": f"{_INTEGER}|{LABEL}",
    "f32": _FLOAT,
    "f16": _FLOAT,
}
_CONTROL = re.compile(r"\[B([-0-5]{6}):R([-0-6]):W([-0-6]):([-Y]):S(\d\d?)\]", re.IGNORECASE)
_STATEMENT = re.compile(r"(?:@(\S+)\s+)?(\S+)\s*(.*)", re.DOTALL)
_NO_LABELS: Mapping[str, int] = {}


def parse_control(text: str) -> Control:
    match = _CONTROL.fullmatch("".join(text.split()))
    if not match or int(match[5]) > MAX_STALL:
        raise EncodingError(f"{text} is not a control word such as [B0-2---:R-:W1:Y:S04]")
    waits = sum(1 << index for index in range(SCOREBOARDS) if str(index) in match[1])
    read, write = (None if index == "-" else int(index) for index in (match[2], match[3]))
    return Control(int(match[5]), match[4] != "-", write, read, waits)


def parse_instruction(
    text: str, target: Target, labels: Mapping[str, int] = _NO_LABELS
) -> Instruction:
    """Reads text such as `@P0 MOV R0, 0x1`. Its control word holds only the reuse flags."""
    if not (statement := _STATEMENT.fullmatch(text.strip())):
        raise EncodingError("there is no instruction")
    guard, mnemonic, operands = statement.groups("")
    # Every operand follows a comma, so that an optional one can take its comma with it.
    squeezed = f"{guard}@{mnemonic}{',' if operands else ''}{''.join(operands.split())}"
    name = mnemonic.split(".")[0].upper()
    forms = _forms_by_mnemonic(target)
    if name not in forms:
        raise EncodingError(f"{target.name} has no instruction {name}{suggestion(name, forms)}")
    for form in forms[name]:
        if match := _pattern(form).fullmatch(squeezed):
            return _build(form, match, labels)
    shapes = " or ".join(dict.fromkeys(form.syntax for form in forms[name]))
    raise EncodingError(f"the modifiers or operands fit no form of {name}: {shapes}")


@cache
def _forms_by_mnemonic(target: Target) -> Mapping[str, list[Form]]:
    index: dict[str, list[Form]] = {}
    for form in target.forms:
        index.setdefault(re.split(r"\W", form.syntax)[0], []).append(form)
    return index


@cache
def _pattern(form: Form) -> re.Pattern[str]:
    mnemonic, _, operands = form.syntax.partition(" ")
    pattern = f"{_fill(form, '{guard}')}?@{_fill(form, mnemonic)}"
    for item in filter(None, operands.split(", ")):
        body = _item_pattern(form, item.removesuffix("?").replace(" ", ""))
        pattern += f"(?:,{body})?" if item.endswith("?") else f",{body}"
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


def _item_pattern(form: Form, item: str) -> str:
    if (name := item[1:-1]) in form.modifiers:
        return f"(?P<{name}>{'|'.join(map(re.escape, form.modifiers[name].names.values()))})"
    if not item.endswith("]"):
        return _fill(form, item)
    prefix, _, address = item[:-1].rpartition("[")
    # Only a uniform register is never left out of the sum.
    parts = [
        rf"(?:{_fill(form, part)}(?:\+(?!\])|(?=[-\]]))){'' if 'uniform' in part else '?'}"
        for part in address.split("+")
    ]
    return rf"{_fill(form, prefix)}\[(?!\]){''.join(parts)}\]"


def _fill(form: Form, template: str) -> str:
    pieces = PLACEHOLDER.split(template)
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = (f"(?P<{name}>{_placeholder(form, name)})" for name in pieces[1::2])
    return "".join(pieces)


def _placeholder(form: Form, name: str) -> str:
    if name == "alias":
        return r"|\.MOV|\.IADD|\.SHL"
    if name in form.modifiers:
        return "|".join(
            text and re.escape(f".{text}") for text in form.modifiers[name].names.values()
        )
    field = form.fields[name]
    if field.kind == "immediate":
        label = f"|{LABEL}" if form.operation == "MOV" else ""  # a return address
        return _IMMEDIATES.get(field.style, _INTEGER + label)
    null = "T" if field.file.endswith("P") else "Z"
    core = rf"{field.file}(?:\d{{1,3}}|{null})" if field.file else rf"c\[{_INTEGER}\]\[{_INTEGER}\]"
    sign = f"{re.escape(field.sign)}?" if field.negate else ""
    return (
        sign
        + (rf"(?:{core}|\|{core}\|)" if field.absolute else core)
        + (r"(?:\.reuse)?" if field.reuse else "")
    )


def _build(form: Form, match: re.Match[str], labels: Mapping[str, int]) -> Instruction:
    texts = match.groupdict("")
    modifiers = {
        name: next(
            n for n in modifier.names.values() if n.upper() == texts[name].upper().lstrip(".")
        )
        for name, modifier in form.modifiers.items()
    }
    operands = {name: _operand(texts[name], field, labels) for name, field in form.fields.items()}
    reuse = sum(
        f.reuse for name, f in form.fields.items() if texts[name].lower().endswith(".reuse")
    )
    instruction = Instruction(form, modifiers, operands, Control(reuse=reuse))
    # After a base the offset has a sign, so one that is too large must not turn negative.
    added = any(access.operand in ("base", "uniform") for access in instruction.reads)
    if added and instruction.immediate("offset") < 0 and not texts["offset"].startswith("-"):
        raise EncodingError(f"{texts['offset']} does not fit its field")
    return instruction


def _operand(text: str, field: Field, labels: Mapping[str, int]) -> Operand:
    if field.kind == "immediate":
        return _immediate(text, field, labels) if text else 0
    negate, absolute = text.startswith(field.sign), "|" in text
    if field.kind == "constant":
        bank, offset = map(_integer, re.findall(r"\[(.*?)\]", text))
        return Constant(
            bank, offset + 0x10000 if -0x8000 <= offset < 0 else offset, negate, absolute
        )
    digits = re.search(r"\d+", text)
    return Register(
        field.file, int(digits[0]) if digits else NULL_INDEX[field.file], negate, absolute
    )


def _immediate(text: str, field: Field, labels: Mapping[str, int]) -> int:
    if field.style in FLOAT_FORMATS and not text.lower().startswith("0x"):
        return _float_bits(text, field)
    if text.startswith("."):
        if text not in labels:
            raise EncodingError(f"there is no label {text}{suggestion(text, labels)}")
        return labels[text]
    value = _integer(text.lstrip("Bb"))
    if field.style == "target" or value >= 0:
        return value
    if value < -(1 << field.bits.size - 1) or (field.style != "signed" and field.bits.size < 32):
        raise EncodingError(f"{text} does not fit its field")
    return value + (1 << field.bits.size)


def _integer(text: str) -> int:
    return int(text, 16 if "x" in text.lower() else 10)


def _float_bits(text: str, field: Field) -> int:
    value = float(text.upper().replace("QNAN", "NAN"))
    if abs(value) != float("inf") or "INF" in text.upper():
        with suppress(OverflowError):
            return int.from_bytes(struct.pack(FLOAT_FORMATS[field.style], value), "little")
    raise EncodingError(f"{text} is too large for {field.style}")

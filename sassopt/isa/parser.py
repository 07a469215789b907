"""Text to an instruction, by matching it against each form's syntax."""

import re
from collections.abc import Mapping
from functools import cache

from sassopt.errors import EncodingError, suggestion
from sassopt.isa.codec import flaw
from sassopt.isa.control import MAX_STALL, SCOREBOARDS, Control
from sassopt.isa.forms import PLACEHOLDER, Field, Form, Modifier
from sassopt.isa.immediates import INTEGER, immediate_pattern, parse_immediate, parse_integer
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import NULL_INDEX, Constant, Operand, Register
from sassopt.isa.printer import templates
from sassopt.isa.targets import Target
from sassopt.isa.variants import default_operand

LABEL = r"\.[A-Za-z_]\w*"
_CONTROL = re.compile(r"\[B([-0-5]{6}):R([-0-6]):W([-0-6]):([-Y]):S(\d\d?)\]", re.IGNORECASE)
_STATEMENT = re.compile(r"(?:@(\S+)\s+)?(\S+)\s*(.*)", re.DOTALL)
_NO_LABELS: Mapping[str, int] = {}


@cache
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
    problems = []
    for form in forms[name]:
        if match := _pattern(form).fullmatch(squeezed):
            try:
                return _build(form, match.groupdict(""), labels)
            except EncodingError as problem:
                problems.append(problem)
    if not problems and any(
        _pattern(form, exact=False).fullmatch(squeezed) for form in forms[name]
    ):
        raise EncodingError(
            "it lacks what cuobjdump hides, such as desc[UR4]; `dis` without --plain shows that"
        )
    shapes = " or ".join(list(dict.fromkeys(form.plain_syntax for form in forms[name]))[:4])
    raise (
        problems[0]
        if problems
        else EncodingError(f"the modifiers or operands fit no form of {name}, such as {shapes}")
    )


@cache
def _forms_by_mnemonic(target: Target) -> Mapping[str, list[Form]]:
    index: dict[str, list[Form]] = {}
    for form in target.forms:
        index.setdefault(form.mnemonic, []).append(form)
    return index


@cache
def _pattern(form: Form, exact: bool = True) -> re.Pattern[str]:
    mnemonic, items = templates(form, exact)
    pattern = f"{_fill(form, '{guard}')}?@{_fill(form, mnemonic)}"
    for item in items:
        body = _item_pattern(form, item.removesuffix("?").replace(" ", ""))
        pattern += f"(?:,{body})?" if item.endswith("?") else f",{body}"
    return _compiled(pattern)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Targets share most patterns, and have more of them than `re` keeps."""
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


def _item_pattern(form: Form, item: str) -> str:
    if (name := item[1:-1]) in form.modifiers:
        return f"(?P<{name}>{'|'.join(map(re.escape, form.modifiers[name].names.values()))})"
    if not item.endswith("]"):
        return _fill(form, item)
    prefix, _, address = item[:-1].rpartition("[")
    # Only a uniform register is never left out of the sum.
    parts = [
        rf"(?:{_fill(form, part)}(?:\+(?!\])|(?=[-\]]))){'' if _is_uniform(form, part) else '?'}"
        for part in address.split("+")
    ]
    return rf"{_fill(form, prefix)}\[(?!\]){''.join(parts)}\]"


def _is_uniform(form: Form, part: str) -> bool:
    fields = (form.fields.get(name) for name in PLACEHOLDER.findall(part))
    return any(field and field.file == "UR" for field in fields)


def _fill(form: Form, template: str) -> str:
    pieces = PLACEHOLDER.split(template)
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = (f"(?P<{name}>{_placeholder(form, name)})" for name in pieces[1::2])
    return "".join(pieces)


def _placeholder(form: Form, name: str) -> str:
    if name == "alias":
        return r"|\.MOV|\.IADD|\.SHL"
    if modifier := form.modifiers.get(name):
        return "|".join(re.escape(modifier.text(text)) for text in modifier.names.values())
    field = form.fields[name]
    if field.kind == "immediate":
        # A return address is the immediate of a MOV.
        takes_label = field.style == "target" or form.operation == "MOV"
        return immediate_pattern(field) + (f"|{LABEL}" if takes_label else "")
    null = "T" if field.file.endswith("P") else "Z"
    core = rf"{field.file}(?:\d{{1,3}}|{null})" if field.file else rf"c\[{INTEGER}\]\[{INTEGER}\]"
    core += _fill(form, f"{{{field.inside}}}") if field.inside else ""
    if field.absolute:
        core = rf"(?P<{name}_bar>\|)?{core}(?({name}_bar)\|)"
    sign = f"{re.escape(field.sign)}?" if field.negate else ""
    return sign + core + (r"(?:\.reuse)?" if field.reuse else "")


def _build(form: Form, texts: Mapping[str, str], labels: Mapping[str, int]) -> Instruction:
    modifiers = {
        name: _modifier(texts[name], modifier) for name, modifier in form.modifiers.items()
    }
    operands = {name: _operand(texts[name], field, labels) for name, field in form.fields.items()}
    reused = (f.reuse for name, f in form.fields.items() if texts[name].lower().endswith(".reuse"))
    instruction = Instruction(form, modifiers, operands, Control(reuse=sum(reused)))
    if problem := flaw(instruction):
        raise EncodingError(problem)
    # After a base the offset has a sign, so one that is too large must not turn negative.
    added = "offset" in operands and any(
        a.operand in ("base", "uniform") for a in instruction.reads
    )
    if added and instruction.immediate("offset") < 0 and not texts["offset"].startswith("-"):
        raise EncodingError(f"{texts['offset']} does not fit its field")
    return instruction


def _modifier(text: str, modifier: Modifier) -> str:
    wanted = text.upper().lstrip(".")
    for name in modifier.names.values():
        if name.upper().lstrip(".") == wanted:
            return name
    raise EncodingError(f"one of {', '.join(modifier.names.values())} is missing")


def _operand(text: str, field: Field, labels: Mapping[str, int]) -> Operand:
    if not text:
        return default_operand(field)
    if field.kind == "immediate":
        if not re.fullmatch(LABEL, text):
            return parse_immediate(text, field)
        if text not in labels:
            raise EncodingError(f"there is no label {text}{suggestion(text, labels)}")
        return labels[text]
    negate, absolute = text.startswith(field.sign), "|" in text
    if field.kind == "constant":
        bank, offset = map(parse_integer, re.findall(r"\[(.*?)\]", text))
        return Constant(bank, offset + 0x10000 * (-0x8000 <= offset < 0), negate, absolute)
    digits, null = re.search(r"\d+", text.partition(".")[0]), NULL_INDEX[field.file]
    if digits and not field.second <= int(digits[0]) < field.bits.full:
        raise EncodingError(f"{field.file}{digits[0]} does not fit its field")
    return Register(field.file, int(digits[0]) - field.second if digits else null, negate, absolute)

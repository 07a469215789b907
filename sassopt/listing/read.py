"""Splits a listing into functions, directives, labels and lines of code."""

import re
import struct
from dataclasses import dataclass, field
from pathlib import Path

from sassopt.binary.model import Parameter
from sassopt.errors import InputError, suggestion
from sassopt.inputs.files import PLAIN_PUNCTUATION, about, numbered_lines, read_text
from sassopt.inputs.parsing import check_version
from sassopt.isa.immediates import parse_integer
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.machine import MAX_REGISTERS
from sassopt.isa.parser import LABEL

VERSION = 1
_MAX_COPY = 1 << 16
_DIRECTIVES = (".version", ".function", ".target", ".copy", ".registers", ".param", ".constant")
_ADDRESS = r"/\*\s*+(?:0x)?([0-9a-f]{1,16})\s*+\*/"
_COMMENT = re.compile(r"/\*.*?(?:\*/|$)|//.*|(?:^|(?<=[\s;]))#.*")
_PLAIN_HEADING = re.compile(r"^Function ?:", re.IGNORECASE)
_LABEL = re.compile(rf"({LABEL}) ?: ?")
_ADDRESS_LABEL = re.compile(r"(?<![\w.])\.L_([0-9A-Fa-f]++)\b")
_BEFORE_ADDRESS = re.compile(
    rf"(?:{LABEL}\s*+:\s*+)*+(?:\[[^\]]*+\])?\s*+{_ADDRESS}", re.IGNORECASE
)
_CODE = re.compile(r"(\[[^\]]*\])? ?(.*)")


@dataclass(frozen=True)
class Line:
    place: str
    control: str | None
    origin: int | None  # the address in its comment
    text: str


@dataclass
class Listed:
    """One function of a listing."""

    place: str
    name: str
    target: str | None = None
    copy: int | None = None
    registers: int | None = None
    parameters: list[Parameter] = field(default_factory=list)
    constants: bytearray = field(default_factory=bytearray)
    labels: dict[str, int] = field(default_factory=dict)
    lines: list[Line] = field(default_factory=list)


def read_listing(path: Path) -> list[Listed]:
    return listing_in(read_text(path), path)


def listing_in(text: str, path: Path) -> list[Listed]:
    functions: list[Listed] = []
    for place, raw in numbered_lines(text, path):
        with about(place):
            line, origin = _without_comments(raw)
            words = line.split() or [""]
            if words[0].lower() == ".version":
                check_version("listing", _number(_arguments(words, "NUMBER")[0], 1 << 32), VERSION)
            elif words[0].lower() == ".function":
                functions.append(Listed(place, _arguments(words, "NAME")[0]))
            elif line and not functions:
                raise InputError(
                    "a listing starts with `.function NAME`, as `sassopt dis` prints it"
                )
            elif line:
                _read_line(functions[-1], line, origin, place)
    if not functions:
        raise InputError(f"{path}: there is no function in this listing")
    seen: dict[object, Listed] = {}
    for listed in functions:
        if seen.setdefault((listed.name, listed.target, listed.copy), listed) is not listed:
            raise InputError(f"{listed.place}: the function {listed.name} is listed twice")
    return functions


def _without_comments(raw: str) -> tuple[str, int | None]:
    """The line with single spaces, and the address in the comment before its instruction."""
    raw = raw if raw.isascii() else raw.translate(PLAIN_PUNCTUATION).strip()
    address = _BEFORE_ADDRESS.match(raw)
    line = " ".join(_COMMENT.sub(_blank, raw).split())
    line = _ADDRESS_LABEL.sub(lambda label: f".L_{label[1].lower()}", line)
    return _PLAIN_HEADING.sub(".function ", line), int(address[1], 16) if address else None


def _blank(comment: re.Match[str]) -> str:
    if comment[0].startswith("/*") and not comment[0].endswith("*/", 2):
        raise InputError("a /* comment must end on its line")
    return " "


def _read_line(function: Listed, text: str, origin: int | None, place: str) -> None:
    while label := _LABEL.match(text):
        if label[1] in function.labels:
            raise InputError(f"the label {label[1]} is defined twice")
        function.labels[label[1]] = len(function.lines) * WORD_BYTES
        text = text[label.end() :]
    if text.startswith(".") and not text.lower().startswith(".word"):
        _read_directive(function, text.replace(",", " ").split())
        return
    code = _CODE.fullmatch(text.removesuffix(";"))
    assert code
    if ";" in code[2]:
        raise InputError("a line holds one instruction; a comment starts with //")
    if any(code.groups()):
        function.lines.append(Line(place, code[1], origin, code[2]))


def _read_directive(function: Listed, words: list[str]) -> None:
    match words[0].lower():
        case ".target":
            function.target = _arguments(words, "NAME")[0].lower()
        case ".copy":
            function.copy = _number(_arguments(words, "NUMBER")[0], _MAX_COPY)
            if not function.copy:
                raise InputError("copies are numbered from 1")
        case ".registers":
            function.registers = _number(_arguments(words, "COUNT")[0], MAX_REGISTERS)
        case ".param":
            name, offset, size = _arguments(words, "NAME OFFSET SIZE")
            function.parameters.append(
                Parameter(_number(offset, 0xFFFF), _number(size, 0xFF), name)
            )
        case ".constant":
            function.constants += b"".join(map(_constant, words[1:]))
        case other:
            raise InputError(f"there is no directive {other}{suggestion(other, _DIRECTIVES)}")


def _arguments(words: list[str], shape: str) -> list[str]:
    if len(words) - 1 != len(shape.split()):
        raise InputError(f"write this as `{words[0]} {shape}`")
    return words[1:]


def _number(text: str, most: int) -> int:
    if not re.fullmatch(r"0x[0-9a-f]{1,16}|[0-9]{1,20}", text, re.IGNORECASE):
        raise InputError(f"{text} is not a whole number")
    if (value := parse_integer(text)) > most:
        raise InputError(f"{text} is more than the limit of {most}")
    return value


def _constant(text: str) -> bytes:
    """A number with a point is a float; any other is the word's bits."""
    if "." not in text:
        return struct.pack("<I", _number(text, 0xFFFFFFFF))
    try:
        return struct.pack("<f", float(text))
    except (ValueError, OverflowError) as error:
        raise InputError(f"{text} is not a single-precision number") from error

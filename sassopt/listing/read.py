"""Splits a listing into functions, directives, labels and lines of code."""

import re
import struct
from dataclasses import dataclass, field
from pathlib import Path

from sassopt.binary.model import Parameter
from sassopt.errors import InputError, suggestion
from sassopt.inputs.files import about, read_text
from sassopt.isa.immediates import parse_integer
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.machine import MAX_REGISTERS
from sassopt.isa.parser import LABEL

MAX_LINE = 1 << 16
_MAX_COPY = 1 << 16
_DIRECTIVES = (".function", ".target", ".copy", ".registers", ".param", ".constant")
_COMMENT = re.compile(r"//.*|(?:^|\s)#.*")
_PLAIN_HEADING = re.compile(r"Function\s*:", re.IGNORECASE)
_LABEL = re.compile(rf"({LABEL})\s*:\s*")
_CODE = re.compile(r"(\[[^\]]*\])?\s*(?:/\*\s*(?:0x)?([0-9a-f]{1,16})\s*\*/)?(.*)", re.IGNORECASE)
_BLOCK_COMMENT = re.compile(r"/\*[^*]*\*/")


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
    current = None
    for number, raw in enumerate(text.split("\n"), 1):
        place = f"{path}:{number}"
        with about(place):
            if len(raw) > MAX_LINE:
                raise InputError(f"the line is longer than the limit of {MAX_LINE} characters")
            words = _PLAIN_HEADING.sub(".function ", _COMMENT.sub("", raw), 1).split()
            if words and words[0].lower() == ".function":
                current = Listed(place, _arguments(words, "NAME")[0])
                functions.append(current)
            elif words and not current:
                raise InputError("a listing starts with a line such as `.function NAME`")
            elif words and current:
                _read_line(current, " ".join(words), place)
    if not functions:
        raise InputError(f"{path}: there is no function in this listing")
    seen: dict[object, Listed] = {}
    for listed in functions:
        if seen.setdefault((listed.name, listed.target, listed.copy), listed) is not listed:
            raise InputError(f"{listed.place}: the function {listed.name} is listed twice")
    return functions


def _read_line(function: Listed, text: str, place: str) -> None:
    while label := _LABEL.match(text):
        if label[1] in function.labels:
            raise InputError(f"the label {label[1]} is defined twice")
        function.labels[label[1]] = len(function.lines) * WORD_BYTES
        text = text[label.end() :]
    if text.startswith(".") and not text.lower().startswith(".word"):
        _read_directive(function, text.replace(",", " ").split())
        return
    code = _CODE.fullmatch(text)
    assert code
    statement = _BLOCK_COMMENT.sub("", code[3]).strip().removesuffix(";")
    if statement or code[1]:
        function.lines.append(
            Line(place, code[1], int(code[2], 16) if code[2] else None, statement)
        )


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

"""The toy128 container. docs/internals/toy128.md describes it."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from construct import (
    Const,
    ConstructError,
    GreedyBytes,
    Int8ul,
    Int16ul,
    Int32ul,
    PascalString,
    Prefixed,
    PrefixedArray,
    Struct,
    Terminated,
)

from sassopt.binary.model import Edit, Function, Parameter, require_unique_names
from sassopt.errors import InputError
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.machine import MAX_REGISTERS
from sassopt.isa.targets import TOY, target_named

MAGIC = b"TOY128\0\0"
VERSION = 1
PARAMETER_BASE = 0x160
CONSTANT_BANK = 2
MAX_FUNCTIONS = 0xFFFF
_MAX_PARAMETERS = 0xFF
_BANK_BYTES = 1 << 16
_IDENTIFIER = re.compile(r"[A-Za-z_]\w{0,254}", re.ASCII)

_HEADER = Struct(Const(MAGIC), "version" / Int32ul, "size" / Int32ul, "checksum" / Int32ul)
_NAME = PascalString(Int8ul, "ascii")
_FUNCTION = Struct(
    "name" / _NAME,
    "registers" / Int8ul,
    "parameters"
    / PrefixedArray(Int8ul, Struct("name" / _NAME, "offset" / Int16ul, "size" / Int8ul)),
    "constants" / Prefixed(Int32ul, GreedyBytes),
    "code" / Prefixed(Int32ul, GreedyBytes),
)
_BODY = Struct("functions" / PrefixedArray(Int16ul, _FUNCTION), Terminated)


class ToyModule:
    def __init__(self, data: bytes) -> None:
        self.data = data
        try:
            records = _BODY.parse(_checked_body(data)).functions
        except (ConstructError, UnicodeError) as error:
            raise InputError("the toy128 function records are damaged") from error
        self.functions: Sequence[Function] = [
            Function(
                name=record.name,
                target=target_named(TOY),
                code=record.code,
                registers=record.registers,
                parameters=tuple(Parameter(p.offset, p.size, p.name) for p in record.parameters),
                constants={CONSTANT_BANK: record.constants},
            )
            for record in records
        ]
        require_unique_names(function.name for function in self.functions)
        for function in self.functions:
            check_function(function)

    def edited(self, edits: Mapping[str, Edit]) -> bytes:
        return build_toy(
            [
                replace(f, code=edit.code, registers=edit.registers)
                if (edit := edits.get(f.name))
                else f
                for f in self.functions
            ]
        )


def check_function(function: Function) -> None:
    """Refuses what the container cannot hold, or the manual does not allow."""
    for name in (function.name, *(parameter.name for parameter in function.parameters)):
        if not _IDENTIFIER.fullmatch(name):
            raise InputError(f"the name {name!r} is not an identifier of up to 255 characters")
    constants = function.constants[CONSTANT_BANK]
    if len(function.code) % WORD_BYTES or len(constants) % 4:
        raise InputError(f"the code or constants of {function.name} end inside a word")
    for count, most, what in (
        (len(constants), _BANK_BYTES, "bytes of constants"),
        (len(function.parameters), _MAX_PARAMETERS, "parameters"),
        (function.registers, MAX_REGISTERS, "registers"),
    ):
        if count > most:
            raise InputError(f"{function.name} has {count} {what}; the limit is {most}")
    end = PARAMETER_BASE
    for parameter in function.parameters:
        if (
            parameter.size not in (4, 8)
            or parameter.offset % parameter.size
            or parameter.offset < end
        ):
            rule = f"have 4 or 8 bytes, be aligned to that, and start at {end:#x} or later"
            raise InputError(f"the parameter {parameter.name} of {function.name} must {rule}")
        end = parameter.offset + parameter.size


def _checked_body(data: bytes) -> bytes:
    if len(data) < _HEADER.sizeof():
        raise InputError("the file is truncated inside its toy128 header")
    header, body = _HEADER.parse(data), data[_HEADER.sizeof() :]
    if header.version != VERSION:
        cause = "needs a newer sassopt" if header.version > VERSION else "does not exist"
        raise InputError(
            f"toy128 format version {header.version} {cause}; this one reads {VERSION}"
        )
    if len(body) != header.size:
        cause = "is truncated" if len(body) < header.size else "has trailing bytes"
        raise InputError(
            f"the file {cause}: {len(body)} bytes follow the header, not {header.size}"
        )
    if zlib.crc32(body) != header.checksum:
        raise InputError("the checksum is wrong, so the file is damaged")
    return body


def build_toy(functions: Sequence[Function]) -> bytes:
    records = [
        {
            "name": function.name,
            "registers": function.registers,
            "parameters": [vars(parameter) for parameter in function.parameters],
            "constants": function.constants.get(CONSTANT_BANK, b""),
            "code": function.code,
        }
        for function in functions
    ]
    body: bytes = _BODY.build({"functions": records})
    header: bytes = _HEADER.build(
        {"version": VERSION, "size": len(body), "checksum": zlib.crc32(body)}
    )
    return header + body

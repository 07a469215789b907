"""The toy128 container. docs/toy128.md describes it."""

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

from sassopt.binary.model import Edit, Function, Parameter
from sassopt.errors import InputError
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.targets import TOY, target_named

MAGIC = b"TOY128\0\0"
VERSION = 1
PARAMETER_BASE = 0x160
CONSTANT_BANK = 2
NAME = re.compile(r"[A-Za-z_]\w{0,254}", re.ASCII)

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
        for function in self.functions:
            for name in (function.name, *(parameter.name for parameter in function.parameters)):
                if not NAME.fullmatch(name):
                    raise InputError(f"the name {name!r} is not an identifier")
            if len(function.code) % WORD_BYTES or len(function.constants[CONSTANT_BANK]) % 4:
                raise InputError(f"the code or constants of {function.name} end inside a word")

    def edited(self, edits: Mapping[str, Edit]) -> bytes:
        return build_toy(
            [
                replace(f, code=edit.code, registers=edit.registers)
                if (edit := edits.get(f.name))
                else f
                for f in self.functions
            ]
        )


def _checked_body(data: bytes) -> bytes:
    if len(data) < _HEADER.sizeof():
        raise InputError("the file is truncated inside its toy128 header")
    header, body = _HEADER.parse(data), data[_HEADER.sizeof() :]
    if header.version != VERSION:
        raise InputError(f"toy128 format version {header.version} is unknown; this reads {VERSION}")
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

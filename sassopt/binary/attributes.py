"""The records of `.nv.info` sections, and how those that name instructions follow an edit."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace

from construct import (
    Bytes,
    ConstructError,
    GreedyRange,
    If,
    Int8ul,
    Int16ul,
    Struct,
    Terminated,
    this,
)

from sassopt.binary.model import Edit
from sassopt.errors import InputError

PARAMETER_BANK = 0x0A
PARAMETER = 0x17
REGISTER_LIMIT = 0x1B
EXITS = 0x1C
GROUP_OFFSETS = 0x28
GROUP_MASKS = 0x29  # one for each group offset: a register, or all ones
REGISTER_COUNT = 0x2F
LARGE_PARAMETER = 0x45

# Lists of entries that name an instruction: the words in an entry, and which is the offset.
_OFFSET_LISTS = {GROUP_OFFSETS: (1, 0), 0x31: (1, 0), 0x44: (2, 0), 0x55: (2, 1)}
# Seen in compiler output to hold no offset.
_PLAIN = frozenset(bytes.fromhex("04 05 0a 0f 10 11 12 17 1e 23 2f 36 37 45 66"))
_SIZED = 4  # the only format with a payload; the others hold a 16-bit value

_RECORD = Struct(
    "format" / Int8ul,
    "code" / Int8ul,
    "value" / Int16ul,
    "payload" / If(this.format == _SIZED, Bytes(this.value)),
)
_RECORDS = Struct("records" / GreedyRange(_RECORD), Terminated)


@dataclass(frozen=True)
class Attribute:
    format: int
    code: int
    value: int
    payload: bytes | None

    @property
    def words(self) -> list[int]:
        payload = self.payload or b""
        return list(struct.unpack_from(f"<{len(payload) // 4}I", payload))

    def with_words(self, words: list[int]) -> "Attribute":
        return replace(self, value=4 * len(words), payload=struct.pack(f"<{len(words)}I", *words))


def parse_attributes(data: bytes, section: str) -> list[Attribute]:
    try:
        records = _RECORDS.parse(data).records
    except ConstructError as error:
        raise InputError(f"section {section} ends inside an attribute") from error
    return [Attribute(r.format, r.code, r.value, r.payload) for r in records]


def build_attributes(attributes: list[Attribute]) -> bytes:
    return b"".join(_RECORD.build(vars(attribute)) for attribute in attributes)


def obstacle(attributes: list[Attribute]) -> str | None:
    """Why these attributes could not follow their function's code, were it to move."""
    for attribute in attributes:
        if attribute.code == GROUP_MASKS:
            if set(attribute.words) - {0xFFFFFFFF}:
                return "an attribute names the registers of warp masks"
        elif attribute.format == _SIZED and attribute.code not in {*_PLAIN, *_OFFSET_LISTS, EXITS}:
            return f"attribute {attribute.code:#04x} may hold code offsets"
    return None


def moved_attributes(attributes: list[Attribute], edit: Edit) -> list[Attribute]:
    groups = sum(len(_moved_entries(a, edit)) for a in attributes if a.code == GROUP_OFFSETS)

    def follow() -> Iterator[Attribute]:
        for attribute in attributes:
            if attribute.code == EXITS:
                words = list(edit.exits)
            elif attribute.code == GROUP_MASKS:
                words = [0xFFFFFFFF] * groups
            elif attribute.code in _OFFSET_LISTS:
                words = _moved_entries(attribute, edit)
            else:
                yield attribute
                continue
            if words:
                yield attribute.with_words(words)

    return list(follow())


def _moved_entries(attribute: Attribute, edit: Edit) -> list[int]:
    size, position = _OFFSET_LISTS[attribute.code]
    words, moved = attribute.words, []
    for start in range(0, len(words) - size + 1, size):
        entry = words[start : start + size]
        for address in edit.copies(entry[position]):
            moved += [*entry[:position], address, *entry[position + 1 :]]
    return moved

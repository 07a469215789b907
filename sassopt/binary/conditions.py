"""The argument values that a variant relies on. It states them behind the end of its ELF data.

So they go wherever the file goes, and no tool or driver that reads the ELF meets them.
"""

import json
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from sassopt.errors import InputError

VERSION = 1
SIZES = ("grid.x", "grid.y", "grid.z", "block.x", "block.y", "block.z", "shared_bytes")
WORD_MASK, BYTE_MASK = 0xFFFF_FFFF, 0xFF
# Known values of constant bank 0 go by their offsets. A word has its own as its key, and a single
# byte has its own plus this, which is past the end of the bank.
BYTE_KEYS = 1 << 16
_FOOTER, _MAGIC = struct.Struct("<I8s"), b"SASSCOND"  # the length of the JSON before it
_MOST_BYTES, _MOST_PADDING = 1 << 20, 64


class Word(NamedTuple):
    """Up to 4 bytes of one parameter. The bits under the mask must have this value."""

    parameter: int  # from 0
    offset: int  # in bytes, from the parameter's start
    value: int
    mask: int = WORD_MASK


class Conditions(NamedTuple):
    """With neither words nor sizes, a kernel is right for every launch."""

    words: tuple[Word, ...] = ()
    sizes: tuple[tuple[str, int], ...] = ()  # each has one of SIZES, and its value

    def __bool__(self) -> bool:
        return bool(self.words or self.sizes)

    def as_json(self) -> dict[str, Any]:
        return {"words": [word._asdict() for word in self.words], "sizes": dict(self.sizes)}

    @classmethod
    def from_json(cls, given: Any) -> "Conditions":
        """Raises ValueError unless it is well formed."""
        try:
            words, sizes = tuple(Word(**word) for word in given["words"]), given["sizes"].items()
        except (TypeError, KeyError, AttributeError) as error:
            raise ValueError(error) from error
        numbers = [*(number for word in words for number in word), *(size for _, size in sizes)]
        if not all(type(number) is int and 0 <= number <= WORD_MASK for number in numbers):
            raise ValueError("a number is out of range")
        if any(name not in SIZES for name, _ in sizes) or any(w.value & ~w.mask for w in words):
            raise ValueError("a condition can never hold")
        return cls(words, tuple(sizes))


def stated_conditions(cubin: bytes) -> dict[str, Conditions]:
    """By kernel."""
    if not (found := _statement(cubin)):
        return {}
    try:
        document = json.loads(cubin[found.start : found.stop - _FOOTER.size])
        if document["version"] != VERSION:
            raise InputError("the conditions of this variant are of a newer version of sassopt")
        return {name: Conditions.from_json(own) for name, own in document["kernels"].items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError("the conditions at the end of this variant are damaged") from error


def without_conditions(cubin: bytes) -> bytes:
    return cubin[: found.start] if (found := _statement(cubin)) else cubin


def with_conditions(cubin: bytes, kernels: Mapping[str, Conditions]) -> bytes:
    """In place of any that it states."""
    stated = {name: own.as_json() for name, own in kernels.items() if own}
    text = json.dumps({"version": VERSION, "kernels": stated}).encode()
    return without_conditions(cubin) + (text + _FOOTER.pack(len(text), _MAGIC) if stated else b"")


def _statement(cubin: bytes) -> range | None:
    """A fatbin may have padded it."""
    tail = cubin[-_MOST_PADDING:]
    if not (bare := tail.rstrip(b"\0")).endswith(_MAGIC) or len(bare) < _FOOTER.size:
        return None
    end = len(cubin) - len(tail) + len(bare)
    length, _ = _FOOTER.unpack(bare[-_FOOTER.size :])
    return range(max(0, end - _FOOTER.size - min(length, _MOST_BYTES)), end)

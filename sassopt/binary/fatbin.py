"""Fatbins: lists of cubins, PTX and other code. docs/internals/containers.md has the layout."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

from construct import Bytes, Int16ul, Int32ul, Int64ul, Struct

from sassopt.binary.compression import LZ4, ZSTD, compressed, decompressed
from sassopt.binary.elf import Record, piece
from sassopt.binary.model import FIRST_SM
from sassopt.errors import InputError

MAGIC = bytes.fromhex("50ed55ba")
VERSION = 1
MAX_CUBIN_BYTES = 1 << 28
MAX_HEADERS = 50_000
_MOST_THREADS = 16  # each takes about 100 MB to compress
_ALIGN = 8
_CUBIN = 2
_KINDS = {1: "PTX", 8: "LTO IR"}
_BUNDLE = 0x100  # the kind of an entry that holds several others
_SUFFIXES = {0x100000: "a", 0x200000: "f"}  # by flag

_HEADER = Struct("magic" / Bytes(4), "version" / Int16ul, "header_size" / Int16ul, "size" / Int64ul)
_ENTRY = Struct(
    "kind" / Int16ul,
    "version" / Int16ul,
    "header_size" / Int32ul,
    "size" / Int64ul,  # of the payload, with its padding
    "compressed_size" / Int32ul,
    "options" / Bytes(8),
    "sm" / Int32ul,
    "source_name" / Bytes(8),
    "flags" / Int64ul,
    "key" / Int64ul,  # not zero if the payload is scrambled
    "plain_size" / Int64ul,
)
_HEADER_BYTES, _ENTRY_BYTES = _HEADER.sizeof(), _ENTRY.sizeof()


class Budget:
    """Counts the headers of one file, so that no file takes long to refuse."""

    def __init__(self) -> None:
        self._left = MAX_HEADERS

    def spend(self) -> None:
        self._left -= 1
        if self._left < 0:
            raise InputError(f"there are more than {MAX_HEADERS} members, fatbins and entries")


@dataclass(frozen=True, eq=False)
class Entry:
    header: Record
    data: memoryview  # the header, its tail and the payload

    @property
    def is_cubin(self) -> bool:
        return bool(self.header.kind == _CUBIN)

    @property
    def is_bundle(self) -> bool:
        return bool(self.header.kind == _BUNDLE)

    @property
    def target(self) -> str:
        suffix = "".join(text for flag, text in _SUFFIXES.items() if self.header.flags & flag)
        return f"sm_{self.header.sm}{suffix}"

    @property
    def method(self) -> int:
        return int(self.header.flags & (LZ4 | ZSTD))

    @property
    def size(self) -> int:
        return int(self.header.plain_size if self.method else self.header.size)

    @property
    def readable(self) -> bool:
        return self.is_cubin and self.header.sm >= FIRST_SM and self._known_packing

    @property
    def _known_packing(self) -> bool:
        plain = not self.method and not self.header.compressed_size
        return not self.header.key and (plain or self.method in (LZ4, ZSTD))

    def __str__(self) -> str:
        if self.is_bundle:
            return "entries joined by `fatbinary --concat`"
        if not self.is_cubin:
            kind = _KINDS.get(self.header.kind, f"an entry of kind {self.header.kind}")
            return f"{kind} for {self.target}"
        return self.target if self._known_packing else f"{self.target} in an unknown packing"

    def cubin(self) -> bytes:
        """Or whatever else it holds, decompressed."""
        if not 0 < self.size <= MAX_CUBIN_BYTES:
            limit = f"the limit is {MAX_CUBIN_BYTES >> 20} MiB"
            raise InputError(f"it claims {self.size} bytes, and {limit}")
        payload = self.data[self.header.header_size :]
        if not self.method:
            return bytes(payload)
        return decompressed(payload[: self.header.compressed_size], self.method, self.size)

    @property
    def settings(self) -> tuple[object, ...]:
        """Its header, without what only says how the payload is stored."""
        header = self.header
        fields = header.kind, header.version, header.options, header.sm, header.source_name
        tail = bytes(self.data[_ENTRY_BYTES : header.header_size])
        return *fields, header.flags & ~(LZ4 | ZSTD), header.key, tail

    def holds_the_same(self, other: "Entry") -> bool:
        if bytes(self.data) == bytes(other.data):
            return True
        if self.settings != other.settings or not (self._known_packing and other._known_packing):
            return False
        return self.cubin().rstrip(b"\0") == other.cubin().rstrip(b"\0")

    def holding(self, cubin: bytes, saving: int = 0) -> bytes:
        """The bytes of this entry with another cubin, compressed in the same way.

        It tries to be shorter than before by `saving` bytes.
        """
        header = self.header.copy()
        payload = compressed(cubin, self.method, header.size - saving) if self.method else cubin
        if self.method:
            header.compressed_size, header.plain_size = len(payload), len(cubin)
        header.size = len(payload) + -len(payload) % _ALIGN
        tail = self.data[_ENTRY_BYTES : header.header_size]
        return b"".join((_ENTRY.build(header), tail, payload.ljust(header.size, b"\0")))


NewEntries = Mapping[Entry, bytes]  # some entries' new bytes, header and all


def packed(cubins: Mapping[Entry, bytes]) -> NewEntries:
    """Compressing takes a second for each 5 MB or so, but other threads run meanwhile."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        return dict(zip(cubins, pool.map(Entry.holding, cubins, cubins.values()), strict=True))


@dataclass(frozen=True, eq=False)
class Fatbin:
    offset: int  # in its section or file
    data: memoryview
    entries: Sequence[Entry]

    def touched(self, new: NewEntries) -> bool:
        return any(entry in new for entry in self.entries)

    def rebuilt(self, new: NewEntries) -> bytes:
        """With new cubins, and never shorter than it was. Other entries keep their bytes."""
        return self._joined(self._parts(new))

    def squeezed(self, new: NewEntries) -> bytes | None:
        """With new cubins in its old length, compressing as few others anew as that takes."""
        parts = self._parts(new)
        others = [e for e in self.entries if e.readable and e.method and e not in parts]
        for entry in sorted(others, key=lambda entry: entry.size):
            if (slack := self._slack(parts)) >= 0:
                break
            if len(smaller := entry.holding(entry.cubin(), -slack)) < len(entry.data):
                parts[entry] = smaller
        return self._joined(parts) if self._slack(parts) >= 0 else None

    def _parts(self, new: NewEntries) -> dict[Entry, bytes]:
        return {entry: new[entry] for entry in self.entries if entry in new}

    def _slack(self, parts: Mapping[Entry, bytes]) -> int:
        return sum(len(entry.data) - len(part) for entry, part in parts.items())

    def _joined(self, parts: Mapping[Entry, bytes]) -> bytes:
        # Slack pads an entry that changed anyway, since tools expect no gap after a fatbin.
        if (slack := self._slack(parts)) > 0:
            entry, part = next(iter(parts.items()))
            header = _ENTRY.parse(part[:_ENTRY_BYTES])
            header.size += slack
            parts = {**parts, entry: _ENTRY.build(header) + part[_ENTRY_BYTES:] + bytes(slack)}
        body = b"".join(parts.get(entry, entry.data) for entry in self.entries)
        return b"".join(
            (_HEADER.build(_HEADER.parse(self.data[:_HEADER_BYTES]) | {"size": len(body)}), body)
        )


class Holder(Protocol):
    """A file, or a member of one, that holds fatbins."""

    fatbins: Sequence[Fatbin]

    def rebuilt(self, new: NewEntries) -> bytes: ...


class FatbinRun:
    """Fatbins back to back: a file of them, or a section of a host file."""

    def __init__(self, data: memoryview, budget: Budget) -> None:
        self.data = data
        fatbins = []
        at = _past_padding(data, 0)
        while at < len(data):
            fatbins.append(_read_fatbin(data, at, budget))
            at = _past_padding(data, at + len(fatbins[-1].data))
        self.fatbins: Sequence[Fatbin] = fatbins

    def rebuilt(self, new: NewEntries) -> bytes:
        return self.grown(new)[0]

    def grown(self, new: NewEntries) -> tuple[bytes, dict[int, int]]:
        """The new bytes, and the new offset of both ends of each fatbin, by the old one."""
        result, offsets, copied = bytearray(), {0: 0}, 0
        for fatbin in self.fatbins:
            result += self.data[copied : fatbin.offset]
            offsets[fatbin.offset] = len(result)
            result += fatbin.rebuilt(new) if fatbin.touched(new) else fatbin.data
            copied = fatbin.offset + len(fatbin.data)
            offsets[copied] = len(result)
        result += self.data[copied:]
        return bytes(result), offsets | {len(self.data): len(result)}

    def squeezed(self, new: NewEntries) -> bytes | None:
        """The new bytes with every fatbin where it was, if there is room for that."""
        result = bytearray(self.data)
        for fatbin in (fatbin for fatbin in self.fatbins if fatbin.touched(new)):
            if (data := fatbin.squeezed(new)) is None:
                return None
            result[fatbin.offset : fatbin.offset + len(data)] = data
        return bytes(result)


def _past_padding(data: memoryview, at: int) -> int:
    """Linkers align each fatbin with zeros."""
    while chunk := bytes(data[at : at + 4096]):
        if rest := chunk.lstrip(b"\0"):
            return at + len(chunk) - len(rest)
        at += len(chunk)
    return at


def _read_fatbin(data: memoryview, offset: int, budget: Budget) -> Fatbin:
    budget.spend()
    what = f"the fatbin at byte {offset}"
    if not MAGIC.startswith(data[offset : offset + len(MAGIC)]):
        raise InputError(f"the file is damaged: byte {offset} should start a fatbin")
    header = _HEADER.parse(piece(data, offset, _HEADER_BYTES, what))
    if (header.version, header.header_size) != (VERSION, _HEADER_BYTES):
        raise InputError(f"{what} has an unknown version; this reads version {VERSION}")
    whole = piece(data, offset, _HEADER_BYTES + header.size, what)
    entries: list[Entry] = []
    at = _HEADER_BYTES
    while at < len(whole):
        budget.spend()
        entries.append(_read_entry(whole, at, f"entry {len(entries) + 1} of {what}"))
        at += len(entries[-1].data)
    return Fatbin(offset, whole, entries)


def _read_entry(data: memoryview, at: int, what: str) -> Entry:
    header = _ENTRY.parse(piece(data, at, _ENTRY_BYTES, what))
    if header.header_size < _ENTRY_BYTES or header.compressed_size > header.size:
        raise InputError(f"the header of {what} is damaged")
    return Entry(header, piece(data, at, header.header_size + header.size, what))

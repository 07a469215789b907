"""A static library: an `ar` archive, whose members may hold fatbins."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from construct import Bytes, ConstructError, GreedyBytes, Int32ub, Int64ub, PrefixedArray, Struct

from sassopt.binary.elf import Record, piece
from sassopt.binary.fatbin import Budget, Fatbin, Holder, NewEntries
from sassopt.errors import InputError, Unsupported

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_MEMBER = Struct("name" / Bytes(16), "metadata" / Bytes(32), "size" / Bytes(10), "end" / Bytes(2))
_MEMBER_BYTES = _MEMBER.sizeof()
_END = b"`\n"
_INDEXES = {  # which member defines each symbol, by the name of the index
    name: Struct("offsets" / PrefixedArray(number, number), "symbols" / GreedyBytes)
    for name, number in (("/", Int32ub), ("/SYM64/", Int64ub))
}
_LONG_NAMES = "//"
_BSD_INDEX, _BSD_NAME = "__.SYMDEF", b"#1/"


@dataclass(frozen=True, eq=False)
class _Member:
    offset: int
    header: Record
    name: str
    prefix: bytes  # BSD puts a long name here, before the content
    content: memoryview

    def holding(self, content: bytes | memoryview) -> bytes:
        size = len(self.prefix) + len(content)
        header = _MEMBER.build(self.header | {"size": b"%-10d" % size})
        return b"".join((header, self.prefix, content, b"\n" * (size % 2)))


class Archive:
    def __init__(
        self,
        data: memoryview,
        budget: Budget,
        open_member: Callable[[memoryview, Budget], Holder | None],
    ) -> None:
        self._members = list(_members(data, budget))
        self._holders = {}
        for member in self._members:
            try:
                is_table = member.name in (*_INDEXES, _LONG_NAMES)
                if not is_table and (holder := open_member(member.content, budget)):
                    self._holders[member] = holder
            except InputError as error:
                raise InputError(f"member {member.name}: {error}") from error
        self.fatbins: Sequence[Fatbin] = [f for h in self._holders.values() for f in h.fatbins]

    def rebuilt(self, new: NewEntries) -> bytes:
        parts, offsets, end = {}, {}, len(MAGIC)
        for member in self._members:
            holder = self._holders.get(member)
            touched = holder and any(fatbin.touched(new) for fatbin in holder.fatbins)
            parts[member] = member.holding(
                holder.rebuilt(new) if holder and touched else member.content
            )
            offsets[member.offset], end = end, end + len(parts[member])
        if any(old != new for old, new in offsets.items()):
            for member in self._members:
                if member.name.startswith(_BSD_INDEX):
                    raise Unsupported("the fatbin cannot grow: its archive has a BSD index")
                if member.name in _INDEXES:
                    parts[member] = member.holding(_followed_index(member, offsets))
        return b"".join((MAGIC, *parts.values()))


def _followed_index(member: _Member, offsets: Mapping[int, int]) -> bytes:
    layout = _INDEXES[member.name]
    try:
        index = layout.parse(member.content)
        content: bytes = layout.build(index | {"offsets": [offsets[at] for at in index.offsets]})
    except (ConstructError, KeyError) as error:
        raise InputError("the archive's index is damaged; `ranlib` rebuilds it") from error
    return content


def _members(data: memoryview, budget: Budget) -> Iterator[_Member]:
    at, long_names = len(MAGIC), b""
    piece(data, 0, at, "the archive's header")
    while at < len(data):
        budget.spend()
        what = f"the member at byte {at}"
        header = _MEMBER.parse(piece(data, at, _MEMBER_BYTES, what))
        if header.end != _END or not header.size.strip().isdigit():
            raise InputError(f"the header of {what} is damaged")
        body = piece(data, at + _MEMBER_BYTES, int(header.size), what)
        name, prefix = _name(header.name.rstrip(), body, long_names)
        if name == _LONG_NAMES:
            long_names = bytes(body)
        yield _Member(at, header, name, prefix, body[len(prefix) :])
        at += _MEMBER_BYTES + len(body) + len(body) % 2


def _name(field: bytes, body: memoryview, long_names: bytes) -> tuple[str, bytes]:
    """A member's name, and the part of its body that holds that."""
    prefix = b""
    if field.startswith(_BSD_NAME) and field[len(_BSD_NAME) :].isdigit():
        prefix = bytes(body[: int(field[len(_BSD_NAME) :])])
        field = prefix.rstrip(b"\0")
    elif field.startswith(b"/") and field[1:].isdigit():
        start = int(field[1:])
        field = long_names[start : start + 4096].partition(b"/\n")[0]
    elif not field.startswith(b"/"):
        field = field.removesuffix(b"/")
    return field.decode("utf-8", "replace"), prefix

"""The records of `.nv.info` sections, and how those that name instructions follow an edit."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sassopt.binary.model import Edit
from sassopt.errors import InputError

SYMBOL_MASK = 0xFFFFFF  # a code section's `info`; up to sm_89 the top byte is the register count
MAX_THREADS = 0x05  # of `__launch_bounds__`: three sizes, of which only the product counts
PARAMETER_BANK = 0x0A
REQUIRED_BLOCK = 0x10
PARAMETER = 0x17
REGISTER_LIMIT = 0x1B
EXITS = 0x1C
GROUP_OFFSETS = 0x28
GROUP_MASKS = 0x29  # one for each group offset: a register, or all ones
REGISTER_COUNT = 0x2F
SWITCHES = 0x34  # for each indirect branch: its offset, 0, a count, and that many targets
CLUSTER = 0x3D  # its blocks along x, y and z
LARGE_PARAMETER = 0x45
REGISTER_RECONFIG = 0x54  # the kernel changes its own register count
GRID_OF_CLUSTERS = 0x5B  # from `__block_size__`

# Lists of entries that name an instruction: the words in an entry, and which is the offset.
_OFFSET_LISTS = {
    GROUP_OFFSETS: (1, 0),  # warp-synchronous operations
    0x2E: (2, 0),  # the parts of a 16-bit atomic, with a register
    0x31: (1, 0),  # votes and shuffles that the compiler made up
    0x39: (4, 0),  # mbarrier operations, with registers
    0x40: (3, 0),  # other instructions, with registers
    0x44: (2, 0),  # partly unused loads, with a byte mask
    0x46: (1, 0),  # calls of printf, assert and malloc
    0x55: (2, 1),  # spills and refills, after a kind
}
OFFSET_CODES = frozenset({*_OFFSET_LISTS, EXITS, GROUP_MASKS, SWITCHES})  # they follow the code
_ANNOTATIONS = 0x55  # only profilers read these
_IN_REGISTER = 5  # the top byte of a warp mask that is an R register
_NAME_REGISTERS = (0x2E, 0x39, 0x40, REGISTER_RECONFIG)
# Seen in compiler output to hold no offset.
_PLAIN = frozenset(bytes.fromhex("04 05 0a 0f 10 11 12 17 1e 23 2f 36 37 3d 3f 45 4f 66"))
_SIZED = 4  # the only format with a payload; the others hold a 16-bit value
_HEAD = struct.Struct("<BBH")  # a library has millions of these, too many for Construct

Listed = tuple[int, tuple[int, ...]]  # an instruction's offset, and the other words of its entry


class Attribute(NamedTuple):
    format: int
    code: int
    value: int
    payload: bytes

    @property
    def words(self) -> list[int]:
        return list(struct.unpack_from(f"<{len(self.payload) // 4}I", self.payload))

    def with_words(self, words: Sequence[int]) -> "Attribute":
        payload = struct.pack(f"<{len(words)}I", *words)
        return self._replace(value=len(payload), payload=payload)


def parse_attributes(data: bytes, section: str) -> list[Attribute]:
    attributes, at = [], 0
    while at + _HEAD.size <= len(data):
        form, code, value = _HEAD.unpack_from(data, at)
        start, at = at + _HEAD.size, at + _HEAD.size + (value if form == _SIZED else 0)
        attributes.append(Attribute(form, code, value, data[start:at]))
    if at != len(data):
        raise InputError(f"section {section} ends inside an attribute")
    return attributes


def build_attributes(attributes: Sequence[Attribute]) -> bytes:
    return b"".join(_HEAD.pack(a.format, a.code, a.value) + a.payload for a in attributes)


def _words(attributes: Sequence[Attribute], code: int) -> list[int]:
    return [word for attribute in attributes if attribute.code == code for word in attribute.words]


def by_symbol(attributes: Sequence[Attribute], code: int) -> dict[int, int]:
    """A module's figure for each function, by the index of its symbol."""
    pairs = (attribute.words for attribute in attributes if attribute.code == code)
    return {words[0]: words[1] for words in pairs if len(words) == 2}


def offset_lists(attributes: Sequence[Attribute]) -> dict[int, list[Listed]]:
    lists: dict[int, list[Listed]] = {}
    for code, (size, position) in (_OFFSET_LISTS | {EXITS: (1, 0)}).items():
        words = _words(attributes, code) if code != _ANNOTATIONS else []
        entries = [words[at : at + size] for at in range(0, len(words) - size + 1, size)]
        lists[code] = [(entry.pop(position), tuple(entry)) for entry in entries]
    masks = zip(lists[GROUP_OFFSETS], _words(attributes, GROUP_MASKS), strict=False)
    lists[GROUP_MASKS] = [(offset, (mask,)) for (offset, _), mask in masks]
    return lists


def sizes(attributes: Sequence[Attribute], code: int) -> tuple[int, ...]:
    """Along x, y and z; none if the attribute is absent."""
    return tuple(_words(attributes, code)[:3])


def switches(attributes: Sequence[Attribute]) -> dict[int, tuple[int, ...]]:
    """The targets of each indirect branch, by its address."""
    return {branch: targets for branch, _, targets in _switch_records(_words(attributes, SWITCHES))}


def _switch_records(words: Sequence[int]) -> Iterator[tuple[int, int, tuple[int, ...]]]:
    at = 0
    while at + 3 <= len(words):
        branch, flags, count = words[at : at + 3]
        yield branch, flags, tuple(words[at + 3 : at + 3 + count])
        at += 3 + count


def obstacle(attributes: Sequence[Attribute]) -> str | None:
    """Why these attributes could not follow their function's code, were it to move."""
    known = _PLAIN | OFFSET_CODES
    for attribute in attributes:
        size = 4 * _OFFSET_LISTS.get(attribute.code, (1, 0))[0]
        odd = attribute.code in _OFFSET_LISTS and len(attribute.payload) % size
        if attribute.format == _SIZED and (attribute.code not in known or odd):
            return f"attribute {attribute.code:#04x} may hold code offsets"
    masks, groups = (len(_words(attributes, code)) for code in (GROUP_MASKS, GROUP_OFFSETS))
    return "its lists of warp masks and of their users differ" if masks not in (0, groups) else None


def settings(attributes: Sequence[Attribute]) -> tuple[Attribute, ...]:
    """Those that no edit changes, such as launch bounds and the number of barriers."""
    others = {*OFFSET_CODES, PARAMETER_BANK, REGISTER_LIMIT}
    return tuple(attribute for attribute in attributes if attribute.code not in others)


def named_registers(attributes: Sequence[Attribute]) -> dict[int, tuple[int, ...]]:
    """The offsets of the entries that name registers. Only a warp mask's number is understood."""
    lists = (a for a in attributes if a.code in _NAME_REGISTERS and a.code in _OFFSET_LISTS)
    offsets = (offset for a in lists for offset in a.words[:: _OFFSET_LISTS[a.code][0]])
    masks = zip(_words(attributes, GROUP_OFFSETS), _words(attributes, GROUP_MASKS), strict=False)
    named = {
        offset: (mask & 0xFF,) * (mask >> 24 == _IN_REGISTER)
        for offset, mask in masks
        if mask != 0xFFFFFFFF
    }
    return named | dict.fromkeys(offsets, ())


def names_registers(attributes: Sequence[Attribute]) -> bool:
    named = any(attribute.code in _NAME_REGISTERS for attribute in attributes)
    return named or bool(set(_words(attributes, GROUP_MASKS)) - {0xFFFFFFFF})


def moved_attributes(
    attributes: Sequence[Attribute], edit: Edit, targets: Mapping[int, Sequence[int]]
) -> Iterator[Attribute]:
    """`targets` has those of each indirect branch of the new code."""
    groups = iter(_words(attributes, GROUP_OFFSETS))
    for attribute in attributes:
        if attribute.code == EXITS:
            words = list(edit.exits)
        elif attribute.code == GROUP_MASKS:
            words = [mask for mask in attribute.words for _ in edit.copies(next(groups))]
        elif attribute.code == SWITCHES:
            words = [
                word
                for branch, flags, _ in _switch_records(attribute.words)
                for address in edit.copies(branch)
                for word in (address, flags, len(targets[address]), *targets[address])
            ]
        elif attribute.code in _OFFSET_LISTS:
            words = _moved_entries(attribute, edit)
        else:
            yield attribute
            continue
        if words:
            yield attribute.with_words(words)


def _moved_entries(attribute: Attribute, edit: Edit) -> list[int]:
    size, position = _OFFSET_LISTS[attribute.code]
    words, moved = attribute.words, []
    for start in range(0, len(words), size):
        entry = words[start : start + size]
        for address in edit.copies(entry[position]):
            moved += [*entry[:position], address, *entry[position + 1 :]]
    return moved

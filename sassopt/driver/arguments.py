"""What a launch puts into constant bank 0, as far as `specialize` may rely on it."""

from collections.abc import Mapping
from functools import partial

from sassopt.binary.conditions import BYTE_KEYS, BYTE_MASK, WORD_MASK, Conditions, Word
from sassopt.binary.model import Function
from sassopt.inputs.arguments import Argument
from sassopt.inputs.launch import Launch
from sassopt.passes.interface import Arguments

_WORD_BYTES = 4


def arguments_of(function: Function, launch: Launch) -> Arguments:
    """The sizes, and each word and byte of the parameters with no pointer or padding in it."""
    sizes = dict(zip(_size_names(function), (*launch.grid, *launch.block), strict=True))
    words, names = dict[int, int](), dict[int, tuple[Argument, range]]()
    for parameter, argument in zip(function.parameters, launch.arguments, strict=True):
        content: dict[int, int] = {}
        for start, leaf in argument.leaves(parameter.offset):
            if leaf.is_scalar:
                content.update(enumerate(bytes(leaf.value), start))
                place = range(start, start + leaf.size)
                names.update(dict.fromkeys(place, (leaf, place)))
        for place in (range(at, at + _WORD_BYTES) for at in content if not at % _WORD_BYTES):
            if all(at in content for at in place):
                words[place.start] = int.from_bytes([content[at] for at in place], "little")
        words.update((BYTE_KEYS + at, byte) for at, byte in content.items())
    return Arguments(sizes | words, partial(_described, _size_names(function), names))


def _size_names(function: Function) -> dict[int, str]:
    return {offset: name for name, offset in function.size_offsets.items()}


def _described(
    sizes: Mapping[int, str],
    names: Mapping[int, tuple[Argument, range]],
    at: int,
    words: Mapping[int, int],
) -> str:
    """As in `n = 4096`. The two words of a 64-bit scalar have the same text, if both are there."""
    if at in sizes:
        return f"{sizes[at]} = {words[at]}"
    leaf, place = names[at % BYTE_KEYS]
    name, offsets = leaf.name, place[::_WORD_BYTES]
    if at >= BYTE_KEYS:
        if not all(BYTE_KEYS + offset in words for offset in place):
            return f"{name}+{at - BYTE_KEYS - place.start} = {words[at]}"
        own = [words[BYTE_KEYS + offset] for offset in place]
        return f"{name} = {int.from_bytes(own, 'little', signed=leaf.kind.startswith('int'))}"
    if len(place) >= _WORD_BYTES and all(offset in words for offset in offsets):
        content = b"".join(words[offset].to_bytes(_WORD_BYTES, "little") for offset in offsets)
    else:
        name, content = f"{name}+{at - place.start}", words[at].to_bytes(_WORD_BYTES, "little")
    number = int.from_bytes(content, "little", signed=True)
    return f"{name} = {number}" if abs(number) < 1 << 24 else f"{name} = 0x{content[::-1].hex()}"


def conditions_for(function: Function, words: Mapping[int, int]) -> Conditions:
    """What a variant that relies on these words must state."""
    sizes = _size_names(function)
    own = (
        Word(number, offset, word, WORD_MASK if key < BYTE_KEYS else BYTE_MASK)
        for key, word in sorted(words.items())
        for number, parameter in enumerate(function.parameters)
        if 0 <= (offset := key % BYTE_KEYS - parameter.offset) < parameter.size
    )
    return Conditions(
        tuple(own), tuple((name, words[at]) for at, name in sizes.items() if at in words)
    )

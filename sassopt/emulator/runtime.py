"""The functions that the driver supplies to a kernel: those behind `printf` and `assert`.

Arguments start at R4, the result goes there, and R20 and R21 hold the return address.
"""

import math
import re
import struct
from collections.abc import Sequence
from itertools import count

import numpy as np

from sassopt.emulator.access import generic_parts
from sassopt.emulator.layout import SUPPLIED_FUNCTIONS
from sassopt.emulator.space import LaneFault
from sassopt.emulator.transfer import load
from sassopt.emulator.warps import Lanes
from sassopt.errors import Unsupported
from sassopt.isa.operands import Location
from sassopt.semantics.floats import Array

_CONVERSION = re.compile(r"%([-+ #0]*)(\d*(?:\.\d*)?)(hh|h|ll|l|z|)(.?)")
_INTEGER_BITS = {"hh": 8, "h": 16, "": 32}
_PRINTED_BYTES = 1 << 20  # the driver's buffer; what does not fit is lost there too


def call(address: int, lanes: Lanes, mask: Array) -> Array:
    """Returns the address that each lane goes back to."""
    if SUPPLIED_FUNCTIONS[address] == "__assertfail":
        thread = _Thread(lanes, mask, int(mask.argmax()))
        claim, file = (thread.string(thread.pointer(number)) for number in (4, 6))
        raise LaneFault(f"{file}:{thread.register(8)}: the assertion `{claim}` failed")
    counts, printed = np.zeros(mask.shape, np.uint32), lanes.warps.memory.printed
    for position, place in enumerate(np.flatnonzero(mask).tolist()):
        try:
            text, counts.flat[place] = _Thread(lanes, mask, place).formatted()
        except LaneFault as error:
            raise LaneFault(str(error), position) from error
        printed += text.encode("latin-1")[: _PRINTED_BYTES - len(printed)]
    lanes.put(Location("R", 4), counts, mask)
    low, high = (lanes.get(Location("R", number)) for number in (20, 21))
    return np.asarray(high.astype(np.int64) << 32 | low)


class _Thread:
    """The arguments and the memory of one lane."""

    def __init__(self, lanes: Lanes, mask: Array, place: int) -> None:
        self.lanes, self.place = lanes, place
        self.mask = np.zeros(mask.shape, bool)
        self.mask.flat[place] = True

    def register(self, number: int) -> int:
        return self._own([self.lanes.get(Location("R", number))])

    def pointer(self, number: int) -> int:
        return self.register(number + 1) << 32 | self.register(number)

    def string(self, address: int) -> str:
        characters = (self._read(at, 1) for at in count(address))
        return "".join(map(chr, iter(characters.__next__, 0)))

    def formatted(self) -> tuple[str, int]:
        """What `vprintf` prints, and its result, which is the number of arguments."""
        address = self.pointer(6)

        def convert(match: re.Match[str]) -> str:
            nonlocal address
            flags, digits, length, kind = match.groups()
            if kind == "%":
                return kind
            # Python's `%#o` is not C's.
            if not kind or kind not in "cdiouxXeEfFgGps" or (kind == "o" and "#" in flags):
                raise Unsupported(f"the emulator's printf does not know {match[0]}")
            size = 4 if kind in "cdiouxX" and length in _INTEGER_BITS else 8
            address += -address % size + size
            value = self._read(address - size, size)
            if kind in "ps":
                return f"%{flags}{digits}s" % (hex(value) if kind == "p" else self.string(value))
            if kind in "eEfFgG":
                return _float_text(flags, digits, kind, value)
            return _integer_text(flags, digits, length, kind, value)

        template = self.string(self.pointer(4))
        arguments = sum(kind != "%" for *_, kind in _CONVERSION.findall(template))
        return _CONVERSION.sub(convert, template), arguments

    def _read(self, address: int, size: int) -> int:
        addresses = np.full((1, 1), address % (1 << 64), np.uint64).view(np.int64)
        ((space, offsets, _),) = generic_parts(addresses, self.mask)
        return self._own(load(self.lanes, space, offsets, self.mask, size))

    def _own(self, words: Sequence[Array]) -> int:
        own = (int(np.broadcast_to(word, self.mask.shape).flat[self.place]) for word in words)
        return sum(word << 32 * number for number, word in enumerate(own))


def _float_text(flags: str, digits: str, kind: str, bits: int) -> str:
    value: float = struct.unpack("<d", struct.pack("<Q", bits))[0]
    if not math.isfinite(value):  # C pads these with spaces
        flags = flags.replace("0", "")
    return f"%{flags}{digits}{kind}" % value


def _integer_text(flags: str, digits: str, length: str, kind: str, bits: int) -> str:
    """Python's `%` obeys every flag, where C ignores some."""
    limit = 1 << (8 if kind == "c" else _INTEGER_BITS.get(length, 64))
    value = bits % limit
    width, point, precision = digits.partition(".")
    if kind not in "di":
        flags = flags.replace("+", "").replace(" ", "")
    elif 2 * value >= limit:
        value -= limit
    if point:
        flags = flags.replace("0", "")
    if not value:
        flags = flags.replace("#", "")
        if point and not int(precision or 0):  # then a zero has no digits
            return f"%{flags}{width}s" % (f"%{flags}d" % 0)[:-1]
    return f"%{flags}{digits}{kind}" % value

"""DWARF's numbers of varying length."""

from construct import VarInt

from sassopt.errors import Unsupported

_MAX_BYTES = 10


class Reader:
    def __init__(self, data: bytes | bytearray, at: int, end: int) -> None:
        self.data, self.at, self.end = data, at, end

    def take(self, count: int) -> bytes:
        if self.at + count > self.end:
            raise Unsupported("a debug table ends inside a record")
        self.at += count
        return bytes(self.data[self.at - count : self.at])

    def unsigned(self) -> int:
        number = 0
        for shift in range(0, 7 * _MAX_BYTES, 7):
            byte = self.take(1)[0]
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise Unsupported("a debug table has a number that is too long")

    def signed(self) -> int:
        start, number = self.at, self.unsigned()
        bits = 7 * (self.at - start)
        return number - (number >> bits - 1 << bits)


def unsigned(number: int) -> bytes:
    return bytes(VarInt.build(number))


def signed(number: int) -> bytes:
    count = max(number, ~number).bit_length() // 7 + 1
    return bytes(number >> 7 * n & 0x7F | 0x80 * (n < count - 1) for n in range(count))

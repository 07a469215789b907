"""Keeps the unwind tables of `.debug_frame` true when code moves. All patching is in place."""

import struct
from collections.abc import Callable, Iterator

from sassopt.binary.leb128 import Reader
from sassopt.errors import Unsupported

# An entry of 64-bit DWARF is: 0xffffffff, u64 length, u64 CIE pointer, u64 start, u64 size, steps.
_START_AT = 20
_ADVANCE = 0x04  # DW_CFA_advance_loc4, in units of 4 bytes; it may wrap to step back
# The operands of the other steps that ptxas emits: a LEB128 number, or a counted block.
_OPERANDS = {
    0x00: "",
    0x05: "nn",
    0x06: "n",
    0x07: "n",
    0x08: "n",
    0x09: "nn",
    0x0C: "nn",
    0x0D: "n",
    0x0E: "n",
    0x10: "nb",
    0x11: "nn",
    0x16: "nb",
}


def entry_starts(frames: bytes) -> Iterator[int]:
    """Where each function entry keeps its start address, which a relocation ties to a symbol."""
    at = 0
    while at + _START_AT <= len(frames):
        marker, length, pointer = struct.unpack_from("<IQq", frames, at)
        if marker != 0xFFFFFFFF or at + 12 + length > len(frames):
            raise Unsupported(".debug_frame is not in the 64-bit DWARF form that ptxas writes")
        if pointer != -1 and length >= 24:
            yield at + _START_AT
        at += 12 + length


def move_entry(frames: bytearray, at: int, start: int, boundary: Callable[[int], int]) -> None:
    """Moves the size and the steps of the entry whose start field, at `at`, stood for `start`."""
    (length,) = struct.unpack_from("<Q", frames, at - 16)
    (size,) = struct.unpack_from("<Q", frames, at + 8)
    struct.pack_into("<Q", frames, at + 8, boundary(start + size) - boundary(start))
    position = start
    for step_at in _advances(frames, at + 16, at - 8 + length):
        (step,) = struct.unpack_from("<I", frames, step_at)
        reached = (position + 4 * step) % (1 << 32)
        new_step = (boundary(reached) - boundary(position)) % (1 << 32) // 4
        struct.pack_into("<I", frames, step_at, new_step)
        position = reached


def _advances(frames: bytearray, start: int, end: int) -> Iterator[int]:
    reader = Reader(frames, start, end)
    while reader.at < end:
        step = reader.take(1)[0]
        if step == _ADVANCE:
            reader.take(4)
            yield reader.at - 4
        elif step not in _OPERANDS:
            raise Unsupported(f".debug_frame has the unknown step {step:#04x}")
        for operand in _OPERANDS.get(step, ""):
            number = reader.unsigned()
            reader.take(number if operand == "b" else 0)

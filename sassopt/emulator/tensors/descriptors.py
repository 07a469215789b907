"""Matrices in shared memory, as the PTX manual's descriptors lay them out.

Memory is in rows of 16 bytes. A swizzle of 32, 64 or 128 bytes puts that many side by side, and
shuffles them by higher bits of the address. Eight such lines make one atom of the layout.
"""

from typing import NamedTuple

import numpy as np

from sassopt.emulator.footprint import Footprint
from sassopt.emulator.space import blaming
from sassopt.emulator.tensors.fragments import ROW_BYTES, numbers
from sassopt.emulator.transfer import load
from sassopt.emulator.warps import Lanes
from sassopt.errors import Unsupported
from sassopt.semantics.floats import Array

_LINE_BYTES = np.array([16, 128, 64, 32])  # by the descriptor's top two bits
_UNKNOWN_BITS = 0x201E0000  # of its high word: a base offset, and sm_100's further modes
_FIELD = 0x3FFF


class Layout(NamedTuple):
    """Each array is in bytes, and shaped (warps, 1, 1)."""

    start: Array
    leading: Array
    stride: Array
    line: Array
    transposed: bool  # whether a row of 16 bytes runs along m or n, and not along k

    @classmethod
    def of(cls, descriptor: list[Array], transposed: bool, mask: Array) -> "Layout":
        low, high = descriptor
        if (((high & _UNKNOWN_BITS) != 0) & mask).any():
            raise Unsupported("the emulator does not know this mode of a matrix descriptor")
        low, high = (word.astype(np.int64).reshape(-1, 1, 1) for word in (low, high))
        start, leading, stride = ((word & _FIELD) << 4 for word in (low, low >> 16, high))
        return cls(start, leading, stride, _LINE_BYTES[high >> 30], transposed)

    def addresses(self, lines: Array, chunks: Array) -> Array:
        """Of the rows of 16 bytes. Lines run along m or n, or if it is transposed along k."""
        plain = self.line == ROW_BYTES
        down, across = self.stride, self.leading  # from one atom to the next
        if self.transposed:
            down, across = np.where(plain, across, down), np.where(plain, down, across)
        atom, within = np.divmod(chunks * ROW_BYTES, self.line)
        at = self.start + lines // 8 * down + lines % 8 * self.line + atom * across + within
        return np.asarray(at ^ (at >> 3 & (self.line - ROW_BYTES)))


def described_matrix(
    lanes: Lanes, layout: Layout, wanted: Array, kind: str, mask: Array
) -> tuple[Array, Footprint]:
    """As (warps, m or n, k), for a run of places along m or n in each warp. k spans 32 bytes."""
    if layout.transposed:
        if kind == "TF32":
            raise Unsupported("the emulator cannot transpose a matrix of TF32")
        in_row = ROW_BYTES // (2 if kind in ("F16", "BF16") else 1)
        chunks = wanted[:, None, ::in_row] // in_row
        addresses = layout.addresses(np.arange(2 * in_row)[:, None], chunks)
    else:
        addresses = layout.addresses(wanted[..., None], np.arange(2))
    addresses = np.broadcast_to(addresses, (len(mask), *addresses.shape[1:]))
    flat = addresses.reshape(len(mask), -1)
    reading = np.broadcast_to(mask.any(axis=1, keepdims=True), flat.shape)
    with blaming(reading, mask):
        loaded = load(lanes, "shared", flat, reading, ROW_BYTES)
    words = np.stack([np.broadcast_to(word, flat.shape) for word in loaded], axis=-1)
    matrix = numbers(words.reshape(*addresses.shape[:2], -1), kind)
    matrix = matrix.swapaxes(1, 2)[:, : wanted.shape[1]] if layout.transposed else matrix
    return matrix, Footprint("shared", flat, reading, ROW_BYTES)

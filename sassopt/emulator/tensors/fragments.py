"""The matrices that a warp's registers hold, laid out as the PTX manual's fragments.

Four neighbouring lanes share a row. A register thus holds a tile of 8 rows, in which each lane has
a run of elements. An operand's registers go down the matrix first, and then across.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from sassopt.isa.machine import WARP_SIZE
from sassopt.semantics.floats import NAN, Array
from sassopt.semantics.formats import FORMATS, decoded

ROW_BYTES = 16  # of a tile
_HALF_NAN = 0x7FFF


def stacked(words: Sequence[Array], warps: int) -> Array:
    """Registers as (warps, lanes, registers)."""
    array = np.empty((warps, WARP_SIZE, len(words)), np.uint32)
    for number, word in enumerate(words):
        array[..., number] = word
    return array


def matrix_of(words: Sequence[Array], warps: int, rows: int, run: int) -> Array:
    """Registers as (warps, rows, words in a row). A lane's run takes `run` registers."""
    tiles = np.empty((warps, rows // 8, 8, len(words) * 8 // (rows * run), 4, run), np.uint32)
    for word, place in zip(words, _registers(tiles), strict=True):
        place[:] = np.broadcast_to(word, (warps, WARP_SIZE)).reshape(place.shape)
    return tiles.reshape(warps, rows, -1)


def words_of(matrix: Array, run: int) -> list[Array]:
    """The registers that hold a matrix."""
    warps, rows, _ = matrix.shape
    tiles = np.ascontiguousarray(matrix).view(np.uint32).reshape(warps, rows // 8, 8, -1, 4, run)
    return [np.ascontiguousarray(place).reshape(warps, WARP_SIZE) for place in _registers(tiles)]


def _registers(tiles: Array) -> Iterator[Array]:
    _, down, _, across, _, run = tiles.shape
    for column, row, word in product(range(across), range(down), range(run)):
        yield tiles[:, row, :, column, :, word]


def numbers(words: Array, kind: str) -> Array:
    """Unpacks the last axis into doubles, which hold each product exactly."""
    if kind in ("F16", "F32", "U8", "S8", "S32"):
        code = {"F": "f", "U": "u", "S": "i"}[kind[0]]
        values = words.view(f"{code}{int(kind[1:]) // 8}")
    elif kind == "BF16":
        values = (words.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    elif kind == "TF32":  # the low 13 bits are ignored
        values = (words & np.uint32(0xFFFFE000)).view(np.float32)
    elif kind in ("E5M2", "E4M3"):
        values = decoded(words.view(np.uint8), FORMATS[kind])
    elif kind == "B1":
        values = np.unpackbits(words.view(np.uint8), axis=-1, bitorder="little")
    else:
        values = _from_nibbles(words.view(np.uint8), signed=kind == "S4")
    return values.astype(np.float64)


def _from_nibbles(pairs: Array, signed: bool) -> Array:
    raised = np.stack([pairs << 4, pairs], axis=-1).reshape(*pairs.shape[:-1], -1)
    return np.asarray(raised.view(np.int8 if signed else np.uint8) >> 4)


def rounded_sums(sums: Array, kind: str, saturate: bool = False) -> Array:
    """The bits of exact sums as F16, F32 or S32."""
    if kind == "S32":
        sums = sums.clip(-(2**31), 2**31 - 1) if saturate else sums
        return sums.astype(np.int64).astype(np.uint32)
    if kind == "F16":
        return np.where(np.isnan(sums), _HALF_NAN, sums.astype(np.float16).view(np.uint16))
    return np.where(np.isnan(sums), NAN, sums.astype(np.float32).view(np.uint32))

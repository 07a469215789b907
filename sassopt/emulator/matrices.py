"""A warp's multiplies, and the loads, stores and transposes of their fragments.

NVIDIA does not specify the order or the rounding of the sums inside a multiply of floats narrower
than doubles. Here the products are summed in double precision, and rounded once to nearest.
"""

from collections.abc import Mapping

import numpy as np

from sassopt.emulator.access import addresses_of
from sassopt.emulator.footprint import Footprint, Operation, Results
from sassopt.emulator.fragments import (
    ROW_BYTES,
    matrix_of,
    numbers,
    rounded_sums,
    stacked,
    words_of,
)
from sassopt.emulator.space import WORD, BadAccess, blaming
from sassopt.emulator.transfer import load, store
from sassopt.emulator.warps import LANES, Lanes, packed
from sassopt.isa.instruction import Instruction
from sassopt.semantics import doubles
from sassopt.semantics.floats import Array

_ALL_LANES = 0xFFFFFFFF


def require_whole_warps(mask: Array) -> None:
    present = packed(mask)
    if (partial := (present != 0) & (present != _ALL_LANES)).any():
        position = int(np.count_nonzero(mask[: partial.argmax()]))
        raise BadAccess("it needs all 32 lanes of the warp, and some are not here", position)


def factor(op: Instruction, lanes: Lanes, name: str, kind: str, rows: int) -> Array:
    """`a`, or the transpose of `b`."""
    values = numbers(stacked(lanes.words(op, name), len(lanes.rows)), kind)
    matrix = matrix_of(values, rows, run=values.shape[2] // op.width(name))
    return -matrix if op.register(name).negate else matrix


def accumulate(op: Instruction, lanes: Lanes, products: Array, kind: str) -> Results:
    """Adds `c`, which is of this kind, as the result is."""
    values = numbers(stacked(lanes.words(op, "c"), len(products)), kind)
    sums = products + _kept(op, lanes, matrix_of(values, products.shape[1], run=2))
    saturate = "SAT" in op.modifiers.values()
    return {"d": words_of(rounded_sums(sums, kind, saturate), run=2)}


def _kept(op: Instruction, lanes: Lanes, c: Array) -> Array:
    return np.where(lanes.value(op, "keep")[..., None], c, 0) if "keep" in op.operands else c


def _multiply(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, list[Footprint]]:
    require_whole_warps(mask)
    m = op.modifiers
    default = "B1" if "logic" in m else m.get("type") or "F16"
    a = factor(op, lanes, "a", m.get("a_type", default), _rows(op))
    b = factor(op, lanes, "b", m.get("b_type", default), 8).swapaxes(1, 2)
    products = a @ (1 - b) + (1 - a) @ b if m.get("logic") == "XOR" else a @ b
    return accumulate(op, lanes, products, m.get("sum", "S32")), []


def _rows(op: Instruction) -> int:
    return 8 if op.modifiers.get("shape", "").startswith("8") else 16


def _multiply_doubles(
    op: Instruction, lanes: Lanes, mask: Array
) -> tuple[Results, list[Footprint]]:
    """A chain of fused multiply-adds, in the order of k."""
    require_whole_warps(mask)
    a, b = _doubles(op, lanes, "a", _rows(op), 1), _doubles(op, lanes, "b", 8, 1)
    sums = _kept(op, lanes, _doubles(op, lanes, "c", _rows(op), 2))
    for k in range(a.shape[2]):
        sums = doubles.multiply_add(op.modifiers, a[:, :, k, None], b[:, None, :, k], sums)
    return {"d": words_of(sums, run=2)}, []


def _doubles(op: Instruction, lanes: Lanes, name: str, rows: int, run: int) -> Array:
    bits, operand = stacked(lanes.words(op, name), len(lanes.rows)).view("u8"), op.register(name)
    bits = bits & ~doubles.SIGN if operand.absolute else bits
    return matrix_of(bits ^ doubles.SIGN if operand.negate else bits, rows, run)


def _transposed(tiles: Array) -> Array:
    """Tiles of 8 by 8 halves, each as a row of 32 words."""
    halves = tiles.view(np.uint16).reshape(-1, 8, 8).swapaxes(1, 2)
    return np.ascontiguousarray(halves).view(np.uint32).reshape(tiles.shape)


def _tile_rows(op: Instruction, lanes: Lanes, mask: Array, tiles: int) -> Footprint:
    """Each of the first lanes names one row of a tile."""
    require_whole_warps(mask)
    addresses = addresses_of(op, lanes)
    if "signed_offset" in op.operands:
        addresses = addresses + op.immediate("signed_offset") & 0xFFFFFFFF
    naming = mask & (8 * tiles > LANES)
    return Footprint("shared", np.broadcast_to(addresses, mask.shape), naming, ROW_BYTES, op.stores)


def _load(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, list[Footprint]]:
    rows = _tile_rows(op, lanes, mask, op.width("d"))
    with blaming(rows.mask, mask):
        words = load(lanes, "shared", rows.addresses, rows.mask, ROW_BYTES)
    tiles = stacked(words, len(mask)).reshape(len(mask), -1, len(LANES))
    tiles = _transposed(tiles) if op.modifiers["shape"] == "MT88" else tiles
    return {"d": list(np.ascontiguousarray(tiles.swapaxes(0, 1)))}, [rows]


def _store(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, list[Footprint]]:
    rows = _tile_rows(op, lanes, mask, op.width("data"))
    tiles = np.zeros((len(mask), ROW_BYTES // WORD, len(LANES)), np.uint32)
    tiles[:, : op.width("data")] = stacked(lanes.words(op, "data"), len(mask)).swapaxes(1, 2)
    tiles = _transposed(tiles) if op.modifiers["shape"] == "MT88" else tiles
    words = list(tiles.reshape(*mask.shape, -1).transpose(2, 0, 1))
    with blaming(rows.mask, mask):
        store(lanes, "shared", rows.addresses, rows.mask, ROW_BYTES, words)
    return {}, [rows]


def _transpose(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, list[Footprint]]:
    require_whole_warps(mask)
    return {"d": [_transposed(lanes.source(op, "a").copy())]}, []


MATRIX_OPERATIONS: Mapping[str, Operation] = {
    "MMA": _multiply,
    "DMMA": _multiply_doubles,
    "LDSM": _load,
    "STSM": _store,
    "MOVM": _transpose,
}

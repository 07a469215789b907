"""A warp's multiplies, and the loads, stores and transposes of their fragments.

NVIDIA does not specify the order or the rounding of the sums inside a multiply of floats narrower
than doubles. Here the products are summed in double precision, and rounded once to nearest.
"""

from collections.abc import Mapping

import numpy as np

from sassopt.emulator.access import addresses_of
from sassopt.emulator.flow.lane_sets import ALL_LANES
from sassopt.emulator.footprint import Effects, Footprint, Operation, Results
from sassopt.emulator.space import WORD, LaneFault, blaming
from sassopt.emulator.tensors.fragments import (
    ROW_BYTES,
    matrix_of,
    numbers,
    rounded_sums,
    stacked,
    words_of,
)
from sassopt.emulator.transfer import load, store
from sassopt.emulator.warps import LANES, Lanes, packed
from sassopt.isa.instruction import Instruction
from sassopt.semantics import doubles
from sassopt.semantics.floats import Array


def require_whole_warps(mask: Array) -> None:
    present = packed(mask)
    if (partial := (present != 0) & (present != ALL_LANES)).any():
        position = int(np.count_nonzero(mask[: partial.argmax()]))
        raise LaneFault("it needs all 32 lanes of the warp, and some are not here", position)


def factor(op: Instruction, lanes: Lanes, name: str, kind: str, rows: int) -> Array:
    """`a`, or the transpose of `b`."""
    matrix = numbers(matrix_of(lanes.words(op, name), len(lanes.rows), rows, run=1), kind)
    return -matrix if op.register(name).negate else matrix


def accumulate(op: Instruction, lanes: Lanes, products: Array, kind: str) -> Results:
    """Adds `c`, which is of this kind, as the result is."""
    run = 1 if kind == "F16" else 2
    c = matrix_of(lanes.words(op, "c"), len(products), products.shape[1], run)
    sums = products + numbers(_kept(op, lanes, c), kind)
    saturate = "SAT" in op.modifiers.values()
    return {"d": words_of(rounded_sums(sums, kind, saturate), run)}


def _kept(op: Instruction, lanes: Lanes, c: Array) -> Array:
    if "keep" not in op.operands or (keep := lanes.value(op, "keep")).all():
        return c
    return np.where(keep[..., None], c, 0)


def _multiply(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    require_whole_warps(mask)
    m = op.modifiers
    default = "B1" if "logic" in m else m.get("type") or "F16"
    a = factor(op, lanes, "a", m.get("a_type", default), _rows(op))
    b = factor(op, lanes, "b", m.get("b_type", default), 8).swapaxes(1, 2)
    products = a @ (1 - b) + (1 - a) @ b if m.get("logic") == "XOR" else a @ b
    return accumulate(op, lanes, products, m.get("sum", "S32")), []


def _rows(op: Instruction) -> int:
    return 8 if op.modifiers.get("shape", "").startswith("8") else 16


def _multiply_doubles(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    """A chain of fused multiply-adds, in the order of k."""
    require_whole_warps(mask)
    a, b = _doubles(op, lanes, "a", _rows(op), 2), _doubles(op, lanes, "b", 8, 2)
    sums = _kept(op, lanes, _doubles(op, lanes, "c", _rows(op), 4))
    for k in range(a.shape[2]):
        sums = doubles.multiply_add(op.modifiers, a[:, :, k, None], b[:, None, :, k], sums)
    return {"d": words_of(sums, run=4)}, []


def _doubles(op: Instruction, lanes: Lanes, name: str, rows: int, run: int) -> Array:
    bits = matrix_of(lanes.words(op, name), len(lanes.rows), rows, run).view(np.uint64)
    bits = bits & ~doubles.SIGN if op.register(name).absolute else bits
    return bits ^ doubles.SIGN if op.register(name).negate else bits


def _multiply_step(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    """m8n8k4 is four multiplies, each in lanes 4n to 4n + 3 of both halves of the warp.

    A step gives two registers of the sums.
    """
    require_whole_warps(mask)
    m, kind = op.modifiers, op.modifiers["sums"][:3]
    a = _quad_factor(op, lanes, "a", m["a_order"] == "COL")
    b = _quad_factor(op, lanes, "b", m["b_order"] == "ROW")
    c = numbers(stacked(lanes.words(op, "c"), len(mask)), kind)
    # The manual numbers a lane's sums with `i`, and places them by these bits.
    lane, i = LANES[:, None], int(m["step"][-1]) * c.shape[2] + np.arange(c.shape[2])
    row, column = (lane & 3, i) if kind == "F16" else ((lane & 1) | (i & 2), (lane & 2) | (i & 5))
    products = (a @ b.swapaxes(2, 3))[:, lane >> 2 & 3, row + lane // 16 * 4, column]
    words = np.ascontiguousarray(rounded_sums(products + c, kind)).view(np.uint32)
    return {"d": [words[..., 0], words[..., 1]]}, []


def _quad_factor(op: Instruction, lanes: Lanes, name: str, lanes_run_along_k: bool) -> Array:
    """As (warps, 4 multiplies, m or n, k)."""
    values = numbers(stacked(lanes.words(op, name), len(lanes.rows)), "F16").reshape(-1, 2, 4, 4, 4)
    values = values.swapaxes(3, 4) if lanes_run_along_k else values
    return (-values if op.register(name).negate else values).swapaxes(1, 2).reshape(-1, 4, 8, 4)


def _transposed(tiles: Array) -> Array:
    """Tiles of 8 by 8 halves, each as a row of 32 words."""
    halves = tiles.view(np.uint16).reshape(-1, 8, 8).swapaxes(1, 2)
    return np.ascontiguousarray(halves).view(np.uint32).reshape(tiles.shape)


def _tile_rows(op: Instruction, lanes: Lanes, mask: Array, tiles: int) -> Footprint:
    """Each of the first lanes names one row of a tile."""
    require_whole_warps(mask)
    addresses = addresses_of(op, lanes)
    if "signed_offset" in op.operands:
        addresses = (addresses + op.immediate("signed_offset")) & 0xFFFFFFFF
    naming = mask & (8 * tiles > LANES)
    return Footprint("shared", np.broadcast_to(addresses, mask.shape), naming, ROW_BYTES, op.stores)


def _load(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    rows = _tile_rows(op, lanes, mask, op.width("d"))
    with blaming(rows.mask, mask):
        words = load(lanes, "shared", rows.addresses, rows.mask, ROW_BYTES)
    tiles = stacked(words, len(mask)).reshape(len(mask), -1, len(LANES))
    tiles = _transposed(tiles) if op.modifiers["shape"] == "MT88" else tiles
    return {"d": list(np.ascontiguousarray(tiles.swapaxes(0, 1)))}, [rows]


def _store(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    rows = _tile_rows(op, lanes, mask, op.width("data"))
    tiles = np.zeros((len(mask), ROW_BYTES // WORD, len(LANES)), np.uint32)
    tiles[:, : op.width("data")] = stacked(lanes.words(op, "data"), len(mask)).swapaxes(1, 2)
    tiles = _transposed(tiles) if op.modifiers["shape"] == "MT88" else tiles
    words = list(tiles.reshape(*mask.shape, -1).transpose(2, 0, 1))
    with blaming(rows.mask, mask):
        store(lanes, "shared", rows.addresses, rows.mask, ROW_BYTES, words)
    return {}, [rows]


def _transpose(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    require_whole_warps(mask)
    return {"d": [_transposed(lanes.source(op, "a").copy())]}, []


MATRIX_OPERATIONS: Mapping[str, Operation] = {
    "MMA": _multiply,
    "MMA_STEP": _multiply_step,
    "DMMA": _multiply_doubles,
    "LDSM": _load,
    "STSM": _store,
    "MOVM": _transpose,
}

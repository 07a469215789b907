"""sm_90's multiplies by four warps, each of which computes 16 rows."""

from collections.abc import Mapping

import numpy as np

from sassopt.emulator.footprint import Effects, Footprint, Operation
from sassopt.emulator.space import LaneFault, position_of
from sassopt.emulator.tensors.descriptors import Layout, described_matrix
from sassopt.emulator.tensors.matrices import accumulate, factor, require_whole_warps
from sassopt.emulator.warps import Lanes
from sassopt.isa.instruction import Instruction
from sassopt.semantics.floats import Array

_ROWS, _WARPS = 16, 4


def _multiply(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    require_whole_warps(mask)
    per_block = lanes.warps.per_block
    spare = lanes.rows[:, None] % per_block >= per_block - per_block % _WARPS
    if (spare := spare & mask).any():
        raise LaneFault("it needs four warps, and the block has too few", position_of(spare, mask))
    in_flight, rows = lanes.warps.start_flights(), lanes.rows[mask[:, 0]]
    in_flight.start_sums(op.locations("d"), rows)
    if op.modifiers["commit"]:
        in_flight.multiplies.close(rows, 0)
    if not op.locations("d"):  # ptxas closes an empty group with a multiply into RZ
        return {}, []
    products, footprints = _products(op, lanes, mask)
    return accumulate(op, lanes, products, _sum_kind(op)), footprints


def _sum_kind(op: Instruction) -> str:
    return op.modifiers["sum"] if op.modifiers["sum"] in ("F16", "F32") else "S32"


def _products(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Array, list[Footprint]]:
    m, footprints = op.modifiers, []
    a_kind, b_kind = m["types"].split(".") if "types" in m else [m["type"] or "F16"] * 2
    words = lanes.words(op, "both" if "both" in op.operands else "right")
    place = lanes.rows[:, None] % lanes.warps.per_block % _WARPS
    if "a" in op.operands:
        a = factor(op, lanes, "a", a_kind, _ROWS)
    else:
        layout = Layout.of(words[:2], bool(m.get("transpose_a")), mask)
        a, read = described_matrix(lanes, layout, place * _ROWS + np.arange(_ROWS), a_kind, mask)
        footprints.append(read)
    layout = Layout.of(words[2:], bool(m.get("transpose_b")), mask)
    b, read = described_matrix(lanes, layout, np.arange(int(m["n"]))[None], b_kind, mask)
    # The four warps share one reading of b.
    footprints.append(read._replace(mask=read.mask & (place == 0)))
    sign = -1 if bool(m.get("negate_a")) != bool(m.get("negate_b")) else 1
    return sign * a @ b.swapaxes(1, 2), footprints


def _wait(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    if in_flight := lanes.warps.in_flight:
        in_flight.wait_for_sums(lanes.rows[mask.any(axis=1)], op.immediate("pending"))
    return {}, []


WARPGROUP_OPERATIONS: Mapping[str, Operation] = {"GMMA": _multiply, "WARPGROUP_DEPBAR": _wait}

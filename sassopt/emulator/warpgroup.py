"""sm_90's multiplies by four warps, each of which computes 16 rows."""

from collections.abc import Mapping

import numpy as np

from sassopt.emulator.descriptors import Layout, described_matrix
from sassopt.emulator.footprint import Footprint, Operation, Results
from sassopt.emulator.matrices import accumulate, factor, require_whole_warps
from sassopt.emulator.warps import Lanes
from sassopt.isa.instruction import Instruction
from sassopt.semantics.floats import Array

_ROWS, _WARPS = 16, 4


def _multiply(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, list[Footprint]]:
    require_whole_warps(mask)
    m, rows, results = op.modifiers, lanes.rows[mask[:, 0]], dict[str, list[Array]]()
    if op.locations("d"):  # ptxas closes an empty group with a multiply into RZ
        results |= accumulate(op, lanes, _products(op, lanes, mask), _sum_kind(op))
    in_flight = lanes.warps.start_flights()
    in_flight.start_sums(op.locations("d"), rows)
    if m["commit"]:
        in_flight.multiplies.close(rows, 0)
    return results, []


def _sum_kind(op: Instruction) -> str:
    return op.modifiers["sum"] if op.modifiers["sum"] in ("F16", "F32") else "S32"


def _products(op: Instruction, lanes: Lanes, mask: Array) -> Array:
    m = op.modifiers
    a_kind, b_kind = m["types"].split(".") if "types" in m else [m["type"] or "F16"] * 2
    words = lanes.words(op, "both" if "both" in op.operands else "right")
    if "a" in op.operands:
        a = factor(op, lanes, "a", a_kind, _ROWS)
    else:
        first = lanes.rows[:, None] % lanes.warps.per_block % _WARPS * _ROWS
        layout = Layout.of(words[:2], bool(m.get("transpose_a")), mask)
        a = described_matrix(lanes, layout, first + np.arange(_ROWS), a_kind, mask)
    layout = Layout.of(words[2:], bool(m.get("transpose_b")), mask)
    b = described_matrix(lanes, layout, np.arange(int(m["n"]))[None], b_kind, mask)
    products: Array = a @ b.swapaxes(1, 2)
    return -products if bool(m.get("negate_a")) != bool(m.get("negate_b")) else products


def _wait(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, list[Footprint]]:
    if in_flight := lanes.warps.in_flight:
        in_flight.wait_for_sums(lanes.rows[mask.any(axis=1)], op.immediate("pending"))
    return {}, []


WARPGROUP_OPERATIONS: Mapping[str, Operation] = {"GMMA": _multiply, "WARPGROUP_DEPBAR": _wait}

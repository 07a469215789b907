"""Tensor-core instructions, whose operands are spread over a warp."""

from collections.abc import Mapping

from sassopt.emulator.footprint import Operation

MATRIX_OPERATIONS: Mapping[str, Operation] = {}

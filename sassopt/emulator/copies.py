"""Asynchronous copies."""

from collections.abc import Mapping

from sassopt.emulator.footprint import Operation

COPY_OPERATIONS: Mapping[str, Operation] = {}

"""Counts what AZP's check tests: that a result is zero in every active lane of a warp."""

from collections import Counter

import numpy as np

from sassopt.emulator.image import Image
from sassopt.emulator.vectors import find_vectors
from sassopt.emulator.warps import Lanes, packed
from sassopt.inputs.profile import Profile, Result, Vector
from sassopt.isa.formulas import ANY_SIGNS, formula_of
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.semantics.floats import Array

_PASS_FLOATS = ("load", "LDSM", "MOVM", "TEX", "TLD", "TLD4", "SHFL", "FSEL", "FMNMX", "HMNMX2")


def profiled_vectors(image: Image) -> list[Vector]:
    """The groups of results whose patterns of zeros are counted, as a profile names them."""
    return [
        tuple((index * WORD_BYTES, str(register)) for index, register in words)
        for words in find_vectors(image.code, image.leaders)
    ]


def counted_bits(op: Instruction) -> int:
    """Those that must be clear in its results. A load does not show the format of its floats."""
    return 0xFFFFFFFF ^ ANY_SIGNS * bool(formula_of(op) or op.operation in _PASS_FLOATS)


class ZeroCounter:
    def __init__(self, image: Image, profile: Profile) -> None:
        self.code, self.profile = image.code, profile
        self._ending = {vector[-1]: vector for vector in profiled_vectors(image)}
        # The warps in which each result was zero when it was last written, if there were any.
        self._latest: dict[Result, Array | None] = {}

    def count(self, index: int, lanes: Lanes) -> None:
        bits = np.uint32(counted_bits(self.code[index]))
        for register, _, _ in self.code[index].writes:
            value, result = lanes.get(register), (index * WORD_BYTES, str(register))
            if register.file in ("R", "P"):
                nonzero = value & bits != 0 if register.file == "R" else value
                self._count(result, nonzero & lanes.active)
            if register.file == "P":
                self._count((result[0], f"!{register}"), ~value & lanes.active)
            if vector := self._ending.get(result):
                self._count_patterns(vector)

    def _count(self, result: Result, nonzero: Array) -> None:
        warps = packed(nonzero) == 0
        count = int(np.count_nonzero(warps))
        self._latest[result] = warps if count else None
        if count:
            self.profile.zeros[result] += count

    def _count_patterns(self, vector: Vector) -> None:
        latest = ((bit, self._latest[word]) for bit, word in enumerate(vector))
        bits = [warps.astype(np.intp) << bit for bit, warps in latest if warps is not None]
        if len(bits) > 1:
            counts = np.bincount(sum(bits))
            joint = {int(p): int(counts[p]) for p in np.flatnonzero(counts) if p.bit_count() > 1}
            if joint:
                self.profile.patterns.setdefault(vector, Counter()).update(joint)

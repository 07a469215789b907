"""The registers of many warps, and a view of the lanes that run one instruction together."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sassopt.binary.model import Function
from sassopt.emulator.layout import WINDOWS
from sassopt.emulator.memory import Memory, Space, shared_bytes
from sassopt.inputs.launch import Launch
from sassopt.isa.instruction import Instruction
from sassopt.isa.machine import WARP_SIZE
from sassopt.isa.operands import PREDICATE_FILES, UNIFORM_FILES, Constant, Location
from sassopt.semantics.evaluate import source
from sassopt.semantics.floats import Array

LANES = np.arange(WARP_SIZE)
# What a register holds before it is written: a NaN, and no address. Zero would hide mistakes.
_UNWRITTEN = 0x7FF5A5A5


class Warps:
    """Some whole blocks of a launch. Arrays have a row for each warp and a column for each lane."""

    def __init__(self, function: Function, launch: Launch, memory: Memory, blocks: range) -> None:
        self.memory = memory
        self.per_block = warps_per_block(launch)
        self.count = len(blocks) * self.per_block
        self.first_block = blocks.start
        self.block, warp = np.divmod(np.arange(self.count)[:, None], self.per_block)
        thread = warp * WARP_SIZE + LANES
        self.alive: Array = thread < math.prod(launch.block)
        self.shared = Space.flat("shared", bytes(shared_bytes(function, launch)), len(blocks))
        lane = 0 * thread + LANES
        self.special = {
            "SR_LANEID": lane,
            "SR_EQMASK": 1 << lane,
            "SR_LTMASK": (1 << lane) - 1,
            "SR_LEMASK": (2 << lane) - 1,
            "SR_GTMASK": -2 << lane,
            "SR_GEMASK": -1 << lane,
            "SR_SWINHI": 0 * thread + (WINDOWS["shared"] >> 32),
            "SR_LMEMHIOFF": 0 * thread,  # the lowest address of the stack
            "SR_CgaCtaId": 0 * thread,
            **_coordinates("SR_TID", thread, launch.block),
            **_coordinates("SR_CTAID", blocks.start + self.block, launch.grid),
        }
        self._registers: dict[Location, Array] = {}

    @cached_property
    def local(self) -> Space:
        return Space.flat("local", bytes(self.memory.stack_bytes), self.count * WARP_SIZE)

    def register(self, location: Location) -> Array:
        if location not in self._registers:
            shape = self.count, 1 if location.file in UNIFORM_FILES else WARP_SIZE
            predicate = location.file in PREDICATE_FILES
            content = np.zeros(shape, bool) if predicate else np.full(shape, _UNWRITTEN, np.uint32)
            self._registers[location] = content
        return self._registers[location]


@dataclass
class Lanes:
    """The lanes that are at one address: some rows of `warps`, and a mask in each."""

    warps: Warps
    rows: Array
    active: Array

    def __post_init__(self) -> None:
        # A slice gives views where an index array would copy.
        self._index = slice(None) if len(self.rows) == self.warps.count else self.rows

    def get(self, location: Location) -> Array:
        return self.warps.register(location)[self._index]

    def put(self, location: Location, value: Array, mask: Array) -> None:
        if location.file in UNIFORM_FILES:
            first = mask.argmax(axis=1)[:, None]  # lane 0 may have exited
            mask, value = (
                np.take_along_axis(np.broadcast_to(x, mask.shape), first, 1) for x in (mask, value)
            )
        self.warps.register(location)[self._index] = np.where(mask, value, self.get(location))

    def words(self, op: Instruction, name: str) -> list[Array]:
        operand = op.operands[name]
        if isinstance(operand, Constant):
            return self.warps.memory.constant(operand.bank, operand.offset, op.width(name))
        zeros = [np.zeros(1, np.uint32)] * op.width(name)
        return [self.get(location) for location in op.locations(name)] or zeros

    def source(self, op: Instruction, name: str) -> Array:
        """A source in every lane, with its sign applied; zero if the form has no such operand."""
        value = source(op, name, lambda name: self.words(op, name))
        return np.broadcast_to(np.uint32(0) if value is None else value, self.active.shape)

    def enabled(self, op: Instruction) -> Array:
        """The active lanes whose guard holds."""
        return self.active & self.source(op, "guard") if op.is_guarded else self.active

    def spread(self, mask: Array) -> Array:
        """A mask over these rows, as one over all."""
        whole = np.zeros_like(self.warps.alive)
        whole[self._index] = mask
        return whole


def packed(mask: Array) -> Array:
    """Each warp's row of a mask as one word."""
    return np.packbits(np.ascontiguousarray(mask), axis=1, bitorder="little").view("<u4")[:, 0]


def warps_per_block(launch: Launch) -> int:
    return -(-math.prod(launch.block) // WARP_SIZE)


def _coordinates(name: str, index: Array, sizes: tuple[int, ...]) -> dict[str, Array]:
    x, y, _ = sizes
    return {f"{name}.X": index % x, f"{name}.Y": index // x % y, f"{name}.Z": index // (x * y)}

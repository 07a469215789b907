"""sm_100's tcgen05: a block's tensor memory, and the multiplies that sum into it.

An address has one of 128 lanes in its high half, and one of 512 columns of words in its low half.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from sassopt.emulator.footprint import Effects, Footprint, Operation
from sassopt.emulator.mbarriers import Signal, barriers_at, first_lanes, signal
from sassopt.emulator.space import LaneFault, blaming
from sassopt.emulator.tensors.descriptors import Layout, described_matrix
from sassopt.emulator.tensors.fragments import numbers, rounded_sums, stacked
from sassopt.emulator.tensors.matrices import require_whole_warps
from sassopt.emulator.tensors.tensor_store import COLUMN_UNIT, TensorMemory
from sassopt.emulator.warps import LANES, Lanes, by_value
from sassopt.errors import Unsupported
from sassopt.isa.instruction import Instruction
from sassopt.semantics.floats import Array

# By mnemonic: the kind of the sums and its code, and the kinds of the factors by theirs.
_KINDS = {
    "UTCHMMA": ("F32", 1, {0: "F16", 1: "BF16", 2: "TF32"}),
    "UTCQMMA": ("F32", 1, {0: "E4M3", 1: "E5M2"}),
    "UTCIMMA": ("S32", 2, {0: "U8", 1: "S8"}),
}
_UNKNOWN_BITS = 0xE0800044  # of an instruction descriptor: sparsity, and a shift of b
_FACTOR_WORDS = 8  # along k
# The lane that holds each row of a matrix, by their number.
_ROW_LANES = {128: np.arange(128), 64: np.arange(64) // 16 * 32 + np.arange(64) % 16}


def _warps(lanes: Lanes, mask: Array) -> Iterator[tuple[int, TensorMemory, int]]:
    """For each warp that takes part: its row, its block's memory, its first lane's position."""
    memories, counts = lanes.warps.start_flights().tensor_memories, mask.sum(axis=1)
    for row in np.flatnonzero(counts):
        block = int(lanes.warps.block[lanes.rows[row], 0])
        yield int(row), memories[block], int(counts[:row].sum())


def _allocate(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    """Finds a run of free units of columns, aligned to its size."""
    wanted = lanes.source(op, "b")[:, 0].tolist()
    found, first = np.zeros((len(mask), 1), bool), np.zeros((len(mask), 1), np.uint32)
    for row, memory, position in _warps(lanes, mask):
        if wanted[row] not in (1, 2, 4, 8, 16):
            raise LaneFault(f"{wanted[row] * COLUMN_UNIT} columns cannot be allocated", position)
        runs = memory.allocated.reshape(-1, wanted[row])
        if len(free := np.flatnonzero(~runs.any(axis=1))):
            found[row], first[row], runs[free[0]] = True, free[0] * wanted[row], True
    return {"pd": [found], "d": [first]}, []


def _free(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    kept = lanes.source(op, "b")[:, 0]
    for row, memory, _ in _warps(lanes, mask):
        memory.allocated &= (kept[row] >> np.arange(len(memory.allocated)) & 1) != 0
    return {}, []


def _places(op: Instruction, mask: Array) -> tuple[Array, Array, Array]:
    """The lane and the column of each thread's registers, and the threads that take part."""
    shape, thread, register = op.modifiers["shape"], LANES[:, None], np.arange(op.width("data"))
    if shape.startswith("16dp32bit"):  # ptxas runs each half of the warp by itself
        return thread % 16, register, mask & ((LANES >= 16) == shape.endswith("t31"))
    return thread, register, mask


def _move(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    """LDTM and STTM. A warp reaches only the quarter of the lanes that its place in four gives."""
    require_whole_warps(mask)
    offset = op.immediate("absolute" if "absolute" in op.operands else "offset")
    addresses = lanes.source(op, "address")[:, 0].astype(np.int64) + offset
    down, across, moving = _places(op, mask)
    words = stacked(lanes.words(op, "data"), len(mask))
    for row, memory, position in _warps(lanes, mask):
        lane, column = np.broadcast_arrays(
            down + (addresses[row] >> 16), across + (addresses[row] & 0xFFFF)
        )
        lane, column = lane[moving[row]], column[moving[row]]
        if (lane // 32 != lanes.rows[row] % lanes.warps.per_block % 4).any():
            raise LaneFault("the warp cannot reach these lanes of tensor memory", position)
        memory.check(column, position, settled=True)
        if op.stores:
            memory.words[lane, column] = words[row, moving[row]]
        else:
            words[row, moving[row]] = memory.words[lane, column]
    return {} if op.stores else {"data": list(words.transpose(2, 0, 1).copy())}, []


class _Multiply(NamedTuple):
    """The fields of the PTX manual's instruction descriptor. Pairs are for a and b."""

    sizes: tuple[int, int]  # m and n
    kinds: list[str]
    sum_kind: str
    transposed: tuple[bool, bool]
    sign: int
    saturates: bool

    @classmethod
    def of(cls, mnemonic: str, bits: int) -> "_Multiply":
        sum_kind, sum_code, kinds = _KINDS[mnemonic]
        m, n = (bits >> 24 & 31) * 16, (bits >> 17 & 63) * 8
        codes = bits >> 7 & 7, bits >> 10 & 7
        known = (bits >> 4 & 3) == sum_code and {*codes} <= kinds.keys() and m in _ROW_LANES and n
        if not known or bits & _UNKNOWN_BITS:
            raise Unsupported(f"the emulator does not know the instruction descriptor {bits:#x}")
        transposed = bool(bits >> 15 & 1), bool(bits >> 16 & 1)
        sign = -1 if (bits >> 13 ^ bits >> 14) & 1 else 1
        saturates = bool(bits & 8)
        return cls((m, n), [kinds[code] for code in codes], sum_kind, transposed, sign, saturates)


def _multiply(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    if any((word * mask).any() for word in lanes.words(op, "mask")):
        raise Unsupported("the emulator cannot leave lanes of tensor memory out")
    footprints = []
    for descriptor, same in by_value(lanes.words(op, "both")[1], mask):
        with blaming(same, mask):
            footprints += _sum_products(op, lanes, same, _Multiply.of(op.form.mnemonic, descriptor))
    return {}, footprints


def _sum_products(op: Instruction, lanes: Lanes, mask: Array, how: _Multiply) -> list[Footprint]:
    shared, footprints = {}, []
    for number, name in enumerate("ab"):
        if op.width(name) == 2:  # a descriptor, and not an address in tensor memory
            layout = Layout.of(lanes.words(op, name), how.transposed[number], mask)
            wanted = np.arange(how.sizes[number])[None]
            shared[name], read = described_matrix(lanes, layout, wanted, how.kinds[number], mask)
            footprints.append(read)
    a_at, sums_at, keep = (lanes.source(op, name)[:, 0] for name in ("a", "sum", "keep"))
    for row, memory, position in _warps(lanes, mask):
        if "a" in shared:
            a = shared["a"][row]
        else:
            cells = _cells(memory, int(a_at[row]), how.sizes[0], _FACTOR_WORDS, position)
            a = numbers(memory.words[cells], how.kinds[0])
        cells = _cells(memory, int(sums_at[row]), *how.sizes, position)
        old = numbers(memory.words[cells], how.sum_kind) if keep[row] else 0
        sums = how.sign * a @ shared["b"][row].T + old
        memory.words[cells] = rounded_sums(sums, how.sum_kind, how.saturates)
        memory.start_multiply(cells[1])
    return footprints


def _cells(
    memory: TensorMemory, address: int, rows: int, words: int, position: int
) -> tuple[Array, Array]:
    """The lanes and the columns that hold a matrix."""
    lane = (address >> 16) + _ROW_LANES[rows][:, None]
    column = (address & 0xFFFF) + np.arange(words)
    if lane.max() >= len(memory.words):
        raise LaneFault("the matrix runs past the lanes of tensor memory", position)
    memory.check(column, position, settled=False)
    return lane, column


def _commit(op: Instruction, lanes: Lanes, mask: Array) -> Effects:
    """Arrives at an mbarrier once the earlier multiplies are done."""
    addresses, first = lanes.source(op, "address").astype(np.int64), first_lanes(mask)
    memories = {row: memory for row, memory, _ in _warps(lanes, mask)}
    with blaming(first, mask):
        for position, row, barrier in barriers_at(lanes, addresses, first):
            memory = memories[row]
            lanes.warps.start_flights().tie(barrier, partial(memory.finish, memory.started))
            signal(lanes.warps, barrier, Signal(arrivals=1), position)
    return {}, [Footprint("shared", addresses, first, 8, stores=True)]


TENSOR_MEMORY_OPERATIONS: Mapping[str, Operation] = {
    "TMEM_ALLOCATE": _allocate,
    "TMEM_FREE": _free,
    "TMEM_MOVE": _move,
    "TMEM_MMA": _multiply,
    "TMEM_COMMIT": _commit,
}

"""sm_100's tcgen05: a block's tensor memory, and the multiplies that sum into it.

An address has one of 128 lanes in its high half, and one of 512 columns of words in its low half.
"""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from sassopt.emulator.descriptors import Layout, described_matrix
from sassopt.emulator.footprint import Footprint, Operation, Results
from sassopt.emulator.fragments import numbers, rounded_sums, stacked
from sassopt.emulator.matrices import require_whole_warps
from sassopt.emulator.mbarriers import Signal, barriers_at, first_lanes, signal
from sassopt.emulator.space import BadAccess, blaming
from sassopt.emulator.tensor_store import COLUMN_UNIT, TensorMemory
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
# The lane that holds each row of the sums, by their number.
_ROW_LANES = {128: np.arange(128), 64: np.arange(64) // 16 * 32 + np.arange(64) % 16}


def _warps(lanes: Lanes, mask: Array) -> Iterator[tuple[int, TensorMemory, int]]:
    """For each warp that takes part: its row, its block's memory, its first lane's position."""
    memories, counts = lanes.warps.start_flights().tensor_memories, mask.sum(axis=1)
    for row in np.flatnonzero(counts):
        block = int(lanes.warps.block[lanes.rows[row], 0])
        yield int(row), memories[block], int(counts[:row].sum())


def _allocate(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, list[Footprint]]:
    """Finds a run of free units of columns, aligned to its size."""
    wanted = lanes.source(op, "b")[:, 0].tolist()
    found, first = np.zeros((len(mask), 1), bool), np.zeros((len(mask), 1), np.uint32)
    for row, memory, position in _warps(lanes, mask):
        if wanted[row] not in (1, 2, 4, 8, 16):
            raise BadAccess(f"{wanted[row] * COLUMN_UNIT} columns cannot be allocated", position)
        runs = memory.allocated.reshape(-1, wanted[row])
        if len(free := np.flatnonzero(~runs.any(axis=1))):
            found[row], first[row], runs[free[0]] = True, free[0] * wanted[row], True
    return {"pd": [found], "d": [first]}, []


def _free(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, list[Footprint]]:
    kept = lanes.source(op, "b")[:, 0]
    for row, memory, _ in _warps(lanes, mask):
        memory.allocated &= kept[row] >> np.arange(len(memory.allocated)) & 1 != 0
    return {}, []


def _places(op: Instruction, mask: Array) -> tuple[Array, Array, Array]:
    """The lane and the column of each thread's registers, and the threads that take part."""
    shape, thread, register = op.modifiers["shape"], LANES[:, None], np.arange(op.width("data"))
    if shape.startswith("16dp32bit"):  # ptxas runs each half of the warp by itself
        return thread % 16, register, mask & ((LANES >= 16) == shape.endswith("t31"))
    if not shape:
        return thread, register, mask
    run = 2 if shape == "16dp256bit" else 1  # as in a fragment
    column = register // (2 * run) * 4 * run + thread % 4 * run + register % run
    return thread // 4 + register // run % 2 * 8, column, mask


def _move(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, list[Footprint]]:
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
            raise BadAccess("the warp cannot reach these lanes of tensor memory", position)
        memory.check(column, position, settled=True)
        if op.stores:
            memory.words[lane, column] = words[row, moving[row]]
        else:
            words[row, moving[row]] = memory.words[lane, column]
    return {} if op.stores else {"data": list(words.transpose(2, 0, 1).copy())}, []


def _multiply(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, list[Footprint]]:
    addresses, keep = (lanes.source(op, name)[:, 0] for name in ("sum", "keep"))
    if any((word * mask).any() for word in lanes.words(op, "mask")):
        raise Unsupported("the emulator cannot leave lanes of tensor memory out")
    for descriptor, same in by_value(lanes.words(op, "both")[1], mask):
        with blaming(same, mask):
            kind, products = _products(op, lanes, same, descriptor)
            for row, memory, position in _warps(lanes, same):
                top, left = divmod(int(addresses[row]), 1 << 16)
                lane = top + _ROW_LANES[products.shape[1]][:, None]
                column = left + np.arange(products.shape[2])
                if lane.max() >= len(memory.words):
                    raise BadAccess("the sums run past the lanes of tensor memory", position)
                memory.check(column, position, settled=False)
                sums = products[row] + (
                    numbers(memory.words[lane, column], kind) if keep[row] else 0
                )
                memory.words[lane, column] = rounded_sums(sums, kind, bool(descriptor & 8))
                memory.start_multiply(column)
    return {}, []


def _products(op: Instruction, lanes: Lanes, mask: Array, descriptor: int) -> tuple[str, Array]:
    """The fields are those of the PTX manual's instruction descriptor."""
    kind, code, kinds = _KINDS[op.form.mnemonic]
    sizes = (descriptor >> 24 & 31) * 16, (descriptor >> 17 & 63) * 8
    codes = descriptor >> 7 & 7, descriptor >> 10 & 7
    known = descriptor >> 4 & 3 == code and {*codes} <= kinds.keys() and sizes[0] in _ROW_LANES
    if not known or not sizes[1] or descriptor & _UNKNOWN_BITS:
        raise Unsupported(f"the emulator does not know the instruction descriptor {descriptor:#x}")
    factors = []
    for number, name in enumerate("ab"):
        layout = Layout.of(lanes.words(op, name), bool(descriptor >> 15 + number & 1), mask)
        wanted = np.arange(sizes[number])[None]
        matrix = described_matrix(lanes, layout, wanted, kinds[codes[number]], mask)
        factors.append(-matrix if descriptor >> 13 + number & 1 else matrix)
    return kind, factors[0] @ factors[1].swapaxes(1, 2)


def _commit(op: Instruction, lanes: Lanes, mask: Array) -> tuple[Results, list[Footprint]]:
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

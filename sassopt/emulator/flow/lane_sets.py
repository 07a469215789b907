"""Sets of lanes as one word for each warp of a batch, which is all that control flow needs."""

from collections.abc import Iterator
from functools import reduce
from typing import TypeVar

import numpy as np

from sassopt.emulator.warps import Lanes, by_value, packed
from sassopt.isa.machine import WARP_SIZE
from sassopt.semantics.floats import Array

Key = TypeVar("Key")
LaneSet = Array
Places = dict[int, LaneSet]  # by instruction index
ALL_LANES = 0xFFFFFFFF


def lane_set(lanes: Lanes, mask: Array) -> LaneSet:
    if mask is lanes.active or len(mask) == lanes.warps.count:
        return packed(lanes.spread(mask))
    return of_all_warps(lanes, packed(mask))


def of_all_warps(lanes: Lanes, words: Array) -> Array:
    whole = np.zeros(lanes.warps.count, np.uint32)
    whole[lanes.rows] = words
    return whole


def as_mask(lanes: LaneSet) -> Array:
    bits = np.unpackbits(lanes.view(np.uint8), bitorder="little")
    return bits.view(bool).reshape(-1, WARP_SIZE)


def some(lanes: LaneSet) -> bool:
    return bool(np.count_nonzero(lanes))


def split(lanes: Lanes, values: Array, mask: Array) -> Iterator[tuple[int, LaneSet]]:
    """Each value that the lanes of a mask hold, and those lanes."""
    if values.size > 1:
        yield from ((value, lane_set(lanes, same)) for value, same in by_value(values, mask))
    elif some(same := lane_set(lanes, mask)):
        yield int(values.item()), same


def add(sets: dict[Key, LaneSet], key: Key, lanes: LaneSet) -> None:
    sets[key] = sets[key] | lanes if key in sets else lanes


def union(sets: dict[Key, LaneSet]) -> LaneSet:
    return reduce(np.bitwise_or, sets.values())


def take(sets: dict[Key, LaneSet], wanted: LaneSet) -> dict[Key, LaneSet]:
    """Removes some lanes, and returns those that were there. No set is left empty."""
    taken = {}
    for key, lanes in list(sets.items()):
        if some(going := lanes & wanted):
            taken[key], sets[key] = going, lanes ^ going
            if not some(sets[key]):
                del sets[key]
    return taken


def in_warps(chosen: Array) -> LaneSet:
    """All lanes of the warps for which `chosen` holds."""
    return np.asarray(chosen * np.uint32(ALL_LANES))

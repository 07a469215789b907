"""Whole GPUs: how many SMs they have, how fast those run, and the memory that they share."""

from functools import cache
from typing import NamedTuple

from sassopt.isa.data import Table, read_table
from sassopt.isa.machine import Machine, read_machine
from sassopt.isa.targets import target_named


class Card(NamedTuple):
    """The keys of an entry in `isa_tables/cards.toml`."""

    name: str
    target: str
    multiprocessors: int
    megahertz: int
    l2_bytes: int
    dram_gigabytes: float  # a second, as far as they are reached
    machine: Machine
    dirty_bytes: int = 0  # that L2 must write back as a launch pushes them out. No entry has any

    @property
    def dram_bytes_per_cycle(self) -> float:
        return 1000 * self.dram_gigabytes / self.megahertz

    @property
    def usable_l2_bytes(self) -> int:
        """Where L2 has two halves, every other line that a kernel streams through is in both."""
        return self.l2_bytes * 2 // 3 if "far_l2" in self.machine.latency else self.l2_bytes


def card_names() -> list[str]:
    return list(_entries())


@cache
def card_named(name: str) -> Card:
    entry = dict(_entries()[name])
    file = target_named(entry["target"]).entry["machine"]
    machine = read_machine(f"{file}.toml", entry.pop("machine", {}))
    return Card(name, l2_bytes=round(entry.pop("l2_mebibytes") * 2**20), machine=machine, **entry)


@cache
def _entries() -> Table:
    return read_table("cards.toml")

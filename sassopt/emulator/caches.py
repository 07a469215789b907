"""When a memory access finishes: two LRU caches of 32-byte sectors, and the links behind them."""

from collections import OrderedDict

from sassopt.emulator.trace import SECTOR_BYTES
from sassopt.isa.machine import WARP_SIZE, Machine


class _Link:
    """Carries so many bytes a cycle, first come, first served."""

    def __init__(self, bytes_per_cycle: int) -> None:
        self.bytes_per_cycle = bytes_per_cycle
        self.free = 0.0

    def carry(self, now: float, size: int, least: int = 0) -> float:
        """Returns when the transfer starts."""
        start = max(now, self.free)
        self.free = start + max(size / self.bytes_per_cycle, least)
        return start


class _Cache:
    def __init__(self, size: int) -> None:
        self.capacity = size // SECTOR_BYTES
        self.arrivals: OrderedDict[int, float] = OrderedDict()  # of each sector; may be to come

    def find(self, sector: int) -> float | None:
        arrival = self.arrivals.get(sector)
        if arrival is not None:
            self.arrivals.move_to_end(sector)
        return arrival

    def fill(self, sector: int, arrival: float) -> float:
        self.arrivals[sector] = arrival
        if len(self.arrivals) > self.capacity:
            self.arrivals.popitem(last=False)
        return arrival


class Caches:
    """Both caches start cold."""

    def __init__(self, machine: Machine, shared_in_use: int) -> None:
        self.latency = machine.latency
        self.interval = machine.memory_interval
        self.l1, self.l2 = _Cache(machine.l1_bytes - shared_in_use), _Cache(machine.l2_bytes)
        rates = machine.bytes_per_cycle
        self.l1_link, self.l2_link, self.dram_link = (_Link(rates[k]) for k in ("l1", "l2", "dram"))

    def enter(self, now: float, lane_bytes: int, memory_bytes: int) -> float:
        """Queues for L1 or shared memory, which serves the larger side of the transfer."""
        return self.l1_link.carry(now, max(lane_bytes * WARP_SIZE, memory_bytes), self.interval)

    def load(self, start: float, sectors: list[int]) -> float:
        done = start + self.latency["l1"]
        for sector in sectors:
            arrival = self.l1.find(sector) or self.l1.fill(sector, self._from_l2(start, sector))
            done = max(done, arrival)
        return done

    def store(self, start: float, sectors: list[int]) -> None:
        """Writes through to L2. A sector that is new there costs its way to DRAM as well."""
        for sector in sectors:
            sent = self.l2_link.carry(start, SECTOR_BYTES)
            if self.l2.find(sector) is None:
                self.l2.fill(sector, self.dram_link.carry(sent, SECTOR_BYTES))

    @property
    def drained(self) -> float:
        return max(self.l2_link.free, self.dram_link.free)

    def _from_l2(self, start: float, sector: int) -> float:
        sent = self.l2_link.carry(start, SECTOR_BYTES)
        arrival = self.l2.find(sector) or self.l2.fill(
            sector, self.dram_link.carry(sent, SECTOR_BYTES) + self.latency["dram"]
        )
        return max(arrival, sent + self.latency["l2"])

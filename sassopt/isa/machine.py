"""One streaming multiprocessor: its limits, and the costs that the emulator charges."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sassopt.isa.data import Table, merged, read_table

WARP_SIZE = 32
MAX_REGISTERS = 255
SPARE_REGISTERS = 2  # a kernel's count includes two that belong to the hardware
_REGISTER_STEP = 8  # a warp gets registers in units of 256, which is 8 a lane


@dataclass(frozen=True)
class Machine:
    """The keys of a file in `isa_tables/machines`."""

    card: str  # whose SM it is taken to be, unless another is named
    schedulers: int
    max_warps: int
    max_blocks: int
    registers: int
    shared_bytes: int
    reserved_shared_bytes: int
    l1_bytes: int
    l1_reserved_bytes: int
    carve_outs: Sequence[int]
    l1_overflow: float
    l2_fills: Sequence[float]
    code_l0_bytes: int
    code_l1_bytes: int
    code_prefetch: int
    taken_branch: int
    queue: int
    source_read: int
    memory_interval: int
    block_start: int
    block_nanoseconds: float
    launch_microseconds: float
    event_microseconds: float
    request_bytes: int
    atomic_turn: Mapping[str, int]
    unit_lanes: Mapping[str, int]
    latency: Mapping[str, int]
    bytes_per_cycle: Mapping[str, float]
    dram: Mapping[str, float]

    def l1_data_bytes(self, shared_bytes: int) -> int:
        """What is left of L1 when the resident blocks take this much shared memory."""
        fitting = (size * 1024 for size in self.carve_outs if size * 1024 >= shared_bytes)
        carved = min(next(fitting, self.shared_bytes), self.shared_bytes)
        return self.l1_bytes - self.l1_reserved_bytes - carved

    def resident_warps(self, registers: int) -> int:
        """How many warps of a kernel with this register count fit at once."""
        granted = -(-max(registers, 1) // _REGISTER_STEP) * _REGISTER_STEP * WARP_SIZE
        return min(self.max_warps, self.registers // self.schedulers // granted * self.schedulers)

    def register_budget(self, registers: int) -> int:
        """The largest register count that leaves the occupancy as it is with `registers`."""
        warps = self.resident_warps(registers)
        larger = range(registers + 1, MAX_REGISTERS + 1)
        return registers + bisect_left(larger, True, key=lambda n: self.resident_warps(n) < warps)


def read_machine(file: str, changes: Table | None = None) -> Machine:
    return Machine(**merged(_figures(file), changes or {}))


def _figures(file: str) -> Table:
    table = read_table("machines", file)
    parent = table.pop("like", None)
    return merged(_figures(f"{parent}.toml"), table) if parent else table

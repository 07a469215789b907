"""What every container offers: functions to read, and a way to put edited ones back."""

import hashlib
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Protocol

from sassopt.binary.conditions import BYTE_KEYS, BYTE_MASK, WORD_MASK, Conditions
from sassopt.errors import InputError, Unsupported
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.machine import MAX_REGISTERS, WARP_SIZE
from sassopt.isa.targets import Target

CODE_PREFIX = ".text."  # of the section that holds a function
DATA_PREFIX = ".nv.global"  # of those that hold `__device__` variables
SHARED_SECTION = ".nv.shared"  # stands for any that holds `__shared__` variables
CAPSULE_PREFIXES = (".nv.capmerc.", ".nv.merc.")
FIRST_SM = 75
_MAX_THREADS = 1024  # of a block
KEEPS_CAPSULES = (
    "from sm_100, changing code means dropping the cubin's capsules, "
    "which no GPU has confirmed to be safe; --drop-capsules allows it"
)


@dataclass(frozen=True)
class Parameter:
    offset: int  # into constant bank 0
    size: int
    name: str = ""


@dataclass(frozen=True)
class Variable:
    """A `__constant__` variable in constant bank 3, or a `__device__` one in its section."""

    name: str
    offset: int
    size: int


class Relocation(NamedTuple):
    """A place that the linker or the driver fills with the address of a symbol."""

    offset: int
    type: int
    symbol: str
    section: str  # the symbol's; empty if the file does not define it
    value: int  # the symbol's offset there
    addend: int | None  # None if the place itself holds it
    size: int = 0  # of a `__shared__` variable; 0 if it is dynamic
    prototype: str = ""  # of a function, if the file gives it

    @property
    def place(self) -> int:
        """In the symbol's section."""
        return self.value + (self.addend or 0)

    def is_return_in(self, section: str) -> bool:
        """Code names its own middle only to come back there from a call."""
        return self.section == section and bool(self.addend)


class Piece(NamedTuple):
    """A section that the driver loads: code, a constant bank, or `__device__` variables."""

    data: bytes
    size: int  # zeros make up the rest
    relocations: tuple[Relocation, ...]
    variables: tuple[Variable, ...]
    frame: int = 0  # the bytes of stack that a function takes for itself
    registers: int = 0


class LineTable(NamedTuple):
    """That of `-lineinfo`, for a whole cubin."""

    data: bytes = b""
    starts: Mapping[int, int] = {}  # of one function's sequences: their offsets, and addresses


@dataclass(frozen=True)
class Function:
    name: str
    target: Target
    code: bytes
    registers: int
    parameters: tuple[Parameter, ...]
    constants: Mapping[int, bytes] = field(default_factory=dict)  # by bank
    variables: tuple[Variable, ...] = ()
    shared_bytes: int = 0
    stack_bytes: int = 0  # with its callees; 0 if it is not known, as under recursion
    register_limit: int = MAX_REGISTERS
    thread_limit: int = 0  # of a block, if it has `__launch_bounds__`
    required_block: tuple[int, ...] = ()
    cluster: tuple[int, ...] = ()  # in blocks
    grid_counts_clusters: bool = False
    is_kernel: bool = True  # otherwise kernels call it, and it lives in their registers
    trades_registers: bool = False  # between its warps, with `setmaxnreg`
    opaque: str | None = None  # why its words don't tell all that it does
    obstacle: str | None = None  # what in its container could not follow its code, were it to move
    capsules: bool = field(default=False, compare=False)  # whether its cubin must keep those
    names_registers: bool = False  # whether its attributes do, so that the scheduler renames none
    # The instructions that they do it for, by address, each with the registers that we can read.
    named_registers: Mapping[int, tuple[int, ...]] = field(default_factory=dict, compare=False)
    attributes: tuple[object, ...] = field(default=(), repr=False)  # those that no edit changes
    conditions: Conditions = field(default_factory=Conditions)  # on its launches, if a variant
    # Addresses, which an edit may change: the targets of each indirect branch; each subroutine.
    switches: Mapping[int, tuple[int, ...]] = field(default_factory=dict, compare=False)
    subroutines: tuple[int, ...] = field(default=(), compare=False)
    is_linked: bool = field(default=True, compare=False)  # otherwise its cubin is relocatable
    relocations: tuple[Relocation, ...] = field(default=(), repr=False)  # in its code, in order
    # Those of its whole cubin, by name, if any needs linking.
    pieces: Mapping[str, Piece] = field(default_factory=dict, compare=False, repr=False)
    lines: LineTable = field(default=LineTable(), compare=False, repr=False)
    # Where it lies in a file of many cubins. Both count from 1; 0 is for "does not apply".
    cubin: int = field(default=0, compare=False)
    copy: int = field(default=0, compare=False)  # if others share its name and target

    @property
    def size_offsets(self) -> dict[str, int]:
        """Where constant bank 0 has each size of the grid and the block, as in `block.x`."""
        axes = ((kind, n, axis) for kind in ("grid", "block") for n, axis in enumerate("xyz"))
        return {f"{kind}.{axis}": self.target.bank0[kind] + 4 * n for kind, n, axis in axes}

    @property
    def stated_words(self) -> dict[int, int]:
        """The words and bytes of constant bank 0 that its conditions fix. See `BYTE_KEYS`."""
        sizes, parameters = self.size_offsets if self.conditions else {}, self.parameters
        shapes = {WORD_MASK: (4, 0), BYTE_MASK: (1, BYTE_KEYS)}
        return {sizes[name]: size for name, size in self.conditions.sizes if name in sizes} | {
            first + at: value
            for number, offset, value, mask in self.conditions.words
            if number < len(parameters) and mask in shapes
            for (size, first), at in [(shapes[mask], parameters[number].offset + offset)]
            if offset + size <= parameters[number].size and not at % size
        }

    @property
    def immovable(self) -> str | None:
        """Why its instructions must stay at their addresses. Every pass asks here."""
        return self.obstacle or (KEEPS_CAPSULES if self.capsules else None)

    @property
    def register_budget(self) -> int:
        """The most that new code may declare, which leaves the occupancy as it is."""
        if self.capsules or self.trades_registers or not self.is_kernel:
            return self.registers
        return min(self.register_limit, self.target.machine.register_budget(self.registers))

    def largest_block(self, registers: int) -> int:
        """The most threads of a block that can start, if it declares that many registers."""
        limits = self.thread_limit, math.prod(self.required_block or [0]), _MAX_THREADS
        return min(WARP_SIZE * self.target.machine.resident_warps(registers), *filter(None, limits))

    def register_obstacle(self, registers: int) -> str | None:
        """Why some launch that works would fail with this register count."""
        if not self.is_kernel and registers > self.registers:
            return f"{registers} registers may be more than its callers have"
        if self.trades_registers and registers != self.registers:
            return f"its warps trade registers, so the count must stay at {self.registers}"
        before, after = self.largest_block(self.registers), self.largest_block(registers)
        if after < before:
            return f"{registers} registers lower the largest block from {before} to {after} threads"
        return None

    @property
    def key(self) -> str:
        """Unique in its file."""
        return f"{self.name} {self.cubin}" if self.cubin else self.name

    @staticmethod
    def split_key(key: str) -> tuple[str, int]:
        name, _, cubin = key.rpartition(" ")
        return name, int(cubin)

    @property
    def label(self) -> str:
        return f"{self.name} ({self.target.name}{f', copy {self.copy}' if self.copy else ''})"

    @property
    def title(self) -> str:
        """As much of the label as tells it from the rest of its file."""
        return self.label if self.cubin else self.name

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.code).hexdigest()


class JumpTables(NamedTuple):
    """Those of code in which a switch has several copies, each with targets of its own."""

    bank: bytes  # constant bank 2
    switches: Mapping[int, tuple[int, ...]]


@dataclass(frozen=True)
class Edit:
    """New code for a function, and where each of its instructions came from."""

    code: bytes
    registers: int
    origins: Sequence[int | None]
    exits: Sequence[int]  # the addresses of its EXIT instructions
    labels: Mapping[int, int] = field(default_factory=dict)  # where a listing put old addresses
    pointers_followed: bool = False  # function pointers in immediates were found and moved
    drop_capsules: bool = False  # the user's leave to change code from sm_100 on
    conditions: Conditions | None = None  # that the new code relies on; None keeps the old ones
    tables: JumpTables | None = None  # None lets the old ones follow their targets

    def moves(self, original: Function) -> bool:
        in_place = list(self.origins) == list(range(0, len(original.code), WORD_BYTES))
        return not in_place or any(old != new for old, new in self.labels.items())

    def copies(self, origin: int) -> list[int]:
        """The new addresses of an instruction: none if it is gone, several if it was versioned."""
        return self._copies.get(origin, [])

    def boundary(self, origin: int, original: Function) -> int:
        """The new address of the point just before an old instruction, or of the old end."""
        if origin >= len(original.code):
            return len(self.code)
        if origin and origin in self.labels:
            return self.labels[origin]
        origins, ends = self._ends
        return ends[bisect_left(origins, origin)]

    def after(self, origin: int) -> int | None:
        """The same point, but just behind the instruction before it, if that is there once."""
        copies = self.copies(origin - WORD_BYTES)
        return copies[0] + WORD_BYTES if len(copies) == 1 else None

    def returns(self, move: int, origin: int) -> list[int]:
        """For each copy of the move of a return address, the place behind its call."""
        moves, calls = self.copies(move), self.copies(origin - WORD_BYTES)
        calls = calls * len(moves) if len(calls) == 1 else calls
        if moves and len(calls) != len(moves):
            raise Unsupported(
                f"the call before {origin:#06x} must stay, once: a relocation returns there"
            )
        return [call + WORD_BYTES for call in calls[: len(moves)]]

    def relocations(self, original: Function) -> tuple[Relocation, ...]:
        """Each goes wherever its instruction does."""
        found, own = [], CODE_PREFIX + original.name
        for old in original.relocations:
            origin = old.offset - old.offset % WORD_BYTES
            new = (
                old._replace(value=self.boundary(old.value, original))
                if old.section == own
                else old
            )
            for number, address in enumerate(self.copies(origin)):
                if old.is_return_in(own):
                    new = new._replace(addend=self.returns(origin, old.place)[number] - new.value)
                found.append(new._replace(offset=address + old.offset - origin))
        return tuple(sorted(found, key=lambda relocation: relocation[:2]))

    @cached_property
    def _copies(self) -> Mapping[int, list[int]]:
        copies = defaultdict(list)
        for index, origin in enumerate(self.origins):
            if origin is not None:
                copies[origin].append(index * WORD_BYTES)
        return copies

    @cached_property
    def _ends(self) -> tuple[Sequence[int], Sequence[int]]:
        """The old addresses in order; and for each, where the copies of all before it end."""
        origins = sorted(self._copies)
        ends = [self._copies[origin][-1] + WORD_BYTES for origin in origins]
        return origins, list(accumulate(ends, max, initial=0))


def require_unique_names(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two functions are named {repeated[0]}")


class Module(Protocol):
    data: bytes

    @property
    def functions(self) -> Sequence[Function]: ...

    def edited(self, edits: Mapping[str, Edit]) -> bytes:
        """The file with the functions of these keys replaced, and their pointers updated."""

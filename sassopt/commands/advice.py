"""What bounds a launch, and what a flag or an edit would gain, in a CUDA programmer's words.

The terminal and the report both take their sentences from here, so that they agree.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sassopt.binary.model import Function
from sassopt.commands.sources import lines_at
from sassopt.emulator.timing.noise import NOISE
from sassopt.emulator.timing.state import GLOBAL, REASONS, SHARED
from sassopt.emulator.timing.timer import Time
from sassopt.isa.instruction import WORD_BYTES

EMULATED = f"emulated, noise {NOISE:.0%}"  # stands beside each gain that no GPU has measured
NOTHING_TO_GAIN = "nothing to gain without changing the source"
DROP_CAPSULES = "--drop-capsules"
RISKS = {
    "--fast-math": "may flip the sign of a zero, or give a number in place of a NaN",
    "--reassociate": "may change how floats are rounded",
    DROP_CAPSULES: "drops sections without which some chips may refuse the file",
}
_AT_THE_LIMIT = 0.85  # of a memory's bandwidth
_NAMES_SHOWN = 10
_UNNAMED = re.compile(r"p\d+(\.\d+)?")  # as `record` numbers the parameters


class Wait(NamedTuple):
    label: str
    remedy: str


_MORE_WARPS = "run more warps at once, or give each thread independent work"
# By the timing model's own names, which the JSON keeps.
WAITS = {
    "issue": Wait("issuing instructions", _MORE_WARPS),
    "stall count": Wait("arithmetic latency", _MORE_WARPS),
    "taken branch": Wait("branching", "unroll short loops"),
    "instruction fetch": Wait("instruction fetch", "make the code smaller, by unrolling less"),
    "global memory": Wait(
        "global memory", "keep more loads in flight, for example with more elements per thread"
    ),
    "shared memory": Wait("shared memory", "avoid bank conflicts, or keep values in registers"),
    "other scoreboard": Wait("slow math and shuffles", _MORE_WARPS),
    "block barrier": Wait("__syncthreads()", "use fewer barriers, or even out the warps' work"),
    "busy pipe": Wait("a busy execution unit", "use fewer double or special-function operations"),
    "register banks": Wait("register bank conflicts", _MORE_WARPS),
    "other warps": Wait("other warps' turns", "execute fewer instructions"),
}


class _Resource(NamedTuple):
    kind: str
    name: str
    remedy: str


RESOURCES = {
    "issue": _Resource(
        "instruction issue",
        "the warp scheduler",
        "execute fewer instructions, for example by giving each thread more elements",
    ),
    "pipe": _Resource(
        "instruction throughput",
        "the busiest execution unit",
        "use fewer operations of the commonest kind",
    ),
    "registers": _Resource(
        "register bank conflicts",
        "the busier register bank",
        "let neighbouring operations share an operand, so that it is read only once",
    ),
    "l1": _Resource(
        "memory bandwidth",
        "L1 with shared memory",
        "coalesce and vectorize accesses, and avoid bank conflicts",
    ),
    "l2": _Resource(
        "memory bandwidth", "L2", "coalesce accesses, and reuse data through shared memory"
    ),
    "dram": _Resource(
        "memory bandwidth", "DRAM", "move fewer bytes, with narrower types or fused kernels"
    ),
    "atomics": _Resource(
        "contention",
        "the busiest address of atomics",
        "combine values within each warp or block first, or spread them over more addresses",
    ),
}

# By the pipes of the latency tables: each one's name, and how to give it less work.
UNITS = {
    "alu": ("the integer and logic unit", "use fewer comparisons, shifts and integer additions"),
    "imad": ("the integer multiplier", "compute fewer indices, for example by stepping pointers"),
    "fma": ("the float unit", "use fewer float operations"),
    "half": ("the half-precision unit", "work on pairs, with `half2`"),
    "fp64": ("the double unit", "use floats where they will do, also in literals such as `0.5f`"),
    "xu": ("the special-function unit", "use fewer divisions, roots, sines and conversions"),
    "tensor": ("the tensor core", "use narrower types in the matrix products"),
    "uniform": ("the uniform unit", "work out on the host what is the same for all threads"),
    "constant": ("the constant cache", "keep constants that are read often in local variables"),
}


@dataclass
class Limit:
    """What bounds a launch in the emulator."""

    bound: str  # "memory", "issue" or "latency"
    resource: str  # the busiest
    usage: float  # the share of the time for which that is busy
    wait: str  # what holds a warp longest
    wait_share: float
    resident_warps: int
    max_warps: int
    unit: str = ""  # the busiest execution unit
    source: str | None = None  # if memory is the bound, the line that waits longest for it

    @classmethod
    def of(
        cls, function: Function, time: Time, origins: Sequence[int | None] | None = None
    ) -> "Limit":
        """`origins` are addresses in `function`, if the timed code was made from it."""
        resource, waits = max(time.usage, key=time.usage.__getitem__), time.spent.sum(axis=0)
        return cls(
            time.bound,
            resource,
            round(min(time.usage[resource], 1), 3),
            REASONS[waits.argmax()],
            round(float(waits.max() / waits.sum()), 3),
            time.resident_warps,
            function.target.machine.max_warps,
            time.pipe,
            _longest_wait(function, time, origins) if time.bound == "memory" else None,
        )

    @property
    def is_final(self) -> bool:
        """Whether better code for the same accesses has next to nothing to gain."""
        return self.bound == "memory" and self.usage >= _AT_THE_LIMIT

    @property
    def brief(self) -> str:
        return self.bound if self.bound == "latency" else f"{self.bound} {self.usage:.0%}"

    @property
    def _busiest(self) -> _Resource:
        general = RESOURCES[self.resource]
        is_named = self.resource == "pipe" and self.unit in UNITS
        return _Resource(general.kind, *UNITS[self.unit]) if is_named else general

    def __str__(self) -> str:
        kind, name, _ = self._busiest
        if self.bound != "latency":
            where = f", and warps wait longest at {self.source}" if self.source else ""
            return f"bound by {kind}: {name} is at {self.usage:.0%} of its limit{where}"
        return (
            f"bound by latency: no unit is above {self.usage:.0%} of its limit, "
            f"and {self.wait_share:.0%} of a warp's time goes to {WAITS[self.wait].label}"
        )

    @property
    def remedy(self) -> str:
        if self.bound != "latency":
            return f"to go faster, {self._busiest.remedy}"
        occupancy = f"{self.resident_warps} of {self.max_warps} warps are resident"
        return f"to go faster, {WAITS[self.wait].remedy} ({occupancy})"


def _longest_wait(
    function: Function, time: Time, origins: Sequence[int | None] | None
) -> str | None:
    """The source line at which warps wait longest for memory."""
    waits = time.spent[:, [GLOBAL, SHARED]].sum(axis=1).tolist()
    addresses = origins or range(0, len(function.code), WORD_BYTES)
    own = [
        (at, wait) for at, wait in zip(addresses, waits, strict=False) if wait and at is not None
    ]
    lines, totals = lines_at(function, {at for at, _ in own}), Counter[str]()
    for at, wait in own:
        if at in lines:
            totals[str(lines[at])] += wait
    return max(totals, key=totals.__getitem__, default=None)


@dataclass
class Offer:
    """What more flags would gain."""

    flags: str
    speedup: float | None  # of the emulated cycles, over the input; None with no launch

    def __str__(self) -> str:
        if self.speedup == 1:
            return f"{self.flags} would gain nothing ({EMULATED})"
        gain = "allow more changes, and a launch would show their gain"
        if self.speedup:
            gain = f"give at least {self.speedup:.2f}x ({EMULATED})"
        return f"{self.flags} would {gain}; {_risks(self.flags)}"


@dataclass
class Place:
    address: int  # in the input
    source: str | None  # as in `kernel.cu:32`


@dataclass
class Suggestion:
    """A change to the source."""

    kind: str  # "constants", "zeros" or "arithmetic"
    places: list[Place]
    finding: str
    change: str
    arguments: list[str] = field(default_factory=list)  # that it is about
    speedup: float | None = None  # of the emulated cycles, when a pass made the change
    flags: str = ""  # that the pass needed, beyond those that were given
    is_further: bool = False  # the speedup is over the code with the earlier passes' changes
    has_guard: bool = False  # the timed code tests the arguments, which the source need not

    @property
    def where(self) -> str:
        """As in `kernel.cu:6, 7`."""
        parts, last = [], ""
        for place in self.places:
            file, _, line = (place.source or f"{place.address:#06x}").rpartition(":")
            parts.append(f"{file}:{line}" if file and file != last else line)
            last = file
        return ", ".join(parts)

    @property
    def gain(self) -> str:
        if not self.speedup:
            return "not timed"
        guard = " even behind a guard" * self.has_guard
        return f"{'a further ' * self.is_further}{self.speedup:.2f}x{guard} ({EMULATED})"

    @property
    def risk(self) -> str:
        return " and ".join(f"like {flag}, this {RISKS[flag]}" for flag in self.flags.split())

    @property
    def action(self) -> str:
        timed = f"{self.change}: {self.gain}" if self.speedup else f"{self.change} ({self.gain})"
        return "; ".join(filter(None, (timed, self.risk)))


def listed(names: Sequence[str]) -> str:
    """As in "`a`, `b` and `c`"."""
    shown = [f"`{name}`" for name in names]
    if len(shown) > _NAMES_SHOWN:
        shown[_NAMES_SHOWN - 1 :] = [f"{len(shown) - _NAMES_SHOWN + 1} more"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def naming_notes(suggestions: Sequence[Suggestion]) -> Iterator[str]:
    """How to read advice that lacks the source's lines or names, and how to get them."""
    if any(place.source is None for one in suggestions for place in one.places):
        yield "compile with -lineinfo, which changes no code, to get source lines for addresses"
    names = [name for one in suggestions for name in one.arguments if _UNNAMED.fullmatch(name)]
    if names:
        member = ", and `p0.8` is at byte 8 of it" * any("." in name for name in names)
        yield f"`p0` is the kernel's first parameter{member}; the launch file has their values"


@dataclass
class Advice:
    limit: Limit | None = None  # of the code that was written, on its longest launch
    offers: list[Offer] = field(default_factory=list)
    suggestions: list[Suggestion] = field(default_factory=list)

    def verdict(self, status: str) -> str:
        """Says that nothing can be gained, if a launch shows that. Otherwise it is empty."""
        if status != "unchanged" or not self.limit or any(o.speedup != 1 for o in self.offers):
            return ""
        if self.limit.is_final:
            return "nothing to gain, since it already runs at the speed of memory"
        return NOTHING_TO_GAIN


def _risks(flags: str) -> str:
    first, *others = flags.split()
    if not others:
        return f"it {RISKS[first]}"
    return "; ".join(f"{flag} {RISKS[flag]}" for flag in (first, *others))


def offer_lines(advice: Iterable[tuple[str, Advice]], noun: str = "function") -> Iterator[str]:
    """One for each set of flags that would gain, from the advice on functions of these names."""
    by_flags = defaultdict(list)
    for name, own in advice:
        for offer in (offer for offer in own.offers if offer.speedup != 1):
            by_flags[offer.flags].append((offer.speedup or 0, name))
    for flags, gains in by_flags.items():
        (best, name), count = max(gains), f"{len(gains)} {noun}{'s' * (len(gains) > 1)}"
        others = f", and speed up {len(gains) - 1} more" * (len(gains) > 1)
        gain = f"bring {name} to at least {best:.2f}x ({EMULATED}){others}"
        gain = gain if best else f"allow changes in {count}"
        yield f"{flags} would {gain}; {_risks(flags)}"


def limit_lines(limit: Limit) -> Iterator[str]:
    """For `run`, which has tried no change."""
    if limit.is_final:
        yield "little to gain from fewer instructions: only moving less data would help much"
    yield from (str(limit), limit.remedy)

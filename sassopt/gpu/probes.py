"""The code that counts, as lines of a listing.

One lane of a warp adds 1 to a 64-bit counter: the active lane with no active lane below it. The
probes have registers of their own, above the kernel's, and borrow a predicate if none is free.
"""

from collections.abc import Iterator, Sequence

from sassopt.binary.model import Function
from sassopt.errors import Unsupported
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import NULL_INDEX, Location

COUNTER_BYTES = 8
PATTERNS_A_REGISTER = 4  # each takes a byte
_FIRST_DESCRIPTOR = 4  # ptxas leaves the uniform registers below it alone


class Probes:
    def __init__(self, function: Function, code: Sequence[Instruction]) -> None:
        self._target, self._sm = function.target, function.target.entry["sm"]
        self._used = {access.location for op in code for access in op.reads + op.writes}
        first = 1 + max((number for file, number in self._used if file == "R"), default=1)
        first += first % 2
        # Three pairs, then three single registers, then the patterns.
        self._base, self._one, self._cell = first, first + 2, first + 4
        self._below, self._spare, self._saved, self._patterns = range(first + 6, first + 10)
        self._descriptor = self._free_uniform_pair() if "descriptor" in self._target.bank0 else None
        self._predicate = ""  # see `framed`

    def _free_uniform_pair(self) -> int:
        for number in range(_FIRST_DESCRIPTOR, 62, 2):
            if self._used.isdisjoint((Location("UR", number), Location("UR", number + 1))):
                return number
        raise Unsupported("it leaves no pair of uniform registers free")

    def prologue(self, parameter: int, offset: int, patterns: int) -> Iterator[str]:
        """The counters lie `offset` bytes behind the address at this place of bank 0."""
        yield f"LDC.64 R{self._base}, c[0x0][{parameter:#x}]"
        yield f"S2R R{self._below}, SR_LTMASK"
        if self._descriptor:
            load, place = "LDCU" if self._sm >= 100 else "ULDC", self._target.bank0["descriptor"]
            yield f"{load}.64 UR{self._descriptor}, c[0x0][{place:#x}]"
        yield f"MOV R{self._one}, 0x1"
        yield f"MOV R{self._one + 1}, RZ"
        yield f"IMAD.WIDE.U32 R{self._base}, R{self._one}, {offset:#x}, R{self._base}"
        for pattern in range(0, patterns, PATTERNS_A_REGISTER):
            register, _ = self._place(pattern)
            yield f"MOV {register}, RZ"

    def framed(self, lines: Iterator[str], watched: Location | None = None) -> list[str]:
        """Chooses a predicate for the lines, and saves it around them if the kernel uses it.

        `lines` must be a generator that has not started, so that it sees the choice.
        """
        predicates = (Location("P", number) for number in range(NULL_INDEX["P"]))
        chosen = min((p for p in predicates if p != watched), key=self._used.__contains__)
        self._predicate = p = str(chosen)
        if chosen not in self._used:
            return list(lines)
        keep = f"SEL R{self._saved}, RZ, 0x1, !{p}"
        back = f"ISETP.NE.U32.AND {p}, PT, R{self._saved}, RZ, PT"
        return [keep, *lines, back]

    def vote(self, register: str, bits: int) -> Iterator[str]:
        """Sets the predicate if these bits, a predicate or its negation are zero in all lanes."""
        p = self._predicate
        if register.startswith("R"):
            yield f"LOP3.LUT {p}, RZ, {register}, {bits:#x}, RZ, 0xc0, !PT"
            yield f"VOTE.ALL {p}, !{p}"
        else:
            yield f"VOTE.ALL {p}, {register[1:] if register.startswith('!') else '!' + register}"

    def add(self, counter: int, voted: bool = False, base: int | None = None) -> Iterator[str]:
        """Counts the warp; with `voted`, only if the vote passed."""
        p, address = self._predicate, f"R{base or self._base}"
        # This waits for the last atomic's sources. With all in flight, the analysis is quadratic.
        yield f"MOV R{self._one}, 0x1"
        yield f"VOTE.ANY R{self._spare}, PT, PT"
        yield f"LOP3.LUT {p}, RZ, R{self._spare}, R{self._below}, RZ, 0xc0, !{p if voted else 'PT'}"
        start = f"desc[UR{self._descriptor}][{address}.64" if self._descriptor else f"[{address}"
        name, place = "REDG" if self._sm >= 90 else "RED", f"{start}+{counter * COUNTER_BYTES:#x}]"
        yield f"@!{p} {name}.E.ADD.64.STRONG.GPU {place}, R{self._one}"

    def mark(self, pattern: int, bit: int) -> Iterator[str]:
        """Notes the last vote in a pattern."""
        register, byte = self._place(pattern)
        flag = 1 << 8 * byte + bit
        yield f"@{self._predicate} LOP3.LUT {register}, {register}, {flag:#x}, RZ, 0xfc, !PT"

    def add_pattern(self, pattern: int, first_counter: int) -> Iterator[str]:
        """Counts the warp under its pattern, and clears that."""
        register, byte = self._place(pattern)
        yield f"PRMT R{self._spare}, {register}, {0x4440 + byte:#x}, RZ"
        yield f"LOP3.LUT {register}, {register}, {0xFFFFFFFF ^ 0xFF << 8 * byte:#x}, RZ, 0xc0, !PT"
        yield f"IMAD.WIDE.U32 R{self._cell}, R{self._spare}, {COUNTER_BYTES:#x}, R{self._base}"
        yield from self.add(first_counter, base=self._cell)

    def _place(self, pattern: int) -> tuple[str, int]:
        register, byte = divmod(pattern, PATTERNS_A_REGISTER)
        return f"R{self._patterns + register}", byte

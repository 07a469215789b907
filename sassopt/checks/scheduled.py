"""A function as the hazard rules see it: columns of masks and counts, by instruction index."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sassopt.ir.flow import Edges
from sassopt.isa.control import Control
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.latencies import Latencies
from sassopt.isa.usage import Usage, first_register

VERBS = {"RaW": ("read", "write"), "WaW": ("written", "write"), "WaR": ("written", "read")}


@dataclass(frozen=True)
class Hazard:
    address: int  # of the instruction that comes too early
    cause: int  # the address of the one that it should have waited for
    kind: str  # RaW, WaW, WaR, scoreboard, drain, reuse or control
    message: str
    register: str | None = None
    needed: int | None = None  # cycles; None where only a wait will do
    given: int | None = None

    def __str__(self) -> str:
        first = f" (after {self.cause:#06x})" if self.cause != self.address else ""
        return f"{self.address:#06x}: {self.kind} hazard: {self.message}{first}"


def hazard(
    second: int, first: int, kind: str, text: str, registers: int = 0, *cycles: int
) -> Hazard:
    """`cycles` are those needed and given. The text may name {register}."""
    register = str(first_register(registers)) if registers else None
    message = text.format(register=register)
    message += f", needs {cycles[0]}" if cycles else ""
    return Hazard(second * WORD_BYTES, first * WORD_BYTES, kind, message, register, *cycles)


class Scheduled:
    def __init__(
        self,
        usages: Sequence[Usage],
        controls: Sequence[Control],
        edges: Edges,
        latencies: Latencies,
    ) -> None:
        self.usages, self.controls, self.latencies = usages, controls, latencies
        classes = dict(latencies.classes)
        for name in [name for name, timing in classes.items() if timing.optional]:
            own = (c for u, c in zip(usages, controls, strict=True) if u.like.timing == name)
            classes[name] = replace(classes[name], variable=any(control.sets for control in own))
        self.timings = [classes.get(u.like.timing) or latencies.of(u.like) for u in usages]
        self.cycles = [control.cycles for control in controls]
        self.writes = [usage.writes for usage in usages]
        self.touches = [usage.reads | usage.writes for usage in usages]
        self.paired_calls = frozenset(
            i for i, t in enumerate(self.timings) if t.drains and self._is_paired(i)
        )
        self.edges = list(edges)
        for call in self.paired_calls:
            if edges[call]:
                self.edges[call + 1] = sorted({*edges[call], *edges[call + 1]} - {call + 1})
                self.edges[call] = [call + 1]
        self.reachable = sorted({0}.union(*self.edges))

    @cached_property
    def departures(self) -> frozenset[int]:
        """The calls of other functions, and the returns to them."""
        likes = (
            (index, usage.like) for index, usage in enumerate(self.usages) if usage.like.form.flow
        )
        return frozenset(
            i
            for i, op in likes
            if op.form.flow == "external_call" or (op.form.flow == "return" and not self.edges[i])
        )

    def _is_paired(self, call: int) -> bool:
        """On sm_8x ptxas times a guarded CALL over a BRA as the one branch that they stand for."""
        flows = [usage.like.form.flow for usage in self.usages[call : call + 2]]
        is_short = self.cycles[call] < self.timings[call].floor
        return flows == ["call", "jump"] and bool(self.usages[call].guard) and is_short

"""One version of a function's code."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property

from sassopt.binary.model import Edit, Function, JumpTables
from sassopt.emulator.timing.noise import NOISE
from sassopt.emulator.timing.timer import Time
from sassopt.ir.flow import Flow
from sassopt.ir.relocated import FunctionFlow
from sassopt.isa.codec import words_of
from sassopt.isa.instruction import Instruction
from sassopt.isa.usage import usage_reader

MIN_GAIN = 0.01  # of the emulated cycles, for one step of a pass's search
CLEARLY_FEWER = 0.05  # of the executed instructions


@dataclass(frozen=True)
class Version:
    """It has passed the checks, unless it is a draft."""

    function: Function
    origins: Sequence[int | None]  # the address that each instruction had in the input
    labels: Mapping[int, int]  # where the input's subroutines and targets of switches are now
    cycles: Sequence[int] = ()  # on each launch
    executed: int = 0  # instructions, by all warps of all launches
    is_draft: bool = False
    times: Sequence[Time] = field(default=(), compare=False)  # where those cycles went
    idle: Set[int] = field(default=frozenset(), compare=False)  # indices that no launch ran
    tables: JumpTables | None = None  # once a switch has been copied

    def with_flow(self, flow: Flow) -> "Version":
        """Spares decoding it again."""
        vars(self)["flow"] = flow
        return self

    def packed(self) -> "Version":
        """Without its decoded form, which is too large to keep for a whole library."""
        return replace(self)

    @cached_property
    def flow(self) -> Flow:
        return FunctionFlow(self.function, self.origins)

    @property
    def code(self) -> Sequence[Instruction]:
        return self.flow.code

    def moved_labels(self, moved: Mapping[int, int]) -> dict[int, int]:
        """Those of a version that is made from this one."""
        return {origin: moved[at] for origin, at in self.labels.items() if at in moved}

    def beats(self, other: "Version", margin: float = MIN_GAIN) -> bool:
        """Whether it is faster in all by this share, and slower on no launch."""
        never_slower = all(a <= b for a, b in zip(self.cycles, other.cycles, strict=True))
        return never_slower and sum(self.cycles) <= sum(other.cycles) * (1 - margin)

    def surely_beats(self, other: "Version") -> bool:
        """Whether the gain is past the timing model's noise, or shows without that model."""
        is_shorter = self.executed <= other.executed * (1 - CLEARLY_FEWER)
        return self.beats(other, 0 if is_shorter else NOISE)

    def shortfall(self, other: "Version") -> str:
        """Why it does not beat the other."""
        old, new = sum(other.cycles), sum(self.cycles)
        cycles = f"({old} -> {new} emulated cycles)"
        if new > old:
            return f"it would be slower {cycles}"
        if not self.beats(other, 0):
            return f"it would be slower on another launch, though not in all {cycles}"
        return f"it would gain only {1 - new / old:.1%} {cycles}"

    @property
    def edit(self) -> Edit:
        assert not self.is_draft
        new, words = self.function, dict(words_of(self.function.code))
        usages = zip(words, usage_reader(new.target).read(list(words.values())), strict=True)
        exits = [at for at, usage in usages if usage and usage.like.form.flow == "exit"]
        edit = Edit(new.code, new.registers, self.origins, exits, self.labels, tables=self.tables)
        return replace(edit, drop_capsules=not new.capsules, conditions=new.conditions)

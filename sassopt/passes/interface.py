"""What a pass gets from the driver, and what it gives back.

A pass is a generator. It yields proposals, and the driver lowers, checks and times their changes.
When the pass resumes, the proposal tells which were kept.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from sassopt.inputs.config import Thresholds
from sassopt.ir.body import Body
from sassopt.isa.instruction import Instruction
from sassopt.passes.statistics import Statistics
from sassopt.passes.tolerance import FloatModes

Change = TypeVar("Change", bound=Hashable)


class Remark(NamedTuple):
    address: int | None  # in the input
    step: str  # the name of the pass
    applied: bool
    text: str

    def __str__(self) -> str:
        place = "" if self.address is None else f" at {self.address:#06x}"
        return f"{self.step}{place}: {self.text}"


class Arguments(NamedTuple):
    """The scalars and sizes of one launch."""

    words: Mapping[int, int]  # by their offsets in constant bank 0
    names: Callable[[int, Mapping[int, int]], str]  # for one among some words, as in `n = 4096`


@dataclass(frozen=True)
class Context:
    lift: Callable[[], Body]  # the best code so far; what lies outside the ranges is pinned
    remark: Callable[[int | None, bool, str], None]  # the address, whether it is applied, the text
    original: Sequence[Instruction]  # the input, by whose addresses all else here goes
    statistics: Statistics
    float_modes: FloatModes
    thresholds: Thresholds
    arguments: Sequence[Arguments]  # of each launch
    is_whole: bool  # whether the ranges cover the function
    has_guard: bool  # or else the host tests what the code relies on, as under `exec`
    idle: Container[int | None] = ()  # the indices of lifted ops that none of the launches runs


@dataclass
class Proposal(Generic[Change]):
    """Changes to one body, of which any choice with at most one for each site is right."""

    body: Body
    sites: Sequence[Iterable[Change]]  # the most promising first, and so within each
    edit: Callable[[Sequence[Change]], None]  # makes these changes to the unchanged body
    # Whether each change is a block that was edited in place. The static model then judges them.
    is_local: bool = False
    is_timed: bool = True  # whether launches, if there are any, must confirm each change
    needs_sure_gain: bool = False  # whether each must gain more than the timing model's noise
    worth: Callable[[Change], float] = lambda _: 1  # an estimate, to compare those of one site
    # For code with fast paths: what an instruction becomes in a run that takes none of them.
    on_slow_path: Callable[[Instruction], Instruction] = lambda op: op
    # The words of constant bank 0 that a change relies on, and does not test.
    assumes: Callable[[Change], Mapping[int, int]] = lambda _: {}
    frees_registers: bool = False  # whether to try each change at a higher occupancy too
    # What to try in the place of a site's other changes, once its winner is not proven.
    easier: Callable[[Change], Iterable[Change]] | None = None
    made: list[Change] = field(default_factory=list)  # those that the body has now
    kept: list[Change] = field(default_factory=list)
    refused: dict[Change, str] = field(default_factory=dict)  # with the reason
    start: int = -1  # the mark of the unchanged body, if `made` is not empty

    def make(self, changes: Sequence[Change]) -> None:
        if not self.made:
            self.start = self.body.mark()
        if list(changes) != self.made:
            self.body.undo(self.start)
            self.made = list(changes)
            self.edit(changes)


IrPass = Callable[[Context], Iterator[Proposal[Any]]]

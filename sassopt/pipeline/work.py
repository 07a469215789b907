"""One function on its way through the passes."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sassopt.errors import Unsupported
from sassopt.inputs.config import Thresholds
from sassopt.passes.azp.statistics import Statistics
from sassopt.pipeline.judge import Judge, Version


class Remark(NamedTuple):
    address: int | None  # in the input
    step: str  # the name of the pass
    applied: bool
    text: str

    def __str__(self) -> str:
        place = "" if self.address is None else f" at {self.address:#06x}"
        return f"{self.step}{place}: {self.text}"


@dataclass
class Work:
    judge: Judge
    addresses: frozenset[int]  # of the input's instructions that may change
    statistics: Statistics
    best: Version
    remarks: list[Remark] = field(default_factory=list)
    thresholds: Thresholds = field(default_factory=Thresholds)

    def require_movable(self) -> None:
        """For the passes that move instructions and rename registers."""
        if reason := self.best.function.immovable:
            raise Unsupported(f"the code cannot move: {reason}")
        if self.best.function.names_registers:
            raise Unsupported("its attributes name registers, so none may be renamed")

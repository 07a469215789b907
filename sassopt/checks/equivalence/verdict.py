"""The three answers."""

from typing import NamedTuple

EQUAL, DIFFERENT, NOT_PROVEN = "equal", "different", "not proven"


class Verdict(NamedTuple):
    answer: str
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.answer}: {self.reason}" if self.reason else self.answer

"""Proves that two functions compute the same. docs/equivalence.md has the argument."""

from sassopt.verify.equivalence.proof import prove
from sassopt.verify.equivalence.verdict import DIFFERENT, EQUAL, NOT_PROVEN, Verdict

__all__ = ["DIFFERENT", "EQUAL", "NOT_PROVEN", "Verdict", "prove"]

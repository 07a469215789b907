"""Proves that two functions compute the same. docs/internals/equivalence.md has the argument."""

from sassopt.checks.equivalence.proof import prove
from sassopt.checks.equivalence.verdict import DIFFERENT, EQUAL, NOT_PROVEN, Verdict

__all__ = ["DIFFERENT", "EQUAL", "NOT_PROVEN", "Verdict", "prove"]

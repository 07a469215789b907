"""ptxas's division counts as a product with the reciprocal: if that is exact, or may round.

    FCHK P0, a, c; r = about 1 / c; q = a * r; e = a - q * c; q = r * e + q; @P0 q = slow path

PTX has no other way to an FCHK, so the first function's slow path is taken to divide. The second's
must be the same.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from sassopt.checks.equivalence.effects import Effects
from sassopt.checks.equivalence.integers import ONES, SIGN, is_number
from sassopt.checks.equivalence.machine import Machine
from sassopt.checks.equivalence.state import Program, State, slot_of
from sassopt.checks.equivalence.steps import Step, step_of
from sassopt.checks.equivalence.terms import TRUE, Term
from sassopt.isa.codec import encode_word
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.operands import Location
from sassopt.isa.parser import parse_instruction
from sassopt.isa.targets import Target

_LIMIT = 2**20  # of the divisor's size and its reciprocal's, as for the constants of a chain
_FRACTION = 0x007FFFFF
_A, _C = (slot_of(Location("R", number)) for number in (2, 3))
# R2 / R3 within 2 ulp for any divisor, as PTX's div.full: both are scaled if it is extreme.
_SCALED = (
    "FSETP.GT.AND P0, PT, |R3|, 8.50705917302346158658e+37, PT",
    "FSETP.GEU.AND P1, PT, |R3|, 1.175494350822287508e-38, PT",
    "MOV R4, 0x3e800000",
    "FSEL R4, R4, 1, P0",
    "FSEL R4, R4, 16777216, P1",
    "FMUL R3, R3, R4",
    "MUFU.RCP R3, R3",
    "FMUL R2, R2, R4",
    "FMUL R2, R2, R3",
)


class Quotients:
    def __init__(self, terms: Effects, target: Target) -> None:
        self.t, self._target = terms, target
        self._products: dict[Term, Term] = {}

    def as_product(self, merged: Term, is_first: bool) -> Term:
        """For a register where two paths meet."""
        if is_first and merged.kind == "choice" and (operands := self._operands(merged)):
            a, c = operands
            if FloatMode.REASSOCIATE not in self.t.floats.mode and not _is_exact(a, c):
                return merged
            if not is_number(c):
                self._products[merged] = self._run(_SCALED, a, c)
            elif 1 / _LIMIT <= abs(size := np.uint32(c.data).view(np.float32)) <= _LIMIT:
                factor = self.t.number(int((np.float32(1) / size).view(np.uint32)))
                self._products[merged] = self._run(["FMUL R2, R2, R3"], a, factor)
        return self._products.get(merged, merged)

    def _run(self, lines: Sequence[str], a: Term, c: Term) -> Term:
        machine, state = Machine(self.t, None, Program()), State(TRUE, {_A: a, _C: c})
        for line in lines:
            machine.run(_step(line, self._target), 0, state)
        return state.slots[_A]

    def _operands(self, choice: Term) -> tuple[Term, Term] | None:
        (check, yes, no), inline = choice.args[0].args, choice.args[2]
        if (
            yes is not TRUE
            or no.atoms
            or not _is_plain(check, "FCHK")
            or not _is_plain(inline, "FFMA")
        ):
            return None
        a, c = check.args
        if any(map(check.data[0].is_negated, "ab")):
            return None
        expected = {inline.args[2], self.t.mask(c, ONES, SIGN)}
        errors = (e for e in inline.args[:2] if _is_plain(e, "FFMA") and e.args[2] is a)
        return (a, c) if any(set(e.args[:2]) == expected for e in errors) else None


def _is_exact(a: Term, c: Term) -> bool:
    """For an integer over a moderate power of two, whether denormals are flushed or not."""
    if not is_number(c) or c.data & _FRACTION:
        return False
    if is_number(a):
        return float(np.uint32(a.data).view(np.float32)).is_integer()
    is_converted = a.kind == "result" and a.data[0].op.operation.startswith("I2F")
    return is_converted and not a.data[0].modifiers.get("to")


def _is_plain(term: Term, operation: str) -> bool:
    is_one = term.kind == "result" and term.data[0].op.operation == operation
    return is_one and not any(term.data[0].modifiers.values())


@cache
def _step(line: str, target: Target) -> Step:
    op = parse_instruction(line, target)
    return step_of(op, encode_word(op, 0), pinned=False)

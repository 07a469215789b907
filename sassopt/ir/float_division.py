"""Finds the slow paths of ptxas's divisions. In single precision:

    FCHK P0, a, b            // whether the inline quotient may be wrong
    ...                      // the inline quotient
    @!P0 BRA done
    MOV ...; CALL slow; MOV ...

PTX has no other way to an FCHK. Both paths give the IEEE quotient, so the inline one tells all that
the result takes from `a`, though the subroutine picks its bits apart. In double precision,
compares of the high words take the place of the FCHK:

    FSETP.GEU P1, |a|, 6.58e-37
    FFMA t, RZ, b, quotient
    FSETP.GT P0, |t|, 1.47e-39
    @P0 BRA P1, done
"""

from collections.abc import Sequence

from sassopt.ir.flow import Flow
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import PT, RZ

_LONGEST = 12  # instructions in a slow path, without its subroutine
LEAST_NUMERATOR, LEAST_QUOTIENT = 0x03600000, 0x00100000  # the bits of those two bounds


def division_branches(flow: Flow) -> dict[int, tuple[int, ...]]:
    """Each branch that steps over such a slow path, with its checks, the numerator's first."""
    return {
        index: checks
        for index, target in flow.targets.items()
        if index < target <= index + _LONGEST
        and flow.code[index].form.name == "BRA"
        and _is_one_call(flow.code[index + 1 : target])
        and (checks := _single_check(flow, index) or _double_checks(flow, index))
    }


def _is_one_call(code: Sequence[Instruction]) -> bool:
    effects = [
        op.form.flow
        for op in code
        if (op.has_side_effects and op.form.name != "NOP")
        or op.form.space not in (None, "constant")
    ]
    return effects == ["call"]


def _single_check(flow: Flow, index: int) -> tuple[int, ...]:
    branch, check = flow.code[index], _writer_of(flow, index, "guard")
    is_plain = branch.operands.get("p", PT) == PT and branch.register("guard").negate
    return (check,) if is_plain and check and flow.code[check].operation == "FCHK" else ()


def _double_checks(flow: Flow, index: int) -> tuple[int, ...]:
    branch, code = flow.code[index], flow.code
    numerator, quotient = _writer_of(flow, index, "p"), _writer_of(flow, index, "guard")
    if (
        not (numerator and quotient)
        or branch.register("guard").negate
        or branch.register("p").negate
    ):
        return ()
    if not (
        _is_bound_check(code[numerator], "GEU", LEAST_NUMERATOR)
        and _is_bound_check(code[quotient], "GT", LEAST_QUOTIENT)
    ):
        return ()
    probe = _writer_of(flow, quotient, "a")
    is_probe = probe and code[probe].operation == "FFMA" and code[probe].operands["a"] == RZ
    return (numerator, quotient, probe) if probe and is_probe else ()


def _is_bound_check(op: Instruction, compare: str, bound: int) -> bool:
    is_alone = op.operation == "FSETP" and op.operands["p"] == PT and not op.locations("pe")
    return is_alone and op.modifiers["compare"] == compare and op.operands["b"] == bound


def _writer_of(flow: Flow, index: int, operand: str) -> int | None:
    """The unguarded instruction that gives an operand its value, if no path joins between them."""
    places = flow.code[index].locations(operand) if operand in flow.code[index].operands else ()
    while places and flow.predecessors[index] == [index - 1]:
        op = flow.code[index := index - 1]
        if any(access.location in places for access in op.writes):
            return None if op.is_guarded else index
    return None

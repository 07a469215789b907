"""Division of 64-bit numbers by a known one.

Where a high word is not zero, ptxas calls a subroutine of one block. It works as the 32-bit
sequence in `division.py` does, on absolute values:

    z = 2^64 / d, refined twice from F2I.U64(MUFU.RCP(I2F.U64.RP(d)) + 0x1ffffffe)
    q = high(z * x)
    r = x - q * d               // and two corrections of both, then the signs

The call gives way to a copy of that block, with the exact quotient in the place of `q`, and no
corrections.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sassopt.ir.body import Body
from sassopt.ir.ssa import Op, Value, straight_ops
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import Location
from sassopt.passes.specialize.arithmetic import is_64_bit
from sassopt.passes.specialize.division import magic_for
from sassopt.passes.specialize.ranges import Ranges
from sassopt.passes.specialize.recipes import spelled
from sassopt.passes.specialize.sums import WORD, centred, number
from sassopt.passes.steps.dead_code import remove_dead_code
from sassopt.passes.steps.immediates import constant_move
from sassopt.passes.steps.scope import Scope
from sassopt.passes.steps.subroutines import inline

_LARGEST = 1 << 62
_DIVIDEND, _QUOTIENT = ([Location("R", n), Location("R", n + 1)] for n in (2, 12))  # in `_lines`


class _Parts(NamedTuple):
    dividend: Sequence[Value]  # the low word first
    divisor: int
    quotient: Sequence[Value]
    reader: Op  # the first to read the quotient


def divide_inline(body: Body, call: Op, ranges: Ranges, scope: Scope) -> None:
    """Changes nothing unless that is what it calls, and the divisor is known."""
    if not call.callee or not any(map(_converts_divisor, call.callee.code)):
        return
    mark = body.mark()
    if not (parts := _parts(copies := inline(body, call), ranges)):
        body.undo(mark)
        return
    most = ranges.sums.read(ranges.of(parts.dividend[1])).high * WORD + WORD - 1
    lines = [spelled(line, body.target) for line in _lines(parts.divisor, most)]
    registers = dict(zip(_DIVIDEND, parts.dividend, strict=True))
    ops = straight_ops(body.target, lines, registers, call.instruction.origin)
    body.insert_before(parts.reader, *ops)
    for old, home in zip(parts.quotient, _QUOTIENT, strict=True):
        body.rename(old.users, {old: registers[home]})
    for op in (op for op in copies if _asks_for_correction(op, parts.divisor, ranges)):
        body.rewrite(op, constant_move(body.target, op.results[0], 0, op.instruction.origin))
    remove_dead_code(body, [value for op in copies for value in op.results], scope)


def _asks_for_correction(op: Op, divisor: int, ranges: Ranges) -> bool:
    """Whether it tests r >= d."""
    is_compare = op.instruction.operation == "ISETP" and op.instruction.modifiers["compare"] == "GE"
    is_wide = is_compare and ("low" in op.inputs or is_64_bit(op))
    return is_wide and ranges.compared(op)[1] == number(divisor)


def _converts_divisor(op: Instruction) -> bool:
    return op.operation.startswith("I2F") and op.modifiers.get("source") == "U64"


def _parts(ops: Sequence[Op], ranges: Ranges) -> _Parts | None:
    """The last wide product is q * d. The one before is z * x, from two of their words."""
    for op in ops:
        ranges.visit_op(op)
    wide = [op for op in ops if op.instruction.operation == "IMAD_WIDE"]
    divisors = [ranges.operands(op).plain("b") for op in ops if _converts_divisor(op.instruction)]
    if len(wide) < 2 or len(divisors) != 1 or not divisors[0].is_constant:
        return None
    *_, middle, last = wide
    lowest = middle.inputs["c"][0].definition if "c" in middle.inputs else None
    if not isinstance(lowest, Op) or not 0 < divisors[0].constant <= _LARGEST:
        return None
    low, high = set(_factors(lowest)), set(_factors(middle))
    dividend = [*(low - high), *(high - low)]
    factors = (value for op in _accumulating(last) for value in _factors(op))
    quotient = [value for value in dict.fromkeys(factors) if not ranges.of(value).is_constant]
    if len(dividend) != 2 or len(quotient) != 2:
        return None
    reader = next(op for op in ops if not set(quotient).isdisjoint(op.uses))
    return _Parts(dividend, divisors[0].constant, quotient, reader)


def _factors(op: Op) -> list[Value]:
    return [value for name in "ab" for value in op.inputs.get(name, ())]


def _accumulating(op: Op) -> Iterator[Op]:
    """A wide product, and the two that add to its high word."""
    yield op
    for _ in range(2):
        for user in list(op.results[-1].users)[:1]:
            if isinstance(user, Op) and user.instruction.operation == "IMAD":
                yield (op := user)


def _lines(divisor: int, most: int) -> Iterator[str]:
    """R2:R3 times the magic number goes to R8:R9, with a third word if that has 65 bits."""
    words, shift = ["R2", "R3"], divisor.bit_length() - 1
    if divisor.bit_count() > 1:
        words, (factor, shift) = ["R8", "R9"], magic_for(divisor, most, WORD * WORD)
        low, high = (f"{centred(factor >> bits):#x}" for bits in (0, 32))
        yield from (
            f"IMAD.HI.U32 R4, R2, {low}, RZ",
            "MOV R5, RZ",
            f"IMAD.WIDE.U32 R4, R2, {high}, R4",
            f"IMAD.WIDE.U32 R4, P0, R3, {low}, R4",
            "MOV R6, R5",
            "IMAD.X R7, RZ, RZ, RZ, P0",
            f"IMAD.WIDE.U32 R8, R3, {high}, R6",
        )
        if factor >= WORD * WORD:
            words.append("R10")
            yield from (
                "IADD3 R8, P0, R8, R2, RZ",
                "IADD3.X R9, P0, R9, R3, RZ, P0, !PT",
                "IMAD.X R10, RZ, RZ, RZ, P0",
            )
    words = [*words[shift // 32 :], "RZ", "RZ"]
    for word, home in enumerate(_QUOTIENT):
        yield f"SHF.R.U64 {home}, {words[word]}, {shift % 32:#x}, {words[word + 1]}"

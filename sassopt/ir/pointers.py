"""Finds the code addresses that ptxas keeps in plain MOV immediates, with nothing to mark them."""

from collections.abc import Collection, Sequence

from sassopt.errors import Unsupported
from sassopt.isa.instruction import WORD_BYTES, Instruction

CALLS = ("call", "pointer_call", "external_call")


def address_moves(
    code: Sequence[Instruction], call: int, leaders: Collection[int]
) -> dict[int, int]:
    """For one call, the index of each such MOV, and of the instruction that it names."""
    start = call
    while start not in leaders:
        start -= 1
    window = range(start, call)
    # Before sm_90, an absolute return address is LEPC's own, plus one MOV and minus another.
    lepc = [i for i in window if code[i].form.name == "LEPC"][-1:]
    if code[call].form.flow == "external_call":
        named = [*lepc, call + 1] if lepc else []
    else:
        named = [] if is_plain_jump(code, call) or lepc == [call - 1] else [call + 1]
    return {_only_move(code, window, index, call): index for index in named}


def is_plain_jump(code: Sequence[Instruction], call: int) -> bool:
    """On sm_8x, ptxas leaves a long loop by a guarded CALL over the BRA that closes it."""
    op = code[call]
    over_one = op.form.flow == "call" and op.target == (call + 2) * WORD_BYTES
    return over_one and op.is_guarded and code[call + 1].form.flow == "jump"


def _only_move(code: Sequence[Instruction], window: range, index: int, call: int) -> int:
    moves = [
        i
        for i in window
        if code[i].form.operation == "MOV" and code[i].operands.get("b") == index * WORD_BYTES
    ]
    if len(moves) > 1:  # an ordinary constant may have the same value, but is then used nearby
        moves = [i for i in moves if not _is_touched(code, i, range(i + 1, call))]
    if len(moves) != 1:
        raise Unsupported(f"the call at {call * WORD_BYTES:#06x} has no clear return address")
    return moves[0]


def _is_touched(code: Sequence[Instruction], move: int, later: range) -> bool:
    result = code[move].locations("d")
    return any(a.location in result for i in later for a in code[i].reads + code[i].writes)

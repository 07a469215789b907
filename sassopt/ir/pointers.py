"""Finds the code addresses that ptxas keeps in plain MOV immediates, with nothing to mark them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from sassopt.errors import Unsupported
from sassopt.isa.instruction import WORD_BYTES, Instruction

_MOST_COPIES = 16
CALLS = ("call", "pointer_call", "external_call")


def address_moves(code: Sequence[Instruction], leaders: Collection[int]) -> dict[int, int]:
    """The index of each such MOV, and of the instruction that it names."""
    by_value = defaultdict(list)
    for index, op in enumerate(code):
        if op.form.operation == "MOV" and isinstance(value := op.operands.get("b"), int):
            by_value[value].append(index)
    return {
        _only_move(code, by_value[named * WORD_BYTES], block): named
        for block in _call_blocks(code, leaders)
        for named in _named(code, block)
    }


def is_plain_jump(code: Sequence[Instruction], call: int) -> bool:
    """On sm_8x, ptxas leaves a long loop by a guarded CALL over the BRA that closes it."""
    op = code[call]
    if op.form.flow != "call" or not op.is_guarded:
        return False
    skipped = (code[index] for index in range(call + 1, (op.target or 0) // WORD_BYTES))
    *copies, last = [*islice((o for o in skipped if o.form.name != "NOP"), _MOST_COPIES + 2)] or [
        op
    ]
    if last.form.flow != "jump" or len(copies) > _MOST_COPIES:
        return False
    # Our own lowering may put copies on that edge. A true call would have a return address.
    moves = (other.operands.get("b") for other in code if copies and other.operation == "MOV")
    is_quiet = not any(other.has_side_effects or other.form.space for other in copies)
    return is_quiet and (call + 1) * WORD_BYTES not in moves


def _call_blocks(code: Sequence[Instruction], leaders: Collection[int]) -> Iterator[range]:
    """For each call, the instructions of its block that come before it."""
    start = 0
    for index, op in enumerate(code):
        start = index if index in leaders else start
        if op.form.flow in CALLS:
            yield range(start, index)


def _named(code: Sequence[Instruction], block: range) -> list[int]:
    call, lepc = block.stop, [index for index in block if code[index].form.name == "LEPC"][-1:]
    if code[call].form.flow == "external_call":
        # Before sm_90, an absolute return address is LEPC's own, plus one MOV and minus another.
        return [*lepc, call + 1] if lepc else []
    return [] if is_plain_jump(code, call) or lepc == [call - 1] else [call + 1]


def _only_move(code: Sequence[Instruction], moves: Sequence[int], block: range) -> int:
    """It is nearly always in the call's block, where an ordinary constant would also be used."""
    if len(moves) > 1:
        moves = [index for index in moves if index in block]
    if len(moves) > 1:
        moves = [index for index in moves if not _is_touched(code, index, block.stop)]
    if len(moves) != 1:
        raise Unsupported(f"the call at {block.stop * WORD_BYTES:#06x} has no clear return address")
    return moves[0]


def _is_touched(code: Sequence[Instruction], move: int, call: int) -> bool:
    result = code[move].locations("d")
    return any(a.location in result for op in code[move + 1 : call] for a in op.reads + op.writes)

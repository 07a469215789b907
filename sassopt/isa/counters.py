"""What an instruction does to the counters that track unfinished work, beyond its control word.

There are six scoreboards, and from sm_90 a seventh counter for warpgroup multiplies.
"""

from sassopt.isa.instruction import Instruction

WARPGROUP = 7  # gsb0, under a number that no control word can name
_WAITERS = ("DEPBAR", "WARPGROUP")


def counted_waits(op: Instruction) -> list[tuple[int, int]]:
    """Each counter that the operands wait on, and the count that it may still hold."""
    if op.form.mnemonic not in _WAITERS:
        return []
    if "pending" in op.operands:
        return [(WARPGROUP, op.immediate("pending"))]
    others = op.immediate("others") if "others" in op.operands else 0
    waits = [(board, 0) for board in range(others.bit_length()) if others >> board & 1]
    if name := op.modifiers.get("scoreboard"):
        waits.append((int(name.removeprefix("SB")), op.immediate("count")))
    return waits


def closes_warpgroup(op: Instruction) -> bool:
    return op.modifiers.get("commit") == "gsb0"

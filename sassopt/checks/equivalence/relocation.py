"""Finds a function's own blocks inside another, such as the original that stays behind a guard."""

from sassopt.checks.equivalence.reordering import Code, read_code
from sassopt.ir.flow import Flow
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import PT


def moved_back(old: Code, new: Code, start: int) -> Code | None:
    """What the second runs from `start` on, with its blocks at the addresses of the first's.

    None unless they pair one to one, with the same lengths and the same edges.
    """
    if old.function.switches or any(op.form.flow == "pointer_call" for op in old.flow.code):
        return None  # those take addresses from data
    spans = {span.start: span for span in old.flow.blocks}
    code, places, work = list(old.flow.code), {start: 0}, [start]
    while work:
        first = work.pop()
        span = spans[places[first]]
        block = range(first, first + len(span))
        if block.stop > len(new.flow.code) or not new.flow.leaders.isdisjoint(block[1:]):
            return None
        if (pairs := _linked(old.flow, new.flow, span, block, code)) is None:
            return None
        for theirs, ours in pairs:
            work += [] if theirs in places else [theirs]
            if places.setdefault(theirs, ours) != ours or ours not in spans:
                return None
    if len(set(places.values())) < len(places):
        return None
    return read_code(old.function, Flow(code, {}, old.function.subroutines))


def _linked(
    old: Flow, new: Flow, span: range, block: range, code: list[Instruction]
) -> list[tuple[int, int]] | None:
    """Copies a block into `code`. Each place that it names must pair with one of the first's."""
    named = [old.code_addresses[i] for i in span if _is_link(old, i)]
    pairs = []
    for ours, theirs in zip(span, block, strict=True):
        code[ours] = op = new.code[theirs]
        if _is_link(new, theirs):
            if not named:
                return None
            pairs.append((new.code_addresses[theirs], named[0]))
            code[ours] = op.with_code_address(named.pop(0) * WORD_BYTES)
        elif op.form.mnemonic in ("LEPC", "RPCMOV") and theirs not in new.address_moves.values():
            return None  # If a MOV names it, the two make up a return address.
    last = old.code[span[-1]]
    goes_on = span.stop in old.successors[span[-1]] or last.form.flow == "call"
    if goes_on and not _always_leaves(last):
        pairs.append((block.stop, span.stop))
    return None if named else pairs


def _is_link(flow: Flow, index: int) -> bool:
    """A RET's operand is a base, which stays zero."""
    return index in flow.code_addresses and flow.code[index].form.flow != "return"


def _always_leaves(op: Instruction) -> bool:
    is_tested = op.is_guarded or op.operands.get("p", PT) != PT
    return op.form.name in ("BRA", "RET") and not is_tested

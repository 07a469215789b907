"""Finds a function's own blocks inside another, such as the original that stays behind a guard."""

from sassopt.checks.equivalence.banks import jump_tables
from sassopt.checks.equivalence.reordering import Code, live_after, read_code
from sassopt.checks.equivalence.state import Table
from sassopt.ir.flow import Flow, is_conditional
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import PT


def moved_back(old: Code, new: Code, start: int) -> Code | None:
    """What the second runs from `start` on, with its blocks at the addresses of the first's.

    None unless they pair one to one, with the same lengths and the same edges.
    """
    if any(op.form.flow == "pointer_call" for op in old.flow.code):
        return None  # it takes an address from data
    old_tables, new_tables = _tables_by_block(old), _tables_by_block(new)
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
        if span.start in old_tables or first in new_tables:
            if not (slots := _paired_slots(old_tables.get(span.start), new_tables.get(first))):
                return None
            anchor = old.flow.code[span[-1]].operands["anchor"]
            code[span[-1]], pairs = code[span[-1]].with_operands(anchor=anchor), pairs + slots
        for theirs, ours in pairs:
            work += [] if theirs in places else [theirs]
            if places.setdefault(theirs, ours) != ours or ours not in spans:
                return None
    if len(set(places.values())) < len(places):
        return None
    return read_code(old.function, Flow(code, old.function.switches, old.function.subroutines))


def _tables_by_block(code: Code) -> dict[int, Table | None]:
    """For each block that reads a jump table or ends in a switch.

    None unless it does both, and nothing but its switch sees the address, which has moved.
    """
    flow, found = code.flow, dict[int, Table | None]()
    tables = jump_tables(code.function, flow)
    live = live_after(flow, code.usages) if tables else {}
    for span in flow.blocks:
        loads = [index for index in span if index * WORD_BYTES in tables]
        if loads or flow.code[span[-1]].form.flow == "switch":
            is_private = len(loads) == 1 and _only_jumps(code, loads[0], span[-1], live[span[-1]])
            found[span.start] = tables[loads[0] * WORD_BYTES] if is_private else None
    return found


def _only_jumps(code: Code, load: int, switch: int, live: int) -> bool:
    first, last, address = code.flow.code[load], code.flow.code[switch], code.usages[load].writes
    if last.form.name != "BRX" or is_conditional(last) or first.is_guarded or live & address:
        return False
    return last.operands["pointer"] == first.operands["d"] and not any(
        usage.writes & address or (usage.reads & address and not _takes_sign(op))
        for op, usage in zip(
            code.flow.code[load + 1 : switch], code.usages[load + 1 : switch], strict=True
        )
    )


def _takes_sign(op: Instruction) -> bool:
    """Which is zero for every address."""
    shift = [op.modifiers.get(key) for key in ("direction", "type", "high")]
    return op.operation == "SHF" and shift == ["R", "S32", "HI"] and op.operands["b"] == 31


def _paired_slots(old: Table | None, new: Table | None) -> list[tuple[int, int]]:
    if not (old and new and old[1:] == new[1:] and len(old.targets) == len(new.targets)):
        return []
    slots = zip(new.targets, old.targets, strict=True)
    return [(theirs // WORD_BYTES, ours // WORD_BYTES) for theirs, ours in slots]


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
    return op.form.name in ("BRA", "BRX", "RET") and not is_tested

"""A quick proof for code whose blocks are where they were, reordered or renamed within.

Values are numbered alike in both, from the registers at the start of a block. The two blocks must
make the same values, and leave the same ones wherever the second may still read them.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache
from typing import NamedTuple

from sassopt.binary.model import Function
from sassopt.checks.equivalence.state import GLOBAL, MEMORIES, SHARED
from sassopt.checks.equivalence.steps import CODE_READERS, LATE, SPACES, named_scoreboard
from sassopt.ir.flow import Flow
from sassopt.ir.relocated import is_relocated, passed_registers
from sassopt.isa import control
from sassopt.isa.codec import encoded_words
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.usage import UNIFORM_MASK, Part, Usage, bits_of, mask_of_registers, register_fields
from sassopt.isa.variants import Variant

_Numbers = dict[Hashable, int]


class Code(NamedTuple):
    function: Function
    flow: Flow
    words: Sequence[int]  # without control words
    usages: Sequence[Usage]


class _Outline(NamedTuple):
    what: int  # the word, without the names of registers that may change
    sources: Sequence[int]  # a guarded instruction's old results among them
    results: Sequence[int]


class _Effects(NamedTuple):
    has_side_effects: bool
    memories: Sequence[int]
    orders: bool  # it counts as a store
    rises: bool  # it is a load that may move above stores


class _Block(NamedTuple):
    made: Counter[int]
    registers: dict[int, Hashable]  # what it leaves in each that it writes, by bit
    rises: dict[int, list[int]]  # for each .CONSTANT load, the stores that come before its copies


def read_code(function: Function, flow: Flow) -> Code:
    words = [word & ~control.MASK for word in encoded_words(flow.code)]
    for index, op in enumerate(flow.code):
        if named_scoreboard(op) is not None:
            boards = control.Control(write=op.control.write, read=op.control.read)
            words[index] |= control.encode_control(boards) << control.SHIFT
        if is_relocated(op):  # it equals only one that the linker will fill alike
            words[index] |= int.from_bytes(op.form.name.encode()) << 8 * WORD_BYTES
    return Code(function, flow, words, flow.usages(function.target))


def is_reordering(old: Code, new: Code) -> bool:
    forms, flow = {op.form for op in old.flow.code}, new.flow
    if len(old.words) != len(new.words) or old.function.switches != new.function.switches:
        return False
    if old.function.constants != new.function.constants:
        return False
    if old.words == new.words:
        return True
    if (old.flow.leaders, old.flow.successors) != (flow.leaders, flow.successors):
        return False
    live, outlines = live_after(flow, new.usages), dict[int, _Outline]()
    return not any(form.mnemonic.endswith((*LATE, "USETMAXREG")) for form in forms) and all(
        _agree(old, new, span, live[span[-1]], outlines)
        for span in flow.blocks
        if old.words[span.start : span.stop] != new.words[span.start : span.stop]
    )


def _agree(old: Code, new: Code, span: range, live: int, outlines: dict[int, _Outline]) -> bool:
    numbers: _Numbers = {}
    a, b = (_run(code, span, numbers, outlines) for code in (old, new))
    if dict(a.made) != dict(b.made):
        return False
    # Copies share a number, so any of the second's may stand for the first's earliest.
    if any(max(counts) > min(a.rises[load]) for load, counts in b.rises.items()):
        return False
    written = a.registers.keys() | b.registers.keys()
    return all(a.registers.get(n) == b.registers.get(n) for n in written if live >> n & 1)


def _run(code: Code, span: range, numbers: _Numbers, outlines: dict[int, _Outline]) -> _Block:
    """Counts of side effects and stores stand for them, since each one's value has those too.

    A shared load counts as a store, since a volatile one looks like any other.
    """
    made, block = [], _Block(Counter(), {}, {})
    registers, effects, stores = block.registers, 0, dict.fromkeys(MEMORIES, 0)
    for index in span:
        op, usage = code.flow.code[index], code.usages[index]
        if not (outline := outlines.get(code.words[index])):
            outline = outlines[code.words[index]] = _outline(code.words[index], usage)
        what, sources, results = outline
        has_side_effects, memories, orders, rises = _effects(op.variant)
        place: Hashable = None
        if has_side_effects:
            effects += 1
            moves = not (op.form.flow or op.form.mnemonic in CODE_READERS)
            place = effects, None if moves else index, op.target
            what &= ~(0 if op.target is None else op.form.fields["target"].mask)
        elif memories and not rises:
            place = effects, *[stores[memory] for memory in memories]
        elif rises or (usage.reads | usage.writes) & UNIFORM_MASK:
            place = effects
        key = what, place, usage.writes.bit_count(), *map(registers.get, sources, sources)
        made.append(number := numbers.setdefault(key, len(numbers)))
        for word, bit in enumerate(results):
            registers[bit] = number, word
        if rises:
            block.rises.setdefault(number, []).append(stores[GLOBAL])
        if orders:
            for memory in memories:
                stores[memory] += 1
    block.made.update(made)
    return block


@cache
def _effects(variant: Variant) -> _Effects:
    form, modifiers = variant.form, variant.modifiers
    memories = SPACES.get(form.space, MEMORIES)
    orders = "stores" in form.effects or SHARED in memories or modifiers.get("evict") == "LU"
    rises = not (variant.has_side_effects or orders) and "CONSTANT" in modifiers.get("order", "")
    return _Effects(
        variant.has_side_effects, memories, bool(memories and orders), bool(memories and rises)
    )


def _outline(word: int, usage: Usage) -> _Outline:
    for shift, null, _, _, _ in () if usage.like.has_side_effects else register_fields(usage.like):
        if (number := word >> shift & null) != null:
            word ^= number << shift
    sources, results = _bits(usage.read_parts), _bits(usage.write_parts)
    return _Outline(word, sources + results * usage.keeps_old, results)


def _bits(parts: Sequence[Part]) -> tuple[int, ...]:
    bits: tuple[int, ...] = ()
    for mask, _, _, _ in parts:
        bits += bits_of(mask)
    return bits


def live_after(flow: Flow, usages: Sequence[Usage]) -> dict[int, int]:
    """By the last index of each block. Another function may read any register, or its arguments."""
    live, effects = {}, {}
    for span in flow.blocks:
        reads = replaced = 0
        for usage in usages[span.start : span.stop]:
            keeps = usage.keeps_old
            reads |= (usage.reads | (usage.writes if keeps else 0)) & ~replaced
            replaced |= 0 if keeps else usage.writes
        kind = flow.code[span[-1]].form.flow
        leaves = kind in ("external_call", "pointer_call") or (
            kind == "return" and not flow.successors[span[-1]]
        )
        passed = mask_of_registers(passed_registers(flow, span[-1]) or ())
        live[span[-1]] = -1 if leaves and not passed else UNIFORM_MASK | passed
        effects[span[-1]] = span.start, reads, replaced
    work = dict.fromkeys(live)
    while work:
        last, _ = work.popitem()
        start, reads, replaced = effects[last]
        for earlier in flow.predecessors[start]:
            if new := (reads | live[last] & ~replaced) & ~live[earlier]:
                live[earlier] |= new
                work[earlier] = None
    return live

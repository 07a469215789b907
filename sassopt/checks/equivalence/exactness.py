"""Which results must keep the sign of a zero and every NaN, even under fast-math.

A use is *blind* if zeros of both signs give it the same number, and a NaN gives it a NaN or the
bound of an ordinary clamp. Only the uses listed here are. A result may be inexact if all its uses
are blind, and theirs in turn, until it lies in memory that the function does not examine. So an
output that changes is a zero, or came from a NaN.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, reduce
from operator import or_

from sassopt.checks.equivalence import calls
from sassopt.checks.equivalence.graph import Block, InlinedGraph
from sassopt.checks.equivalence.operators import is_warp_wide
from sassopt.checks.equivalence.reordering import read_code
from sassopt.checks.equivalence.state import (
    LOCAL,
    MEMORIES,
    UNIFORM,
    Exactness,
    is_predicate,
    slot_of,
)
from sassopt.checks.equivalence.steps import Step
from sassopt.errors import Unsupported
from sassopt.ir.clamps import find_clamps, is_min_or_max, multiplies_by_zero, number_in, probed
from sassopt.ir.float_division import division_branches
from sassopt.ir.generic_atomics import atomic_fallbacks
from sassopt.ir.read_back import reads_back_reductions
from sassopt.ir.relocated import callees_of, is_relocated
from sassopt.isa.formulas import (
    BFLOAT,
    BITS,
    DOUBLE,
    FORMATS,
    HALF_SELECTORS,
    SINGLE,
    Formula,
    formula_of,
    is_reduction,
    widened_source,
)
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import RZ

# What may be asked of a slot: its exact bits; anything; the sign of a zero; a value for a clamp; or
# its exact bits if it has a certain format, since it is read as another.
_EXACT, _USED, _SIGN, _CLAMPED = 1, 2, 4, 8
_MISREAD = {name: 16 << place for place, name in enumerate(FORMATS)}
_ALL, _BITS, _ANY_FORMAT = 255, 8, sum(_MISREAD.values())
Passes = dict[int, int]  # for each thing that is asked of a result, what that asks of a source
_COPY: Passes = {0: _USED} | {one: one for one in (_EXACT, _SIGN, _CLAMPED, *_MISREAD.values())}
_COPY_HALVES: Passes = {**_COPY, 0: _USED | _MISREAD[SINGLE] | _MISREAD[DOUBLE]}
_COMPUTE: Passes = {0: _USED, _EXACT: _EXACT, _SIGN: _SIGN, _CLAMPED: _CLAMPED}
_CLAMP: Passes = {**_COMPUTE, 0: _USED | _CLAMPED}
_TEST: Passes = {_USED: _ALL}  # a step on the way to a vote, or to a division's branch
_BY_SIZE = {"U8": None, "S8": None, "U16": _COPY_HALVES, "S16": _COPY_HALVES}
_BLIND_FUNCTIONS = ("SQRT", "EX2", "LG2", "SIN", "COS", "TANH")
_RECIPROCALS = ("RCP", "RSQ")
_NO_FENCES = ("BSSY", "BSYNC", "BREAK", "BMOV", "NOP", "YIELD", "SHFL", "VOTE")


def exactness_of(graph: InlinedGraph, is_first: bool) -> Exactness:
    """The second function may vote on an inexact zero, since the proof follows both outcomes."""
    voted = frozenset(_Search(graph, counts_votes=True).addresses())
    if is_first:
        return Exactness(voted, voted)
    return Exactness(frozenset(_Search(graph, counts_votes=False).addresses()), voted)


class _Search:
    def __init__(
        self, graph: InlinedGraph, counts_votes: bool, at_return: int | None = None
    ) -> None:
        self.at_return = _ANYTHING if at_return is None else at_return
        self.graph, self.counts_votes = graph, counts_votes
        divisions = division_branches(graph.flow)
        fallbacks = atomic_fallbacks(graph.flow)
        self.always_taken = {index * WORD_BYTES for index in (*divisions, *fallbacks)}
        self.ignored = {index * WORD_BYTES for span in fallbacks.values() for index in span}
        self.blocks = [block for block in graph.blocks if block.address not in self.ignored]
        # With no barrier or fence anywhere, another thread's load of the cell would be a race.
        followed = graph.flow.reachable.difference(*fallbacks.values())
        self.sees_reductions = reads_back_reductions(graph.flow, followed) or any(
            step.kind in ("call", "leave") or (_is_fence(step.op) and not is_reduction(step.op))
            for block in self.blocks
            for step in block.steps
        )
        self.probes = {
            i * WORD_BYTES for checks in divisions.values() if checks[1:] for i in checks
        }
        self.clamps = {index * WORD_BYTES for index in find_clamps(graph.flow)}
        self.entries = dict.fromkeys(graph.blocks, 0)
        # What is asked of memory anywhere, by any access and by one with side effects.
        self.read = self.polled = 0

    def addresses(self) -> set[int]:
        found = set(self.ignored)
        state, seen = None, dict[Block, object]()
        while state != (state := (self.read, self.polled, *self.entries.values())):
            for block in reversed(self.blocks):
                inputs = self.read, self.polled, *map(self.entries.get, block.successors)
                if inputs != seen.get(block):
                    seen[block] = inputs
                    self.graph.budget.spend(len(block.steps) // 8)
                    found.update(self._visit(block))
        return found

    def _visit(self, block: Block) -> Iterator[int]:
        is_taken = block.last_address in self.always_taken and bool(block.steps)
        asked = 0
        for successor in block.taken if is_taken else block.successors:
            asked |= self.entries[successor]
        sides = _Sides(asked)
        for position in reversed(range(len(block.steps) - is_taken)):
            step, address = block.steps[position], block.address + position * WORD_BYTES
            if step.kind in ("call", "leave"):
                sides = _Sides(self._cross(step, address, sides.asked))
                continue
            if is_reduction(step.op) and not self.sees_reductions:
                overwritten, demands = _demands(step, self.counts_votes, False, False)
                always = reduce(or_, (asks for results, asks in demands if not results))
                sides.undo(step, overwritten, always & ~_ANY_MEMORY)
                continue
            if address in self.probes or _is_exact(step, sides.asked):
                yield address
            self._undo(step, sides, address)
        self.entries[block] = sides.asked

    def _cross(self, step: Step, address: int, after: int) -> int:
        """What is asked before a call of another function, or a return to one."""
        own = _asking(_ALL, (slot_of(read.location) for read in step.op.reads))
        if step.kind == "leave":
            self.read |= self.at_return & _ANY_MEMORY
            return after | own | self.at_return
        if not (graph := self._callee(address)):
            self.read = self.polled = _ANY_MEMORY
            return _ANYTHING
        callee = _Search(graph, True, after)
        callee.read, callee.polled = self.read, self.polled
        callee.addresses()
        self.read, self.polled = callee.read, callee.polled
        return own | callee.entries[graph.blocks[0]]

    def _callee(self, address: int) -> InlinedGraph | None:
        """Its code, if the file has it and all of it can be followed."""
        if flow := callees_of(self.graph.flow).get(address // WORD_BYTES):
            with suppress(Unsupported):
                graph = InlinedGraph(read_code(flow.function, flow), self.graph.budget)
                steps = (step for block in graph.blocks for step in block.steps)
                is_open = any(b.refusal for b in graph.blocks) or any(
                    s.kind == "abort" for s in steps
                )
                return None if is_open else graph
        return None

    def _undo(self, step: Step, sides: "_Sides", address: int) -> None:
        op, is_clamp = step.op, address in self.clamps
        if _is_fence(op):
            sides.always |= self.polled if op.form.space else self.read  # by threads elsewhere
        overwritten, demands = _demands(step, self.counts_votes, is_clamp, address in self.probes)
        after, asked = sides.asked, 0
        for results, sources in demands:
            asked |= sources if not results or after & results else 0
        self.read |= asked & _ANY_MEMORY
        self.polled |= asked & _ANY_MEMORY if op.has_side_effects else 0
        sides.undo(step, overwritten, asked)


class _Sides:
    """What is asked within a block: of all lanes, and of those where a guard holds."""

    def __init__(self, asked: int) -> None:
        self.always = asked
        self.guarded: dict[tuple[int, bool], int] = {}

    @property
    def asked(self) -> int:
        return reduce(or_, self.guarded.values(), self.always)

    def undo(self, step: Step, overwritten: int, asked: int) -> None:
        is_plain = not any(is_predicate(slot) or slot in UNIFORM for slot, _ in step.results)
        if not is_plain:
            self.always, self.guarded = self.asked, {}
        if not step.guard:
            self.guarded = {key: old & ~overwritten for key, old in self.guarded.items()}
            self.always = self.always & ~overwritten | asked
        elif is_plain and step.is_lane_guarded and not step.op.has_side_effects:
            guard = step.op.register("guard")
            own, other = (guard.number, guard.negate), (guard.number, not guard.negate)
            self.guarded[other] = self.guarded.get(other, 0) | self.always & overwritten
            self.guarded[own] = self.guarded.get(own, 0) & ~overwritten | asked
            self.always &= ~overwritten
        else:
            self.always |= asked


def _is_fence(op: Instruction) -> bool:
    is_silent = op.form.mnemonic in _NO_FENCES or op.form.flow or is_warp_wide(op)
    return op.has_side_effects and not is_silent


def _asking(what: int, slots: Iterable[int]) -> int:
    return sum({what << _BITS * slot for slot in slots})


_ANY_MEMORY = _asking(_ALL, MEMORIES)
_ANYTHING = _ANY_MEMORY | _asking(_ALL, calls.SLOTS)


def _is_exact(step: Step, asked: int) -> bool:
    telling = _EXACT | _MISREAD.get(_formula(step.op, ()).result, _ALL)
    telling |= 0 if _is_even_at_zero(step.op) else _SIGN
    if multiplies_by_zero(step.op):
        if _saturates(step.op) and step.op.operation == "FFMA":
            return True
        telling |= _CLAMPED
    results = [slot for slot, _ in step.results] + list(step.memories) * step.op.stores
    return bool(asked & _asking(telling, results))


def _formula(op: Instruction, names: Iterable[str]) -> Formula:
    """Any other blind computation is on singles, unless it widens a bfloat16."""
    source = BFLOAT if widened_source(op) else SINGLE
    return formula_of(op) or Formula((), tuple(names), source, SINGLE)


@lru_cache(maxsize=1 << 12)
def _demands(
    step: Step, counts_votes: bool, is_clamp: bool, is_probe: bool
) -> tuple[int, list[tuple[int, int]]]:
    """What it overwrites, and what it asks if some of its results are asked for, or always."""
    op, results = step.op, [slot for slot, _ in step.results]
    is_whole = (op.operation or is_relocated(op)) and not op.merges
    overwritten = _asking(_ALL, results) if is_whole else 0
    if step.kind == "vote" and not counts_votes:
        return overwritten, []
    names, passes = (("a", "b", "c"), _TEST) if is_probe else _blind_use(op, counts_votes, is_clamp)
    # A clamp's select passes on the compared value, and with it all that its predicate needs.
    is_select = is_clamp and op.operation not in ("FMNMX", "FSETP")
    blind = {*names, "guard", "p"} if is_select else names
    sources = _slots(op, names)
    others = [slot_of(read.location) for read in op.reads if read.operand not in blind]
    is_unchanging = op.form.space == "texture" or "CONSTANT" in op.modifiers.get("order", "")
    memories = step.memories if op.has_side_effects or not is_unchanging else ()
    loaded = [] if op.operation == "store" else list(memories)
    if not passes:
        others += loaded
    if op.stores:
        results += memories
    # Only spills are taken to be read in another format than they were written in.
    punned = _asking(_ANY_FORMAT, set(loaded) - {LOCAL})
    passed = [
        (_asking(asked, results), _asking(asks, sources + loaded) & ~punned)
        for asked, asks in passes.items()
        if (results or not asked) and not (asked == _SIGN and _is_even_at_zero(op))
    ]
    if passes in (_COMPUTE, _CLAMP):
        passed += _of_formats(op, _formula(op, names), results, sources + loaded)
        probes = _asking(_EXACT, _slots(op, probed(op)))
        passed.append((0 if passes == _CLAMP else _asking(_CLAMPED, results), probes))
    if op.operation == "FCHK" or op.modifiers.get("function") in _RECIPROCALS:
        passed.append((0, _asking(_SIGN, _slots(op, "b"))))
    return overwritten, [(0, _asking(_ALL, others)), *passed]


def _of_formats(
    op: Instruction, formula: Formula, results: list[int], sources: list[int]
) -> Iterator[tuple[int, int]]:
    """A float is exact if it is read in another format, and so then are its sources."""
    if results:
        yield _asking(_MISREAD[formula.result], results), _asking(_EXACT, sources)
    for name in formula.operands:
        others = _ANY_FORMAT & ~_MISREAD.get(formula.format_of(name), 0)
        yield 0, _asking(others, _slots(op, [name]))


def _slots(op: Instruction, names: Iterable[str]) -> list[int]:
    wanted = set(names)
    return [slot_of(read.location) for read in op.reads if read.operand in wanted]


def _blind_use(op: Instruction, counts_votes: bool, is_clamp: bool) -> tuple[Iterable[str], Passes]:
    """The operands that it uses blindly, and how."""
    m, operands = op.modifiers, op.operands
    if (formula := formula_of(op)) and formula.result != BITS:
        return formula.operands, _CLAMP if _saturates(op) else _COMPUTE
    if name := widened_source(op):
        return (name,), _COMPUTE
    match op.operation:
        case "FMNMX" | "FSETP" if is_clamp:
            return ("a", "b"), _CLAMP
        case "FMNMX" if is_min_or_max(op) and "NAN" in m.values():
            return ("a", "b"), _COMPUTE
        case "MUFU" if m["function"] in _BLIND_FUNCTIONS + _RECIPROCALS:
            return ("b",), _COMPUTE
        case "FCHK":  # only a division's own branch asks nothing of its answer
            return ("a", "b"), _COMPUTE
        case "MOV" | "MOV_64" | "SEL" | "SEL_64" | "FSEL":
            return ("a", "b"), _COPY
        case "SHFL":
            return ("a",), _COPY
        case "IMAD" if RZ in (operands["a"], operands["b"]) and not _is_negated(op, "c"):
            return ("c",), _COPY
        case "IMAD" if (operands["b"], operands["c"]) == (1, RZ) and not _is_negated(op, "a"):
            return ("a",), _COPY
        case "PRMT" if op.form.name == "PRMT" and _picks_halves(operands["b"]):
            return ("a", "c"), _COPY_HALVES
        case "load" | "store" if passes := _BY_SIZE.get(m.get("size", ""), _COPY):
            return ("data", "more"), passes
        case "MOVM":
            return ("a",), _COPY_HALVES
        case "LDSM":
            return (), _COPY_HALVES if m["shape"] == "MT88" else _COPY
        case "ISETP" | "LOP3" if not counts_votes:
            return ("a", "b", "c", "p"), _TEST
    return (), {}


def _saturates(op: Instruction) -> bool:
    return "SAT" in op.modifiers.values()


def _is_even_at_zero(op: Instruction) -> bool:
    """Whether zeros of both signs give it the same bits."""
    if op.operation not in ("FADD", "FFMA"):
        return op.modifiers.get("function") in ("EX2", "COS")
    addend = number_in(op.operands["c" if op.operation == "FFMA" else "b"])
    return addend is not None and abs(addend) >= 2.0**-126


def _is_negated(op: Instruction, name: str) -> bool:
    return not isinstance(operand := op.operands[name], int) and operand.negate


def _picks_halves(selector: object) -> bool:
    if not isinstance(selector, int):
        return False
    return all(byte in HALF_SELECTORS for byte in divmod(selector, 0x100))

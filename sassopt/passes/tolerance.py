"""Where the identities of `--fast-math` may be used.

They lose the sign of a zero, or a NaN. That is allowed only in a result that nothing can tell by:
every use of it must be in `float_uses.toml` or be part of an ordinary clamp, all the way to memory
that the function never examines.

This runs backwards, like liveness. A register, or a whole memory space, has a bit for each need:
its exact bits; only the sign of a zero; it reaches a clamp; and, for each format, its exact bits if
it has that format, since it is read as another.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from sassopt.ir.clamps import find_clamps, is_min_or_max, multiplies_by_zero, number_in, probed
from sassopt.ir.float_division import division_branches
from sassopt.ir.flow import Flow, is_conditional
from sassopt.ir.generic_atomics import atomic_fallbacks, atomics_before
from sassopt.ir.pointers import CALLS, is_plain_jump
from sassopt.ir.read_back import reads_back_reductions
from sassopt.ir.relocated import callees_of, is_relocated
from sassopt.isa.data import read_table
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.forms import union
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
    is_warp_wide,
    widened_source,
)
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import PT, RZ, Register
from sassopt.isa.traits import covers
from sassopt.isa.usage import PREDICATE_MASK, UNIFORM_MASK, mask_of_registers
from sassopt.isa.variants import Variant

_GLOBAL, _SHARED, _LOCAL = (1 << bit for bit in range(600, 603))  # above all registers
_MEMORY = _GLOBAL | _SHARED | _LOCAL
_SPACES = {None: 0, "constant": 0, "global": _GLOBAL, "shared": _SHARED, "local": _LOCAL}
_NEEDS = range(0, 7 * 603, 603)  # where each set of bits starts
_EXACT, _SIGN, _CLAMPED = _NEEDS[:3]
_MISREAD = dict(zip(FORMATS, _NEEDS[3:], strict=True))
_EVERYTHING = (1 << _NEEDS.stop) - 1
_ANY_MEMORY = union(_MEMORY << need for need in _NEEDS)

_USES = read_table("float_uses.toml")["use"]
_WHOLE_HALVES = {high << 8 | low for high in HALF_SELECTORS for low in HALF_SELECTORS}


class FloatModes:
    """What each instruction of a function may lose. A copy of one counts as its origin."""

    def __init__(self, flow: Flow, mode: FloatMode) -> None:
        self.flow, self.mode = flow, mode

    def at(self, op: Instruction) -> FloatMode:
        is_asked = FloatMode.FAST_MATH in self.mode and formula_of(op)
        if is_asked and op.origin in self._tolerant:
            return self.mode
        return self.mode & ~FloatMode.FAST_MATH

    @cached_property
    def divisions(self) -> Mapping[int, Sequence[int]]:
        """The address of each division's branch, with those of its checks."""
        found = division_branches(self.flow).items()
        return {at * WORD_BYTES: [check * WORD_BYTES for check in checks] for at, checks in found}

    @cached_property
    def fallbacks(self) -> Set[int]:
        """The addresses of ptxas's code for generic atomics, and of the branches over it."""
        found = (pair for pair in self._fallbacks.items() if pair[0] in self.flow.targets)
        return {index * WORD_BYTES for branch, span in found for index in (branch, *span)}

    @cached_property
    def final_atomics(self) -> Set[int]:
        """The addresses of those whose lanes exit, instead of stepping over the fallback."""
        exits = self._fallbacks.keys() - self.flow.targets.keys()
        return {at * WORD_BYTES for i in exits for at in atomics_before(self.flow, i)}

    @cached_property
    def _fallbacks(self) -> Mapping[int, range]:
        return atomic_fallbacks(self.flow)

    @cached_property
    def _tolerant(self) -> set[int]:
        exact = _Search(self.flow).exact
        return {index * WORD_BYTES for index in self.flow.reachable - exact}


class AnyLoss(FloatModes):
    """As if no use could tell. It only serves to report what the uses have cost."""

    def at(self, op: Instruction) -> FloatMode:
        return self.mode


class _Transfer(NamedTuple):
    """How the needs before an instruction follow from those after it."""

    killed: int
    always: int
    passed: list[tuple[int, int]]  # if any of the first is needed, so is the second
    exact_if: int = 0  # the needs that forbid the identities in it

    def needs(self, after: int) -> int:
        needed = self.always
        for result, source in self.passed:
            needed |= source if after & result else 0
        return needed


class _Search:
    def __init__(self, flow: Flow, caller: tuple[int, int, int] = (_EVERYTHING, 0, 0)) -> None:
        """`caller` has what is needed after a return to it, and its `read` and `polled`."""
        self.flow, self.divisions = flow, division_branches(flow)
        clamps = find_clamps(flow)
        self.transfers = [_transfer(flow, i, i in clamps) for i in range(len(flow.code))]
        probes = {index for checks in self.divisions.values() if checks[1:] for index in checks}
        for index in probes:
            self.transfers[index] = _probe(flow.code[index])
        self.changed = _changed_by_calls(flow)
        self.before: dict[int, int] = defaultdict(int)  # by the first index of a block
        # Of memory, anywhere in the code: by any access, and by one with side effects.
        self.at_return, self.read, self.polled = caller
        self._in_callee = cache(_Search)
        fallbacks = atomic_fallbacks(flow)
        self.always_taken = self.divisions.keys() | fallbacks.keys()
        self.exact = probes.union(*fallbacks.values())
        followed = flow.reachable.difference(*fallbacks.values())
        is_ordered = any(_orders_reductions(flow.code[index]) for index in followed)
        if not (is_ordered or reads_back_reductions(flow, followed)):
            for index in (index for index in followed if is_reduction(flow.code[index])):
                self.transfers[index] = _unobserved(self.transfers[index])
        blocks, state = [block for block in flow.blocks if block[0] in followed], None
        while state != (state := (self.read, self.polled, dict(self.before))):
            for block in reversed(blocks):
                self._visit(block)

    def _after(self, index: int) -> int:
        flow, needed = self.flow, 0
        if flow.code[index].form.name == "RET_ABSOLUTE":
            needed = self.at_return
            self.read |= needed & _ANY_MEMORY
        if index in self.always_taken:
            return self.before[flow.targets[index]] if index in flow.targets else 0
        for successor in flow.successors[index]:
            is_return = flow.code[index].form.flow == "return"
            passed = self.changed.get(successor - 1, _EVERYTHING) if is_return else _EVERYTHING
            needed |= self.before[successor] & passed
        if index in self.changed:  # the rest goes round the subroutine, not to its other callers
            needed |= self.before[index + 1] & ~self.changed[index]
        return needed

    def _visit(self, block: range) -> None:
        """Needs are kept by guard, so that a guarded write may end those that share its guard."""
        needs = defaultdict(int, {PT: self._after(block[-1])})
        for index in reversed(block[:-1] if block[-1] in self.always_taken else block):
            op, transfer = self.flow.code[index], self.transfers[index]
            if (callee := callees_of(self.flow).get(index)) and not is_conditional(op):
                transfer = self._call(callee, union(needs.values()))
            if _publishes(op):  # to threads that may be anywhere in the code
                needs[PT] |= self.polled if op.form.space else self.read
            after, guard = union(needs.values()), _lane_guard(op)
            if after & transfer.exact_if or _saturates_zero_product(op):
                self.exact.add(index)
            if _results(op) & PREDICATE_MASK:
                needs = defaultdict(int, {PT: after})
            if guard is not PT:
                needs[replace(guard, negate=not guard.negate)] |= needs[PT] & transfer.killed
            for key in needs if guard is PT else (PT, guard):
                needs[key] &= ~transfer.killed
            needs[guard] |= (own := transfer.needs(after))
            self.read |= own & _ANY_MEMORY
            self.polled |= own & _ANY_MEMORY if op.has_side_effects else 0
        self.before[block[0]] = union(needs.values())

    def _call(self, callee: Flow, after: int) -> _Transfer:
        """Another function needs what its own code does."""
        search = self._in_callee(callee, (after, self.read, self.polled))
        self.read, self.polled = search.read, search.polled
        return _Transfer(_EVERYTHING, search.before[0], [])


def _changed_by_calls(flow: Flow) -> dict[int, int]:
    """For each call of a subroutine, all that it may write."""

    @cache
    def changed(entry: int) -> int:
        written, seen, work = _MEMORY, {entry}, [entry]
        while work:
            op = flow.code[index := work.pop()]
            written |= _results(op)
            onward = {*flow.successors[index], *[index + 1] * (op.form.flow in CALLS)}
            if op.form.flow != "return":
                work += (new := (onward & flow.reachable) - seen)
                seen |= new
        return _all(written)

    calls = (
        i for i in flow.reachable if flow.code[i].form.flow == "call" and i + 1 in flow.reachable
    )
    return {i: changed(flow.targets[i]) for i in calls if not is_plain_jump(flow.code, i)}


def _lane_guard(op: Instruction) -> Register:
    """PT unless all that it does hangs on a lane's own predicate, which it leaves alone."""
    guard = op.register("guard")
    is_own = op.is_guarded and guard.file == "P" and not op.has_side_effects
    return guard if is_own and not _results(op) & (PREDICATE_MASK | UNIFORM_MASK) else PT


def _publishes(op: Instruction) -> bool:
    is_silent = op.has("orders_no_memory") or is_warp_wide(op)
    return op.has_side_effects and not op.form.flow and not is_silent


def _orders_reductions(op: Instruction) -> bool:
    leaves = op.form.flow in ("external_call", "pointer_call") or op.form.name == "RET_ABSOLUTE"
    return leaves or (_publishes(op) and not is_reduction(op))


def _unobserved(transfer: _Transfer) -> _Transfer:
    """With no barrier or fence anywhere, another thread's load of the cell would be a race."""
    return transfer._replace(always=transfer.always & ~_ANY_MEMORY, passed=[], exact_if=0)


def _probe(op: Instruction) -> _Transfer:
    """A check of a division in double precision needs nothing, if only its branch reads it."""
    results = _all(_results(op))
    return _Transfer(results, 0, [(results, mask_of_registers(a.location for a in op.reads))])


def _transfer(flow: Flow, index: int, is_clamp: bool) -> _Transfer:
    op = flow.code[index]
    is_way_out = op.form.flow == "return" and not flow.successors[index]
    if op.form.name == "RET_ABSOLUTE":  # `_after` has what its caller needs
        return _Transfer(0, mask_of_registers(a.location for a in op.reads), [])
    if is_way_out or op.form.flow in ("external_call", "pointer_call"):
        return _Transfer(0, _EVERYTHING, [])
    memory = _SPACES.get(op.form.space, _MEMORY)
    if op.form.space == "texture" or op.has("reads_invariant_memory"):
        memory = _GLOBAL * op.has_side_effects  # the kernel may not write what it reads so
    kind, names = _role(op, is_clamp)
    sources, results = _sources(op, names), _results(op)
    blind = (*names, "guard", "p") if is_clamp and not op.has("orders_floats") else names
    always = mask_of_registers(a.location for a in op.reads if a.operand not in blind)
    is_known = op.operation or is_relocated(op)
    is_whole = is_known and not op.merges and op.is_guarded == (_lane_guard(op) is not PT)
    killed = _all(results) if is_whole else 0
    if not kind:
        return _Transfer(killed, always | memory, [], _all(results))
    base = _Transfer(killed, always, [])
    if op.stores:
        results |= memory
    loaded = memory * (op.operation != "store")
    if kind in ("copy", "halves"):
        return _copied(base, results, sources, loaded, kind == "halves")
    formula = formula_of(op) or Formula((), names, BFLOAT if kind == "widen" else SINGLE, SINGLE)
    return _computed(op, base, formula, results, sources | loaded, is_clamp)


def _copied(base: _Transfer, results: int, sources: int, loaded: int, halves: bool) -> _Transfer:
    """Only spills are taken to be read in another format than they were written in."""
    spilled = sources | loaded & _LOCAL
    passed = [
        (results << need, (spilled if need in _MISREAD.values() else sources | loaded) << need)
        for need in _NEEDS
    ]
    misread = spilled << _MISREAD[SINGLE] | spilled << _MISREAD[DOUBLE]
    return _Transfer(base.killed, base.always | misread * halves, passed)


def _computed(
    op: Instruction, base: _Transfer, formula: Formula, results: int, sources: int, is_clamp: bool
) -> _Transfer:
    signs, clamped = 0 if _drops_sign(op) else results << _SIGN, results << _CLAMPED
    always, probes = base.always, _sources(op, probed(op))
    for name in formula.operands:
        own, words = formula.format_of(name), _sources(op, (name,))
        always |= union(words << need for other, need in _MISREAD.items() if other != own)
    if (is_clamp and op.has("orders_floats")) or op.modifiers.get("sat"):
        always |= sources << _CLAMPED | probes
    if op.has("divides_by_b"):
        always |= _sources(op, ("b",)) << _SIGN
    exact = results | results << _MISREAD[formula.result]
    passed = [(exact, sources), (signs, sources << _SIGN), (clamped, sources << _CLAMPED | probes)]
    return _Transfer(base.killed, always, passed, exact | signs | clamped * multiplies_by_zero(op))


def _drops_sign(op: Instruction) -> bool:
    """Whether zeros of both signs give the very same result, as in `x + 1`."""
    addend = {"FADD": "b", "FFMA": "c"}.get(op.operation, "")
    is_shifted = abs(number_in(op.operands.get(addend)) or 0) >= 2.0**-126
    return is_shifted or op.has("ignores_sign_of_zero")


def _saturates_zero_product(op: Instruction) -> bool:
    return op.operation == "FFMA" and bool(op.modifiers.get("sat")) and multiplies_by_zero(op)


def _role(op: Instruction, is_clamp: bool) -> tuple[str, tuple[str, ...]]:
    """What it does with some of its sources, as in the table, which cannot tell these cases."""
    if (is_clamp and op.has("orders_floats")) or (is_min_or_max(op) and op.modifiers.get("nan")):
        return "compute", ("a", "b")
    if op.operation == "IMAD" and (name := _moved(op)):
        return "copy", (name,)
    if formula := formula_of(op):
        return ("", ()) if formula.result == BITS else ("compute", formula.operands)
    if name := widened_source(op):
        return "widen", (name,)
    if op.form.name == "PRMT" and op.operands["b"] in _WHOLE_HALVES:
        return "halves", ("a", "c")
    return _listed_role(op.variant, op.operation)


@cache
def _listed_role(variant: Variant, operation: str) -> tuple[str, tuple[str, ...]]:
    rows = (row for row in _USES if covers(row, variant, operation))
    return next(((row["role"], tuple(row["sources"].split())) for row in rows), ("", ()))


def _moved(op: Instruction) -> str:
    """The source that an IMAD merely copies, if any."""
    a, b, c = map(op.operands.get, "abc")
    name = "c" if RZ in (a, b) else "a" if (b, c) == (1, RZ) else ""
    return "" if getattr(op.operands.get(name), "negate", False) else name


def _sources(op: Instruction, names: tuple[str, ...]) -> int:
    return mask_of_registers(access.location for access in op.reads if access.operand in names)


def _results(op: Instruction) -> int:
    return mask_of_registers(access.location for access in op.writes)


def _all(mask: int) -> int:
    return union(mask << need for need in _NEEDS)

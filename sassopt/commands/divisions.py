"""Finds the instructions that divide by a kernel's arguments, and the buffers that a value is from.

A GPU has no divider. ptxas estimates the divisor's reciprocal with MUFU.RCP, refines it, multiplies
the dividend by it, and corrects that quotient under guards. For 64-bit integers it does so in a
subroutine. All this only feeds the advice, so the edges of a sequence need not be exact.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sassopt.ir.body import Body
from sassopt.ir.ssa import Node, Op, Value, block_of
from sassopt.ir.structure import Structure
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import Constant, Register

Words = frozenset[int]  # offsets in constant bank 0
_PRODUCTS = ("IMAD_HI", "IMAD_WIDE", "FFMA", "FMUL")
_HELPERS = ("ISETP", "LOP3", "IABS")  # for signs, a zero divisor, and the guards of corrections
_MOVES = ("MOV", "R2UR", "IMAD", "IADD3", "VIADD")  # if they read one value and no argument


class Division(NamedTuple):
    is_float: bool
    divisor: Words  # from which it is computed
    runs: Mapping[int, float]  # of each of its instructions, by address


def find_divisions(body: Body, runs: Mapping[int, float]) -> Iterator[Division]:
    """Those by a number that the launch fixes. `runs` is by the addresses of instructions."""
    fixed = _fixed_values(body)
    ops = [op for op in body.ops if runs.get(_address(op))]
    checks = [op for op in ops if op.instruction.operation == "FCHK"]
    for op in ops:
        divisor = fixed.get(op.results[0]) if op.results else None
        if divisor and _rounds_up(op.instruction):
            yield Division(False, divisor, _charged(_sequence(op, fixed), runs))
        elif divisor and is_reciprocal(op.instruction):
            if own := [check for check in checks if _operand(check, "b", fixed) == divisor]:
                slow = (part for check in own for part in _slow_path(check))
                yield Division(True, divisor, _charged({*_sequence(op, fixed), *slow}, runs))
        elif op.callee and (divisor := _divisor_of_call(op, fixed)):
            yield Division(False, divisor, _charged([op], runs))


def loaded_from(op: Op) -> Words:
    """The words that give the addresses of the nearest loads that its result depends on."""
    loads = [node for node in _slice([op]) if _is_load(node)]
    sources = (value.definition for load in loads for value in load.uses if value.definition)
    return frozenset(w for node in _slice(sources) if isinstance(node, Op) for w in _words(node))


def _fixed_values(body: Body) -> dict[Value, Words]:
    """Those that are computed from the arguments and sizes alone, with the words that they take."""
    fixed: dict[Value, Words] = {}
    for node in (node for block in Structure(body.entries[0]).order for node in block.nodes):
        if not all(value in fixed for value in node.uses):
            continue
        words = frozenset[int]().union(*(fixed[value] for value in node.uses))
        if isinstance(node, Op) and node.instruction.has("loads_constants"):
            fixed.update(zip(node.results, (words | {word} for word in _words(node)), strict=False))
        elif not isinstance(node, Op):
            fixed[node.result] = words
        elif _only_computes(node):
            fixed.update(dict.fromkeys(node.results, words.union(_words(node))))
    return fixed


def _only_computes(op: Op) -> bool:
    is_transfer = op.instruction.operation == "R2UR" or bool(op.call)
    return op.is_lane_local or is_transfer or bool(op.callee and op.callee.is_pure)


def _words(op: Op) -> list[int]:
    instruction = op.instruction
    if instruction.has("loads_constants") and "offset" in instruction.operands:
        start = instruction.immediate("offset") // 4 * 4
        is_argument = not instruction.immediate("bank")
        return [start + 4 * n for n in range(len(op.results)) if is_argument]
    return [
        operand.offset // 4 * 4 + 4 * n
        for name, operand in instruction.operands.items()
        if isinstance(operand, Constant) and not operand.bank
        for n in range(instruction.width(name))
    ]


def _operand(op: Op, name: str, fixed: Mapping[Value, Words]) -> Words | None:
    return fixed.get(op.inputs[name][0]) if name in op.inputs else frozenset(_words(op))


def _sequence(start: Op, fixed: Mapping[Value, Words]) -> set[Op]:
    ops, work, products = {start}, [start], list[Op]()
    while work:  # the reciprocal
        for user in _users(work.pop()) - ops:
            ops.add(user)
            is_refinement = user.results and user.results[0] in fixed and not _is_product(user)
            (work if is_refinement else products).append(user)
    dividends = {value for op in products for value in op.uses if value not in fixed}
    while products:  # the quotient and the remainder
        op = products.pop()
        for user in _users(op) - ops:
            is_correction = not set(user.previous).isdisjoint(op.results)
            if is_correction or _is_move(user) or not dividends.isdisjoint(user.uses):
                ops.add(user)
                products.append(user)
    work = list(ops)
    while work:  # what only serves these
        for source in (value.definition for value in work.pop().uses):
            if isinstance(source, Op) and source not in ops and _is_helper(source, ops):
                ops.add(source)
                work.append(source)
    return ops


def _is_helper(op: Op, sequence: set[Op]) -> bool:
    return (op.instruction.operation in _HELPERS or _is_move(op)) and _users(op) <= sequence


def _slow_path(check: Op) -> list[Op]:
    """An FCHK, its branch, and the call for the quotients that the inline code may get wrong."""
    branches = [op for op in _users(check) if op.is_branch]
    blocks = (block_of(branch).following for branch in branches)
    calls = (block.ops for block in blocks if block and any(op.callee for op in block.ops))
    return [check, *branches, *(op for ops in calls for op in ops)]


def _divisor_of_call(call: Op, fixed: Mapping[Value, Words]) -> Words | None:
    starts = [op for op in _subroutine(call) if _rounds_up(op.instruction)]
    homes = {v.home for node in _slice(starts) for v in node.uses if not v.definition}
    inputs = [value for value in call.uses if value.home in homes]
    is_fixed = all(value in fixed for value in inputs)
    return frozenset[int]().union(*(fixed[value] for value in inputs)) if is_fixed else None


def _subroutine(op: Op) -> Sequence[Op]:
    return Structure(op.targets[0]).ops if op.callee and op.targets else ()


def _charged(ops: Iterable[Op], runs: Mapping[int, float]) -> dict[int, float]:
    """A call is charged what its subroutine runs in the mean."""
    charges = {}
    for op in ops:
        inner = [runs.get(_address(own), 0) for own in _subroutine(op)]
        mean = sum(inner) / inner[0] if inner and inner[0] else 0
        charges[_address(op)] = runs.get(_address(op), 0) * (1 + mean)
    return charges


def _slice(roots: Iterable[Node]) -> Sequence[Node]:
    """They and what they depend on, as far back as the loads."""
    found = dict.fromkeys(roots)
    work = list(found)
    while work:
        node = work.pop()
        for source in () if _is_load(node) else (value.definition for value in node.uses):
            if source and source not in found:
                found[source] = None
                work.append(source)
    return list(found)


def _users(op: Op) -> set[Op]:
    return {user for value in op.results for user in value.users if isinstance(user, Op)}


def _address(op: Op) -> int:
    return op.instruction.origin or 0


def _is_load(node: Node) -> bool:
    return isinstance(node, Op) and node.instruction.form.space not in (None, "constant")


def _rounds_up(op: Instruction) -> bool:
    """An integer divisor becomes a float that is no smaller."""
    return op.form.mnemonic in ("I2F", "UI2F") and op.modifiers.get("round") == "RP"


def is_reciprocal(op: Instruction) -> bool:
    return op.form.mnemonic == "MUFU" and op.modifiers.get("function") == "RCP"


def _is_product(op: Op) -> bool:
    """With nothing added, unlike a step that refines the reciprocal."""
    addend = op.instruction.operands.get("c")
    adds_nothing = addend is None or (isinstance(addend, Register) and "c" not in op.inputs)
    return op.instruction.operation in _PRODUCTS and adds_nothing


def _is_move(op: Op) -> bool:
    """Or a negation, or the making of a zero."""
    numbers = (o for o in op.instruction.operands.values() if not isinstance(o, Register))
    is_plain = len(op.uses) <= 1 and not any(numbers)
    return is_plain and (op.instruction.operation in _MOVES or (op.is_lane_local and not op.uses))

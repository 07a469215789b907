"""What one op becomes when some of its inputs are known."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from sassopt.ir.ssa import Op, Value, new_op
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.operands import NULL_INDEX, PREDICATE_FILES, Constant, Register
from sassopt.isa.targets import Target
from sassopt.passes.expressions.meanings import mode_of, pattern_of, sources_of
from sassopt.passes.expressions.patterns import ONES, Expression, Node, filled
from sassopt.passes.expressions.rules import simplified
from sassopt.semantics.evaluate import EXACT, evaluate, source
from sassopt.semantics.floats import LEAST_NORMAL, Array

Known = Mapping[Value, int]  # the bits of a register; 0 or 1 for a predicate
Names = tuple[str, ...]
_ANYTHING = Node("other", ())
_MAGNITUDE = 0x7FFFFFFF
_INFINITY = 0x7F800000


@dataclass(frozen=True)
class Folded:
    op: Op | None  # None where the guard is false, so that each result is its previous value
    constants: Known = field(default_factory=dict)


def _by_rules(op: Op, known: Known, float_mode: FloatMode) -> tuple[Names, str]:
    """The sources that RZ can replace, and the one that then is the result.

    There are none unless the rules make a source irrelevant. x + 0 is not worth a second version.
    """
    if op.instruction.operation == "LOP3":
        return _unread_by_table(op, known), ""
    if (pattern := pattern_of(op.instruction)) is None:
        return (), ""
    sources = sources_of(op, lambda value: known.get(value, value))

    def meaning(changed: Mapping[str, Expression]) -> Expression:
        return simplified(filled(pattern, {**sources, **changed}), float_mode)

    whole = meaning({})
    if not any(name in sources and meaning({name: _ANYTHING}) == whole for name in "ab"):
        return (), ""
    unread: Names = ()
    for name in "ab":
        if meaning(dict.fromkeys((*unread, name), 0)) == whole:
            unread += (name,)
    copies = (name for name in "abc" if name not in unread and sources.get(name) == whole)
    return unread, "" if mode_of(op.instruction) else next(copies, "")


def _unread_by_table(op: Op, known: Known) -> Names:
    """A source is unread if it flips no row of the truth table that the known ones allow."""
    table, rows = op.instruction.immediate("table"), list(range(8))
    places = {"a": 4, "b": 2, "c": 1}
    for name, place in places.items():
        if (bits := known_source(op, name, known)) in (0, ONES):
            rows = [row for row in rows if bool(row & place) == bool(bits)]
    unread = [
        name
        for name, place in places.items()
        if not _is_known(op, name, known)
        and not any((table >> row ^ table >> (row ^ place)) & 1 for row in rows)
    ]
    return tuple(unread)


def fold(op: Op, known: Known, target: Target, float_mode: FloatMode) -> Folded:
    """The op itself where nothing simpler computes the same."""
    kept = {
        new: known[old] for new, old in zip(op.results, op.previous, strict=False) if old in known
    }
    guard = known_source(op, "guard", known)
    if guard == 0:
        return Folded(None, kept)
    if guard == 1 and op.instruction.is_guarded:
        op = unguarded(op)
    if not op.results:
        return Folded(op)
    unread, copied = _by_rules(op, known, float_mode)
    constants = evaluated(op, known, unread) if op.instruction.operation in EXACT else {}
    if constants and (guard == 1 or constants == kept):
        move = _constant_move(unguarded(op), constants, target)
        return Folded(move or without(op, unread), constants)
    return Folded(_copy(op, copied, target) or without(op, unread))


def _words(op: Op, name: str, known: Known) -> list[Array]:
    kind = bool if op.instruction.form.fields[name].file in PREDICATE_FILES else np.uint32
    return [np.array([known[value]], kind) for value in op.inputs[name]]


def _is_known(op: Op, name: str, known: Known) -> bool:
    in_memory = isinstance(op.instruction.operands[name], Constant)
    return not in_memory and all(value in known for value in op.inputs.get(name, ()))


def known_source(op: Op, name: str, known: Known) -> int | None:
    """The bits of an operand, with its sign applied."""
    if not _is_known(op, name, known):
        return None
    value = source(op.instruction, name, lambda name: _words(op, name, known))
    assert value is not None
    return int(value.item())


def evaluated(op: Op, known: Known, unread: Names = ()) -> Known:
    """The results, as if the guard held. None where a carry or a NaN makes them unsure."""
    form = op.instruction.form
    names = [name for name in form.fields if name != "guard" and name not in unread]
    carries = {"pd", "pe"} & op.outputs.keys() and not (
        op.instruction.has("tests") or op.instruction.has("exact_at_zero")
    )
    if carries or not all(_is_known(op, name, known) for name in names):
        return {}
    zero = np.zeros(1, np.uint32)
    instruction = without(op, unread).instruction
    with np.errstate(all="ignore"):
        results = evaluate(
            instruction,
            lambda name: (
                _words(op, name, known) if name in names else [zero] * instruction.width(name)
            ),
        )
    constants = {
        value: int(word.item())
        for name, values in op.outputs.items()
        for value, word in zip(values, results[str(name)], strict=True)
    }
    return {} if _is_unsure(op, names, known, constants) else constants


def _is_unsure(op: Op, names: list[str], known: Known, results: Known) -> bool:
    """Whether floats meet a NaN, or may have been flushed before rounding made them normal."""
    fields = op.instruction.form.fields
    floats = [name for name in names if fields[name].absolute or fields[name].style == "f32"]
    sizes = [bits & _MAGNITUDE for bits in results.values()]
    if op.instruction.modifiers.get("flush") and LEAST_NORMAL in sizes:
        return True
    sizes += [(known_source(op, name, known) or 0) & _MAGNITUDE for name in floats]
    return bool(floats) and max(sizes) > _INFINITY


def without(op: Op, unread: Names) -> Op:
    """The op with RZ in place of these sources, where they are registers."""
    files = {name: op.inputs[name][0].home.file for name in unread if name in op.inputs}
    operands = {name: Register(file, NULL_INDEX[file]) for name, file in files.items()}
    if not operands:
        return op
    inputs = {name: values for name, values in op.inputs.items() if name not in operands}
    return replace(op, instruction=op.instruction.with_operands(**operands), inputs=inputs)


def unguarded(op: Op) -> Op:
    inputs = {name: values for name, values in op.inputs.items() if name != "guard"}
    instruction = op.instruction.with_operands(guard=op.instruction.default("guard"))
    return replace(
        op, instruction=instruction, inputs=inputs, previous=op.previous * instruction.merges
    )


def _constant_move(op: Op, constants: Known, target: Target) -> Op | None:
    if len(op.results) != 1 or op.results[0].home.file != "R":
        return None
    bits = constants[op.results[0]]
    return guarded_like(op, new_op(target, f"MOV R0, {bits or 'RZ'}", d=op.results[0]))


def _copy(op: Op, name: str, target: Target) -> Op | None:
    """A MOV, which the allocator can often do away with."""
    operand = op.instruction.operands.get(name)
    if not isinstance(operand, Register) or operand != Register("R", operand.number):
        return None
    if name not in op.inputs or [value.home.file for value in op.results] != ["R"]:
        return None
    return guarded_like(op, new_op(target, "MOV R0, R0", d=op.results[0], b=op.inputs[name][0]))


def guarded_like(op: Op, move: Op) -> Op:
    instruction = move.instruction.with_operands(guard=op.instruction.operands["guard"])
    return replace(
        move,
        instruction=replace(instruction, origin=op.instruction.origin),
        inputs={**op.guard_input, **move.inputs},
        previous=op.previous,
    )

"""Puts known values into the instructions that read them."""

from collections.abc import Iterator
from dataclasses import replace

from sassopt.ir.body import Body
from sassopt.ir.ssa import Node, Op, Value, block_of, new_op
from sassopt.isa.instruction import Instruction
from sassopt.isa.operands import NULL_INDEX, PREDICATE_FILES, PT, UNIFORM_FILES, Register
from sassopt.isa.targets import Target
from sassopt.passes.sources import Source, source_of, with_sources
from sassopt.passes.steps.control_flow import is_plain_branch
from sassopt.passes.steps.folding import Known
from sassopt.passes.steps.scope import Scope

_ONES, _SIGN = 0xFFFFFFFF, 0x80000000
MIRRORED = {"LT": "GT", "GT": "LT", "LE": "GE", "GE": "LE"}  # a compare with its sources swapped
_MOVES = {
    "R": "MOV R0, {bits}",
    "UR": "UMOV UR0, {bits}",
    "P": "ISETP.{compare}.AND P0, PT, RZ, RZ, PT",
    "UP": "UISETP.{compare}.AND UP0, UPT, URZ, URZ, UPT",
}


def inline_constants(body: Body, known: Known, scope: Scope) -> None:
    """Where a reader can take no immediate, the value comes from a plain move."""
    known = {
        _moved_in(body, value, bits, node) if node and scope.may_change(node) else value: bits
        for value, bits in known.items()
        for node in [value.definition]
        if value.users
    }
    for value in known:
        users = [user for user in value.users if isinstance(user, Op) and scope.may_change(user)]
        for user, name in [(op, name) for op in users for name in op.inputs]:
            if isinstance(name, str) and (new := _knowing(user, name, known, body.target)):
                body.rewrite(user, new)


def _moved_in(body: Body, value: Value, bits: int, node: Node) -> Value:
    """From a plain move, in the place of a definition that is anything more."""
    op = node if isinstance(node, Op) else None
    if op and not op.uses and op.instruction.has("sets_constants"):
        return value
    move = constant_move(
        body.target, Value(value.home), bits, op.instruction.origin if op else None
    )
    body.insert(block_of(node), [move], op or next(iter(block_of(node).ops), None))
    body.rename(value.users, {value: move.results[0]})
    return move.results[0]


def constant_move(target: Target, result: Value, bits: int, origin: int | None) -> Op:
    file = result.home.file
    text = _MOVES[file].format(
        bits=hex(bits) if bits else f"{file}Z", compare="EQ" if bits else "NE"
    )
    return new_op(target, text, origin, **{"pd" if file in PREDICATE_FILES else "d": result})


def _knowing(op: Op, name: str, known: Known, target: Target) -> Op | None:
    values = op.inputs.get(name, ())
    if op.is_copy or not values or not all(value in known for value in values):
        return None
    operand, bits = op.instruction.operands[name], known[values[0]]
    if not isinstance(operand, Register):
        return None
    if op.is_branch:
        return _with_one_condition(op, name) if operand.negate != bool(bits) else None
    if name == "guard" or not (op.is_lane_local or name == "data"):
        return None
    if operand.file in PREDICATE_FILES:
        null = Register(operand.file, NULL_INDEX[operand.file], negate=operand.negate == bool(bits))
        return with_sources(op, {name: Source(null)}, target) if op.is_lane_local else None
    if values[1:] and any(known[value] for value in values):
        return None
    return with_immediate(op, name, bits, target)


def _with_one_condition(branch: Op, holding: str) -> Op | None:
    """For `@P0 BRA P1`, where the named one holds. The other becomes the guard."""
    if branch.inputs.keys() != {"guard", "p"} or not is_plain_branch(branch):
        return None
    other, old = "p" if holding == "guard" else "guard", branch.instruction
    instruction = old.with_operands(guard=old.operands[other], p=PT)
    return replace(branch, instruction=instruction, inputs={"guard": branch.inputs[other]})


def with_immediate(op: Op, name: str, bits: int, target: Target) -> Op | None:
    """The op with these bits in the place of a register or a word of a bank."""
    instruction, operand = op.instruction, op.instruction.operands[name]
    assert not isinstance(operand, int)
    if not bits:
        if (
            operand.negate
            and instruction.form.fields[name].sign == "-"
            and len(op.outputs) > ("d" in op.outputs)
        ):
            return None  # ptxas never takes a carry from -RZ
        file = "UR" if instruction.register("guard").file in UNIFORM_FILES else "R"
        null = Register(file, NULL_INDEX[file], operand.negate, operand.absolute)
        return with_sources(op, {name: Source(null)}, target)
    if not instruction.has("reads_whole_words") or instruction.width(name) > 1:
        return None
    ways = _placements(op, name, Source(_signed(instruction, name, bits)))
    return next(filter(None, (with_sources(new, sources, target) for new, sources in ways)), None)


def _signed(instruction: Instruction, name: str, bits: int) -> int:
    operand, field = instruction.operands[name], instruction.form.fields[name]
    assert not isinstance(operand, int)
    if field.absolute:  # only floats have that flag
        return bits & ~(_SIGN * operand.absolute) ^ _SIGN * operand.negate
    return (~bits + (field.sign == "-")) & _ONES if operand.negate else bits


def _placements(op: Op, name: str, immediate: Source) -> Iterator[tuple[Op, dict[str, Source]]]:
    """Most forms have room for it only in `b`, so the sources may have to trade places."""
    yield op, {name: immediate}
    instruction = op.instruction
    if "b" not in instruction.operands or name == "b":
        return
    traded = {name: source_of(op, "b"), "b": immediate}
    if instruction.has("commutative") and (name == "a" or instruction.has("adds_its_sources")):
        yield op, traded
    elif name == "a" and instruction.has("selects"):
        p = instruction.register("p")
        yield (
            replace(op, instruction=instruction.with_operands(p=replace(p, negate=not p.negate))),
            traded,
        )
    elif name == "a" and instruction.operation == "ISETP":
        compare = instruction.modifiers["compare"]
        modifiers = {**instruction.modifiers, "compare": MIRRORED.get(compare, compare)}
        yield replace(op, instruction=replace(instruction, modifiers=modifiers)), traded

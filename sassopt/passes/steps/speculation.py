"""Takes the guard off arithmetic whose results are read only under that guard.

Such an op issues either way. Without the guard, its results can be shared and its work regrouped.
"""

from sassopt.ir.body import Body
from sassopt.ir.ssa import Node, Op, Value
from sassopt.ir.structure import Structure
from sassopt.passes.steps.dead_code import remove_dead_code
from sassopt.passes.steps.scope import Scope

_Guard = tuple[Value, bool]  # a predicate, and whether it is negated
_INTEGERS = ("MOV", "SEL", "IADD", "VIADD", "IMAD", "LEA", "SHF", "LOP3", "ISETP")
_OWN_LANE = ("global", "generic", "local", "constant")


def drop_idle_guards(body: Body, structure: Structure, scope: Scope) -> None:
    ops = structure.ops
    guards = {
        op: (op.inputs["guard"][0], op.instruction.register("guard").negate)
        for op in ops
        if "guard" in op.inputs
    }
    mark, idle = body.mark(), []
    for op in (op for op in reversed(ops) if op in guards and _is_own(op) and scope.may_delete(op)):
        reads = [(user, value) for value in op.results for user in value.users]
        if all(_is_under(guards[op], *read, guards) for read in reads):
            body.update(op, previous=())
            idle.append(op)
    for op in (op for op in reversed(idle) if _is_cheap(op)):
        inputs = {name: values for name, values in op.inputs.items() if name != "guard"}
        carries = (v.definition for own in inputs.values() for v in own if v.home.file == "P")
        if not any(isinstance(writer, Op) and writer.guard_input for writer in carries):
            plain = op.instruction.with_operands(guard=op.instruction.default("guard"))
            body.update(op, instruction=plain, inputs=inputs)
    remove_dead_code(body, body.released(mark), scope)


def _is_own(op: Op) -> bool:
    """Whether each lane reads and writes only its own registers."""
    if op.has_side_effects or op.instruction.merges or any(v.is_shared for v in op.results):
        return False
    return op.is_lane_local or op.instruction.form.space in _OWN_LANE


def _is_cheap(op: Op) -> bool:
    """Slower units would spend time on lanes that skipped them."""
    instruction = op.instruction
    if instruction.has("loads_constants"):
        return op.inputs.keys() == {"guard"}
    return op.is_lane_local and instruction.operation.startswith(_INTEGERS)


def _is_under(guard: _Guard, user: Node, value: Value, guards: dict[Op, _Guard]) -> bool:
    """Whether this read of a value matters only in the lanes where the guard holds."""
    if not isinstance(user, Op) or user not in guards or not _is_own(user):
        return False
    is_operand = any(value in values for values in user.inputs.values())
    if value in user.previous:
        return not is_operand and guards[user] == (guard[0], not guard[1])
    return guards[user] == guard

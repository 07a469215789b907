"""Edits of whole subroutines."""

from dataclasses import replace

from sassopt.ir.body import Body
from sassopt.ir.cfg import connect
from sassopt.ir.flow import is_conditional
from sassopt.ir.ssa import Op, Value, new_op
from sassopt.ir.structure import Structure


def inline(body: Body, call: Op) -> list[Op]:
    """Puts a subroutine of one block in the place of a call. Returns no ops if it cannot."""
    *ops, last = call.targets[0].ops if call.targets else [call]
    if last.instruction.form.flow != "return" or not all(map(_is_plain, (call, last))):
        return []
    given = {home: values[0] for home, values in call.inputs.items()}
    names = {v: given.get(v.home, v) for op in (*ops, last) for v in op.uses if not v.definition}
    names |= {value: Value(value.home) for op in ops for value in op.results}
    left = {value.home: names[value] for value in last.uses}
    results = {value: left.get(value.home) for value in call.results if value.users}
    if not all(results.values()) or any(op.has_side_effects or op.is_pinned for op in ops):
        return []
    body.insert_before(call, *(copies := [replace(op.renamed(names), index=None) for op in ops]))
    for old in results:
        body.rename(old.users, {old: left[old.home]})
    body.delete(call)
    return copies


def _is_plain(op: Op) -> bool:
    return not (is_conditional(op.instruction) or op.is_pinned)


def empty_dead_subroutines(body: Body) -> None:
    """Their registers would still count. Each keeps one instruction, for its symbol to name."""
    called = [body.entries[0]]
    for entry in called:
        calls = [op for op in Structure(entry).ops if op.callee]
        if any(op.instruction.form.flow == "pointer_call" for op in calls):
            return
        called += {target for op in calls for target in op.targets}.difference(called)
    live = {block for entry in called for block in Structure(entry).order}
    for entry in (entry for entry in body.entries if entry not in called):
        dead = Structure(entry).order
        if live.isdisjoint(dead) and not any(op.is_pinned for b in dead for op in b.ops):
            for block in dead:
                connect(body, block, ())
                for node in block.nodes:
                    body.delete(node)
            body.insert(entry, [new_op(body.target, "EXIT")])

"""Edits of whole subroutines."""

from sassopt.ir.body import Body
from sassopt.ir.cfg import connect
from sassopt.ir.ssa import new_op
from sassopt.ir.structure import Structure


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

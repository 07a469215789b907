"""Makes a pass of a function that rewrites ops where they stand. Each block is one change."""

from collections.abc import Callable, Iterator, Sequence

from sassopt.ir.body import Body
from sassopt.ir.cost import is_load
from sassopt.ir.ssa import Block, Op
from sassopt.isa.instruction import Instruction
from sassopt.passes.interface import Context, IrPass, Proposal
from sassopt.passes.steps.scope import Scope

Rewrite = Callable[[Body, Scope, Context], None]
MIN_SHARE = 0.005  # of the instructions in the ranges; less is not worth new code, or its proof


def in_place(rewrite: Rewrite) -> IrPass:
    def propose(context: Context) -> Iterator[Proposal[Block]]:
        body = context.lift()
        blocks = {node: block for block in body.blocks for node in block.nodes}
        start, open_ops = body.mark(), [op.instruction for op in body.ops if not op.is_pinned]
        idle = {op.block for op in body.ops if op.index in context.idle}
        rewrite(body, Scope(lambda node: node.block not in idle), context)
        edited = {node: blocks[node] for node in body.edited(start) if node in blocks}
        possible, verb = _affected(body, start)
        if not possible:
            return

        def edit(chosen: Sequence[Block]) -> None:
            allowed = set(chosen)
            rewrite(body, Scope(lambda node: edited.get(node, node.block) in allowed), context)

        changes = list(dict.fromkeys(edited.values()))
        proposal = Proposal(body, [[block] for block in changes], edit, is_local=True)
        proposal.made, proposal.start = changes, start
        if _is_worthwhile(possible, open_ops, context):
            yield proposal
        proposal.make(proposal.kept)
        small = f"that is under {MIN_SHARE:.1%} of the code, with no load or loop"
        done = _affected(body, start)[0] if proposal.kept else []
        _report(context, verb, possible, done, next(iter(proposal.refused.values()), small))

    return propose


def _affected(body: Body, start: int) -> tuple[list[Instruction], str]:
    """The old instructions that are gone; or if none is, those that have changed."""
    edited = (node for node in body.edited(start) if isinstance(node, Op))
    ops = dict(sorted((op.index, op) for op in edited if op.index is not None))
    if gone := [body.code[index] for index, op in ops.items() if not op.block or op.is_copy]:
        return gone, "removed"
    return [body.code[i] for i, op in ops.items() if op.instruction != body.code[i]], "changed"


def _is_worthwhile(
    affected: Sequence[Instruction], open_ops: Sequence[Instruction], context: Context
) -> bool:
    """A count of instructions understates a load, and a loop whose trips are a guess."""
    runs = context.statistics.frequencies
    saved = [runs[op.origin or 0] for op in affected]
    return (
        len(affected) >= MIN_SHARE * len(open_ops)
        or sum(saved) > MIN_SHARE * sum(runs[op.origin or 0] for op in open_ops)
        or max(saved) > runs[0]
        or any(map(is_load, affected))
    )


def _report(
    context: Context, verb: str, possible: list[Instruction], done: list[Instruction], reason: str
) -> None:
    def count(ops: Sequence[Instruction]) -> str:
        return f"{len(ops)} instruction{'s' * (len(ops) > 1)}"

    if done:
        context.remark(done[0].origin, True, f"{count(done)} {verb}")
    gone = set(map(id, done))
    if left := [op for op in possible if id(op) not in gone]:
        fate = "go" if verb == "removed" else "change"
        context.remark(left[0].origin, False, f"{count(left)} could {fate}, but {reason}")

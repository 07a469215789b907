"""Unrolls a loop whole. Each copy keeps its way out, for constant propagation to settle."""

from collections.abc import Sequence
from dataclasses import replace

from sassopt.ir.body import Body
from sassopt.ir.cfg import arrange, connect, funnel, retarget
from sassopt.ir.ssa import Block, Phi, Value, new_op
from sassopt.ir.structure import Loop
from sassopt.passes.steps.clone import clone_blocks
from sassopt.passes.steps.control_flow import is_plain_branch, settle_branch


def join_latch(body: Body, loop: Loop) -> Loop:
    """Makes one branch back of a branch out over a jump back, as sm_8x has them in long loops."""
    jump, header = loop.latches[0], loop.header
    (block, *others), after = jump.predecessors, jump.following
    leave = block.branch
    is_pair = len(jump.ops) == 1 and jump.successors == (header,) and block.following is jump
    if loop.latches[1:] or others or not (is_pair and after and leave and is_plain_branch(leave)):
        return loop
    if leave.targets != (after,) or leave.inputs.keys() != {"guard"} or after is header:
        return loop
    text = f"@{'!' * (not leave.instruction.register('guard').negate)}P0 BRA 0"
    back = new_op(body.target, text, leave.instruction.origin, guard=leave.uses[0])
    body.update(leave, instruction=back.instruction, targets=(header,), index=None)
    body.delete(*jump.ops)
    for to, old, new in ((header, jump, block), (after, block, jump)):
        for phi in to.phis:
            body.update(phi, inputs={**phi.inputs, new: phi.inputs[old]})
    connect(body, block, [jump, header])
    connect(body, jump, [after])
    return Loop(header, [block], loop.blocks - {jump})


def stretch_of(loop: Loop) -> list[Block]:
    """Its blocks in the layout, if it can be unrolled.

    They must end in its one branch back, which has one condition, and be left only for the next.
    """
    latch, branch = loop.latches[0], loop.latches[0].branch
    if loop.latches[1:] or not (branch and is_plain_branch(branch) and len(branch.uses) == 1):
        return []
    blocks = list(loop.header.through(latch))
    inside = set(blocks)
    is_closed = all(inside.issuperset(block.predecessors) for block in blocks[1:]) and all(
        later in inside or later is latch.following
        for block in blocks
        for later in block.successors
    )
    is_jump = branch.instruction.form.flow == "jump" and branch.targets == (loop.header,)
    return blocks if is_closed and is_jump and inside >= loop.blocks else []


def unroll(body: Body, blocks: Sequence[Block], trips: int) -> None:
    """The caller knows that no lane makes more trips."""
    header, latch, inside = blocks[0], blocks[-1], set(blocks)
    after, back = latch.following, latch.branch
    assert after and back
    before = funnel(body, header, [block for block in header.predecessors if block not in inside])
    retarget(body, (op for op in body.ops if op.block not in inside), {header: before})
    join = funnel(body, after, [block for block in after.predecessors if block in inside])
    retarget(body, (op for block in blocks for op in block.ops), {after: join})
    _close(body, blocks, join)
    for _ in range(trips - 1):
        before = _peel(body, before, blocks, join)
    settle_branch(body, back, is_taken=False)


def _close(body: Body, blocks: Sequence[Block], join: Block) -> None:
    """Leads each value that is read after the loop through a phi, as in loop-closed SSA."""
    inside, phis = {*blocks, join}, list[Phi]()
    for value in [value for block in blocks for node in block.nodes for value in node.results]:
        if outside := [user for user in value.users if user.block not in inside]:
            phis.append(Phi(Value(value.home), dict.fromkeys(join.predecessors, value)))
            body.rename(outside, {value: phis[-1].result})
    body.place(join, [*join.nodes, *phis])


def _peel(body: Body, before: Block, blocks: Sequence[Block], join: Block) -> Block:
    """Puts a copy of one trip in front of the loop. Returns the block that now leads into it."""
    header, latch, onward = blocks[0], blocks[-1], before.like()
    copies, values, _ = clone_blocks(body, blocks)
    for phi in header.phis:
        again = phi.inputs[latch]
        body.update(phi, inputs={**phi.inputs, onward: values.get(again, again)})
    for phi in join.phis:
        more = {copies[b]: values.get(v, v) for b, v in phi.inputs.items() if b in copies}
        body.update(phi, inputs={**phi.inputs, **more})
    for block in (block for block in blocks[:-1] if join in block.successors):
        connect(body, copies[block], [*copies[block].successors, join])
    leave = copies[latch].branch
    assert leave
    name = str(*leave.inputs)
    condition = leave.instruction.register(name)
    opposite = leave.instruction.with_operands(
        **{name: replace(condition, negate=not condition.negate)}
    )
    body.update(leave, instruction=opposite, targets=(join,), index=None)
    connect(body, copies[latch], [join, onward])
    connect(body, onward, [header])
    connect(body, before, [copies[header]])
    arrange(body, [before, *copies.values(), onward, header])
    return onward

"""Removes branches that decide nothing, with their blocks and convergence barriers."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from sassopt.ir.body import Body
from sassopt.ir.cfg import arrange, connect
from sassopt.ir.flow import is_conditional
from sassopt.ir.ssa import Block, Op, block_of, new_op
from sassopt.passes.steps.scope import Scope


def is_plain_branch(op: Op) -> bool:
    """A jump or an exit that only its predicates decide."""
    modifiers = set(op.instruction.modifiers.values()) - {"", "U", "NOINC"}
    return op.is_branch and op.instruction.form.flow in ("jump", "exit", "call") and not modifiers


def settle_branch(body: Body, branch: Op, is_taken: bool) -> list[Block]:
    """Makes it always or never taken. Returns the reachable blocks that have lost an edge."""
    block, old = block_of(branch), block_of(branch).successors
    if is_taken:
        jump = new_op(body.target, "BRA 0" if branch.targets else "EXIT", branch.instruction.origin)
        body.update(branch, instruction=jump.instruction, inputs={}, index=None)
    else:
        body.delete(branch)
    connect(body, block, branch.targets if is_taken else filter(None, [block.following]))
    work, lost = [other for other in old if other not in block.successors], []
    while work:
        dead = _unreachable(body, later := work.pop(), block)
        lost += [] if dead else [later]
        for gone in dead:
            work += (other for other in gone.successors if other not in dead)
            connect(body, gone, ())
        for node in (node for gone in dead for node in gone.nodes):
            body.delete(node)
    return lost


def _unreachable(body: Body, block: Block, reachable: Block) -> dict[Block, None]:
    """It and all that lead to it, unless control can get there."""
    seen, work = {block: None}, [block]
    while work:
        if (current := work.pop()) is reachable or current in body.entries:
            return {}
        work += (new := [source for source in current.predecessors if source not in seen])
        seen.update(dict.fromkeys(new))
    return seen


def simplify_control_flow(body: Body, blocks: Iterable[Block], scope: Scope) -> None:
    """Looks around these blocks for branches whose two ways meet with nothing done on either."""
    work = [near for block in blocks for near in (block, *block.predecessors)]
    seen = set[Block]()
    while work:
        if (block := work.pop()) in seen:
            continue
        seen.add(block)
        if _is_empty(block, scope):
            work += block.predecessors
        elif (branch := block.branch) and _decides_nothing(branch, scope):
            settle_branch(body, branch, is_taken=False)
            remove_idle_barriers(body, block, scope)


def _is_empty(block: Block, scope: Scope) -> bool:
    op = next((op for op in block.op_slots if op.block is block), None)
    is_jump = op and op.is_branch and not is_conditional(op.instruction) and scope.may_delete(op)
    return len(block.successors) == 1 and not block.phis and (not op or bool(is_jump))


def _decides_nothing(branch: Op, scope: Scope) -> bool:
    block = block_of(branch)
    if not (is_plain_branch(branch) and branch.targets and scope.may_delete(branch)):
        return False
    if not (is_conditional(branch.instruction) and block.following):
        return False
    (one, join), (other, same) = (
        _landing(block, way, scope) for way in (branch.targets[0], block.following)
    )
    return join is same and all(phi.inputs[one] is phi.inputs[other] for phi in join.phis)


def _landing(source: Block, block: Block, scope: Scope) -> tuple[Block, Block]:
    """The edge on which a way first comes to something."""
    seen = set()
    while block not in seen and _is_empty(block, scope):
        seen.add(block)
        source, (block,) = block, block.successors
    return source, block


def remove_idle_barriers(body: Body, block: Block, scope: Scope) -> None:
    """Drops each BSSY and BSYNC around the end of a block that no lanes can part between."""
    earlier = list(takewhile(_stays_converged, _straight_ops(block, forwards=False)))
    for op in takewhile(_stays_converged, _straight_ops(block, forwards=True)):
        is_plain = op.instruction.form.mnemonic == "BSYNC" and op.instruction.only_steers
        if is_plain and scope.may_delete(op):
            barrier = op.instruction.operands["barrier"]
            own = [old for old in earlier if old.instruction.operands.get("barrier") == barrier]
            setters = list(
                takewhile(lambda old: old.instruction.has("sets_convergence_barrier"), own)
            )
            if any(old.targets for old in setters) and all(map(scope.may_delete, setters)):
                for idle in (op, *setters):
                    body.delete(idle)


def _stays_converged(op: Op) -> bool:
    is_split = op.is_branch and is_conditional(op.instruction)
    return not (is_split or op.callee or op.instruction.form.mnemonic == "BREAK")


def _straight_ops(block: Block, forwards: bool) -> Iterator[Op]:
    """From its end, as far as no other edge joins or leaves."""
    first = block
    yield from () if forwards else reversed(block.ops)
    while len(onward := block.successors if forwards else block.predecessors) == 1:
        (block,) = onward
        if block is first or len(block.predecessors if forwards else block.successors) > 1:
            return
        yield from block.ops if forwards else reversed(block.ops)


def merge_blocks(body: Body, blocks: Sequence[Block]) -> None:
    """Joins each of these with the next in the layout, where no other edge joins or leaves."""
    jumps = {block.branch for block in blocks if _leads_on(block, set())}
    named = {target for op in body.ops if op not in jumps for target in op.targets}
    for block in blocks:
        nodes = block.nodes
        while later := _leads_on(block, named):
            if jump := block.branch:
                body.delete(jump)
            nodes, successors = (
                [node for node in nodes if node.block] + later.nodes,
                later.successors,
            )
            for phi in (phi for successor in successors for phi in successor.phis):
                body.update(
                    phi, inputs={block if b is later else b: v for b, v in phi.inputs.items()}
                )
            body.place(block, nodes)
            connect(body, block, successors)
            connect(body, later, ())
            arrange(body, [block, later.following])


def _leads_on(block: Block, named: set[Block]) -> Block | None:
    """Its one successor, if only dead blocks lie between them and nothing else leads there."""
    branch = block.branch
    if len(block.successors) != 1 or (
        branch and (is_conditional(branch.instruction) or not is_plain_branch(branch))
    ):
        return None
    (later,), between = block.successors, block.following
    while (
        between
        and between is not later
        and not (between.predecessors or between.ops or between in named)
    ):
        between = between.following
    is_alone = later.predecessors == (block,) and not later.phis and later not in named
    return later if between is later and is_alone else None

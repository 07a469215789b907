"""Carries out a plan. The chain becomes

for each check (shared units, vote, branch; slow version; fast version); shared units
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from sassopt.ir.body import Body
from sassopt.ir.cfg import arrange, connect, funnel, split, split_after, split_before
from sassopt.ir.regions import Region
from sassopt.ir.ssa import Block, Node, Op, Value, new_op
from sassopt.ir.structure import Structure
from sassopt.isa.operands import NULL_INDEX, Location
from sassopt.isa.targets import Target
from sassopt.passes.azp.candidates import Candidate
from sassopt.passes.azp.chains import Chain, members
from sassopt.passes.azp.checks import Check
from sassopt.passes.azp.cuts import make_cuts
from sassopt.passes.azp.order import by_latency
from sassopt.passes.azp.plans import Plan
from sassopt.passes.azp.zeros import propagate_zeros
from sassopt.passes.expressions.patterns import ONES
from sassopt.passes.steps.clone import clone_under
from sassopt.passes.steps.scope import Scope
from sassopt.passes.tolerance import FloatModes

_PREDICATES = [Location("P", number) for number in range(NULL_INDEX["P"])]
_Stretch = tuple[Block, Block]  # the first and the last


def version(plan: Plan, modes: FloatModes) -> None:
    body = plan.chain.body
    head, tail = _detach(body, plan.chain)
    stretches, pending, early = [(head, head)], [], list[Op]()
    for check, shared in zip(plan.checks, plan.stages, strict=False):
        is_early = check.cuts.skips.needs_early_vote
        test = list(_test(check.candidate, body.target, _free_predicate(body, is_early)))
        stretches += _placed(plan, shared, head, () if is_early else test)
        early += test * is_early
        voting = stretches[-1][1]
        stretches += _placed(plan, check.versioned, head)
        pending.append((check, test[-1].results[0], voting, stretches[-1][1]))
    stretches += *_placed(plan, plan.stages[-1], head), (tail, tail)
    for (_, last), (first, _) in pairwise(stretches):
        connect(body, last, [first])
        arrange(body, [last, first])
    for block in list(head.through(tail))[1:-1]:
        body.update(block, zone=plan)
    for check, vote, voting, last in pending:
        originals = list(voting.through(last))[1:]
        clones = clone_under(body, vote, voting, last)
        copies = voting.successors[-1].through(None)
        _add_fast_path(body, check, clones, dict(zip(originals, copies, strict=False)), modes)
    if early:
        _vote_in_front(body, head, early)


def _free_predicate(body: Body, is_early: bool) -> Location:
    """A vote in front of a loop lies in no zone, so it had best keep its home."""
    used = {value.home for op in body.ops for value in op.results} if is_early else ()
    return next((place for place in _PREDICATES if place not in used), _PREDICATES[0])


def _vote_in_front(body: Body, block: Block, test: Sequence[Op]) -> None:
    """Of the outermost loop around a block."""
    loop = next(loop for loop in reversed(Structure(body.entries[0]).loops) if block in loop.blocks)
    entries = [other for other in loop.header.predecessors if other not in loop.blocks]
    body.insert(funnel(body, loop.header, entries), test)


def _detach(body: Body, chain: Chain) -> _Stretch:
    """Cuts the edges that lead from unit to unit. Returns the blocks before and behind them all."""
    first, last = chain.units[0], chain.units[-1]
    head = (first.first if isinstance(first, Region) else split_before(body, first)).preceding
    tail = split(body, last.last, []) if isinstance(last, Region) else split_after(body, last)
    for block in (tail, *(unit.first for unit in chain.units if isinstance(unit, Region))):
        connect(body, block.predecessors[0], ())
    assert head
    return head, tail


def _placed(plan: Plan, units: int, like: Block, closing: Sequence[Op] = ()) -> Iterator[_Stretch]:
    """Puts these units into blocks, in their new order."""
    chain, run = plan.chain, list[Op]()

    def block_with(ops: Sequence[Op]) -> _Stretch:
        chain.body.place(block := like.like(), ops)
        return block, block

    for position in by_latency(chain, units, plan.reach) if plan.reach else members(units):
        if isinstance(unit := chain.units[position], Region):
            yield from (block_with([*run, *unit.header]), (unit.first, unit.last))
            run = []
        else:
            stays = plan.is_in_place and any(units == check.versioned for check in plan.checks)
            if not stays and unit.instruction.form.name != "NOP":  # which is only its stall
                chain.body.update(unit, index=None)
            run.append(unit)
    yield block_with([*run, *closing])


def _test(candidate: Candidate, target: Target, home: Location) -> Iterator[Op]:
    """Tests bits, not floats, since a float compare would also pass flushed denormals."""
    values, signs = candidate.values, candidate.possible_bits
    tested, sign = Value(home), "!"
    if values[0].home.file == "P":
        tested, sign = values[0], "" if candidate.bits else "!"
    elif len(values) == 1 and not signs:
        yield new_op(target, "ISETP.EQ.U32.AND P0, PT, R0, RZ, PT", pd=tested, a=values[0])
        sign = ""
    else:
        earlier: dict[str, Value] = {}
        for sources, words in _unions(values, signs):
            text = f"LOP3.LUT P0, RZ, {sources}, {'P0' if earlier else '!PT'}"
            yield new_op(target, text, None, pd=(tested := Value(home)), **words, **earlier)
            earlier = {"p": tested}
    yield new_op(target, f"VOTE.ALL P0, {sign}P0", pd=Value(home), p=tested)


def _unions(
    values: Sequence[Value], signs: Mapping[Value, int]
) -> Iterator[tuple[str, dict[str, Value]]]:
    """The sources and tables of LOP3s that take the union of three words, or two under a mask."""
    for bits in dict.fromkeys(signs.get(value, 0) for value in values):
        words, names = (
            [value for value in values if signs.get(value, 0) == bits],
            "ac" if bits else "abc",
        )
        for start in range(0, len(words), len(names)):
            given = dict(zip(names, words[start:], strict=False))
            a, b, c = ("R0" if name in given else "RZ" for name in "abc")
            yield f"{a}, {ONES ^ bits:#x}, {c}, 0xc8" if bits else f"{a}, {b}, {c}, 0xfe", given


def _leave(body: Body, last: Block, guard: Value) -> None:
    """Exits before the paths join, since the proof cannot tell the lanes behind a shared exit."""
    split(body, last, [last.branch] if last.branch else [])
    body.insert(last, [new_op(body.target, "@P0 EXIT", guard=guard)])


def _add_fast_path(
    body: Body,
    check: Check,
    clones: Mapping[Node, Node],
    blocks: Mapping[Block, Block],
    modes: FloatModes,
) -> None:
    """Does to the clone what the check's trial did to the original."""
    originals = {clone: node for node, clone in clones.items()}
    scope = Scope(originals.__contains__, lambda clone: check.scope.keeps(originals[clone]))
    mark, candidate = body.mark(), check.candidate
    zeros = propagate_zeros(body, candidate.facts, candidate.possible_bits, scope, modes)
    make_cuts(check.cuts, zeros, mark, clones, blocks)
    if zeros.leaves_on:
        _leave(body, list(blocks.values())[-1], zeros.leaves_on)
    positions = check.chain.position_of
    changed = {positions.get(originals[node]) for node in body.edited(mark) if node in originals}
    for clone, node in originals.items():  # The old words of a region fit only all of it.
        if isinstance(clone, Op) and clone.instruction.form.name != "NOP":
            is_alone = node in positions and check.chain.units[positions[node]] is node
            is_changed = positions.get(node) in changed and not clone.instruction.has_side_effects
            if is_alone or is_changed:
                body.update(clone, index=None)

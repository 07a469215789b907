"""Runs a whole function: each block once, or once for each trip of a loop that is unrolled.

Paths merge where they meet.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

from sassopt.checks.equivalence import calls
from sassopt.checks.equivalence.agreement import Prover
from sassopt.checks.equivalence.arithmetic.launch import LaunchTerms
from sassopt.checks.equivalence.effects import Side
from sassopt.checks.equivalence.graph import Block, InlinedGraph
from sassopt.checks.equivalence.integers import is_number
from sassopt.checks.equivalence.launch_machine import LaunchMachine
from sassopt.checks.equivalence.loops import Loop
from sassopt.checks.equivalence.machine import Machine
from sassopt.checks.equivalence.state import (
    ACTIVE_MASK,
    BARRIER_REACHES,
    HISTORY,
    LAST_EFFECT,
    REGISTERS,
    State,
)
from sassopt.checks.equivalence.steps import UNIFORM_BRANCHES
from sassopt.checks.equivalence.terms import FALSE, TRUE, Term, is_positive
from sassopt.errors import Unsupported
from sassopt.isa.instruction import WORD_BYTES

Enter = Callable[[Loop, State], None]  # gives a loop's slots their variables
Skip = Callable[[Term], Term]  # see `Loops.skip`
# For the condition where two paths meet. One that takes more is doubling with each branch.
_MEETING_STEPS = 50_000


@dataclass
class Unrolling:
    """Which loops are run trip by trip. One that does not end in time is `kept` from then on."""

    trips: int = 0  # which also limits the meetings of paths in all but the last
    exits: int = 0  # the most trips, before the last, in which some lanes may leave
    kept: set[Block] = field(default_factory=set)


class Walk:
    def __init__(
        self,
        graph: InlinedGraph,
        prover: Prover,
        first: "Walk | None",
        enter: Enter,
        unrolling: Unrolling,
        skip: Skip = lambda _: TRUE,
    ) -> None:
        self.prover, self.t, self._graph, self._skip = prover, prover.t, graph, skip
        self._enter, self._unrolling, self._is_first = enter, unrolling, first is None
        kind = LaunchMachine if isinstance(self.t, LaunchTerms) else Machine
        self.machine: Machine = kind(self.t, first.machine if first else None, graph.program)
        self.record = self.machine.record
        self.end: State | None = None
        self._loop_votes: dict[Block, int] = {}
        self._loops: dict[Block, Loop] = {}  # the latest run of each that is not unrolled
        self._trips: tuple[int, ...] = ()  # of the unrolled loops that the walk is in
        self._meetings = 0
        self._waiting: dict[Block, list[State]] = defaultdict(list)
        start = State(TRUE, {slot: self.t.make("start", slot) for slot in HISTORY})
        start.slots |= calls.callers_slots(self.t, graph.flow)
        self._waiting[graph.blocks[0]].append(start)
        self._visit(graph.blocks)
        for head in self._waiting:
            raise Unsupported(f"the loop at {head.address:#06x} has more than one entry")

    def _visit(self, blocks: Iterable[Block]) -> None:
        entered = []
        for block in blocks:
            if not (states := self._waiting.pop(block, None)):
                continue
            state = self._merged(states, block)
            if block is self._graph.end:
                self.end = state
            elif block.body and self._unrolling.trips and block not in self._unrolling.kept:
                self._unroll(block, state)
            else:
                if block.body:
                    depth = sum(head in self._loops for head in block.loops[:-1])
                    entered.append(loop := Loop(block, self._simplest(state), self._trips, depth))
                    state.slots = dict(loop.entry.slots)
                    self._enter(loop, state)
                    self._loops[block] = loop
                self._run(block, state)
        for loop in entered:  # What still waits has come round it.
            if states := self._waiting.pop(loop.head, None):
                loop.again = self._simplest(self._merged(states, loop.head))

    def _unroll(self, head: Block, state: State) -> None:
        """The run is of no use if this adds to the loops that are kept."""
        outer, policy, reaches = self._trips, self._unrolling, {state.reach}
        body = sorted(head.body - {head}, key=lambda block: block.rank)
        meetings = self._meetings + policy.trips
        for trip in range(policy.trips):
            self._trips = *outer, trip
            self._run(head, state)
            self._visit(body)
            self._trips = outer
            for block in (block for block in body if block in self._waiting):
                raise Unsupported(f"the loop at {block.address:#06x} has more than one entry")
            if not (states := self._waiting.pop(head, None)):
                return
            state = self._merged(states, head)
            reaches.add(state.reach)
            if len(reaches) > policy.exits + 1 or self._meetings > meetings:
                break
        policy.kept.add(head)

    def _simplest(self, state: State) -> State:
        where = self.t.both(state.reach, state.known)
        slots = {
            slot: self.t.simplest(term, where) if slot in REGISTERS else term
            for slot, term in state.slots.items()
        }
        return replace(state, slots=slots)

    def _run(self, block: Block, state: State) -> None:
        if block.refusal:
            raise Unsupported(block.refusal)
        machine, taken = self.machine, None
        loops = [self._loops[head] for head in block.loops if head in self._loops]
        self.t.budget.spend(len(block.steps))
        machine.loops = tuple([loop.variables[ACTIVE_MASK] for loop in loops])
        machine.stale_votes = 0
        won = self.prover.true_votes(state.reach) if state.reach.atoms & machine.new_votes else ()
        machine.votes_won = reduce(self.t.both, map(self.t.atom, won), TRUE)
        for head, votes in self._loop_votes.items():
            machine.stale_votes |= 0 if block in head.body else votes
        before = machine.new_votes
        for position, step in enumerate(block.steps):
            taken = machine.run(step, block.address + position * WORD_BYTES, state)
        self.prover.votes |= self.record.votes
        if loops and (votes := machine.new_votes & ~before):
            self._loop_votes[loops[-1].head] = self._loop_votes.get(loops[-1].head, 0) | votes
        edges = list(self._edges(block, state, taken or TRUE))
        for way, (successor, condition) in enumerate(edges):
            if condition is TRUE:
                self._waiting[successor].append(state)
            elif (reach := self.t.both(state.reach, condition)) is not FALSE:
                slots, known = dict(state.slots), state.known
                if not condition.atoms & ~machine.new_votes:  # see `Loop.unvoted`
                    slots |= {
                        s: self.t.chosen(slots[s], condition) for s in slots if s in REGISTERS
                    }
                slots[ACTIVE_MASK] = self._active_mask(block, way, condition, slots[ACTIVE_MASK])
                for loop in (loop for loop in loops[::-1] if successor not in loop.head.body):
                    loop.exits.append(slots[ACTIVE_MASK])
                    if loop.is_quiet:
                        # It is taken to end, as CUDA C++ requires.
                        known, reach = self._knowing(known, reach), loop.entry.reach
                turns = *state.turns, (block.rank, way)
                self._waiting[successor].append(State(reach, slots, turns, state.stores, known))

    def _knowing(self, known: Term, more: Term) -> Term:
        return self.t.both(known, more) if isinstance(self.t, LaunchTerms) else known

    def _active_mask(self, block: Block, way: int, condition: Term, active: Term) -> Term:
        """The lanes that take one way out of a block."""
        op = block.steps[-1].op
        is_uniform = op.form.name in UNIFORM_BRANCHES and block.steps[-1].kind == "branch"
        if is_uniform or self.t.is_uniform(condition) or self._is_unanimous(condition, active):
            return active
        if op.form.flow == "switch":
            return self.t.split(active, condition, Side(way, others_exit=False))
        others_exit = any(successor.only_exits for successor in block.successors)
        return self.t.split(active, condition, Side(is_positive(condition), others_exit))

    def _edges(self, block: Block, state: State, taken: Term) -> Iterator[tuple[Block, Term]]:
        t, last = self.t, block.steps[-1]
        if (
            last.kind != "leave"
            and last.op.form.flow in ("return", "switch")
            and taken is not FALSE
        ):
            yield from self._computed_edges(block, state, taken)
        elif block.taken:
            yield block.taken[0], taken
        if block.onward:
            yield block.onward, t.negation(taken) if block.taken else TRUE

    def _computed_edges(
        self, block: Block, state: State, taken: Term
    ) -> Iterator[tuple[Block, Term]]:
        """A return must be shown to go back to its call. A switch has just its listed targets."""
        t, last = self.t, block.steps[-1]
        where = t.both(state.reach, state.known)
        low, high = (t.simplest(read(t, state.slots), where) for read in last.readers[-2:])
        if low.kind == "slot" and last.op.form.flow == "switch":
            yield from self._table_edges(block, state, low, high)
            return
        addresses = tuple(target.address for target in block.taken)
        hits = [t.both(t.equals(low, t.number(at)), t.equals(high, t.zero)) for at in addresses]
        if last.op.form.flow == "switch" and TRUE not in hits:
            state.slots[LAST_EFFECT] = t.make(
                "switch", addresses, (state.slots[LAST_EFFECT], low, high)
            )
        elif last.op.form.flow == "return" and not self.prover.follows(
            hits[0], t.both(state.reach, taken)
        ):
            raise Unsupported(f"the RET at {block.last_address:#06x} may miss its call")
        elif last.op.form.flow == "return" and not block.onward:
            ret, to = block.last_address // WORD_BYTES, addresses[0] // WORD_BYTES
            calls.forget_return_address(t, state.slots, self._graph.flow, ret, to)
        for target, hit in zip(block.taken[:-1], hits, strict=False):
            yield target, t.both(taken, hit)
            taken = t.both(taken, t.negation(hit))
        yield block.taken[-1], taken

    def _table_edges(
        self, block: Block, state: State, low: Term, high: Term
    ) -> Iterator[tuple[Block, Term]]:
        """Targets are told apart by their slots, so that they may have moved."""
        t, (index,), left = self.t, low.args, TRUE
        targets = {target.address: target for target in block.taken}
        if set(low.data) != targets.keys() or not (high is t.zero or _is_sign(high, low)):
            raise Unsupported(f"the switch at {block.last_address:#06x} may miss its targets")
        state.slots[LAST_EFFECT] = t.make(
            "switch", len(low.data), (state.slots[LAST_EFFECT], index)
        )
        hits = dict.fromkeys(low.data, FALSE)
        for slot, address in enumerate(low.data):
            hit = TRUE if slot == len(low.data) - 1 else t.equals(index, t.number(4 * slot))
            hits[address], left = (
                t.either(hits[address], t.both(left, hit)),
                t.both(left, t.negation(hit)),
            )
        yield from ((targets[address], hit) for address, hit in hits.items())

    def _is_unanimous(self, condition: Term, active: Term) -> bool:
        """Whether it rests on votes alone, in which all these lanes took part."""
        if condition.atoms & ~self.record.votes:
            return False
        voters = {vote.args[0] for vote in self.t.atoms_in(condition.atoms)} - {active}
        voters = {lanes for lanes in voters if not self.prover.warps.is_whole(lanes)}
        while voters and active.kind == "split":
            active = active.args[0]
            voters.discard(active)
        return not voters

    def _merged(self, states: list[State], block: Block) -> State:
        """Paths that parted last merge first, whatever the layout."""
        stack: list[State] = []
        for state in sorted(states, key=lambda state: state.turns):
            while len(stack) > 1 and _shared(*stack[-2:]) >= _shared(stack[-1], state):
                stack[-2:] = [self._merged_pair(stack[-2], stack[-1], block)]
            stack.append(state)
        while len(stack) > 1:
            stack[-2:] = [self._merged_pair(stack[-2], stack[-1], block)]
        return stack[0]

    def _parting_vote(self, one: State, other: State) -> Term | None:
        t = self.t
        for vote in t.atoms_in(one.reach.atoms & other.reach.atoms & self.record.votes):
            for side in (t.atom(vote), t.negation(t.atom(vote))):
                if t.implies(one.reach, side) and t.both(other.reach, side) is FALSE:
                    return side
        return None

    def _merged_pair(self, one: State, other: State, block: Block) -> State:
        t, self._meetings = self.t, self._meetings + 1
        reach = t.budget.within(_MEETING_STEPS, lambda: t.either(one.reach, other.reach))
        condition = self._parting_vote(one, other) or t.given(one.reach, reach)
        voted = bool(condition.atoms) and not condition.atoms & ~self.record.votes
        if voted and condition.args[1] is FALSE:
            one, other, condition = other, one, t.negation(condition)
        ended = self._skip(one.reach) if voted else TRUE
        if voted and reach.atoms & condition.atoms:  # as after two copies of a loop
            simpler = t.given(other.reach, t.negation(condition))
            reach = simpler if self.prover.equal(simpler, reach, ended) else reach
        slots, sides = {}, [t.both(side.reach, side.known) for side in (one, other)]
        is_fast = not self._is_first and bool(self.prover.true_votes(reach))
        t.budget.spend(len(one.slots) // 16)
        for slot in one.slots.keys() | other.slots.keys():
            if not block.live >> slot & 1:
                continue
            yes, no = one.slots.get(slot), other.slots.get(slot)
            if yes is None or no is None:
                is_reach = slot in BARRIER_REACHES
                unwritten = FALSE if is_reach else self.machine.unwritten(slot, yes or no)
                yes, no = yes or unwritten, no or unwritten
            if yes is not no and slot in REGISTERS:
                yes, no = t.simplest(yes, sides[0]), t.simplest(no, sides[1])
            # A fast path leaves no trace where the slow one would have given the same.
            if yes is no or (voted and self.prover.readily_equal(no, yes, one.reach)):
                slots[slot] = no
            elif slot == ACTIVE_MASK:
                slots[slot] = t.met(condition, yes, no)
            else:
                choice = t.choice(condition, t.chosen(yes, one.reach), t.chosen(no, other.reach))
                slots[slot] = t.merged(choice, self._is_first)
                if is_fast and choice.serial >= t.first_new:
                    t.fast_choices.add(choice)
        turns, known = one.turns[: _shared(one, other)], t.either(one.known, other.known)
        # A side effect that only the slow path has may have ended the run of stores.
        is_slow = (
            voted and one.slots[LAST_EFFECT] is not slots[LAST_EFFECT] is other.slots[LAST_EFFECT]
        )
        return State(reach, slots, turns, other.stores | one.stores * (not is_slow), known)


def _is_sign(high: Term, low: Term) -> bool:
    if high.kind != "result" or (operator := high.data[0]).name != "SHF":
        return False
    is_arithmetic = [operator.modifiers[key] for key in ("direction", "type", "high")] == [
        "R",
        "S32",
        "HI",
    ]
    return (
        is_arithmetic
        and high.args[2] is low
        and is_number(high.args[1])
        and high.args[1].data == 31
    )


def _shared(one: State, other: State) -> int:
    """How many turns the two took alike."""
    count = min(len(one.turns), len(other.turns))
    while one.turns[:count] != other.turns[:count]:
        count -= 1
    return count

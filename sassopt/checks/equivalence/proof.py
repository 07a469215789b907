"""The whole proof for one function."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import product

from sassopt.binary.model import Function
from sassopt.checks.equivalence.accesses import check_loads, check_products, check_uniform
from sassopt.checks.equivalence.agreement import Prover
from sassopt.checks.equivalence.arithmetic.launch import LaunchTerms
from sassopt.checks.equivalence.asynchronous import check_asynchronous
from sassopt.checks.equivalence.banks import check_constants
from sassopt.checks.equivalence.effects import Effects
from sassopt.checks.equivalence.exactness import exactness_of
from sassopt.checks.equivalence.graph import InlinedGraph
from sassopt.checks.equivalence.guards import Case, Facts, cases_of
from sassopt.checks.equivalence.invariants import Invariants
from sassopt.checks.equivalence.lanes import stays_in_quad
from sassopt.checks.equivalence.loops import Labels, Loop, Loops
from sassopt.checks.equivalence.mismatch import explain
from sassopt.checks.equivalence.relocation import moved_back
from sassopt.checks.equivalence.reordering import Code, is_reordering, read_code
from sassopt.checks.equivalence.state import ACTIVE_MASK, HISTORY, State
from sassopt.checks.equivalence.terms import FALSE, Budget, Term
from sassopt.checks.equivalence.verdict import EQUAL, NOT_PROVEN, Verdict
from sassopt.checks.equivalence.waits import check_waits
from sassopt.checks.equivalence.walk import Unrolling, Walk
from sassopt.errors import Unsupported
from sassopt.ir.flow import Flow
from sassopt.ir.relocated import calls_out
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.machine import SPARE_REGISTERS
from sassopt.isa.usage import registers_used

_BASE_STEPS, _STEPS_PER_INSTRUCTION = 200_000, 200
_LAUNCH_STEPS, _LAUNCH_STEPS_PER_INSTRUCTION = 450_000, 20  # for all attempts under some facts
_FIRST_SHARE = 0.7  # of those, for the first attempt
_FIRST_STEPS, _GROWTH = 20_000, 4  # of each other, from round to round
# The most trips of a loop that is unrolled, and the most in which lanes leave, as tried in turn.
_UNROLLINGS = ((16, 0), (32, 32), (0, 0), (64, 0), (1024, 0))
_DECLARED = (
    "target",
    "parameters",
    "variables",
    "shared_bytes",
    "stack_bytes",
    "attributes",
)


def prove(
    first: tuple[Function, Flow],
    second: tuple[Function, Flow],
    float_mode: FloatMode,
    facts: Facts | None = None,
) -> Verdict:
    """Whether the second computes what the first does, provided that it has no hazard.

    With `facts`, the claim is only for launches that have those words in constant bank 0.
    """
    try:
        codes = read_code(*first), read_code(*second)
        _check_declarations(*codes)
        check_constants(first, second)
        check_asynchronous(*codes)
        in_place = codes[0].words == codes[1].words
        if is_reordering(*codes):
            check_waits(first[1], second[1], in_place)
            return Verdict(EQUAL)
        verdict = _Proof(codes, float_mode, facts).verdict()
        if verdict.answer == EQUAL:
            check_waits(first[1], second[1], in_place)
        return verdict
    except Unsupported as reason:
        return Verdict(NOT_PROVEN, str(reason))


class _Proof:
    def __init__(
        self, codes: tuple[Code, Code], float_mode: FloatMode, facts: Facts | None
    ) -> None:
        self.codes, self.float_mode, self.facts = codes, float_mode, facts
        self.steps = _BASE_STEPS + _STEPS_PER_INSTRUCTION * sum(len(code.words) for code in codes)
        self.launch_steps = _LAUNCH_STEPS + _LAUNCH_STEPS_PER_INSTRUCTION * len(codes[1].words)

    def verdict(self) -> Verdict:
        own, case = (cases_of(code.flow, code.words, self.facts or {}) for code in self.codes)
        is_new = [part.facts for part in case.parts] != [part.facts for part in own.parts]
        is_kernel = self.codes[0].function.is_kernel  # or else a guard could spoil an argument
        with _deep_stack(self.steps):
            return self._of_case(case if is_new and is_kernel else case._replace(parts=()))

    def _of_case(self, case: Case) -> Verdict:
        """A test that looks like a guard may be the first function's own, so it need not split."""
        if case.ways and self._is_original(case.start):
            return Verdict(EQUAL)
        failures = (v for v in map(self._of_case, case.parts) if v.answer != EQUAL)
        if case.parts and not (failure := next(failures, None)):
            return Verdict(EQUAL)
        ways = (
            [self._plain, self._under_facts]
            if case.facts or self.facts is not None or self._has_lost_divisions()
            else [self._plain]
        )
        if case.matched or not case.ways:
            ways.reverse()
        verdict = _first_proof(partial(way, case) for way in ways)
        return failure if case.parts and failure and verdict.answer != EQUAL else verdict

    def _has_lost_divisions(self) -> bool:
        old, new = (sum(op.operation == "FCHK" for op in code.flow.code) for code in self.codes)
        return FloatMode.REASSOCIATE in self.float_mode and new < old

    def _is_original(self, start: int) -> bool:
        try:
            moved = moved_back(*self.codes, start)
            return bool(moved and is_reordering(self.codes[0], moved))
        except Unsupported:
            return False

    @cached_property
    def _first_graph(self) -> InlinedGraph:
        return self._graph(self.codes[0], ())

    def _graph(self, code: Code, ways: Sequence[bool]) -> InlinedGraph:
        graph = InlinedGraph(code, Budget(self.steps), ways)
        if FloatMode.FAST_MATH in self.float_mode:
            exactness = exactness_of(graph, is_first=code is self.codes[0])
            graph.program = graph.program._replace(exactness=exactness)
        return graph

    def _plain(self, case: Case) -> Verdict:
        graphs = self._first_graph, self._graph(self.codes[1], case.ways)
        return self._either_way(
            graphs, partial(Effects, Budget(self.steps), self.float_mode), Unrolling()
        )

    def _under_facts(self, case: Case) -> Verdict:
        """Unrolls the loops of both alike, whichever of them the second has unrolled."""
        graphs = self._first_graph, self._graph(self.codes[1], case.ways)
        blocks = graphs[1].blocks
        is_straight = not any(block.body for block in blocks)
        policies = [(_UNROLLINGS[-1][0], len(blocks))] if is_straight else _UNROLLINGS
        target = self.codes[0].function.target

        def attempt(divides: bool, policy: Unrolling, budget: Budget) -> Verdict:
            terms = partial(LaunchTerms, budget, self.float_mode)
            known = partial(terms, target=target, facts=case.facts, divides=divides)
            return self._either_way(graphs, known, policy)

        # A division that counts as a product no longer folds as A's own code does, so try both.
        old, new = (
            sum(s.op.operation == "FCHK" for b in g.blocks for s in b.steps) for g in graphs
        )
        may_round = FloatMode.REASSOCIATE in self.float_mode and new < old
        ways = product((True, False) if may_round else (new < old,), policies)
        # Each keeps what it has learnt of the loops, for its next allowance.
        attempts = [partial(attempt, divides, Unrolling(*policy)) for divides, policy in ways]
        return _deepening(attempts, self.launch_steps)

    def _either_way(
        self,
        graphs: tuple[InlinedGraph, InlinedGraph],
        terms: Callable[[bool], Effects],
        unrolling: Unrolling,
    ) -> Verdict:
        """Following shuffles within quads like values may help, and may hinder."""
        verdict = _settled(graphs, partial(terms, False), unrolling)
        if verdict.answer != EQUAL and any(map(stays_in_quad, graphs[0].flow.code)):
            again = _settled(graphs, partial(terms, True), unrolling)
            return again if again.answer == EQUAL else verdict
        return verdict


def _first_proof(attempts: Iterable[Callable[[], Verdict]]) -> Verdict:
    """Or else the reason why the first attempt failed."""
    failures = []
    for attempt in attempts:
        try:
            if (verdict := attempt()).answer == EQUAL:
                return verdict
            failures.append(verdict)
        except Unsupported as reason:
            failures.append(Verdict(NOT_PROVEN, str(reason)))
    return failures[0]


def _deepening(ways: Iterable[Callable[[Budget], Verdict]], steps: int) -> Verdict:
    """The first attempt is the likeliest by far, and has a large share of the work to itself.

    The others get more from round to round, since the wrong unrolling of a nest takes it all.
    """
    likeliest, *attempts = ways
    share = int(_FIRST_SHARE * steps) if attempts else steps
    if (first := _first_proof([partial(likeliest, Budget(share))])).answer == EQUAL:
        return first
    steps, allowance = steps - share, _FIRST_STEPS
    while attempts and steps > 0:
        for attempt in list(attempts):
            budget = Budget(given := min(allowance, steps) if attempts[1:] else steps)
            if (verdict := _first_proof([partial(attempt, budget)])).answer == EQUAL:
                return verdict
            steps -= given - budget.left
            if budget.left >= 0:
                attempts.remove(attempt)
        allowance *= _GROWTH
    return first


def _settled(
    graphs: tuple[InlinedGraph, InlinedGraph],
    new_terms: Callable[[], Effects],
    unrolling: Unrolling,
) -> Verdict:
    labels: Labels = {}
    invariants, terms = Invariants(), new_terms()
    while not (attempt := _Attempt(terms, labels, invariants)).stands(graphs, unrolling):
        # Terms under facts are costly to make again. Others start afresh once the second has run.
        terms = new_terms() if terms.first_new and not isinstance(terms, LaunchTerms) else terms
    return attempt.verdict()


def _check_declarations(first: Code, second: Code) -> None:
    old, new = first.function, second.function
    for name in _DECLARED:
        if getattr(old, name) != getattr(new, name):
            raise Unsupported(f"they differ in their {name.replace('_', ' ')}")
    if _spare_registers(second) < min(SPARE_REGISTERS, _spare_registers(first)):
        raise Unsupported("the second uses more registers than it declares")
    if new.registers < old.registers and calls_out(second.flow):
        raise Unsupported("the second may declare fewer registers than its callees use")
    if new.registers > max(old.registers, old.register_limit):
        raise Unsupported("the second declares more registers than a launch may have")
    if reason := old.register_obstacle(new.registers):
        raise Unsupported(f"in the second, {reason}")


def _spare_registers(code: Code) -> int:
    return code.function.registers - registers_used(code.usages)


@contextmanager
def _deep_stack(steps: int) -> Iterator[None]:
    """Python keeps its own frames on the heap, so only the budget need limit their number."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 8 * steps)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


class _Attempt:
    """A run of both functions, on one guess at what their loops keep equal."""

    def __init__(self, terms: Effects, labels: Labels, invariants: Invariants) -> None:
        self.t, self.prover = terms, Prover(terms)
        self.loops = Loops(self.prover, labels, invariants)

    def stands(self, graphs: tuple[InlinedGraph, InlinedGraph], unrolling: Unrolling) -> bool:
        """Runs them. If a guess was wrong, it has been changed for the next attempt."""
        kept, loops = len(unrolling.kept), self.loops
        self.first = Walk(graphs[0], self.prover, None, loops.enter_first, unrolling)
        if len(unrolling.kept) > kept or loops.revise(loops.first):
            return False
        self.t.first_new = self.t.first_new or len(self.t)
        try:
            self.second = Walk(
                graphs[1], self.prover, self.first, loops.enter_second, unrolling, loops.skip
            )
        except Unsupported:
            if len(unrolling.kept) == kept:
                raise
        return len(unrolling.kept) == kept and not loops.refine()

    def verdict(self) -> Verdict:
        records = self.first.record, self.second.record
        for a, b, where in self._equalities():
            if not self.prover.equal(a, b, where):
                return explain(self.prover, records, (a, b), where)
        check_loads(self.prover, *records)
        check_uniform(self.prover, *records)
        if FloatMode.FAST_MATH in self.t.floats.mode:
            check_products(self.prover, *records)
        return Verdict(EQUAL)

    def _equalities(self) -> Iterator[tuple[Term, Term, Term]]:
        for loop in self.loops.first:
            entered = loop.skipped
            for copy in loop.copies:
                entered = self.t.either(entered, copy.entry.reach)
                yield from self._histories(loop.entry, copy.entry)
                yield from self._round(loop, copy)
            if not self.prover.follows(entered, loop.entry.reach):
                raise Unsupported(f"the second may skip the loop at {loop.head.address:#06x}")
        if self.first.end and self.second.end:
            ends = (
                replace(s, slots=s.slots | {ACTIVE_MASK: FALSE})
                for s in (self.first.end, self.second.end)
            )
            yield from self._histories(*ends)

    def _round(self, loop: Loop, copy: Loop) -> Iterator[tuple[Term, Term, Term]]:
        a, b = loop.again, copy.again
        if not self.prover.equal(
            a.reach if a else FALSE, b.reach if b else FALSE, copy.entry.reach
        ):
            places = f"{loop.head.address:#06x} and {copy.head.address:#06x}"
            raise Unsupported(f"the loops at {places} are not shown to repeat alike")
        if a and b:
            yield from self._histories(a, b)

    def _histories(self, a: State, b: State) -> Iterator[tuple[Term, Term, Term]]:
        where = self.t.both(a.reach, b.reach)
        return ((a.slots[slot], b.slots[slot], where) for slot in HISTORY)

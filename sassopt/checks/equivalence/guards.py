"""Finds the tests of a launch's values with which a function begins, and the cases that they make.

Such a test reads constant banks alone, so all lanes of a launch take the same way through it. A
proof of each way, under the facts that it implies, is then a proof for every launch.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sassopt.binary.conditions import BYTE_KEYS, BYTE_MASK
from sassopt.checks.equivalence.effects import Effects
from sassopt.checks.equivalence.integers import ONES, is_number
from sassopt.checks.equivalence.machine import Machine
from sassopt.checks.equivalence.state import HISTORY, Program, State
from sassopt.checks.equivalence.steps import step_of
from sassopt.checks.equivalence.terms import FALSE, TRUE, Budget, Term
from sassopt.ir.flow import Flow
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.instruction import WORD_BYTES
from sassopt.semantics.evaluate import EXACT

Facts = Mapping[int, int]  # words and bytes of constant bank 0; see `BYTE_KEYS`
_FUNCTIONS = ("number", "constant", "truth", "test", "choice", "add", "multiply", "mask", "logic")
_MAX_BRANCHES, _MAX_STEPS = 64, 200_000


class Case(NamedTuple):
    """The launches that take the same ways through a function's first branches."""

    facts: Facts
    ways: tuple[bool, ...] = ()  # whether each of those is taken
    start: int = 0  # the index of the instruction that they lead to
    matched: bool = False  # whether the last of them gave a fact
    parts: Sequence["Case"] = ()  # if another test follows; none are left out but the impossible


def cases_of(flow: Flow, words: Sequence[int], facts: Facts) -> Case:
    scan = _Scan(flow, words)
    return scan.case(Case(facts), {slot: scan.t.make("start", slot) for slot in HISTORY})


class _Scan:
    def __init__(self, flow: Flow, words: Sequence[int]) -> None:
        self.flow, self.words, self.branches = flow, words, 0
        self.t = Effects(Budget(_MAX_STEPS), FloatMode.EXACT, by_quads=False)
        self.machine = Machine(self.t, None, Program())
        self._fixed: dict[Term, bool] = {}

    def case(self, case: Case, slots: dict[int, Term]) -> Case:
        state, index, ways = State(TRUE, dict(slots)), case.start, case.ways
        while index < len(self.words) and self.branches < _MAX_BRANCHES:
            op = self.flow.code[index]
            step = step_of(op, self.words[index], pinned=False)
            is_branch = step.kind == "branch" and op.form.flow == "jump"
            if not is_branch and step.kind not in ("nothing", "copy", "value", "constant"):
                break
            taken = self.machine.run(step, index * WORD_BYTES, state)
            self.branches += is_branch
            if taken is None:
                index += 1
            elif taken is TRUE:
                index, ways = self.flow.targets[index], (*ways, True)
            else:
                return case._replace(
                    parts=list(self._parts(case._replace(ways=ways), index, taken, state))
                )
        return case

    def _parts(self, case: Case, index: int, taken: Term, state: State) -> Iterator[Case]:
        sides = [dict(self._implied(side)) for side in (taken, self.t.negation(taken))]
        if not (any(sides) and self._is_fixed(taken)):
            return
        for way, start, facts in zip(
            (True, False), (self.flow.targets[index], index + 1), sides, strict=True
        ):
            if all(case.facts.get(offset, word) == word for offset, word in facts.items()):
                part = Case({**case.facts, **facts}, (*case.ways, way), start, bool(facts))
                yield self.case(part, state.slots)

    def _is_fixed(self, term: Term) -> bool:
        """Whether it is the same in all lanes of a launch."""
        if term not in self._fixed:
            is_exact = term.kind == "result" and term.data[0].op.operation in EXACT
            is_function = is_exact or term.kind in (*_FUNCTIONS, "equals", "less")
            self._fixed[term] = is_function and all(map(self._is_fixed, term.args))
        return self._fixed[term]

    def _implied(self, condition: Term) -> Iterator[tuple[int, int]]:
        t = self.t
        for atom in t.atoms_in(condition.atoms if condition is not FALSE else 0):
            is_test = atom.kind == "equals" and is_number(atom.args[1])
            if is_test and t.implies(condition, t.atom(atom)):
                yield from _facts_if(atom.args[0], atom.args[1].data)


def _facts_if(term: Term, value: int) -> Iterator[tuple[int, int]]:
    """What follows if a word has this value."""
    if term.kind == "constant" and term.data[0] == 0 and len(term.data) == 2:
        yield term.data[1], value
    elif term.kind == "constant" and term.data[::2] == (0, "U8") and value <= BYTE_MASK:
        yield BYTE_KEYS + term.data[1], value
    elif term.kind == "mask" and term.data[0] == ONES:
        yield from _facts_if(term.args[0], value ^ term.data[1])
    elif term.kind == "add" and is_number(term.args[1]):
        yield from _facts_if(term.args[0], value - term.args[1].data & ONES)
    elif term.kind == "logic":
        for place, arg in enumerate(reversed(term.args)):
            bits = [{row >> place & 1 for row in _rows(term, value, bit)} for bit in range(32)]
            if all(len(options) == 1 for options in bits):
                yield from _facts_if(arg, sum(min(b) << bit for bit, b in enumerate(bits)))


def _rows(logic: Term, value: int, bit: int) -> Iterator[int]:
    """The rows of a truth table that fit its constant arguments, and give this bit of the value."""
    numbers = {place: arg.data for place, arg in enumerate(reversed(logic.args)) if is_number(arg)}
    for row in range(1 << len(logic.args)):
        fits = all(row >> place & 1 == word >> bit & 1 for place, word in numbers.items())
        if fits and logic.data >> row & 1 == value >> bit & 1:
            yield row

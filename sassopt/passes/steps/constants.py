"""Sparse conditional constant propagation (Wegman and Zadeck), outwards from some known values.

It edits as it goes. A loop's phi is guessed to keep the constant that it enters with; if one trip
breaks a guess, all is undone and done again without it.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from sassopt.ir.body import Body
from sassopt.ir.ssa import Node, Op, Phi, block_of, new_copy
from sassopt.passes.steps.control_flow import is_plain_branch, remove_idle_barriers, settle_branch
from sassopt.passes.steps.folding import Known, fold, known_source
from sassopt.passes.steps.scope import Scope
from sassopt.passes.tolerance import FloatModes

_CONDITIONS = ("guard", "p", "condition")
_Run = TypeVar("_Run", bound="Propagation")


def propagate_constants(
    body: Body, facts: Known, scope: Scope, modes: FloatModes, seeds: Iterable[Node] = ()
) -> Known:
    """Folds the `seeds`, or else the users of the facts, and so on. Returns all that is known."""
    start = list(seeds) or [user for value in facts for user in value.users]
    return settled(lambda: Propagation(body, facts, scope, modes), start).known


def settled(new_run: Callable[[], _Run], start: Sequence[Node]) -> _Run:
    """The first run in which no guess was wrong."""
    refuted = set[Phi]()
    while True:
        run = new_run()
        mark, run.refuted = run.body.mark(), refuted
        run.spread(start)
        if not (wrong := run.wrong_guesses()):
            return run
        run.body.undo(mark)
        refuted.update(wrong)


class Propagation:
    def __init__(self, body: Body, facts: Known, scope: Scope, modes: FloatModes) -> None:
        self.body, self.known, self.scope, self.modes = body, dict(facts), scope, modes
        self.refuted, self.guesses = set[Phi](), list[Phi]()
        self.work: deque[Node] = deque()

    def spread(self, nodes: Iterable[Node]) -> None:
        self.work += nodes
        while self.work:
            if not self.scope.may_change(node := self.work.popleft()):
                continue
            found = self._of_phi(node) if isinstance(node, Phi) else self._of_op(node)
            for value in (value for value in found if value not in self.known):
                self.known[value] = found[value]
                self.work += value.users

    def wrong_guesses(self) -> list[Phi]:
        known, standing = self.known, (phi for phi in self.guesses if phi.block)
        return [p for p in standing if any(known.get(v) != known[p.result] for v in p.uses)]

    def _of_phi(self, phi: Phi) -> Known:
        address, is_guessed = block_of(phi).address, phi not in self.refuted
        inputs = [
            self.known.get(value)
            for source, value in phi.inputs.items()
            if value in self.known
            or not (is_guessed and source.in_loop and source.address >= address)
        ]
        if phi.result in self.known or len(set(inputs)) != 1 or inputs[0] is None:
            return {}
        self.guesses.append(phi)
        return {phi.result: inputs[0]}

    def _of_op(self, op: Op) -> Known:
        if op.is_copy:
            pairs = zip(op.results, op.uses, strict=True)
            return {result: self.known[source] for result, source in pairs if source in self.known}
        if op.is_branch:
            self._settle(op)
        if op.is_branch or op.callee or op.call or op.targets:
            return {}
        folded = fold(op, self._known_at(op), self.body.target, self.modes.at(op.instruction))
        if folded.op and folded.op is not op:
            self.body.rewrite(op, folded.op)
        elif not folded.op and op.previous:  # With none, nothing reads its results.
            copies = dict(zip(op.results, op.previous, strict=True))
            self.body.rewrite(op, new_copy(self.body.target, copies, op.instruction.origin))
        elif not folded.op and not op.results and not self.scope.keeps(op):
            self.body.delete(op)
        return folded.constants

    def _known_at(self, op: Op) -> Known:
        return self.known

    def _settle(self, branch: Op) -> None:
        if not is_plain_branch(branch) or self.scope.keeps(branch) or not branch.uses:
            return
        names = [name for name in _CONDITIONS if name in branch.instruction.operands]
        outcomes = [known_source(branch, name, self.known) for name in names]
        if 0 in outcomes or None not in outcomes:
            self._decide(branch, 0 not in outcomes)

    def _decide(self, branch: Op, is_taken: bool) -> None:
        block = block_of(branch)
        for lost in settle_branch(self.body, branch, is_taken):
            self.work += lost.phis
        remove_idle_barriers(self.body, block, self.scope)

"""Constant propagation, with what only a vote can tell: zeros of any sign, format and width.

Its rules go beyond the shared step's, since translation validation knows them only under a vote.
"""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from sassopt.ir.body import Body
from sassopt.ir.generic_atomics import DONE
from sassopt.ir.ssa import Node, Op, Phi, Value, new_op
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.formulas import (
    ANY_SIGNS,
    BITS,
    HALF_SELECTORS,
    Formula,
    formula_of,
    is_reduction,
    magnitude_bits,
    passes_term,
    sign_bits,
    widened_source,
)
from sassopt.isa.operands import RZ, Register
from sassopt.passes.expressions.meanings import meaning_of, mode_of
from sassopt.passes.expressions.patterns import ONES, SIGN
from sassopt.passes.expressions.rules import simplified
from sassopt.passes.steps.constants import Propagation, settled
from sassopt.passes.steps.folding import Known, evaluated, guarded_like, known_source, without
from sassopt.passes.steps.scope import Scope
from sassopt.passes.tolerance import FloatModes

_MAX_MOVES = 4  # between a candidate and the arithmetic that tells its format


def propagate_zeros(
    body: Body, facts: Known, signs: Mapping[Value, int], scope: Scope, modes: FloatModes
) -> "Zeros":
    """Of the values in `signs`, only those bits may be set."""
    start = [user for value in (*facts, *signs) for user in value.users]
    return settled(lambda: Zeros(body, facts, signs, scope, modes), start)


def signs_of(value: Value, moves: int = _MAX_MOVES) -> int:
    """The sign bits of the format in which it is read. 0 if it is no float."""
    for user in value.users:
        if isinstance(user, Op) and (formula := formula_of(user.instruction)):
            for name in (name for name in formula.operands if value in user.inputs.get(name, ())):
                return sign_bits(formula.format_of(name), user.inputs[name].index(value))
        elif isinstance(user, Op) and widened_source(user.instruction):
            return ANY_SIGNS
        elif isinstance(user, Op) and user.is_copy:
            return signs_of(user.results[user.uses.index(value)], moves)
        elif moves and _moves_bits(user) and (signs := signs_of(user.results[0], moves - 1)):
            return signs
    return 0


def _moves_bits(node: Node) -> bool:
    """Whether each bit of its one result is a bit of a source, or is clear."""
    if isinstance(node, Phi) or len(node.results) != 1:
        return isinstance(node, Phi)
    op = node.instruction
    if any(o.negate or o.absolute for n in "abc" if isinstance(o := op.operands.get(n), Register)):
        return False
    if op.form.name == "PRMT":
        return isinstance(selector := op.operands["b"], int) and not selector & 0x8888
    is_move = op.operation == "MOV" or (op.operation == "IMAD" and op.operands["a"] == RZ)
    return is_move or op.has("selects") or bool(widened_source(op))


def _sets_zero(op: Op) -> bool:
    is_literal = op.instruction.has("sets_constants") and op.inputs.keys() <= {"guard"}
    if not is_literal or op.call or op.targets or any(v.home.file != "R" for v in op.results):
        return False
    return set(evaluated(op, {}).values()) == {0}


class Zeros(Propagation):
    def __init__(
        self, body: Body, facts: Known, signs: Mapping[Value, int], scope: Scope, modes: FloatModes
    ) -> None:
        self.parents: dict[Node, Node] = {}  # of new ops, which are in scope if those are
        own = replace(
            scope,
            contains=lambda node: scope.contains(self.parents.get(node, node)),
            keeps=lambda node: scope.keeps(self.parents.get(node, node)),
        )
        super().__init__(body, facts, own, modes)
        self._possible = dict(signs)
        self.free: dict[Value, int] = {}  # the sign bits that a zero may have lost
        self.leaves_on: Value | None = None  # the guard of an exit that all lanes now take
        self._probes = {at for checks in modes.divisions.values() if checks[1:] for at in checks}

    def possible_bits(self, value: Value) -> int:
        return self.known.get(value, self._possible.get(value, ONES))

    def spread(self, nodes: Iterable[Node]) -> None:
        super().spread(nodes)
        while branch := next(filter(None, map(self._division, self.free)), None):
            self._decide(branch, is_taken=True)
            super().spread(())

    def source(self, value: Value) -> Value | None:
        """What it is a copy of, if anything, as in `x + 0`."""
        op = value.definition
        if not isinstance(op, Op) or op.instruction.is_guarded:
            return None
        if op.is_copy:
            return op.uses[op.results.index(value)]
        formula, known = formula_of(op.instruction), self._known_at(op)
        if formula and (name := self._passed(op, formula, self._left(op, formula))):
            return op.inputs[name][op.results.index(value)]
        meaning = meaning_of(op, lambda source: known.get(source, source))
        if meaning is None or mode_of(op.instruction):
            return None
        same = simplified(meaning, self.modes.at(op.instruction))
        return same if isinstance(same, Value) else None

    def _of_phi(self, phi: Phi) -> Known:
        for block, value in phi.inputs.items():
            branch = block.branch if value.users.keys() == {phi} else None
            is_taken = branch and branch.targets == (phi.block,) != (block.following,)
            self._note_literal(value, branch if is_taken else None)
        self._note_bits(phi.result, phi.uses)
        return super()._of_phi(phi)

    def _of_op(self, op: Op) -> Known:
        instruction = op.instruction
        if instruction.origin in self._probes:
            return {}  # They would send a zero to the division's slow path.
        for value in op.uses:
            self._note_literal(value)
        formula = known_source(op, "guard", self.known) != 0 and formula_of(instruction)
        if formula and (found := self._by_formula(op, formula)) is not None:
            return found
        if self._packs_free_halves(op):
            self.free[op.results[0]] = ANY_SIGNS
        found = super()._of_op(op)
        if op.block and _sets_zero(op) and not op.previous:
            return dict.fromkeys(op.results, 0)
        if op.block and (op.is_copy or not found):
            return {**found, **(self._at_zero(op) or self._of_bits(op))}
        return found

    def _note_literal(self, value: Value, branch: Op | None = None) -> None:
        """A zero that the code itself sets. Its one reader may lie behind a branch."""
        op = value.definition
        if not isinstance(op, Op) or value in self.known:
            return
        if (not op.previous or (branch and branch.guard == op.guard)) and _sets_zero(op):
            self.known[value] = 0

    def _known_at(self, op: Op) -> Known:
        """A compare does not see the sign of a zero, and a sum may lose it."""
        operation, mode = op.instruction.operation, self.modes.at(op.instruction)
        if operation == "FSETP" or (operation in ("FADD", "FFMA") and FloatMode.FAST_MATH in mode):
            zeros = (v for v in op.uses if v not in op.previous and self._possible.get(v) == SIGN)
            return ChainMap(dict.fromkeys(zeros, 0), self.known)
        return self.known

    def _left(self, op: Op, formula: Formula) -> Sequence[str]:
        """The operands that still count."""
        if formula.result != BITS and FloatMode.FAST_MATH not in self.modes.at(op.instruction):
            return formula.operands
        zeros = [name for name in formula.operands if self._is_zero(op, formula, name)]
        factors = () if set(zeros) & set(formula.factors) else formula.factors
        return [*factors, *(name for name in formula.terms if name not in zeros)]

    def _is_zero(self, op: Op, formula: Formula, name: str) -> bool:
        if not (words := op.inputs.get(name)):
            operand = op.instruction.operands.get(name)
            return isinstance(operand, Register) and operand.is_null
        return not any(
            self.possible_bits(value) & magnitude_bits(op.instruction, formula, name, word)
            for word, value in enumerate(words)
        )

    def _passed(self, op: Op, formula: Formula, left: Sequence[str]) -> str | None:
        is_alone = len(left) == 1 < len(formula.operands) and left[0] in op.inputs
        if not (is_alone and op.inputs[left[0]][0].home.file == "R"):
            return None
        return left[0] if passes_term(op.instruction, formula, left[0]) else None

    def _by_formula(self, op: Op, formula: Formula) -> Known | None:
        """None if the op stays. A sum with one zero does, as it is not worth a second version."""
        left = self._left(op, formula)
        if op.instruction.stores:
            is_idle = not left and is_reduction(op.instruction) and not self.scope.keeps(op)
            return self._drop_atomic(op) if is_idle else None
        if not left:
            self.free |= {v: sign_bits(formula.result, n) for n, v in enumerate(op.results)}
            return self._moved(op, [None] * len(op.results))
        if not formula.factors or formula.factors[0] in left:
            return None
        if name := self._passed(op, formula, left):
            return self._moved(op, op.inputs[name])
        if (bare := without(op, formula.factors)) is not op:
            self.body.rewrite(op, bare)
        return None

    def _drop_atomic(self, op: Op) -> Known | None:
        """None if its predicate does more than keep lanes from ptxas's fallback."""
        branches = [user for value in op.results for user in value.users]
        if op.instruction.origin in self.modes.final_atomics:
            self.body.rewrite(op, new_op(self.body.target, DONE, pd=op.results[0]))
            self.leaves_on = op.results[0]
        elif all(map(self._steps_over_fallback, branches)):
            for branch in (user for user in branches if isinstance(user, Op)):
                self._decide(branch, is_taken=True)
            self.body.delete(op)
        else:
            return None
        return {}

    def _steps_over_fallback(self, node: Node) -> bool:
        is_branch = isinstance(node, Op) and node.instruction.origin in self.modes.fallbacks
        return is_branch and self.scope.may_change(node)

    def _moved(self, op: Op, sources: Sequence[Value | None]) -> Known:
        """Puts a move in its place for each word. A source of None is zero."""
        moves = [
            replace(
                guarded_like(op, move(self.body, result, source)), previous=op.previous[n : n + 1]
            )
            for n, (result, source) in enumerate(zip(op.results, sources, strict=True))
        ]
        self.body.rewrite(op, moves[0])
        if moves[1:]:
            self.parents |= dict.fromkeys(moves[1:], self.parents.get(op, op))
            self.body.insert_before(op, *moves[1:])
        self.work += (op, *moves[1:])
        return {}

    def _at_zero(self, op: Op) -> Known:
        """Some arithmetic that is never folded otherwise is exact at +0."""
        words = [value for value in op.uses if value.home.file in ("R", "UR")]
        if op.instruction.is_guarded:
            return {}
        if not op.instruction.has("exact_at_zero") or any(map(self.possible_bits, words)):
            return {}
        found = evaluated(op, self.known)
        if all(value.home.file == "P" for value in found):
            return found
        return {} if any(found.values()) else self._moved(op, [None] * len(found))

    def _of_bits(self, op: Op) -> Known:
        for result, source in zip(op.results, op.uses, strict=True) if op.is_copy else ():
            self._note_bits(result, [source])
        if op.is_copy or not _moves_bits(op):
            return {}
        (result,), words = op.results, [v for v in op.uses if v.home.file in ("R", "UR")]
        if op.instruction.has("selects"):
            if all(isinstance(op.instruction.operands[name], Register) for name in "ab"):
                self._note_bits(result, words)
        elif found := evaluated(op, {value: self.possible_bits(value) for value in words}):
            self._note_bits(result, op.previous, found[result])
        if self._possible.get(result) != 0:
            return {}
        if op.instruction.operation != "MOV":
            self.body.rewrite(op, guarded_like(op, move(self.body, result, None)))
        return {result: 0}

    def _note_bits(self, result: Value, sources: Iterable[Value], bits: int = 0) -> None:
        for source in sources:
            bits |= self.possible_bits(source)
        if bits != self.possible_bits(result) and result not in self.known:
            self._possible[result] = bits
            self.work += result.users

    def _packs_free_halves(self, op: Op) -> bool:
        selector = op.instruction.form.name == "PRMT" and op.instruction.operands["b"]
        halves = divmod(selector, 256) if isinstance(selector, int) else [0]
        return all(half in HALF_SELECTORS for half in halves) and all(
            self.free.get(value) == ANY_SIGNS for value in op.uses
        )

    def _division(self, quotient: Value) -> Op | None:
        """The branch to the slow path of a division, if this zero is its quotient."""
        phis = (user for user in quotient.users if isinstance(user, Phi))
        for block in (b for phi in phis for b, value in phi.inputs.items() if value is quotient):
            branch = block.branch
            if not (branch and branch.uses and self.scope.may_delete(branch)):
                continue
            check = (branch.inputs.get("p") or branch.uses)[0].definition
            if branch.instruction.origin in self.modes.divisions and isinstance(check, Op):
                numerator = check.inputs.get("a")
                if numerator and not self.possible_bits(numerator[0]) & ~SIGN:
                    return branch
        return None


def move(body: Body, result: Value, source: Value | None) -> Op:
    if source:
        return new_op(body.target, "MOV R0, R0", d=result, b=source)
    return new_op(body.target, "MOV R0, RZ", d=result)

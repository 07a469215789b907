"""Simplifies a whole kernel, given some words of constant bank 0."""

from collections.abc import Mapping
from typing import NamedTuple

from sassopt.ir.body import Body
from sassopt.ir.ssa import Block, Op, Value, new_op
from sassopt.ir.structure import Loop, Structure
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.operands import Constant
from sassopt.passes.sources import source_of, with_sources
from sassopt.passes.specialize.addresses import simplify_addresses
from sassopt.passes.specialize.bank import BankLoads
from sassopt.passes.specialize.compares import forward_predicates, narrow_compares
from sassopt.passes.specialize.datapath import drop_unread_estimates, leave_uniform_datapath
from sassopt.passes.specialize.long_division import divide_inline
from sassopt.passes.specialize.ranges import Ranges, Words
from sassopt.passes.specialize.recipes import Recipe, dividing
from sassopt.passes.specialize.reciprocals import multiply_by_reciprocal
from sassopt.passes.specialize.selection import Selector
from sassopt.passes.specialize.trips import MOST_TRIPS, most_trips
from sassopt.passes.steps.cleanup import clean_up
from sassopt.passes.steps.constants import propagate_constants
from sassopt.passes.steps.control_flow import merge_blocks, remove_idle_barriers
from sassopt.passes.steps.dead_code import remove_dead_code
from sassopt.passes.steps.immediates import inline_constants, with_immediate
from sassopt.passes.steps.redundancy import hoist_invariants, merge_subexpressions, propagate_copies
from sassopt.passes.steps.scope import Scope
from sassopt.passes.steps.speculation import drop_idle_guards
from sassopt.passes.steps.unroll import join_latch, stretch_of, unroll
from sassopt.passes.tolerance import FloatModes

_ROUNDS = 12  # of folding; each unrolled loop takes one or two
_MOST_UNROLLED = 1200  # instructions, for all loops together
_RARE = 1e-3  # the frequency of a block that no launch ran


class Effort(NamedTuple):
    unrolls: bool = True
    is_local: bool = False  # it keeps no more values from block to block, to save registers
    prefetches: bool = False
    follows_branches: bool = True  # to narrow the ranges behind each compare
    regroups: bool = True  # or else it only folds and divides, which is the easiest to prove


class Simplifier:
    """Works on the blocks that an entry reaches. `runs` is by the addresses of blocks."""

    def __init__(
        self, body: Body, entry: Block, words: Words, runs: Mapping[int, float], modes: FloatModes
    ) -> None:
        self.body, self.entry, self.words, self.runs = body, entry, words, dict(runs)
        self.exact = FloatModes(modes.flow, FloatMode.EXACT)
        self.reassociates = FloatMode.REASSOCIATE in modes.mode
        self.scope = Scope(has_uniform_writes=True)
        self.read_words: set[int] = set()
        self._divided: dict[Value, tuple[Value, int]] = {}
        self.work = 0  # see `Estimate`
        self._follows_branches = True
        self._room = _MOST_UNROLLED

    def frequency(self, block: Block) -> float:
        return max(self.runs.get(block.address, 0), _RARE)

    def executed(self) -> float:
        """An estimate of the instructions that all warps run."""
        ops = ((block, op) for block in Structure(self.entry).order for op in block.ops)
        return sum(self.frequency(block) * _length(op) for block, op in ops)

    def run(self, effort: Effort) -> None:
        self._follows_branches = effort.follows_branches
        # Divisions come late, since unrolling may narrow a dividend, and so shorten its product.
        for divides in (False, True):
            if divides and effort.unrolls:
                leave_uniform_datapath(self.body, *self._analysis(), self.scope)
            for _ in range(_ROUNDS):
                structure, ranges = self._analysis(divides)
                if not (divides or effort.unrolls) or not (
                    self._fold(structure, ranges)
                    or (divides and self._divide_long(structure, ranges))
                    or (effort.unrolls and self._unroll(structure, ranges))
                ):
                    break
        merge_blocks(self.body, Structure(self.entry).order)
        if effort.regroups:
            self._regroup(effort)

    def _regroup(self, effort: Effort) -> None:
        drop_idle_guards(self.body, Structure(self.entry), self.scope)
        for is_last in (False, True):
            structure, ranges = self._analysis()
            mark, choice = self.body.mark(), (self.scope, self.frequency, effort.is_local)
            drop_unread_estimates(self.body, structure, ranges, self.scope)
            if is_last:
                simplify_addresses(Selector(self.body, structure, ranges, *choice))
            clean_up(self.body, mark, self.scope)
            Selector(self.body, structure, ranges, *choice).select()
            if is_last:
                BankLoads(self.body, self.entry).hoist(
                    structure, ranges, self.scope, self.frequency
                )
            clean_up(self.body, mark, self.scope)
            self._remove_redundancy(Structure(self.entry), effort)

    def _analysis(self, divides: bool = False) -> tuple[Structure, Ranges]:
        structure = Structure(self.entry)
        ranges = Ranges(
            self.body.target, self.words, self._divided, divides, self._follows_branches
        )
        ranges.visit(structure.order)
        self.read_words |= ranges.read_words
        self.work += len(ranges.values)
        return structure, ranges

    def _fold(self, structure: Structure, ranges: Ranges) -> bool:
        """Returns whether the control flow or a division has changed, which may show more."""
        body, scope, mark = self.body, self.scope, self.body.mark()
        branches = [op for op in structure.ops if op.is_branch and op.uses]
        narrow_compares(body, structure.ops, ranges, scope)
        for quotient, (name, most, divisor) in ranges.quotients.items():
            self._divide(quotient, name, most, divisor)
        for op in structure.ops:
            if op.block in ranges.reached and op.instruction.operation == "FCHK":
                multiply_by_reciprocal(body, op, structure, ranges, self.reassociates)
        self.read_words |= ranges.read_words
        known = propagate_constants(body, ranges.constants(), scope, self.exact)
        ops = structure.ops
        inline_constants(body, known, scope)
        for op in (op for op in ops if scope.may_change(op)):
            self._inline_bank_words(op)
        forward_predicates(body, ops, ranges, scope)
        propagate_copies(body, structure, scope)
        remove_dead_code(body, known, scope)
        clean_up(body, mark, scope)
        for block in [op.block for op in ops if op.block and op.instruction.form.name == "BSSY"]:
            remove_idle_barriers(body, block, scope)
        has_settled = any(not (branch.block and branch.uses) for branch in branches)
        return has_settled or bool(ranges.quotients)

    def _divide(self, quotient: Value, name: str, most: int, divisor: int) -> None:
        op, target = quotient.definition, self.body.target
        assert isinstance(op, Op)
        move = new_op(target, "MOV R0, RZ", op.instruction.origin, d=Value(quotient.home))
        dividend = with_sources(move, {"b": source_of(op, name)}, target)
        assert dividend
        recipe = dividing(Recipe([], dividend.results), divisor, most)
        *ops, last = dividend, *recipe.ops(target, op.instruction.origin, quotient.home)
        self.body.insert_before(op, *ops)
        self.body.rewrite(op, last.renamed({last.results[0]: quotient}))
        self._divided[quotient] = dividend.results[0], divisor

    def _divide_long(self, structure: Structure, ranges: Ranges) -> bool:
        """The calls that are left, now that the ranges have ruled out what they can."""
        mark = self.body.mark()
        for op in (op for op in structure.ops if op.callee and self.scope.may_delete(op)):
            divide_inline(self.body, op, ranges, self.scope)
        self.read_words |= ranges.read_words
        clean_up(self.body, mark, self.scope)
        return self.body.mark() > mark

    def _inline_bank_words(self, op: Op) -> None:
        for name, operand in list(op.instruction.operands.items()):
            if (
                isinstance(operand, Constant)
                and not operand.bank
                and operand.offset in self.read_words
            ):
                is_word = op.instruction.width(name) == 1 and op.is_lane_local
                if new := is_word and with_immediate(
                    op, name, self.words[operand.offset], self.body.target
                ):
                    self.body.rewrite(op, new)

    def _unroll(self, structure: Structure, ranges: Ranges) -> bool:
        """The innermost loop whose trips are known and few."""
        for loop in structure.loops:
            mark = self.body.mark()
            if self._unroll_loop(join_latch(self.body, loop), structure, ranges):
                return True
            self.body.undo(mark)
        return False

    def _unroll_loop(self, loop: Loop, structure: Structure, ranges: Ranges) -> bool:
        blocks = stretch_of(loop)
        ops = [op for block in blocks for op in block.ops]
        limit = min(MOST_TRIPS, 1 + self._room // max(1, len(ops)))
        if not ops or any(op.is_pinned or op.instruction.form.flow == "switch" for op in ops):
            return False
        if trips := most_trips(loop, structure, ranges, limit):
            unroll(self.body, blocks, trips)
            self._room -= (trips - 1) * len(ops)
            for address in {block.address for block in blocks} & self.runs.keys():
                self.runs[address] /= trips
        return bool(trips)

    def _remove_redundancy(self, structure: Structure, effort: Effort) -> None:
        mark = self.body.mark()
        propagate_copies(self.body, structure, self.scope)
        if not effort.is_local:
            hoist_invariants(self.body, structure, self.scope, self.frequency)
        merge_subexpressions(self.body, structure, self.scope, effort.is_local)
        arithmetic = (value for op in structure.ops if op.is_lane_local for value in op.results)
        remove_dead_code(self.body, arithmetic, self.scope)
        clean_up(self.body, mark, self.scope)


def _length(op: Op) -> int:
    """A copy as a rule needs no code, nor does a jump that has lost its condition."""
    is_free = op.is_copy or (op.is_branch and op.targets and not op.uses)
    return 0 if is_free else 1 + len(op.callee.code if op.callee else ())

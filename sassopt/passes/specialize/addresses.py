"""Makes each global address from an earlier one and an offset, or else by one wide product."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from sassopt.ir.ssa import Op, Value, block_of, new_op
from sassopt.isa.operands import Constant, Location
from sassopt.passes.specialize.recipes import Recipe
from sassopt.passes.specialize.selection import Selector
from sassopt.passes.specialize.sums import WORD, Sum, Terms, centred, number
from sassopt.passes.steps.dead_code import remove_dead_code
from sassopt.passes.steps.immediates import constant_move

_Pair = tuple[Value, ...]
_OFFSETS = range(-(1 << 22), 1 << 22)  # half of the field, which leaves room for the old offset
_MOST_STEPS = 2  # for an index that no register holds


def simplify_addresses(selector: Selector) -> None:
    rewriter = _Rewriter(selector)
    for node in selector.nodes():
        if isinstance(node, Op) and _is_access(node) and selector.scope.may_change(node):
            rewriter.visit(node)


def _is_access(op: object) -> bool:
    if not isinstance(op, Op) or op.instruction.form.space != "global":
        return False
    names = op.instruction.operands
    is_pair = len(op.inputs.get("base", ())) == 2 and "uniform" not in names
    return is_pair and "offset" in names and op.instruction.immediate("offset") in _OFFSETS


class _Rewriter:
    def __init__(self, selector: Selector) -> None:
        self.selector, self.body = selector, selector.body
        self.ranges, self.sums = selector.ranges, selector.ranges.sums
        self.bases: dict[Terms, list[tuple[_Pair, int]]] = defaultdict(list)
        self.done: set[_Pair] = set()

    def visit(self, op: Op) -> None:
        if (pair := op.inputs["base"]) in self.done:
            return
        low, high = map(self.ranges.of, pair)
        address = self.sums.wrapped(self.sums.add(self.sums.read(low), (WORD, high)), WORD * WORD)
        accesses = [
            u
            for u in pair[0].users
            if isinstance(u, Op) and _is_access(u) and u.inputs["base"] == pair
        ]
        accesses = [
            u
            for u in accesses
            if self.selector.structure.reaches(op, block_of(u))
            and self.selector.scope.may_change(u)
        ]
        for base, constant in self.bases[address.terms]:
            if address.constant - constant in _OFFSETS and all(
                map(partial(self.selector.is_at_hand, op), base)
            ):
                self._rebase(accesses, base, address.constant - constant)
                return
        base, offset = self._by_product(op, accesses, address) or (pair, 0)
        self.done.add(base)
        if not any(value.is_partial for value in base):
            self.bases[address.terms].append((base, address.constant - offset))

    def _rebase(self, accesses: list[Op], base: _Pair, shift: int) -> None:
        for access in accesses:
            field, total = (
                access.instruction.form.fields["offset"],
                access.instruction.immediate("offset") + shift,
            )
            instruction = access.instruction.with_operands(offset=total & field.bits.full)
            self.body.update(
                access, instruction=instruction, inputs={**access.inputs, "base": base}
            )

    def _by_product(self, op: Op, accesses: list[Op], address: Sum) -> tuple[_Pair, int] | None:
        """As pointer + index * stride + offset, if as many instructions then go as come."""
        if not (found := self._pointer_of(address)):
            return None
        pointer, rest = found
        for recipe, stride, is_signed, offset in self._indices(op, rest):
            mark = self.body.mark()
            base = self._product(op, pointer, recipe, stride, is_signed)
            self._rebase(accesses, base, offset)
            remove_dead_code(self.body, self.body.released(mark), self.selector.scope)
            gone = [
                node
                for node in self.body.edited(mark)
                if isinstance(node, Op) and not node.block and node.uses
            ]
            if len(gone) > len(recipe.steps):
                self.ranges.values.update(zip(base, self._words(address, offset), strict=True))
                return base, offset
            self.body.undo(mark)
        return None

    def _words(self, address: Sum, offset: int) -> list[Sum]:
        base = self.sums.add(address, number(-offset))
        return [self.sums.wrapped(word) for word in (base, self.sums.floor(base, WORD))]

    def _pointer_of(self, address: Sum) -> tuple[Constant, Sum] | None:
        """A pointer among the parameters, and what the address adds to it."""
        for atom, factor in address.terms:
            if (
                factor == 1
                and isinstance(word := self.sums.keys[atom], Constant)
                and not word.offset % 8
            ):
                low, high = (self.sums.atom(replace(word, offset=word.offset + n)) for n in (0, 4))
                rest = self.sums.add(address, (-1, low), (-WORD, high))
                if rest.terms and high.terms[0][0] not in dict(rest.terms):
                    return word, rest
        return None

    def _indices(self, op: Op, rest: Sum) -> Iterator[tuple[Recipe, int, bool, int]]:
        """Each way to an index, with its stride, whether it is signed, and the offset."""
        sums, at_hand = self.sums, partial(self.selector.is_at_hand, op)
        holders = self.selector.holders.matching(rest, at_hand)
        for stride, value, held in sorted(holders, key=lambda found: -abs(found[0])):
            for is_signed in (False, True):
                left = sums.add(rest, (-stride, sums.read(held, is_signed)))
                fits = centred(stride) == stride and (is_signed or stride > 0)
                if left.is_constant and left.constant in _OFFSETS and fits:
                    yield Recipe([], [value]), stride, is_signed, left.constant
        stride = math.gcd(*(factor for _, factor in rest.terms))
        for offset in dict.fromkeys((rest.constant, rest.constant % stride)):
            index = sums.floor(sums.add(rest, number(-offset)), stride)
            is_word = index.is_within(0, WORD) or index.is_within(-WORD // 2, WORD // 2)
            recipes = (
                self.selector.recipes(op, sums.wrapped(index))
                if is_word and offset in _OFFSETS
                else ()
            )
            best = min(recipes, key=lambda recipe: len(recipe.steps), default=None)
            if best and len(best.steps) <= _MOST_STEPS and stride < WORD // 2:
                yield best, stride, index.low < 0, offset

    def _product(
        self, op: Op, pointer: Constant, recipe: Recipe, stride: int, is_signed: bool
    ) -> _Pair:
        target, old = self.body.target, op.inputs["base"]
        origin = (
            like.instruction.origin
            if isinstance(like := old[0].definition, Op) and like.is_lane_local
            else None
        )
        ops = recipe.ops(target, origin, old[0].home)
        index = ops[-1].results[0] if ops else recipe.sources[0]
        text = f"IMAD.WIDE{'.U32' * (not is_signed)} R0, R0"
        place = f"c[{pointer.bank:#x}][{pointer.offset:#x}]"
        # The product has room for one constant, so the pointer or the stride takes a register.
        if target.reads_banks_by_loads:
            load = replace(new_op(target, f"LDC.64 R0, {place}", origin), outputs={"d": _pair(old)})
            wide = new_op(target, f"{text}, {stride:#x}, R0", origin, a=index)
            wide = replace(wide, inputs={**wide.inputs, "c": load.results})
        else:
            load = constant_move(target, Value(old[1].home), stride % WORD, origin)
            wide = new_op(target, f"{text}, R0, {place}", origin, a=index, b=load.results[0])
        self.body.insert_before(op, *ops, load, replace(wide, outputs={"d": (base := _pair(old))}))
        return base


def _pair(like: _Pair) -> _Pair:
    return tuple(Value(Location("R", max(like[0].home.number // 2, 1) * 2 + n)) for n in (0, 1))

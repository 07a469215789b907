"""Chooses anew how each integer is computed, now that its sum is known.

This is covering by area flow, as in logic synthesis. A forward sweep finds each value's recipes and
its share of their cost. A backward sweep gives each value that is still read the recipe that adds
least to what is needed anyway.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from sassopt.errors import EncodingError
from sassopt.ir.body import Body
from sassopt.ir.ssa import Block, Node, Op, Value, block_of
from sassopt.ir.structure import Structure
from sassopt.passes.specialize.arithmetic import ARITHMETIC
from sassopt.passes.specialize.ranges import Ranges
from sassopt.passes.specialize.recipes import Holders, Recipe, Step, dividing, masking, shifting
from sassopt.passes.specialize.sums import WORD, Sum
from sassopt.passes.steps.scope import Scope

_SIGN = WORD // 2
_PER_SOURCE = 0.01  # to break ties
_SLOW = 0.5  # what a wide product costs beyond another instruction


class Selector:
    def __init__(
        self,
        body: Body,
        structure: Structure,
        ranges: Ranges,
        scope: Scope,
        frequency: Callable[[Block], float],
        is_local: bool,
    ) -> None:
        """With `is_local`, no value is kept for another block than those that read it now."""
        self.body, self.structure, self.ranges, self.scope = body, structure, ranges, scope
        self.frequency, self.is_local = frequency, is_local
        self.holders = Holders(ranges.sums)
        self._recipes: dict[Value, list[Recipe]] = {}
        self._flow: dict[Value, float] = {}

    def nodes(self) -> Iterator[Node]:
        """In order. Each becomes a holder once the caller has dealt with it."""
        for node in [node for block in self.structure.order for node in block.nodes]:
            if node.block:
                self.ranges.enter(node.block)
                yield node
            for value in (value for value in node.results if node.block and not value.is_partial):
                self.holders.add(value, self.ranges.of(value))

    def is_at_hand(self, op: Op, value: Value) -> bool:
        block, node = block_of(op), value.definition
        if self.is_local and node and node.block is not block:
            return any(user.block is block for user in value.users)
        return self.structure.reaches(node, block)

    def recipes(self, op: Op, x: Sum) -> Iterator[Recipe]:
        at_hand = partial(self.is_at_hand, op)
        yield from self.holders.recipes(x, at_hand)
        for is_quotient, dividend, divisor, bounds in self.ranges.sums.divisions.get(x[:2], ()):
            if not bounds <= self.ranges.sums.bounds:
                continue
            for recipe in self.holders.recipes(self.ranges.sums.wrapped(dividend), at_hand):
                if is_quotient and dividend.is_within(0, WORD) and divisor < WORD:
                    yield dividing(recipe, divisor, dividend.high)
                elif is_quotient and dividend.is_within(-_SIGN, _SIGN) and divisor.bit_count() == 1:
                    yield shifting(recipe, min(divisor, _SIGN).bit_length() - 1)
                elif not is_quotient and divisor.bit_count() == 1 and divisor < WORD:
                    yield masking(recipe, divisor - 1)

    def select(self) -> None:
        ops = [node for node in self.nodes() if isinstance(node, Op) and self._weigh(node)]
        chosen = set(ops)
        needed = {v for op in ops for v in op.results if not v.users.keys() <= chosen}
        for op in reversed(ops):
            wanted = [value for value in op.results if value in needed]
            if not wanted:
                continue
            best = [
                min(self._recipes.get(v, ()), key=partial(self._cost, op, needed), default=None)
                for v in wanted
            ]
            recipes = list(filter(None, best))
            cost = sum(self._cost(op, needed, recipe) for recipe in recipes)
            if (
                len(recipes) == len(wanted)
                and cost < self._cost(op, needed, None)
                and self._replace(op, wanted, recipes)
            ):
                needed.update(v for recipe in recipes for v in recipe.sources)
                needed.update(op.previous)
            else:
                needed.update(op.uses)

    def _weigh(self, op: Op) -> bool:
        """Returns whether it is arithmetic that may go."""
        if op.instruction.operation not in ARITHMETIC or not self.scope.may_delete(op):
            return False
        for value in op.results:
            x = self.ranges.written.get(value)
            is_open = value.home.file == "R" and not (op.previous and op.results[1:])
            if x and not x.is_constant and is_open:
                self._recipes[value] = list(self.recipes(op, x))
            least = min(self._cost(op, set(), way) for way in (None, *self._recipes.get(value, ())))
            self._flow[value] = least / max(1, len(value.users))
        return True

    def _cost(self, op: Op, needed: set[Value], recipe: Recipe | None) -> float:
        """Of a recipe, or of the op as it is, with its sources that nothing else needs."""
        if recipe is None:
            own = 1 + _SLOW * op.instruction.operation.startswith(("IMAD_HI", "IMAD_WIDE"))
        else:
            own = max(len(recipe.steps), bool(op.previous))
            own += _SLOW * sum(".HI.U32" in step.text for step in recipe.steps)
        own += _PER_SOURCE * len(recipe.sources if recipe else op.uses)
        sources = set(recipe.sources if recipe else op.uses).difference(needed, op.previous)
        return own * self.frequency(block_of(op)) + sum(self._flow.get(v, 0) for v in sources)

    def _replace(self, op: Op, values: list[Value], recipes: list[Recipe]) -> bool:
        try:
            sequences = [
                self._ops(op, value, recipe) for value, recipe in zip(values, recipes, strict=True)
            ]
        except EncodingError:  # the toy has no shifts, for one
            return False
        for value, recipe, ops in zip(values, recipes, sequences, strict=True):
            self.body.insert_before(op, *ops)
            self.body.rename(value.users, {value: ops[-1].results[0] if ops else recipe.sources[0]})
        return True

    def _ops(self, op: Op, value: Value, recipe: Recipe) -> list[Op]:
        if op.previous and not recipe.steps:
            recipe = Recipe([Step("MOV R0, R0", {"b": recipe.sources[0]})], recipe.sources)
        ops = recipe.ops(self.body.target, op.instruction.origin, value.home)
        if op.previous:
            last = ops[-1]
            guarded = last.instruction.with_operands(guard=op.instruction.operands["guard"])
            inputs = {**op.guard_input, **last.inputs}
            ops[-1] = replace(last, instruction=guarded, inputs=inputs, previous=op.previous)
        return ops

"""Stores of zeros that both sides of a condition make, so that a fast path need not test it.

Stores of zeros commute, even if they overlap. And lanes that part have no order among them, so they
may as well store together.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from sassopt.checks.equivalence.effects import Effects
from sassopt.checks.equivalence.operators import Operator
from sassopt.checks.equivalence.terms import FALSE, TRUE, Args, Term

_LONGEST = 64  # stores in a row


class _Clearing(NamedTuple):
    place: tuple[Operator, Args]  # with its address
    condition: Term
    active: Term


class Clearings:
    """Only the first function's stores merge. The second's may then come in any order."""

    def __init__(self, terms: Effects) -> None:
        self.t = terms
        self._merged: dict[Hashable, Term] = {}

    def merged(self, memory: Term, is_first: bool) -> Term:
        """With one plain store for each place, if its latest stores clear that in every lane."""
        t, conditions, masks, is_plain = self.t, dict[tuple[Operator, Args], Term](), set(), True
        for clearings, below in self._layers(memory):
            for place, condition, active in clearings:
                conditions[place] = t.either(conditions.get(place, FALSE), condition)
                masks.add(active)
                is_plain &= condition is TRUE
            if len(masks) > 1 or (is_plain and not self._merged):
                break
            if all(condition is TRUE for condition in conditions.values()):
                key = below, *masks, frozenset(conditions)
                if is_first and not is_plain and key not in self._merged:
                    for operator, address in conditions:
                        zeros = [t.zero] * operator.names.count("data")
                        below = t.make("store", operator, (below, TRUE, *address, *zeros, *masks))
                    self._merged[key] = below
                if key in self._merged:
                    return self._merged[key]
        return memory

    def _layers(self, memory: Term) -> Iterator[tuple[list[_Clearing], Term]]:
        """Backwards: the stores of one instruction or of one choice, and the memory before them."""
        for _ in range(_LONGEST):
            if clearing := self._clearing(memory):
                yield [clearing], (memory := memory.args[0])
            elif memory.kind == "choice" and (found := self._of_choice(*memory.args)):
                yield found
                memory = found[1]
            else:
                return

    def _clearing(self, store: Term) -> _Clearing | None:
        if store.kind != "store" or store.data.op.form.mnemonic != "STG" or not store.data.extent:
            return None
        start = 2 + store.data.addressing[1]
        if any(self.t.possible_bits(self.t.chosen(w, store.args[1])) for w in store.args[start:-1]):
            return None
        return _Clearing((store.data, store.args[2:start]), store.args[1], store.args[-1])

    def _of_choice(self, condition: Term, *arms: Term) -> tuple[list[_Clearing], Term] | None:
        t, chains = self.t, [[arm] for arm in arms]
        for chain in chains:
            while len(chain) < _LONGEST and self._clearing(chain[-1]):
                chain.append(chain[-1].args[0])
        if not (common := next((memory for memory in chains[0] if memory in chains[1]), None)):
            return None
        found = []
        for side, chain in zip((condition, t.negation(condition)), chains, strict=True):
            for place, guard, active in filter(
                None, map(self._clearing, chain[: chain.index(common)])
            ):
                is_side = active.kind == "split" and active.args[1] is side
                found.append(
                    _Clearing(place, t.both(side, guard), active.args[0] if is_side else active)
                )
        return found, common

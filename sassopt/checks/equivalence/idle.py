"""Effects that the facts of a vote leave with nothing to do, so that a fast path may drop them.

An atomic adds zero, or a store writes the zero that is there. A BSYNC closes code that has no
effect left. A BSYNC, a BREAK or a YIELD lies in a loop that has none.
"""

from collections.abc import Callable, Container, Hashable

from sassopt.checks.equivalence.effects import STEERING, Effects, Gathering, place
from sassopt.checks.equivalence.formulas import free_signs, is_zero, operand
from sassopt.checks.equivalence.state import ACTIVE_MASK, HISTORY, LAST_EFFECT, MEMORIES
from sassopt.checks.equivalence.terms import FALSE, TRUE, Args, Term
from sassopt.isa.formulas import ANY_SIGNS, BITS, is_reduction


class IdleEffects:
    """`view` rewrites a term under the facts. `skipped` has the active masks of idle loops."""

    def __init__(self, terms: Effects, view: Callable[[Term], Term], skipped: Container[Term]):
        self.t, self._view, self._skipped = terms, view, skipped
        self.ended = TRUE  # the condition that those loops have run their last trip
        self._histories: dict[Term, Args] = {}
        # Only the first function's terms are excused, and the second's where they are the same.
        self._excused: set[Hashable] = set()

    def without(self, term: Term) -> Term | None:
        """What a part of the history is without the effect that made it, if that is idle."""
        if term.kind == "word" and term.data == ("pd", 0) and term.args[0].kind == "effect":
            is_idle = is_reduction(term.args[0].data.op) and self._before(term.args[0])
            return TRUE if is_idle else None  # so ptxas's fallback for it does not run
        if term.kind == "passed" and self.t.steering.get(term) in self._skipped:
            return self._view(self.t.steering[term])
        if term.kind == "passed" and term in self.t.gatherings:
            history, slot = self._before(self.t.gatherings[term].effect), ACTIVE_MASK
        elif term.kind == "word" and term.data in MEMORIES and term.args[0].kind == "effect":
            history, slot = self._before(term.args[0]), term.data
        else:
            history, slot = self._before(term) if term.kind == "effect" else (), LAST_EFFECT
        return self._view(history[slot]) if history else None

    def _before(self, effect: Term) -> Args:
        """The history that an effect leaves as it was. Empty if it is not idle."""
        if effect not in self._histories:
            own, gathering = effect.args[: len(HISTORY)], self.t.gatherings.get(effect)
            if gathering and self._only_steered(own, gathering):
                self._histories[effect] = gathering.history
            elif self.t.steering.get(effect) in self._skipped or self._adds_zero(effect):
                self._histories[effect] = own
        return self._histories.setdefault(effect, ())

    def _only_steered(self, history: Args, gathering: Gathering) -> bool:
        """Whether all lanes come back to a BSYNC, with no effects but on convergence barriers."""
        t, comes_back = self.t, gathering.comes_back
        if not (t.implies(self.ended, comes_back) or t.implies(self.ended, self._view(comes_back))):
            return False
        for slot in (LAST_EFFECT, *MEMORIES):
            work, seen = [self._view(history[slot])], {self._view(gathering.history[slot])}
            while work:
                if (term := work.pop()) not in seen:
                    seen.add(term)
                    effect = term.args[0] if term.kind == "word" else term
                    if term.kind == "choice":
                        work += term.args[1:]
                    elif effect.kind == "effect" and effect.data.op.form.mnemonic in STEERING:
                        work.append(effect.args[slot])
                    else:
                        return False
        return True

    def _adds_zero(self, effect: Term) -> bool:
        t, operator = self.t, effect.data
        if not is_reduction(operator.op):
            return False
        guard, *args = [self._view(arg) for arg in effect.args[len(HISTORY) :]]
        is_float = operator.formula.result != BITS
        if guard is not FALSE:
            if is_float and not t.floats.may_lose(effect):
                return False
            if not is_zero(
                t, operand(t, operator, tuple([t.chosen(a, guard) for a in args]), "data")
            ):
                return False
        t.has_silent_stores = True
        return True

    def stores_over_zero(self, store: Term, args: Args) -> bool:
        """Whether a store, with these rewritten arguments, puts zeros where a load found zeros."""
        t, operator = self.t, store.data
        if operator.op.form.mnemonic != "STG" or not operator.extent:
            return False
        start = 2 + operator.addressing[1]
        if any(t.possible_bits(word) & ~ANY_SIGNS for word in args[start:-1]):
            return False
        key = operator, args[:start], tuple(map(t.plain, args[start:-1]))
        signs = [
            free_signs(t.chosen(word, store.args[1]), lambda term: not t.floats.may_lose(term))
            for word in store.args[start:-1]
        ]
        loads = t.loads_at.get(place(operator, store.args[2:]), ())
        for load in [load for load in loads if load.serial < store.serial]:
            parts = [word for word in load.data.results if word[0] == "d"]
            found = [self._view(t.make("word", word, (load,))) for word in parts]
            same = [t.make("word", word, (self._view(load),)) for word in parts]
            rows = zip(found, args[start:-1], signs, strict=False)
            if not any(
                (t.possible_bits(old) | t.possible_bits(new)) & ~free for old, new, free in rows
            ) and t.is_silent(operator, args[0], args[1], (*args[2:start], *same, args[-1])):
                self._excused.add(key)
        t.has_silent_stores |= key in self._excused
        return key in self._excused

    def rejoined(self, old: Term, new: Term) -> Term:
        """Lanes that part and meet with no BSYNC may run together again, so they need not part."""
        if new.kind != "met" or new.args[0].kind != "choice":
            return new
        t, (_, one, other) = self.t, new.args[0].args
        if not (one.kind == other.kind == "split" and one.args[0] is other.args[0]):
            return new
        if old.serial < t.first_new and one.args[1] is t.negation(other.args[1]):
            self._excused.add(new)
        return one.args[0] if new in self._excused else new

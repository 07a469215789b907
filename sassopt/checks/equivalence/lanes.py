"""What one lane knows of others: its own bit in a ballot, and what its whole quad has alike."""

from collections.abc import Iterator

from sassopt.checks.equivalence.integers import Integers
from sassopt.checks.equivalence.terms import TRUE, Term
from sassopt.isa.instruction import Instruction
from sassopt.semantics.evaluate import OPERATIONS

_FUNCTIONS = ("number", "constant", "truth", "test", "choice", "add", "multiply", "mask", "logic")


def _special(term: Term) -> str:
    """The special register that it is, if any. Reading some is a side effect."""
    if term.kind == "word" and term.data == ("d", 0) and term.args[0].kind == "effect":
        return str(term.args[0].data.modifiers.get("special", ""))
    return str(term.data[0].modifiers.get("special", "")) if term.kind == "result" else ""


def _factors(term: Term) -> Iterator[Term]:
    """The words that have a bit set wherever this one does."""
    if term.kind == "mask" and not term.data[1]:
        yield term.args[0]
    for place, arg in enumerate(reversed(term.args)) if term.kind == "logic" else ():
        if all(row >> place & 1 for row in range(1 << len(term.args)) if term.data >> row & 1):
            yield arg


def unless_zero(t: Integers, term: Term) -> Term:
    """A condition that holds if a word is not zero, since the word is one bit of a ballot."""
    if any(_special(factor) == "SR_EQMASK" for factor in _factors(term)):
        return _if_own_bit(t, term)
    if term.kind != "mask" or term.data != (1, 0) or (shift := term.args[0]).kind != "result":
        return TRUE
    operator = shift.data[0]
    if operator.name != "SHF" or operator.modifiers["direction"] != "R":
        return TRUE
    low, count, high = shift.args
    shifted = high if operator.modifiers["high"] else low
    return _if_own_bit(t, shifted) if _special(count) == "SR_LANEID" else TRUE


def _if_own_bit(t: Integers, term: Term) -> Term:
    t.budget.spend()
    if term.kind == "choice":
        return t.branch(term.args[0], *[_if_own_bit(t, arm) for arm in term.args[1:]])
    if term.kind == "word" and term.data == ("d", 0) and (effect := term.args[0]).kind == "effect":
        return effect.args[-1] if effect.data.op.operation == "VOTE" else TRUE
    condition = TRUE
    for factor in _factors(term):
        condition = t.both(condition, _if_own_bit(t, factor))
    return condition


def takes_level_from_quad(op: Instruction) -> bool:
    return op.form.mnemonic == "TEX" and op.modifiers.get("lod") == ""


def stays_in_quad(op: Instruction) -> bool:
    is_butterfly = op.form.name == "SHFL" and op.modifiers["mode"] == "BFLY"
    return is_butterfly and op.immediate("lane") < 4


class Quads:
    def __init__(self, terms: Integers) -> None:
        self.t = terms
        self._alike: dict[Term, bool] = {}

    def throughout(self, condition: Term) -> Term:
        """A condition that, true in one lane, makes this one true in all four of its quad."""
        t = self.t
        for atom in t.atoms_in(condition.atoms):
            if not self._is_alike(atom):
                sides = t.atom(atom), t.negation(t.atom(atom))
                condition = t.both(*[t.given(condition, side) for side in sides])
        return condition

    def _is_alike(self, term: Term) -> bool:
        if term not in self._alike:
            self.t.budget.spend()
            if term.kind == "mask" and _special(term.args[0]) == "SR_LANEID":
                self._alike[term] = not term.data[0] & 3
            else:
                self._alike[term] = _is_function(term) and all(map(self._is_alike, term.args))
        return self._alike[term]


class Warps:
    """Which active masks have every lane of the warp that has not exited."""

    def __init__(self, terms: Integers) -> None:
        self.t = terms
        self._whole: dict[Term, bool] = {}
        self._uniform: dict[Term, bool] = {}

    def is_whole(self, active: Term) -> bool:
        if active not in self._whole:
            self.t.budget.spend()
            self._whole[active] = self._parts_are_whole(active)
        return self._whole[active]

    def _parts_are_whole(self, active: Term) -> bool:
        match active.kind:
            case "passed" | "gathered" | "met":
                return self.is_whole(active.args[0])
            case "choice" if self._is_uniform(active.args[0]):
                return self.is_whole(active.args[1]) and self.is_whole(active.args[2])
            case "split" if active.data.others_exit or self._is_uniform(active.args[1]):
                return self.is_whole(active.args[0])
        return active.kind == "start"

    def _is_uniform(self, term: Term) -> bool:
        """Lanes that run together load the same from one global address."""
        if term not in self._uniform:
            self.t.budget.spend()
            is_load = term.kind == "load" and term.data.op.form.mnemonic in ("LDG", "LDC")
            is_uniform = is_load or term.kind == "word" or _is_function(term)
            for arg in term.args[is_load:]:
                is_uniform = is_uniform and self._is_uniform(arg)
            self._uniform[term] = is_uniform
        return self._uniform[term]


def _is_function(term: Term) -> bool:
    """Whether it is the same in all lanes of a block that give it the same arguments."""
    if term.kind == "result":
        return term.data[0].op.operation in OPERATIONS or _special(term).startswith("SR_CTAID")
    return term.kind in (*_FUNCTIONS, "equals", "less")

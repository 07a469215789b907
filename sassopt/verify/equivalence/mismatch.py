"""Finds the first effect at which two histories part, and looks for values that show it."""

import random
from collections.abc import Hashable, Iterator, Sequence

from sassopt.verify.equivalence.agreement import Prover
from sassopt.verify.equivalence.state import HISTORY, Record
from sassopt.verify.equivalence.terms import FALSE, TRUE, Args, Term
from sassopt.verify.equivalence.verdict import DIFFERENT, NOT_PROVEN, Verdict

_TRIALS = 40
_WORDS = (0, 1, 2, 3, 7, 64, 0x3F000000, 0x3F400000, 0x3FC00000, 0x40400000, 0xBFA00000)


def explain(
    prover: Prover,
    records: tuple[Record, Record],
    pair: tuple[Term, Term],
    where: Term,
) -> Verdict:
    *later, (a, b) = _mismatches(prover, *pair, where)
    if a.kind == "store":  # A chain keeps stores to one base by offset, and not by time.
        order = {key: number for number, key in enumerate(records[0].places)}
        a, b = min([(a, b), *later], key=lambda stores: order.get(_key(stores[0]), len(order)))
    places = [record.places.get(_key(term)) for record, term in zip(records, (a, b), strict=True)]
    one, other = (
        f"the {side}'s {term.data.op.form.mnemonic} at {place[0]:#06x}" if place else None
        for side, term, place in zip(("first", "second"), (a, b), places, strict=True)
    )
    if not places[0] or not places[1]:
        what = f"{one or other} has no counterpart" if one or other else "their paths do not match"
        return Verdict(NOT_PROVEN, what)
    if a.kind == b.kind == "store" and a.data is b.data:
        reach = prover.t.both(places[0][1], places[1][1])
        if any(_Trial(prover, seed).tells_apart(a, b, reach) for seed in range(_TRIALS)):
            return Verdict(DIFFERENT, f"{other} does not store what {one} does")
    return Verdict(NOT_PROVEN, f"{other} is not shown to match {one}")


def _key(effect: Term) -> Hashable:
    return (effect.data, *effect.args[1:]) if effect.kind == "store" else effect


def _mismatches(prover: Prover, a: Term, b: Term, where: Term) -> Iterator[tuple[Term, Term]]:
    """Backwards through two histories: stores that differ, and last the first effects that do."""
    t = prover.t
    while True:
        if "choice" in (a.kind, b.kind):
            condition = (a if a.kind == "choice" else b).args[0]
            earlier = [
                (_arm(a, condition, arm), _arm(b, condition, arm), t.both(where, side))
                for arm, side in ((2, t.negation(condition)), (1, condition))
            ]
        elif a.kind == b.kind and a.kind in ("wall", "store", "word"):
            count = len(HISTORY) if a.kind == "wall" else 1
            earlier = [(x, y, where) for x, y in zip(a.args[:count], b.args[:count], strict=True)]
        else:
            break
        effects = (case for case in earlier if case[0].kind not in ("split", "met", "passed"))
        if not (case := next((c for c in effects if not prover.equal(*c)), None)):
            break
        if a.kind == b.kind == "store" and a.data is b.data:
            parts = zip(a.args[1:], b.args[1:], strict=True)
            if not all(prover.equal(x, y, t.both(where, a.args[1])) for x, y in parts):
                yield a, b
        a, b, where = case
    yield a, b


def _arm(term: Term, condition: Term, arm: int) -> Term:
    return term.args[arm] if term.kind == "choice" and term.args[0] is condition else term


class _Trial:
    """One lane's first round of each loop, on random parameters and memory."""

    def __init__(self, prover: Prover, seed: int) -> None:
        self.t, self.random = prover.t, random.Random(seed)
        self._values: dict[Term, Term] = {}
        self._inputs: dict[Hashable, Term] = {}

    def tells_apart(self, a: Term, b: Term, reach: Term) -> bool:
        """For two stores to one address. At two addresses, they may just have swapped."""
        count = 2 + a.data.addressing[1]
        if a.args[2:count] != b.args[2:count] or self.value(reach) is not TRUE:
            return False
        p, q = self.value(a.args[1]), self.value(b.args[1])
        if {p, q} == {TRUE, FALSE}:
            return True
        words = zip(map(self.value, a.args[count:]), map(self.value, b.args[count:]), strict=True)
        return p is q is TRUE and any(x is not y and _are_known((x, y)) for x, y in words)

    def value(self, term: Term) -> Term:
        if term not in self._values:
            self.t.budget.spend()
            self._values[term] = self._find(term)
        return self._values[term]

    def _find(self, term: Term) -> Term:
        if term.kind == "variable":
            return self.value(self.t.starts[term])
        if term.kind in ("test", "choice"):
            condition = self.value(term.args[0])
            known = condition.kind == "truth"
            return self.value(term.args[1 if condition.data else 2]) if known else term
        if term.kind == "vote":  # all lanes may well be alike
            return self.value(term.args[1])
        if term.kind in ("wall", "store"):
            return term
        args = tuple([self.value(arg) for arg in term.args])
        term = self.t.rebuilt(term, args) if args else term
        operation = term.data[0].op.operation if term.kind == "result" else ""
        if operation == "MUFU" and _are_known(term.args):
            value = term.data[0].evaluate([arg.data for arg in term.args], term.data[1])
            return term if value is None else self.t.number(value)
        if operation == "S2R":
            return self._input(term.data[0].modifiers["special"], range(2))
        if term.kind == "constant" and term.data[0] == 0:
            return self._input(term, _WORDS)
        if term.kind == "word" and (address := _launch_address(term)) is not None:
            return self._input(address, _WORDS)
        return term

    def _input(self, name: Hashable, choices: Sequence[int]) -> Term:
        return self._inputs.setdefault(name, self.t.number(self.random.choice(choices)))


def _are_known(args: Args) -> bool:
    return all(arg.kind == "number" for arg in args)


def _launch_address(word: Term) -> int | None:
    """The address of a loaded word, if that is still as the launch left it in global memory."""
    load = word.args[0]
    if load.kind != "load" or load.data.op.form.mnemonic != "LDG" or load.args[0].kind != "start":
        return None
    size = load.data.modifiers.get("size", "16")
    named = zip(load.data.names, load.args[1:], strict=True)
    base = [arg for name, arg in named if name != "descriptor"]
    if len(base) != 2 or not _are_known(tuple(base)) or "16" in size or size[1:] == "8":
        return None
    offset = load.data.op.immediate("offset") + 4 * word.data[1]
    return int((base[1].data << 32 | base[0].data) + offset)

"""What operators compute. One without a rule is a function of which nothing else is known."""

from collections.abc import Callable, Hashable, Mapping

from sassopt.checks.equivalence.floats import Floats
from sassopt.checks.equivalence.integers import SIGN, Integers, in_order, is_number
from sassopt.checks.equivalence.operators import (
    ARITHMETIC,
    SINGLE_FLOATS,
    Operator,
    Word,
    is_exact_at_zero,
)
from sassopt.checks.equivalence.terms import FALSE, TRUE, Args, Budget, Term
from sassopt.isa.float_mode import FloatMode

Sources = Mapping[str, Term]
_PRODUCTS = ("IMAD_WIDE", "IMAD_HI", "IDP")


class Values(Integers):
    def __init__(self, budget: Budget, float_mode: FloatMode) -> None:
        super().__init__(budget)
        self.floats = Floats(self, float_mode, self._exact)
        self.starts: dict[Term, Term] = {}  # the value of each loop's variables in its first round
        self._results: dict[Hashable, Term] = {}

    def result(self, operator: Operator, word: Word, args: Args, is_exact: bool) -> Term:
        """If it `is_exact`, no identity of fast-math applies."""
        key = operator, word, args
        if (term := self._results.get(key)) is None:
            if operator.is_narrow and (rule := _RULES.get(operator.name)):
                term = rule(self, operator, word[0], dict(zip(operator.names, args, strict=True)))
            term = self._results[key] = term or self.applied(operator, word, args)
        if operator.name in ARITHMETIC and not is_exact:
            return self.floats.loosened(operator, args, term)
        return term

    def result_like(self, old: Term, args: Args) -> Term:
        """A result with other arguments, which is as exact as it was."""
        operator, word = old.data
        new = self.result(operator, word, args, is_exact=True)
        if is_exact_at_zero(operator.op) and new.kind in ("result", "test"):
            new = self._at_zero(operator, word, args) or new
        return self.floats.rewritten(old, args, new) if operator.formula else new

    def _at_zero(self, operator: Operator, word: Word, args: Args) -> Term | None:
        if any(self.plain(arg) not in (self.zero, TRUE, FALSE) for arg in args):
            return None
        value = operator.evaluate([self.plain(arg).data for arg in args], word)
        if value is None or not operator.is_predicate(word[0]):
            return self.zero if value == 0 else None
        return TRUE if value else FALSE

    def applied(self, operator: Operator, word: Word, args: Args) -> Term:
        if operator.commutes:
            args = (*in_order(args[0], args[1]), *args[2:])
        if operator.name in _PRODUCTS and self.zero in map(self.plain, args[:2]):
            if word[0] == "d" and not operator.is_negated("c"):
                return args[-1] if operator.name == "IMAD_HI" else args[2 + word[1]]
            args = self.zero, self.zero, *args[2:]
        if self.floats.mode and operator.name in ARITHMETIC:
            return self.floats.gathered(operator, args)
        return self._exact(operator, word, args)

    def _exact(self, operator: Operator, word: Word, args: Args) -> Term:
        return self._evaluated(operator, word, args) or self._opaque(operator, word, args)

    def _evaluated(self, operator: Operator, word: Word, args: Args) -> Term | None:
        known = [self.plain(arg) for arg in args]
        if any(arg.kind not in ("number", "truth") for arg in known):
            return None
        values = [arg.data for arg in known]
        if not operator.is_exact(values) or (value := operator.evaluate(values, word)) is None:
            return None
        if operator.is_predicate(word[0]):
            return TRUE if value else FALSE
        loose = self.loose_zero in args and operator.name in SINGLE_FLOATS and not value & ~SIGN
        return self.loose_zero if loose else self.number(value)

    def _opaque(self, operator: Operator, word: Word, args: Args) -> Term:
        term = self.make("result", (operator, word), args)
        return self.atom(term) if operator.is_predicate(word[0]) else term


def _signed(t: Values, operator: Operator, sources: Sources, name: str) -> Term:
    if not operator.is_negated(name):
        return sources[name]
    minus = t.multiply(sources[name], t.number(-1))
    return minus if operator.op.form.fields[name].sign == "-" else t.add(minus, t.number(-1))


def _sum(t: Values, operator: Operator, result: str, sources: Sources) -> Term | None:
    """The low word of any sum, with or without a product, a shift or carries in."""
    if result != "d":
        return None
    parts = [
        t.choice(term, t.number(1), t.zero)
        if operator.is_predicate(name)
        else _signed(t, operator, sources, name)
        for name, term in sources.items()
    ]
    if operator.name == "IMAD":
        parts[:2] = [t.multiply(parts[0], parts[1])]
    elif operator.name == "LEA":
        parts[0] = t.multiply(parts[0], t.number(1 << operator.op.immediate("shift")))
    total = parts[0]
    for part in parts[1:]:
        total = t.add(total, part)
    return total


def _shift(t: Values, operator: Operator, _: str, sources: Sources) -> Term | None:
    count, m = sources["b"], operator.modifiers
    if m["direction"] != "L" or m["high"] or not is_number(count) or count.data >= 32:
        return None
    return t.multiply(sources["a"], t.number(1 << count.data))


def _logic(t: Values, operator: Operator, result: str, sources: Sources) -> Term:
    word = t.logic(operator.op.immediate("table"), (sources["a"], sources["b"], sources["c"]))
    return word if result == "d" else t.either(t.negation(t.equals(word, t.zero)), sources["p"])


def _predicate_logic(t: Values, operator: Operator, result: str, sources: Sources) -> Term:
    table = operator.op.immediate("table" if result == "pd" else "table2")
    rows = [TRUE if table >> row & 1 else FALSE for row in range(8)]
    for name in "rqp":
        pairs = zip(rows[::2], rows[1::2], strict=True)
        rows = [t.branch(sources[name], yes, no) for no, yes in pairs]
    return rows[0]


def combined(t: Values, operator: Operator, result: str, holds: Term, p: Term) -> Term:
    holds = holds if result == "pd" else t.negation(holds)
    yes, no = {"AND": (p, FALSE), "OR": (TRUE, p), "XOR": (t.negation(p), p)}[
        operator.modifiers["combine"]
    ]
    return t.branch(holds, yes, no)


def _integer_compare(t: Values, operator: Operator, result: str, sources: Sources) -> Term | None:
    name, a, b = operator.modifiers["compare"], sources["a"], sources["b"]
    if name in ("F", "T"):
        return None
    if name in ("EQ", "NE"):
        holds = t.equals(a, b)
    else:
        holds = t.less(
            operator.modifiers["signed"] != "U32", *((a, b) if name in ("LT", "GE") else (b, a))
        )
    holds = t.negation(holds) if name in ("NE", "GE", "LE") else holds
    if "low" in sources:
        holds = t.branch(t.equals(a, b), sources["low"], holds)
    return combined(t, operator, result, holds, sources["p"])


def _float_compare(t: Values, operator: Operator, result: str, sources: Sources) -> Term:
    """Takes the compare apart from `p`, so that a mask is seen to imply its parts."""
    neutral = TRUE if operator.modifiers["combine"] == "AND" else FALSE
    a, b = (t.zero if t.is_zero(sources[name]) else sources[name] for name in "ab")
    holds = t.applied(operator, ("pd", 0), (a, b, neutral))
    return combined(t, operator, result, holds, sources["p"])


def _select(t: Values, _: Operator, __: str, sources: Sources) -> Term:
    return t.choice(sources["p"], sources["a"], sources["b"])


_RULES: Mapping[str, Callable[[Values, Operator, str, Sources], Term | None]] = {
    **dict.fromkeys(("IADD3", "IMAD", "LEA"), _sum),
    "SEL": _select,
    "SHF": _shift,
    "LOP3": _logic,
    "PLOP3": _predicate_logic,
    "ISETP": _integer_compare,
    "FSETP": _float_compare,
}

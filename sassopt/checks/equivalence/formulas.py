"""What a zero does to arithmetic in any format, to a division, and to an atomic."""

from collections.abc import Callable

from sassopt.checks.equivalence.integers import ONES, Integers, byte_selector, is_number
from sassopt.checks.equivalence.operators import Operator, Word
from sassopt.checks.equivalence.terms import TRUE, Args, Term
from sassopt.ir.float_division import LEAST_NUMERATOR, LEAST_QUOTIENT
from sassopt.isa.formulas import ANY_SIGNS, HALF_SELECTORS, magnitude_bits, passes_term, sign_bits


def operand(t: Integers, operator: Operator, args: Args, name: str) -> Term:
    """Its words, with the bits of each that a zero has clear. An immediate has no words."""
    assert operator.formula
    words = [arg for own, arg in zip(operator.names, args, strict=False) if own == name]
    masks = [magnitude_bits(operator.op, operator.formula, name, n) for n in range(len(words))]
    return t.make("operand", tuple(masks) or operator, tuple(words))


def is_zero(t: Integers, term: Term) -> bool:
    """For an `operand`, or a single."""
    if term.kind != "operand":
        return t.is_zero(term)
    pairs = zip(term.args, term.data, strict=True) if term.args else None
    return pairs is not None and not any(t.possible_bits(word) & mask for word, mask in pairs)


def without_zeros(t: Integers, operator: Operator, word: Word, args: Args) -> Term | Args:
    """A word of the result, if zeros leave at most one term. Otherwise the arguments that count."""
    formula = operator.formula
    assert formula
    zeros = {name for name in formula.operands if is_zero(t, operand(t, operator, args, name))}
    if not zeros.isdisjoint(formula.factors):
        zeros.update(formula.factors)
    left = [name for name in formula.operands if name not in zeros]
    if not left:
        return t.loose_zero if sign_bits(formula.result, word[1]) else t.zero
    if left == list(formula.terms[:1] if formula.factors else left[:1]) and passes_term(
        operator.op, formula, left[0]
    ):
        return args[operator.sources.index((left[0], word[1]))]
    return tuple([t.zero if n in zeros else a for n, a in zip(operator.names, args, strict=True)])


def inline_quotient(t: Integers, choice: Term) -> tuple[Term, Term] | None:
    """For a choice between the two paths of ptxas's division: the quotient and the numerator.

    Of a double, that is a word of the quotient and the high word of the numerator.
    """
    condition, yes, no = choice.args
    checks = [atom for atom in t.atoms_in(condition.atoms) if atom.kind == "result"]
    if len(checks) != condition.atoms.bit_count():
        return None
    if len(checks) == 1 and _computes(checks[0], "FCHK") and _computes(no, "FFMA"):
        return (no, checks[0].args[0]) if condition is t.atom(checks[0]) else None
    numerator, quotient = (
        next((check for check in checks if _compares(check, *test)), None)
        for test in (("GEU", LEAST_NUMERATOR), ("GT", LEAST_QUOTIENT))
    )
    if not (numerator and quotient and _computes(yes, "DFMA")):
        return None
    probe = t.unmasked(quotient.args[0])[0]
    high = t.make("result", (yes.data[0], ("d", 1)), yes.args)
    is_probe = _computes(probe, "FFMA") and probe.args[2] is high
    is_whole = condition is t.both(t.atom(numerator), t.atom(quotient))
    return (yes, numerator.args[0]) if is_probe and is_whole else None


def _computes(term: Term, operation: str) -> bool:
    return term.kind == "result" and term.data[0].op.operation == operation


def _compares(term: Term, compare: str, bound: int) -> bool:
    is_kind = _computes(term, "FSETP") and term.data[0].modifiers["compare"] == compare
    return (
        is_kind and is_number(term.args[1]) and term.args[1].data == bound and term.args[2] is TRUE
    )


def free_signs(term: Term, is_exact: Callable[[Term], bool]) -> int:
    """The bits of a computed word that may be lost where it is zero."""
    if term.kind == "result" and (formula := term.data[0].formula):
        return 0 if is_exact(term) else sign_bits(formula.result, term.data[1][1])
    selector = byte_selector(term)
    if selector is not None and all(half in HALF_SELECTORS for half in divmod(selector, 256)):
        halves = all(free_signs(arg, is_exact) == ANY_SIGNS for arg in term.args[::2])
        return ANY_SIGNS * halves
    free = ONES * (term.kind == "choice")
    for arm in term.args[1:] if free else ():
        free &= free_signs(arm, is_exact)
    return free

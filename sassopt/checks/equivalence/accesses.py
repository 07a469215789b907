"""What equal values do not settle: new faults, new NaNs, and registers that lanes share."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sassopt.checks.equivalence.agreement import Prover, View
from sassopt.checks.equivalence.floats import is_finite
from sassopt.checks.equivalence.formulas import is_zero
from sassopt.checks.equivalence.state import Load, Record
from sassopt.checks.equivalence.terms import FALSE, Term
from sassopt.errors import Unsupported


def check_loads(prover: Prover, first: Record, second: Record) -> None:
    """The second may drop a load, but makes none that the first does not.

    So with a silent store or an atomic that adds zero. They leave no trace in memory, but could
    fault or race.
    """
    _check_covered(prover, first.loads, second.loads, "load")
    if prover.t.has_silent_stores:
        _check_covered(prover, first.writes, second.writes, "store")


def _check_covered(prover: Prover, first: list[Load], second: list[Load], kind: str) -> None:
    """Nor is a load put off until after one that `orders` its memory."""
    t, by_term, by_operator = prover.t, defaultdict(list), defaultdict(list)
    for number, load in enumerate(first):
        by_term[load.term].append(number)
        by_operator[load.term.data].append(number)
    latest: dict[tuple[int, Term], int] = {}  # of the first's loads, by memory and condition
    for load in second:
        t.budget.spend(len(latest) // 16)
        floor = -1
        for (memory, reach), number in reversed(latest.items()):
            is_later = number > floor and memory in load.memories
            floor = number if is_later and t.both(reach, load.reach) is not FALSE else floor
        alike = by_term[load.term], by_operator[load.term.data]
        choices = ([number for number in numbers if number > floor] for numbers in alike)
        for numbers in ([n] for ns in choices for n in ns) if load.orders else choices:
            if _is_covered(prover, load, [first[number] for number in numbers]):
                latest |= {(memory, load.reach): numbers[0] for memory in load.orders}
                break
        else:
            place = f"the second's {kind} at {load.address:#06x}"
            raise Unsupported(f"{place} is not one that the first surely makes at that time")


def _is_covered(prover: Prover, load: Load, others: Sequence[Load]) -> bool:
    t = prover.t
    t.budget.spend(len(others) // 8)
    # Behind a loop, its variables stand for the last round only.
    others = [other for other in others if other.loops[: len(load.loops)] == load.loops]
    others = [other for other in others if not load.stores & ~other.stores]
    if any(other.term is load.term and other.reach is load.reach for other in others):
        return True

    def claim(view: View) -> Term:
        made = FALSE
        for other in others:
            if (same := prover.agreement(view(other.term), view(load.term))) is not FALSE:
                made = t.either(made, t.both(view(other.reach), same))
        return made

    return prover.holds(claim, load.reach)


def check_products(prover: Prover, first: Record, second: Record) -> None:
    """Fast-math may lose a NaN, but not gain one. So only the first's x * 0 may count as 0."""
    t, known = prover.t, {product.factors for product in first.products}
    for product in (product for product in second.products if product.factors not in known):
        own = prover.true_votes(product.reach)
        for votes in list(prover.cases):
            t.budget.spend()
            view = prover.facts(tuple(dict.fromkeys((*own, *votes))))
            if t.both(product.reach, view.condition) is FALSE:
                continue
            factors = [view(factor) for factor in product.factors]
            others = [factor for factor in factors if not is_zero(t, factor)]
            if len(others) != 1 or is_finite(others[0]):
                continue
            t.budget.spend(len(known) // 8)
            pairs = ((view(a), view(b)) for pair in known for a, b in (pair, pair[::-1]))
            olds = [old for zero, old in pairs if is_zero(t, zero)]
            if not any(prover.equal(old, others[0], product.reach) for old in olds):
                place = f"the second's product at {product.address:#06x}"
                raise Unsupported(f"{place} may make a NaN that the first does not")


def check_uniform(prover: Prover, first: Record, second: Record) -> None:
    """A write to a uniform register also reaches the lanes that wait on another path.

    So a register that is written while some may wait holds one constant, or is used in no way in
    which one of the first function's is not.
    """
    is_whole = prover.warps.is_whole
    for accesses in second.uniform.values():
        values = {value for *_, value in accesses}
        if len(values) == 1 and _is_fixed(next(iter(values))):
            continue
        if all(is_whole(active) for writes, active, _ in accesses if writes):
            continue
        # Nothing waits while the whole warp writes a value, or reads the one that it wrote.
        parted = {a for a in accesses if not (is_whole(a[1]) and (True, *a[1:]) in accesses)}
        if any(parted <= old for old in first.uniform.values()):
            continue
        voted = {access: second.voted_uses[access] for access in parted}
        if not any(_is_within(prover, voted, old) for old in first.uniform.values()):
            raise Unsupported("the second uses a uniform register anew where lanes may be apart")


def _is_within(
    prover: Prover,
    these: Mapping[tuple[bool, Term, Term], Term],
    those: set[tuple[bool, Term, Term]],
) -> bool:
    """Each of `these` comes with the votes under which it is made."""
    return all(
        any(
            writes == old[0]
            and prover.equal(old[2], value, votes)
            and prover.equal(old[1], active, votes)
            for old in those
        )
        for (writes, active, value), votes in these.items()
        if (writes, active, value) not in those
    )


def _is_fixed(value: Term) -> bool:
    return value.kind in ("number", "constant", "result") and not value.args

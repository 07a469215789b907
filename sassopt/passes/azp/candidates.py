"""The values that a chain might be versioned on, and how often each is zero."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sassopt.inputs.profile import Result, Vector
from sassopt.ir.regions import Region, ops_of
from sassopt.ir.ssa import Op, Phi, Value
from sassopt.isa.formulas import formula_of
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.operands import Location
from sassopt.passes.azp.chains import Chain

MAX_WORDS = 4  # of a vector
MAX_ROOTS = 16  # the loaded words that one vote may test
MAX_CANDIDATES = 512  # for one chain; the most often zero are kept
_MAX_STEPS = 64  # values that are searched for the writers behind a phi
_TOGETHER = 0.9  # a word joins a vector if that keeps this much of its rate
_ALIKE = 0.005  # between the rates of two such words


@dataclass(frozen=True)
class Candidate:
    values: tuple[Value, ...]
    results: tuple[Result, ...]  # one for each value; of several writers, the one most often zero
    rate: float
    signs: tuple[int, ...] = ()  # for each value, the sign bits that the vote ignores, if any
    is_guess: bool = False  # whether only equal rates suggest that the values are zero together

    @property
    def address(self) -> int:
        return self.results[0][0]

    @property
    def bits(self) -> int:
        """What the values hold on the fast path. Only a predicate may be taken as true."""
        return self.results[0][1].startswith("!")

    @property
    def facts(self) -> dict[Value, int]:
        return {value: self.bits for value in self.values if value not in self.possible_bits}

    @property
    def possible_bits(self) -> dict[Value, int]:
        return {value: bits for value, bits in zip(self.values, self.signs, strict=False) if bits}


def find_candidates(
    chain: Chain, original: Sequence[Instruction], min_rate: float, independent: bool = False
) -> list[Candidate]:
    """Each comes before those that it may make zero. `independent` is the paper's joint rate."""
    statistics = chain.statistics
    scalars = [
        c for value in chain.users for c in _scalars(chain, value, original) if c.rate >= min_rate
    ]
    words: dict[Vector, dict[Result, Value]] = defaultdict(dict)
    for (value,), (result,) in ((c.values, c.results) for c in scalars):
        if result in statistics.vector_of and len(_writers(value)) == 1:
            words[statistics.vector_of[result]][result] = value
    rate_of = statistics.independent_rate if independent else statistics.joint_rate
    vectors = [
        Candidate(tuple(found[result] for result in results), results, rate_of(results))
        for vector, found in words.items()
        for results in _subsets([word for word in vector if word in found], rate_of)
    ]
    plain = {c.values[0]: c for c in scalars if c.values[0].home.file == "R"}
    operands = dict.fromkeys(_wide_operands(chain, plain))
    for values in (*operands, *_roots(plain, rate_of)):
        results = tuple(plain[value].results[0] for value in values)
        rate = min(rate_of(results), *(plain[value].rate for value in values))
        is_measured = len({statistics.vector_of.get(result) for result in results}) == 1
        is_guess = not is_measured and values not in operands
        vectors.append(Candidate(values, results, rate, is_guess=is_guess))
    distinct = {frozenset(c.values): c for c in reversed(vectors)}.values()
    usable = sorted(
        (c for c in (*scalars, *reversed(distinct)) if c.rate >= min_rate), key=lambda c: -c.rate
    )
    return sorted(
        usable[:MAX_CANDIDATES], key=lambda c: max(chain.writer.get(v, -1) for v in c.values)
    )


def _wide_operands(chain: Chain, plain: Mapping[Value, Candidate]) -> Iterator[tuple[Value, ...]]:
    """Doubles, and the fragments that tensor cores multiply."""
    for op in (op for unit in chain.units for op in ops_of(unit)):
        for name in formula.operands if (formula := formula_of(op.instruction)) else ():
            values = tuple(v if v in plain else _uncopied(v) for v in op.inputs.get(name, ()))
            if values[1:] and all(value in plain for value in values):
                yield values


def _roots(
    plain: Mapping[Value, Candidate], rate_of: Callable[[Sequence[Result]], float]
) -> Iterator[tuple[Value, ...]]:
    """Loaded words that are zero equally often, and so most likely in the same warps."""
    loaded = [c for value, c in plain.items() if any(op.form.space for op in _writers(value))]
    while loaded:
        seed, group = loaded[0], list[Candidate]()
        for other in (c for c in loaded if abs(c.rate - seed.rate) <= _ALIKE):
            results = [c.results[0] for c in (*group, other)]
            if not group or rate_of(results) >= _TOGETHER * rate_of(results[:1]):
                group += [other] * (len(group) < MAX_ROOTS)
        loaded = [c for c in loaded if c not in group]
        if group[1:]:
            yield tuple(c.values[0] for c in group)


def _scalars(chain: Chain, value: Value, original: Sequence[Instruction]) -> Iterator[Candidate]:
    if _is_partial(chain, value) or (value in chain.writer and _uncopied(value) is not value):
        return
    if value.home.file == "P" and _selects(chain, value):
        signs = ["", "!"]
    else:
        signs = [""] * (value.home.file == "R")
    statistics, writers = chain.statistics, _writers(value) if signs else []
    if len(writers) == 1 and not writers[0].reads:
        return  # a constant, or a special register
    runs = sum(map(statistics.runs, writers))
    for sign in signs if runs else ():
        zeros = {
            result: statistics.runs(op) * statistics.zero_rates.get(result, 0)
            for op in writers
            if (result := result_of(op, value.home, original, sign))
        }
        if zeros:
            likeliest = max(zeros, key=zeros.__getitem__)
            yield Candidate((value,), (likeliest,), sum(zeros.values()) / runs)


def _uncopied(value: Value) -> Value:
    op = value.definition
    return op.uses[op.results.index(value)] if isinstance(op, Op) and op.is_copy else value


def _is_partial(chain: Chain, value: Value) -> bool:
    """Whether only the lanes under a guard need it. The vote would read the others too."""
    writer = value.definition
    if not isinstance(writer, Op) or "guard" not in writer.inputs:
        return False
    users = (chain.units[position] for position in chain.users[value])
    return not writer.previous or all(isinstance(u, Op) and u.guard == writer.guard for u in users)


def _selects(chain: Chain, predicate: Value) -> bool:
    """Whether it chooses between values, as the condition of a select or as a guard."""
    return any(
        isinstance(unit, Region)
        or unit.instruction.has("selects")
        or predicate in unit.inputs.get("guard", ())
        for unit in map(chain.units.__getitem__, chain.users[predicate])
    )


def result_of(
    op: Instruction, register: Location, original: Sequence[Instruction], sign: str = ""
) -> Result | None:
    """By the register's name in the input, which an earlier pass or round may have changed."""
    if op.origin is None:
        return None
    pairs = zip(op.writes, original[op.origin // WORD_BYTES].writes, strict=False)
    names = (old.location for new, old in pairs if new.location == register)
    return next(((op.origin, f"{sign}{name}") for name in names), None)


def _writers(value: Value) -> list[Instruction]:
    """The instructions that may have written it; none if there are too many to find."""
    values, found = [value], list[Instruction]()
    for node in (_uncopied(source).definition for source in values):
        if isinstance(node, Phi):
            values += [source for source in node.uses if source not in values]
        elif node and node.callee:
            found += [op for op in node.callee.code if value.home in op.locations("d")][-1:]
        elif node:
            found.append(node.instruction)
        if len(values) > _MAX_STEPS:
            return []
    return found


def _subsets(words: Sequence[Result], rate_of: Callable[[Sequence[Result]], float]) -> list[Vector]:
    """Runs of neighbours, the words of each instruction, and those that are zero together."""
    found = [tuple(words[at : at + MAX_WORDS]) for at in range(0, len(words), MAX_WORDS)]
    for seed in words:
        found.append(tuple(word for word in words if word[0] == seed[0])[:MAX_WORDS])
        together = [seed]
        for word in words:
            fits = word != seed and len(together) < MAX_WORDS
            if fits and rate_of([*together, word]) >= _TOGETHER * rate_of(together):
                together.append(word)
        found.append(tuple(word for word in words if word in together))
    return [vector for vector in dict.fromkeys(found) if len(vector) > 1]

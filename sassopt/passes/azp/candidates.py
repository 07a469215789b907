"""The values that a region might be versioned on, and how often each is zero."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from sassopt.inputs.profile import Result, Vector
from sassopt.ir.nests import Nest
from sassopt.ir.ssa import Op, Value
from sassopt.isa.instruction import WORD_BYTES
from sassopt.isa.operands import Location
from sassopt.isa.usage import mask_of_registers
from sassopt.passes.algebra.meanings import SELECTS
from sassopt.passes.azp.regions import Region, Subject

MAX_WORDS = 4  # of a vector
MAX_CANDIDATES = 512  # for one region; the most often zero are kept
_MAX_STEPS = 400  # instructions searched for the writers of a register
_TOGETHER = 0.9  # a word joins a vector if that keeps this much of its rate


@dataclass(frozen=True)
class Candidate:
    values: tuple[Value, ...]
    results: tuple[Result, ...]  # one for each value; of several writers, the one most often zero
    rate: float

    @property
    def address(self) -> int:
        return self.results[0][0]

    @property
    def bits(self) -> int:
        """What the values hold on the fast path. Only a predicate may be taken as true."""
        return self.results[0][1].startswith("!")


def find_candidates(region: Region, min_rate: float, independent: bool = False) -> list[Candidate]:
    """Each comes before those that it may make zero. `independent` is the paper's joint rate."""
    statistics = region.subject.statistics
    scalars = [c for value in region.users for c in _scalars(region, value) if c.rate >= min_rate]
    words: dict[Vector, dict[Result, Value]] = defaultdict(dict)
    for (value,), (result,) in ((c.values, c.results) for c in scalars):
        if result in statistics.vector_of and len(_writers(region, value)) == 1:
            words[statistics.vector_of[result]][result] = value
    rate_of = statistics.independent_rate if independent else statistics.joint_rate
    vectors = [
        Candidate(tuple(found[result] for result in results), results, rate_of(results))
        for vector, found in words.items()
        for results in _subsets([word for word in vector if word in found], rate_of)
    ]
    usable = sorted((c for c in scalars + vectors if c.rate >= min_rate), key=lambda c: -c.rate)
    return sorted(
        usable[:MAX_CANDIDATES], key=lambda c: max(region.writer.get(v, -1) for v in c.values)
    )


def _scalars(region: Region, value: Value) -> Iterator[Candidate]:
    if _is_partial(region, value):
        return
    if value.home.file == "P" and _selects(region, value):
        signs = ["", "!"]
    else:
        signs = [""] * (value.home.file == "R")
    subject, writers = region.subject, _writers(region, value) if signs else []
    if len(writers) == 1 and not subject.flow.code[writers[0]].reads:
        return  # a constant, or a special register
    runs = sum(map(subject.frequency, writers))
    for sign in signs if runs else ():
        zeros = {
            result: subject.frequency(index) * subject.statistics.zero_rates.get(result, 0)
            for index in writers
            if (result := result_at(subject, index, value.home, sign))
        }
        if zeros:
            yield Candidate(
                (value,), (max(zeros, key=zeros.__getitem__),), sum(zeros.values()) / runs
            )


def _is_partial(region: Region, value: Value) -> bool:
    """Whether it is written and read under one guard. The vote would read the other lanes too."""
    if value not in region.writer:
        return False
    ops = (region.ops[position] for position in (region.writer[value], *region.users[value]))
    guards = {(op.inputs.get("guard"), op.instruction.register("guard").negate) for op in ops}
    return len(guards) == 1 and all(predicate for predicate, _ in guards)


def _selects(region: Region, predicate: Value) -> bool:
    """Whether it chooses between values, as the condition of a select or as a guard."""

    def chooses(op: Op) -> bool:
        is_select = op.instruction.form.operation in SELECTS
        return bool(op.body) or is_select or predicate in op.inputs.get("guard", ())

    return any(chooses(region.ops[position]) for position in region.users[predicate])


def result_at(subject: Subject, index: int, register: Location, sign: str = "") -> Result | None:
    """By the register's name in the input, which an earlier round may have changed."""
    op = subject.flow.code[index]
    if op.origin is None:
        return None
    pairs = zip(op.writes, subject.original[op.origin // WORD_BYTES].writes, strict=False)
    return next(
        ((op.origin, f"{sign}{old.location}") for new, old in pairs if new.location == register),
        None,
    )


def _writers(region: Region, value: Value) -> list[int]:
    """The instructions that may have written a value; none if they are too far to find."""
    unit = region.units[region.writer[value]] if value in region.writer else None
    if isinstance(unit, int):
        return [unit]
    subject, mask = region.subject, mask_of_registers([value.home])
    work = [unit.body.stop if isinstance(unit, Nest) else region.span.start]
    seen, found = set[int](), list[int]()
    while work and len(seen) < _MAX_STEPS:
        later = work.pop()
        steps_over = (
            subject.liveness.is_call(later - 1)
            and not subject.liveness.effect(later - 1).writes & mask
        )
        for index in [later - 1] if steps_over else subject.flow.predecessors[later]:
            if index not in seen:
                seen.add(index)
                writes = any(a.location == value.home for a in subject.flow.code[index].writes)
                (found if writes else work).append(index)
    return [] if work else found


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

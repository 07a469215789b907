"""Turns what the passes gained into changes that the user could make to the source."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from sassopt.binary.lines import SourceLine
from sassopt.binary.model import Function
from sassopt.commands.advice import Limit, Place, Suggestion, listed
from sassopt.commands.divisions import Division, find_divisions, is_reciprocal, loaded_from
from sassopt.commands.sources import lines_at
from sassopt.driver.patch import Outcome, Step
from sassopt.driver.version import Version
from sassopt.driver.work import lifted
from sassopt.emulator.timing.noise import NOISE
from sassopt.emulator.timing.state import ISSUE
from sassopt.inputs.launch import Launch
from sassopt.ir.body import Body
from sassopt.isa.float_mode import FloatMode
from sassopt.passes.interface import Remark

_PLACES, _LEAST_PLACE = 4, 0.05  # the most that are named, and the least share of the heaviest
_LEAST_DIVISIONS = 0.1  # of the executed instructions
_RATE = re.compile(r"(?:is|are) (zero|true|false) in (\d+)% of warps")
_MULTIPLY = "multiply by the reciprocal of"
_BUILT_IN = {"block": "blockDim", "grid": "gridDim"}
_NEEDS = {  # the flags that let each pass do more
    "azp": FloatMode.FAST_MATH,
    "specialize": FloatMode.REASSOCIATE,
    "algebra": ~FloatMode.EXACT,
}
PASSES = tuple(_NEEDS)  # whose changes can be written in CUDA


class _Zero(NamedTuple):
    line: SourceLine | None
    buffers: tuple[str, ...]  # that it is loaded or computed from
    state: str  # "zero", or for a predicate "true" or "false"


def relied_on(remarks: Iterable[Remark]) -> list[list[str]]:
    """For each clone, its values, as in `n = 4096`."""
    own = (r.text for r in remarks if r.applied and r.step == "specialize")
    return [text.rpartition("launches with ")[2].split(", ") for text in own]


class Adviser:
    """For one kernel. `original` has run its launches, of which `launch` gives the names."""

    def __init__(self, original: Version, launch: Launch, has_guard: bool = False) -> None:
        self._original, self._has_guard = original.packed(), has_guard
        self._runs = _runs(original)
        self._scalars, self._buffers = _names(original.function, launch)
        self._speedups: dict[str, float] = {}  # the best of each pass
        self.found: list[Suggestion] = []

    def learn(self, outcome: Outcome, mode: FloatMode, added: FloatMode = FloatMode.EXACT) -> None:
        """From each pass that gained. A trial with `added` flags must gain more than without."""
        for name, step in outcome.steps.items():
            remarks = [r for r in outcome.remarks if r.applied and r.step == name]
            if name not in _NEEDS or not remarks or (added and not added & _NEEDS[name]):
                continue
            if step.speedup * (1 - NOISE) > self._speedups.get(name, 1):
                new = self._suggestion(name, step, remarks, mode)
                new.flags, self._speedups[name] = (added & _NEEDS[name]).options, step.speedup
                new.speedup = new.speedup or step.speedup
                new.is_further |= list(step.before.cycles) != list(self._original.cycles)
                self.found.append(new)

    def note_divisions(self, remarks: Iterable[Remark] = ()) -> None:
        """Those that no trial has timed, unless memory leaves nothing to gain."""
        is_timed = any(
            r.step == "specialize" and (r.applied or "emulated cycles" in r.text) for r in remarks
        )
        limits = (Limit.of(self._original.function, time) for time in self._original.times)
        is_hopeless = is_timed or all(limit.is_final for limit in limits)
        if is_hopeless or not (divisions := self._costly(with_floats=False)):
            return
        names = self._divisors(divisions)
        change = f"as {_templates(names)}, the divisions would become multiplications"
        finding, places = self._dividing(divisions), self._places(_merged(divisions))
        self.found.append(Suggestion("constants", places, finding, change, names))

    @property
    def divides_floats(self) -> bool:
        """By arguments, and often enough for `--reassociate` to be worth a trial."""
        return self._share(d for d in self._divisions if d.is_float) >= NOISE

    def _suggestion(
        self, name: str, step: Step, remarks: Sequence[Remark], mode: FloatMode
    ) -> Suggestion:
        if name == "azp":
            return self._zeros(remarks)
        saved = Counter(_runs(step.before))
        saved.subtract(_runs(step.after))
        share = f"{1 - step.after.executed / step.before.executed:.0%} of the instructions"
        if name == "algebra":
            finding = f"{share} are arithmetic that can be simplified"
            change = "work out the constants beforehand, and apply each once"
            return Suggestion("arithmetic", self._places(+saved), finding, change)
        if name in self._speedups and (floats := [d for d in self._divisions if d.is_float]):
            return self._reciprocals(floats, remarks, step.speedup / self._speedups[name])
        finding = f"{share} go" if step.after.executed < step.before.executed else "it waits less"
        return self._constants(remarks, mode, f"{finding} once the arguments are known", +saved)

    def _constants(
        self, remarks: Sequence[Remark], mode: FloatMode, finding: str, saved: Mapping[int, float]
    ) -> Suggestion:
        known = self._known(remarks)
        costly = self._costly(with_floats=FloatMode.REASSOCIATE in mode)
        if divisions := [d for d in costly if set(self._divisors([d])) <= set(known)]:
            finding, saved = self._dividing(divisions), _merged(divisions)
        names = list(dict.fromkeys([*self._divisors(divisions), *known]))
        change = f"use {_templates(names)} for {listed(names)}"
        if floats := self._divisors([d for d in divisions if d.is_float]):
            change += f", and {_MULTIPLY} {listed(floats)}"
        places = self._places(saved)
        return Suggestion("constants", places, finding, change, names, has_guard=self._has_guard)

    def _reciprocals(
        self, divisions: Sequence[Division], remarks: Sequence[Remark], speedup: float
    ) -> Suggestion:
        """On top of the template arguments."""
        names, places = self._divisors(divisions), self._places(_merged(divisions))
        finding, change = self._dividing(divisions), f"{_MULTIPLY} {listed(names)}"
        earlier = {name for one in self.found for name in one.arguments}
        if more := [name for name in self._known(remarks) if name not in earlier]:
            change += f", with {_templates(more)} for {listed(more)} too"
        return Suggestion("arithmetic", places, finding, change, names, speedup, is_further=True)

    def _known(self, remarks: Sequence[Remark]) -> list[str]:
        """The names that `specialize` relied on, in the order of the parameters."""
        values = (value for clone in relied_on(remarks) for value in clone)
        known = {_in_cuda(value.rpartition(" = ")[0]) for value in values}
        return list(dict.fromkeys(name for _, name in self._scalars if name in known))

    def _zeros(self, remarks: Sequence[Remark]) -> Suggestion:
        """The copies of an unrolled loop's line are told as one."""
        texts = {remark.address: remark.text for remark in remarks if remark.address is not None}
        lines = lines_at(self._original.function, texts)
        ops = {op.instruction.origin: op for op in self._body.ops}
        rates: dict[_Zero, list[int]] = defaultdict(list)
        for address, text in texts.items():
            words = loaded_from(ops[address]) if address in ops else ()
            buffers = tuple(name for word, name in self._buffers.items() if word in words)
            state, rate = match.groups() if (match := _RATE.search(text)) else ("zero", None)
            rates[_Zero(lines.get(address), buffers, state)] += [int(rate)] if rate else []
        findings = (_zero_text(*pair, len(rates) > 1) for pair in islice(rates.items(), _PLACES))
        tested = "each" if len(rates) > 1 else "it"
        change = f"test {tested} first with __all_sync(), and skip the work that it makes useless"
        names = list(dict.fromkeys(name for zero in rates for name in zero.buffers))
        places = self._places(dict.fromkeys(texts, 1))
        return Suggestion("zeros", places, "; ".join(findings), change, names)

    @cached_property
    def _body(self) -> Body:
        return lifted(self._original, ())

    @cached_property
    def _divisions(self) -> list[Division]:
        if not any(map(is_reciprocal, self._original.flow.code)):  # spares the lifting
            return []
        return [d for d in find_divisions(self._body, self._runs) if self._divisors([d])]

    def _costly(self, with_floats: bool) -> list[Division]:
        divisions = [d for d in self._divisions if with_floats or not d.is_float]
        return divisions if self._share(divisions) >= _LEAST_DIVISIONS else []

    def _share(self, divisions: Iterable[Division]) -> float:
        return sum(_merged(divisions).values()) / (sum(self._runs.values()) or 1)

    def _divisors(self, divisions: Iterable[Division]) -> list[str]:
        words = {word for division in divisions for word in division.divisor}
        return list(dict.fromkeys(name for word, name in self._scalars if word in words))

    def _dividing(self, divisions: Sequence[Division]) -> str:
        names = listed(self._divisors(divisions))
        return f"about {self._share(divisions):.0%} of the instructions divide by {names}"

    def _places(self, weights: Mapping[int, float]) -> list[Place]:
        """The heaviest source lines; or with no line table, the heaviest instruction."""
        lines, groups = lines_at(self._original.function, weights), defaultdict(list)
        for address in sorted(weights, key=lambda at: (-weights[at], at)):
            groups[lines.get(address)].append(address)
        totals = {line: sum(weights[at] for at in own) for line, own in groups.items() if line}
        least = _LEAST_PLACE * max(totals.values(), default=0)
        heavy = sorted((k for k in totals if totals[k] >= least), key=lambda k: -totals[k])
        places = [Place(groups[line][0], str(line)) for line in sorted(heavy[:_PLACES])]
        return places or [Place(own[0], None) for own in groups.values()]


def _zero_text(zero: _Zero, rates: Sequence[int], with_line: bool) -> str:
    subject = "a value" if zero.state == "zero" else "a condition"
    source = f" from {listed(zero.buffers)}" * bool(zero.buffers)
    line = f" on line {zero.line.line}" if zero.line and with_line else ""
    share = (
        " to ".join(f"{rate}%" for rate in sorted({min(rates), max(rates)})) if rates else "many"
    )
    return f"{subject}{source}{line} is {zero.state} in all lanes of {share} of the warps"


def _runs(version: Version) -> dict[int, float]:
    """How often the timed warps issued the instructions from each address of the input."""
    runs: dict[int, float] = defaultdict(float)
    for time in version.times:
        for origin, count in zip(version.origins, time.spent[:, ISSUE].tolist(), strict=False):
            if origin is not None:
                runs[origin] += count / time.share
    return dict(runs)


def _merged(divisions: Iterable[Division]) -> dict[int, float]:
    """Divisions by one number share its reciprocal."""
    return {address: count for division in divisions for address, count in division.runs.items()}


def _names(function: Function, launch: Launch) -> tuple[list[tuple[int, str]], dict[int, str]]:
    """The scalars and the buffers, by the words of constant bank 0 that hold them."""
    leaves = list(_leaves(function, launch))
    scalars = [(word, name) for word, name, is_scalar in leaves if is_scalar]
    scalars += ((word, _in_cuda(name)) for name, word in function.size_offsets.items())
    return scalars, {word: name for word, name, is_scalar in leaves if not is_scalar}


def _leaves(function: Function, launch: Launch) -> Iterator[tuple[int, str, bool]]:
    for parameter, argument in zip(function.parameters, launch.arguments, strict=True):
        for start, leaf in argument.leaves(parameter.offset):
            end = start + (leaf.size if leaf.is_scalar else 1)
            yield from ((at, leaf.name, leaf.is_scalar) for at in range(start // 4 * 4, end, 4))


def _in_cuda(name: str) -> str:
    """A remark has `block.x` for a size, and `n+4` for half of a 64-bit number."""
    kind, _, axis = name.partition(".")
    is_size = kind in _BUILT_IN and axis in ("x", "y", "z")
    return f"{_BUILT_IN[kind]}.{axis}" if is_size else re.sub(r"\+-?\d+$", "", name)


def _templates(names: Sequence[str]) -> str:
    return "template arguments" if names[1:] else "a template argument"

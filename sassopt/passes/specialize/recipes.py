"""Short sequences of instructions that compute a sum from values that are at hand."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from sassopt.ir.ssa import Op, Value, new_op
from sassopt.isa.operands import Location
from sassopt.isa.targets import Target
from sassopt.passes.specialize.division import magic_for
from sassopt.passes.specialize.sums import WORD, Sum, Sums, centred

_MAX_TERMS, _CHOICES = 3, 3  # of a recipe; and of the values to try for each
Parts = tuple[tuple[int, Value], ...]  # values and their factors


class Step(NamedTuple):
    text: str  # with R0 for each register
    sources: dict[str, Value | int]  # by operand; a number stands for the result of that step


class Recipe(NamedTuple):
    steps: Sequence[Step]
    sources: Sequence[Value]  # with no steps, the one source is the result

    def ops(self, target: Target, origin: int | None, home: Location) -> list[Op]:
        ops: list[Op] = []
        for text, sources in self.steps:
            values = {n: ops[v].results[0] if isinstance(v, int) else v for n, v in sources.items()}
            ops.append(new_op(target, spelled(text, target), origin, d=Value(home), **values))
        return ops


@cache
def spelled(text: str, target: Target) -> str:
    """From sm_100 on, an IADD3 names both of its carries, even where it has none."""
    if any(form.name == "IADD3" and "pe" in form.fields for form in target.forms):
        return re.sub(r"^(IADD3\S* R\d+,)( P\d,)?", lambda m: f"{m[1]}{m[2] or ' PT,'} PT,", text)
    return text


class Holders:
    """The values that hold sums, by the newest atom of each."""

    def __init__(self, sums: Sums) -> None:
        self.sums = sums
        self._by_atom: dict[int, list[tuple[Value, Sum]]] = defaultdict(list)

    def add(self, value: Value, x: Sum) -> None:
        if x.terms and value.home.file == "R" and not value.is_shared:
            self._by_atom[x.terms[0][0]].append((value, x))

    def matching(self, x: Sum, is_at_hand: Callable[[Value], bool]) -> list[tuple[int, Value, Sum]]:
        """Those with a multiple that cancels the newest atom: the nearest first, and the oldest."""
        atom, factor = x.terms[0]
        found = [
            (factor // held.terms[0][1], value, held)
            for value, held in self._by_atom[atom]
            if not factor % held.terms[0][1] and is_at_hand(value)
        ]
        distinct = list({held[:2]: (k, v, held) for k, v, held in reversed(found)}.values())[::-1]
        whole = [one for one in distinct if len(one[2].terms) == len(x.terms)]
        return list(dict.fromkeys([*whole[-2:], *whole[:1], *distinct[:1], *distinct[-_CHOICES:]]))

    def recipes(self, x: Sum, is_at_hand: Callable[[Value], bool]) -> Iterator[Recipe]:
        for parts, constant in self._splits(x, is_at_hand, _MAX_TERMS):
            yield Recipe(_adding(parts, constant), [value for _, value in parts])

    def _splits(
        self, x: Sum, is_at_hand: Callable[[Value], bool], most: int
    ) -> Iterator[tuple[Parts, int]]:
        if x.is_constant:
            yield (), centred(x.constant)
        for factor, value, held in self.matching(x, is_at_hand) if x.terms and most else ():
            rest = self.sums.wrapped(self.sums.add(x, (-factor, held)))
            for parts, constant in self._splits(rest, is_at_hand, most - 1):
                yield ((factor, value), *parts), constant


def _adding(parts: Parts, constant: int) -> list[Step]:
    """One IADD3 takes the plain values and the constant, and then an IMAD each of the others."""
    plain = [(k, value) for k, value in parts if abs(k) == 1]
    scaled = [(k, value) for k, value in parts if abs(k) != 1]
    if len(plain) == 3 and (constant or all(k < 0 for k, _ in plain)):
        scaled.append(plain.pop())
    steps: list[Step] = []
    addend: tuple[int, Value | int] | None = plain[0] if plain else None
    if plain[1:] or (plain and (constant or (plain[0][0] < 0 and not scaled))):
        places = dict(zip("acb", plain, strict=False))
        texts = {name: "-" * (k < 0) + "R0" for name, (k, _) in places.items()}
        text = (
            f"IADD3 R0, {texts['a']}, {texts.get('b') or _number(constant)}, {texts.get('c', 'RZ')}"
        )
        steps, addend, constant = [Step(text, {n: v for n, (_, v) in places.items()})], (1, 0), 0
    for factor, value in sorted(scaled, key=lambda part: not _is_power(part[0])):
        if constant and not addend and _is_power(factor):
            shift = factor.bit_length() - 1
            steps.append(Step(f"LEA R0, R0, {constant % WORD:#x}, {shift:#x}", {"a": value}))
            constant = 0
        else:
            last = "-" * (addend[0] < 0) + "R0" if addend else "RZ"
            sources: dict[str, Value | int] = {"c": addend[1]} if addend else {}
            steps.append(Step(f"IMAD R0, R0, {factor:#x}, {last}", {"a": value, **sources}))
        addend = 1, len(steps) - 1
    if constant:
        steps.append(Step(f"IADD3 R0, R0, {constant:#x}, RZ", {"a": len(steps) - 1}))
    return steps


def dividing(dividend: Recipe, divisor: int, most: int) -> Recipe:
    """The quotient of what a recipe computes, which is at most `most`."""
    steps = list(dividend.steps)
    x: Value | int = len(steps) - 1 if steps else dividend.sources[0]

    def then(text: str, **sources: Value | int) -> int:
        steps.append(Step(text, sources))
        return len(steps) - 1

    factor, shift = (
        (0, divisor.bit_length() - 1) if _is_power(divisor) else magic_for(divisor, most)
    )
    high = then(f"IMAD.HI.U32 R0, R0, {centred(factor):#x}, RZ", a=x) if factor else x
    if factor >= WORD:  # (high + x) >> shift, without the overflow
        half = then("SHF.R.U32.HI R0, RZ, 0x1, R0", c=then("IADD3 R0, R0, -R0, RZ", a=x, b=high))
        high, shift = then("IADD3 R0, R0, R0, RZ", a=half, b=high), shift - 1
    if shift:
        then(f"SHF.R.U32.HI R0, RZ, {shift:#x}, R0", c=high)
    return Recipe(steps, dividend.sources)


def masking(whole: Recipe, mask: int) -> Recipe:
    return _followed(whole, f"LOP3.LUT R0, R0, {mask:#x}, RZ, 0xc0, !PT", "a")


def shifting(signed: Recipe, places: int) -> Recipe:
    return _followed(signed, f"SHF.R.S32.HI R0, RZ, {places:#x}, R0", "c")


def _followed(recipe: Recipe, text: str, operand: str) -> Recipe:
    x = len(recipe.steps) - 1 if recipe.steps else recipe.sources[0]
    return Recipe([*recipe.steps, Step(text, {operand: x})], recipe.sources)


def _number(constant: int) -> str:
    return f"{constant:#x}" if constant else "RZ"


def _is_power(factor: int) -> bool:
    return factor > 0 and factor.bit_count() == 1

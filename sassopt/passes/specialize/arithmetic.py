"""What the integer instructions compute, as sums. `sassopt/semantics` has their meanings."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from sassopt.ir.ssa import Op
from sassopt.isa.operands import RZ, Register
from sassopt.passes.specialize.sums import WORD, Bound, Sum, Sums, number
from sassopt.semantics.evaluate import evaluate

Results = Mapping[str, list[Sum]]  # the words of some results; a predicate is 0 or 1
# Whether a compare holds where the first number is the less, where they tie, and where not.
OUTCOMES = {"LT": "100", "EQ": "010", "LE": "110", "GT": "001", "NE": "101", "GE": "011"}
_ZERO, _ONE = number(0), number(1)


class Operands:
    """The sources of one op. `words` gives those of an operand, without its sign."""

    def __init__(self, op: Op, sums: Sums, words: Callable[[Op, str], list[Sum]]) -> None:
        self.op, self.sums, self.words = op, sums, words
        self.modifiers, self.names = op.instruction.modifiers, op.instruction.operands
        self.is_signed = not (self.modifiers.get("signed") or "S").startswith("U")

    def plain(self, name: str, is_signed: bool = False) -> Sum:
        low, *high = self.words(self.op, name) if name in self.names else [_ZERO]
        if not high:
            return self.sums.read(low, is_signed)
        return self.sums.add(self.sums.read(low), (WORD, self.sums.read(high[0], is_signed)))

    def addend(self, name: str, value: Sum | None = None, modulus: int = WORD) -> Sum:
        """Minus is "not, plus one", so that -0 carries."""
        value = value or self.plain(name)
        if not getattr(self.names.get(name), "negate", False):
            return value
        is_minus = self.op.instruction.form.fields[name].sign == "-"
        return self.sums.add(number(modulus - 1 + is_minus), (-1, value))

    def bits(self, name: str) -> Sum:
        """With its sign applied, for a result of which only the low word counts."""
        return self.sums.wrapped(self.addend(name, self.words(self.op, name)[0]))

    def truth(self, name: str) -> Sum:
        if name not in self.names:
            return _ZERO
        value, operand = self.words(self.op, name)[0], self.names[name]
        is_negated = isinstance(operand, Register) and operand.negate
        return self.sums.add(_ONE, (-1, value)) if is_negated else value

    def total(self, *addends: Sum) -> Results:
        """With the carries that come in, and those that go out."""
        sums = self.sums
        total = sums.add(*addends, self.truth("p"), self.truth("q"))
        if not self.op.outputs.keys() & {"pd", "pe"}:
            return {"d": [total]}
        carry = sums.floor(total, WORD)
        if carry.high == 0 or (carry.high == 1 and "pe" not in self.op.outputs):
            return {"d": [total], "pd": [carry], "pe": [_ZERO]}
        if "pd" in self.op.outputs and "pe" in self.op.outputs:  # only their sum is sure
            first = sums.atom((self.op, "first carry"), 0, 1)
            return {"d": [total], "pd": [first], "pe": [sums.add(carry, (-1, first))]}
        return {"d": [total]}


def is_64_bit(op: Op) -> bool:
    """From sm_100 on, some instructions work on pairs throughout."""
    instruction, operation = op.instruction, op.instruction.operation
    name = {"IADD3": "d", "ISETP": "a"}.get(operation)
    return instruction.width(name) == 2 if name else operation in ("MOV_64", "SEL_64")


def _words(sums: Sums, whole: Sum) -> list[Sum]:
    return [pair := sums.wrapped(whole, WORD * WORD), sums.floor(pair, WORD)]


def _add(s: Operands) -> Results:
    if is_64_bit(s.op) and s.op.outputs.keys() == {"d"}:
        return {"d": _words(s.sums, s.sums.add(*(s.addend(n, None, WORD * WORD) for n in "abc")))}
    if s.op.instruction.width("d") > 1 or s.modifiers.get("type") or s.modifiers.get("saturate"):
        return {}
    return s.total(*map(s.addend, "abc"))


def _multiply(s: Operands) -> Results:
    a, b = s.bits("a"), s.bits("b")
    if not (a.is_constant or b.is_constant):
        a, b = (x if x.is_within(-WORD, WORD) else s.sums.read(x) for x in (a, b))
    product = s.sums.product(a, b)
    return s.total(s.sums.read(product) if "pd" in s.op.outputs else product, s.addend("c"))


def _multiply_wide(s: Operands) -> Results:
    carries = "pd" in s.op.outputs
    if (carries and s.is_signed) or any(getattr(s.names[n], "negate", False) for n in "ab"):
        return {}
    product = s.sums.product(s.plain("a", s.is_signed), s.plain("b", s.is_signed))
    addend = s.addend("c", s.plain("c", s.is_signed), WORD * WORD)
    whole = s.sums.add(product, addend, s.truth("p"))
    words = _words(s.sums, whole)[-s.op.instruction.width("d") :]
    return {"d": words} | ({"pd": [s.sums.floor(whole, WORD * WORD)]} if carries else {})


def _shift_add(s: Operands) -> Results:
    shifted = s.sums.read(
        s.sums.wrapped(s.sums.add((1 << s.op.instruction.immediate("shift"), s.plain("a"))))
    )
    return s.total(s.addend("a", shifted), s.addend("b"))


def _shift_add_high(s: Operands) -> Results:
    sums = s.sums
    pair = sums.add(s.plain("a"), (WORD, s.plain("c"))) if "c" in s.names else s.plain("a", True)
    shifted = sums.floor(pair, WORD >> s.op.instruction.immediate("shift"))
    return s.total(s.addend("a", sums.read(sums.wrapped(shifted))), s.addend("b"))


def _funnel_shift(s: Operands) -> Results:
    m, sums, count = s.modifiers, s.sums, s.plain("b")
    if not count.is_constant:
        return {}
    width, is_signed = int(m["type"][1:]), m["type"][0] == "S"
    places = count.constant % width if m["wrap"] else min(count.constant, width)
    start = 32 * bool(m["high"]) + (-places if m["direction"] == "L" else places)
    if start <= 0:
        return {"d": [sums.add((1 << -start, s.bits("a")))]}
    top = s.plain("c", is_signed)
    whole, start = (
        (top, start - 32) if start >= 32 else (sums.add(s.plain("a"), (WORD, top)), start)
    )
    return {"d": [sums.floor(whole, 1 << start)]}


def _logic(s: Operands) -> Results:
    sums, sources = s.sums, [s.plain(name) for name in "abc"]
    table = s.op.instruction.immediate("table")

    def result(unknown: int) -> int:
        a, b, c = (x.constant if x.is_constant else unknown for x in sources)
        rows = (row for row in range(8) if table >> row & 1)
        return (
            sum((a ^ -(~row >> 2 & 1)) & (b ^ -(~row >> 1 & 1)) & (c ^ -(~row & 1)) for row in rows)
            % WORD
        )

    unknown, *others = {x for x in sources if not x.is_constant} or [_ZERO]
    value = None if others else _masked(sums, unknown, result(0), result(-1))
    if not value and _adds(table, sources):
        value = sums.add(*sources)
    if not value and not table & 1:
        value = sums.atom((s.op, "bits"), 0, _most(table, sources))
    if not value:
        return {}
    bits, other = sums.read(value), s.truth("p")
    is_set = bits.low > 0 or other.low > 0
    return {"d": [value]} | (
        {"pd": [number(is_set)]} if is_set or bits.high == other.high == 0 else {}
    )


def _adds(table: int, sources: list[Sum]) -> bool:
    """Whether it is an OR of sources that share no bit, as for `block * 512 + thread`."""
    places = {place: x for place, x in zip((4, 2, 1), sources, strict=True) if x != _ZERO}
    if table & 1 or not all(table >> place & 1 for place in places):
        return False
    ordered = sorted(places.values(), key=lambda x: x.high)
    steps = (math.gcd(x.constant, *(k for _, k in x.terms)) for x in ordered[1:])
    return all(x.high < step & -step for x, step in zip(ordered, steps, strict=False))


def _most(table: int, sources: list[Sum]) -> int:
    """A bound on a result that has no bit which all of its sources lack."""
    rows = [row for row in range(8) if table >> row & 1]
    factors = [
        x.high for x, bit in zip(sources, (4, 2, 1), strict=True) if all(r & bit for r in rows)
    ]
    return min([(1 << max(x.high for x in sources).bit_length()) - 1, *factors])


def _masked(sums: Sums, x: Sum, if_clear: int, if_set: int) -> Sum | None:
    """If it takes one run of bits from `x`, all inverted or none."""
    mask = (if_clear ^ if_set) & (1 << x.high.bit_length()) - 1
    if not mask:
        return number(if_clear)
    lowest, top = mask & -mask, 1 << mask.bit_length()
    if mask != top - lowest or if_clear & mask not in (0, mask):
        return None
    kept = sums.add((lowest, sums.floor(x, lowest)), (-top, sums.floor(x, top)))
    kept = kept._replace(low=max(kept.low, 0), high=min(kept.high, mask))
    return sums.add(number(if_clear), (-1 if if_clear & mask else 1, kept))


def _absolute(s: Operands) -> Results:
    x = s.plain("b", is_signed=True)
    if x.low >= 0 or x.high <= 0:
        return {"d": [s.sums.add((1 if x.low >= 0 else -1, x))]}
    return {"d": [s.sums.atom(("absolute", x[:2]), 0, max(-x.low, x.high))]}


def _extreme(s: Operands) -> Results:
    kind, wants_least = s.modifiers.get("type") or s.modifiers.get("size") or "", s.truth("p")
    if kind not in ("", "U32", "S32") or s.modifiers.get("relu") or not wants_least.is_constant:
        return {}
    is_signed = s.is_signed and kind != "U32"
    if s.op.instruction.operation == "VIADDMNMX":
        a, b = s.sums.read(s.sums.add(s.bits("a"), s.bits("b")), is_signed), s.plain("c", is_signed)
    elif "c" in s.names:
        return {}
    else:
        a, b = s.plain("a", is_signed), s.plain("b", is_signed)
    gap, pick = s.sums.add(a, (-1, b)), min if wants_least.constant else max
    if gap.high <= 0 or gap.low >= 0:
        return {"d": [a if (gap.high <= 0) == bool(wants_least.constant) else b]}
    return {"d": [s.sums.atom(s.op, pick(a.low, b.low), pick(a.high, b.high))]}


def _select(s: Operands) -> Results:
    choice = s.truth("p")
    if choice.is_constant:
        return {"d": [s.bits("a" if choice.constant else "b")]}
    return {"d": [either(s.sums, s.op, [s.bits("a"), s.bits("b")])]}


def _select_pair(s: Operands) -> Results:
    choice, names = s.truth("p"), ("a", "b" if "b" in s.names else "value")
    pairs = [s.words(s.op, name) for name in names]
    if choice.is_constant:
        return {"d": pairs[not choice.constant]}
    return {"d": [either(s.sums, (s.op, n), [pair[n] for pair in pairs]) for n in (0, 1)]}


def either(sums: Sums, key: object, choices: list[Sum]) -> Sum:
    """One of them, unknown which."""
    low, high = min(x.low for x in choices), max(x.high for x in choices)
    if len({choice[:2] for choice in choices}) == 1:
        return choices[0]._replace(low=low, high=high)
    return sums.atom(key, low, high) if high - low < WORD else sums.atom(key)


def outcome(sums: Sums, compare: str, a: Sum, b: Sum, on_tie: Sum | None = None) -> bool | None:
    """That of a compare, if the intervals settle it."""
    gap, (less, tie, greater) = sums.add(a, (-1, b)), list(OUTCOMES[compare])
    ties = {str(on_tie.low), str(on_tie.high)} if on_tie else {tie}
    found = {*less * (gap.low < 0), *greater * (gap.high > 0)}
    found |= ties if gap.low <= 0 <= gap.high else set()
    return found == {"1"} if len(found) == 1 else None


def bounds_if(sums: Sums, compare: str, a: Sum, b: Sum, holds: bool) -> Iterator[Bound]:
    """What an outcome of a compare shows, of the difference and of its negation."""
    gap, ends = sums.add(a, (-1, b)), OUTCOMES.get(compare, "")
    less, tie, greater = (end == str(int(holds)) for end in ends or "???")
    if gap.terms and less != greater:
        low, high = (gap.low, tie - 1) if less else (1 - tie, gap.high)
        yield Bound(gap.terms, low - gap.constant, high - gap.constant)
        negated = tuple((atom, -factor) for atom, factor in gap.terms)
        yield Bound(negated, gap.constant - high, gap.constant - low)


def _move(s: Operands) -> Results:
    return {"d": [s.bits("b")]} if s.op.instruction.width("d") == 1 else {}


def _two_halves(s: Operands) -> Results:
    """From sm_100 on, ptxas loads a constant as `HFMA2 d, -RZ, RZ, high, low`."""
    instruction = s.op.instruction
    if instruction.form.name != "HFMA2_F16_C" or any(s.modifiers.values()):
        return {}
    high, low = (instruction.immediate(name) for name in ("high", "low"))
    is_zero = (s.names["a"], s.names["b"]) == (replace(RZ, negate=True), RZ)
    has_nan = max(high & 0x7FFF, low & 0x7FFF) > 0x7C00
    return {"d": [number(high << 16 | low)]} if is_zero and not has_nan else {}


def _to_float(s: Operands) -> Results:
    """Only for a known word. From sm_120 on, a division may start with a UI2F."""
    if s.op.instruction.form.name != "UI2F" or s.modifiers["to"]:
        return {}
    if s.modifiers["source"] not in ("", "U32") or not (x := s.plain("b")).is_constant:
        return {}
    (bits,) = evaluate(s.op.instruction, lambda _: [np.array([x.constant], np.uint32)])["d"]
    return {"d": [number(int(bits.item()))]}


ARITHMETIC: Mapping[str, Callable[[Operands], Results]] = {
    "MOV": _move,
    "MOV_64": lambda s: {"d": s.words(s.op, "b" if "b" in s.names else "value")},
    "CS2R_ZERO": lambda _: {"d": [_ZERO, _ZERO]},
    "HFMA2": _two_halves,
    "I2F_ANY": _to_float,
    "SEL": _select,
    "SEL_64": _select_pair,
    "IADD3": _add,
    "IADD3_X": _add,
    "VIADD": _add,
    "IMAD": _multiply,
    "IMAD_X": _multiply,
    "IMAD_WIDE": _multiply_wide,
    "IMAD_WIDE_X": _multiply_wide,
    "IMAD_HI": _multiply_wide,
    "LEA": _shift_add,
    "LEA_HI": _shift_add_high,
    "SHF": _funnel_shift,
    "LOP3": _logic,
    "IABS": _absolute,
    "IMNMX": _extreme,
    "VIMNMX": _extreme,
    "VIADDMNMX": _extreme,
}

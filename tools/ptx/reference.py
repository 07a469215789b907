"""Runs a few lines of PTX for one thread, as the manual defines them, and judges a result."""

import math
import operator
import re
from functools import cache

from tools.ptx import floats, integers
from tools.ptx.numbers import FLOATS, TYPE, elements, integer, join, layout, real, size, word_of

# The registers that a case may use beside its sources `a`, `b` and `c`, and its result `d`.
SCRATCH = {"b8": "n", "b16": "h i", "b32": "t u v w", "b64": "x y z", "pred": "p q r"}
_BITS = {name: size(kind) for kind, names in SCRATCH.items() for name in names.split()}


@cache
def _parsed(text: str) -> list:
    lines = []
    for line in text.split(";"):
        opcode, operands = line.split(None, 1)
        name, *flags = opcode.split(".")
        kinds = [flag for flag in flags if TYPE.fullmatch(flag)]
        target, *sources = re.findall(r"\([^)]*\)|[^,\s]+", operands)
        lines.append((name, flags, kinds, re.findall(r"\w+", target), sources))
    return lines


def expected(text: str, result: str, words: tuple[int, ...]) -> int | None:
    """The bits of `d`, or None where the manual leaves them open."""
    registers, widths = dict(zip("abc", words, strict=False), carry=0), _BITS | {"d": size(result)}
    for name, flags, kinds, targets, sources in _parsed(text):
        values = [_read(source, registers, kinds[-1]) for source in sources]
        value = _execute(name, flags, kinds, values, registers)
        if value is None:
            return None
        for target in targets:  # several take their parts, the lowest first
            value, registers[target] = divmod(value, 1 << widths[target])
    return registers["d"]


def _read(source: str, registers: dict, kind: str) -> int:
    if source[0] == "(":  # a vector, which PTX writes in braces
        parts = [registers[name] for name in re.findall(r"\w+", source)]
        return join(parts, f"u{size(kind) // len(parts)}")
    if source[0] == "!":
        return 1 - registers[source[1:]]
    return registers[source] if source in registers else int(source.replace("0f", "0x"), 0)


def _execute(name: str, flags: list, kinds: list, values: list, registers: dict) -> int | None:
    kind = kinds[-1]
    if name in ("mov", "selp"):
        return values[0 if name == "mov" or values[2] else 1]
    if name in ("set", "setp"):
        return _compare(name, flags, kinds, *values)
    if name == "cvt":
        return integers.pack(flags, *values) if "pack" in flags else _convert(flags, kinds, values)
    if "cc" in flags or name in ("addc", "subc", "madc"):
        return _with_carry(name, flags, kind, values, registers)
    family = floats if layout(kind)[0] in FLOATS else integers
    return family.INSTRUCTIONS[name](flags, kind, *values)


def _convert(flags: list, kinds: list, values: list) -> int:
    """A register wider than an integer result is filled by that result's signedness."""
    word = floats.convert(flags, *kinds, *values)
    return integer(word, kinds[0]) if kinds[0][0] == "s" else word


def _with_carry(name: str, flags: list, kind: str, values: list, registers: dict) -> int:
    *factors, last = values
    first = integers.multiply_add(flags, kind, *factors) if factors[1:] else factors[0]
    last += registers["carry"] * name.endswith("c")
    total = first % (1 << size(kind)) + (-last if name.startswith("sub") else last)
    if "cc" in flags:
        registers["carry"] = total >> size(kind) & 1
    return total


def _compare(name: str, flags: list, kinds: list, a: int, b: int, p: int | None = None) -> int:
    kind = kinds[-1]
    is_float = layout(kind)[0] in FLOATS
    xs, ys = (floats.reals(flags, kind, w) if is_float else [integer(w, kind)] for w in (a, b))
    found = [_holds(flags[0], x, y) for x, y in zip(xs, ys, strict=True)]
    found += [not found[0]] if name == "setp" and len(found) == 1 else []
    if p is not None:
        found = [getattr(operator, f"__{flags[1]}__")(holds, p) for holds in found]
    if name == "setp":
        return join(found, "u1")
    to = layout(kinds[0])[0]
    true = word_of(1, to) if to in FLOATS else -1
    return join([true * holds for holds in found], f"u{size(kinds[0]) // len(found)}")


def _holds(compare: str, x, y) -> bool:
    if x != x or y != y:
        return compare == "nan" or compare.endswith("u")
    return compare == "num" if compare in ("num", "nan") else getattr(operator, compare[:2])(x, y)


def agrees(text: str, kind: str, wanted: int | None, found: int) -> bool:
    """Any NaN stands for any other, and an estimate may be off by its documented error."""
    if wanted is None or wanted == found:
        return True
    element = layout(kind)[0]
    if element not in FLOATS:
        return False
    pairs = zip(elements(wanted, kind), elements(found, kind), strict=True)
    return all(x == y or _is_close(text, element, x, y) for x, y in pairs)


def _is_close(text: str, kind: str, wanted: int, found: int) -> bool:
    x, y = real(wanted, kind), real(found, kind)
    if math.isnan(x) or math.isnan(y):
        return math.isnan(x) and math.isnan(y)
    if re.search(r"\b(sin|cos|lg2)\.", text) and abs(x - y) <= 2**-20.9:
        return True
    return bool(re.search(r"\.(approx|full)", text)) and abs(wanted - found) <= 2

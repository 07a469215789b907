"""What the PTX manual defines for integer instructions.

Each function takes the instruction's suffixes, the type of its sources, and their bits. None is a
result that the manual leaves open.
"""

import operator
from functools import reduce

from tools.ptx.numbers import clamp, elements, integer, join, layout, size

_PERMUTES = {  # the source of byte `i`, for selector `s`
    "f4e": lambda s, i: s + i,
    "b4e": lambda s, i: (s - i) % 8,
    "rc8": lambda s, i: s,
    "ecl": max,
    "ecr": min,
    "rc16": lambda s, i: 2 * (s % 2) + i % 2,
}


def _each(function):
    def apply(flags, kind, *words):
        element = layout(kind)[0]
        columns = ([integer(x, element) for x in elements(word, kind)] for word in words)
        values = [function(*row) for row in zip(*columns, strict=True)]
        values = [max(x, 0) for x in values] if "relu" in flags else values
        return join([clamp(x, element) for x in values] if "sat" in flags else values, kind)

    return apply


def multiply_add(flags, kind, a, b, c=0):
    product = integer(a, kind) * integer(b, kind)
    return (product >> size(kind) if "hi" in flags else product) + c


def divide(flags, kind, a, b):
    x, y = integer(a, kind), integer(b, kind)
    return abs(x) // abs(y) * (-1 if x * y < 0 else 1) if y else None


def remainder(flags, kind, a, b):
    return a - divide(flags, kind, a, b) * b if integer(b, kind) else None


def funnel(flags, kind, a, b, c):
    count, pair = min(c, 32) if "clamp" in flags else c % 32, b << 32 | a
    return pair << count >> 32 if "l" in flags else pair >> count


def find_bit(flags, kind, a):
    x = integer(a, kind)
    position = (~x if x < 0 else x).bit_length() - 1
    return size(kind) - 1 - position if "shiftamt" in flags and position >= 0 else position


def extract(flags, kind, a, b, c):
    length = c % 256
    field = integer(a, kind) >> b % 256 & ((1 << length) - 1)
    return integer(field, f"{kind[0]}{length}") if length else 0


def insert(flags, kind, a, b, start, length):
    mask = ((1 << length % 256) - 1) << start % 256
    return (b & ~mask) | (a << start % 256 & mask)


def _count(flags, word):
    return word % 32 if "wrap" in flags else min(word, 32)


def extend(flags, kind, a, b):
    return integer(a, f"{kind[0]}{_count(flags, b)}") if _count(flags, b) else 0


def permute(flags, kind, a, b, c):
    pool = elements(b << 32 | a, "u8x8")
    if mode := _PERMUTES.get(flags[-1]):
        return join([pool[mode(c % 4, i)] for i in range(4)], "u8")
    picks = [(pool[nibble % 8], nibble >= 8) for nibble in elements(c, "u4x4")]
    return join([-(byte >> 7) if spread else byte for byte, spread in picks], "u8")


def look_up(flags, kind, a, b, c, table):
    rows = (4 * (a >> i & 1) + 2 * (b >> i & 1) + (c >> i & 1) for i in range(32))
    return join([table >> row for row in rows], "u1")


def _parts(word, sign, bits):
    return [integer(word >> at, f"{sign[0]}{bits}") for at in range(0, 32, bits)]


def dot(flags, kind, a, b, c):
    xs = _parts(a, flags[-2], 16 if flags[0] in ("lo", "hi") else 8)
    return c + sum(map(operator.mul, xs, _parts(b, kind, 8)[2 * ("hi" in flags) :]))


def _video(function, bits):
    def apply(flags, kind, a, b, c):
        values = list(map(function, _parts(a, flags[1], bits), _parts(b, flags[2], bits)))
        part = f"{flags[0][0]}{bits}"
        if "add" in flags:
            return c + sum(values)
        return join([clamp(x, part) for x in values] if "sat" in flags else values, part)

    return apply


def _video_set(bits):
    def apply(flags, kind, a, b, c):
        pairs = _parts(a, flags[0], bits), _parts(b, flags[1], bits)
        return join(map(getattr(operator, flags[2]), *pairs), f"u{bits}")

    return apply


def pack(flags, a, b, c=0):
    to = flags[2]
    return join([clamp(integer(x, "s32"), to) for x in (b, a)], to) | c << 2 * size(to)


_VIDEO = {"vadd": operator.add, "vsub": operator.sub, "vmin": min, "vmax": max}
INSTRUCTIONS = {
    **{name: _each(getattr(operator, name)) for name in ("add", "sub", "neg", "abs", "xor")},
    "and": _each(operator.and_),
    "or": _each(operator.or_),
    "not": _each(operator.invert),
    "min": _each(min),
    "max": _each(max),
    "mul": multiply_add,
    "mad": multiply_add,
    "div": divide,
    "rem": remainder,
    "sad": lambda flags, kind, a, b, c: abs(integer(a, kind) - integer(b, kind)) + c,
    "shl": lambda flags, kind, a, b: a << min(b, size(kind)),
    "shr": lambda flags, kind, a, b: integer(a, kind) >> min(b, size(kind)),
    "shf": funnel,
    "popc": lambda flags, kind, a: a.bit_count(),
    "clz": lambda flags, kind, a: size(kind) - a.bit_length(),
    "brev": lambda flags, kind, a: reduce(lambda x, i: 2 * x + (a >> i & 1), range(size(kind)), 0),
    "bfind": find_bit,
    "bfe": extract,
    "bfi": insert,
    "bmsk": lambda flags, kind, a, b: ((1 << _count(flags, b)) - 1) << _count(flags, a),
    "szext": extend,
    "prmt": permute,
    "lop3": look_up,
    "dp4a": dot,
    "dp2a": dot,
    **{
        f"{name}{32 // bits}": _video(function, bits)
        for name, function in (_VIDEO | {"vabsdiff": lambda x, y: abs(x - y)}).items()
        for bits in (8, 16)
    },
    "vset2": _video_set(16),
    "vset4": _video_set(8),
}

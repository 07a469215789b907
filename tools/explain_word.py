"""Shows what each bit of some words does to nvdisasm's text, as a start for a table entry.

python -m tools.explain_word sm_90 000fc400000000000000000405047229
python -m tools.explain_word sm_90 000fc400000000000000000405047229 --sweep 78-79 --sweep '73 84-85'
"""

import argparse
import re
from collections.abc import Iterator
from itertools import groupby

from sassopt.isa.control import REUSE_SHIFT, SHIFT
from sassopt.isa.forms import Bits
from tools.nvidia import nvdisasm_text

BITS = (*range(9, 12), *range(16, SHIFT), *range(REUSE_SHIFT, REUSE_SHIFT + 4))
STAYS = 1 << 109  # nvdisasm hides reuse flags on a yield
_TOKEN = re.compile(r"[-+!~|]|\w+(?:\.\d+(?:e[-+]\d+)?\b)?|\S")
_ILLEGAL = re.compile(r"^illegal$|INVALID|\?\?\?")


def _shared(a: list[str], b: list[str]) -> int:
    """The length of the start that they have in common."""
    differing = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))


def _change(old: str, new: str | None) -> tuple[object, str]:
    """A key that is equal for bits of one numeric field, and the change in words."""
    if new is None:
        return "illegal", "illegal"
    if new == old:
        return "ignored", "ignored"
    a, b = _TOKEN.findall(old), _TOKEN.findall(new)
    head = _shared(a, b)
    tail = _shared(a[head:][::-1], b[head:][::-1])
    was, now = ("".join(tokens[head : len(tokens) - tail]) for tokens in (a, b))
    numeric = all(re.fullmatch(r"-?(U?[RP](\d+|Z|T)|0x\w+|[\d.e+-]+)", text) for text in (was, now))
    after = "".join(a[max(0, head - 2) : head])
    return (head if numeric else object()), f"{after}<{was} => {now}>"


def explain(word: int, texts: Iterator[str | None]) -> None:
    base = next(texts)
    print(f"{word:032x}  {base}")
    changes = [(bit, *_change(base or "", next(texts))) for bit in BITS]
    quiet: dict[str, list[str]] = {"illegal": [], "ignored": []}

    def field_of(change: tuple[int, object, str]) -> tuple[object, int]:
        bit, key, _ = change
        return key, bit - BITS.index(bit)  # a gap in BITS ends a field

    for (key, _), run in groupby(changes, field_of):
        (first, _, text), *rest = run
        name = f"{first}-{rest[-1][0]}" if rest else f"{first}"
        if key in quiet:
            quiet[key].append(name)
        else:
            print(f"  {name}: {text}")
    set_bits = [str(bit) for bit, key, _ in changes if key in quiet and word >> bit & 1]
    print(*(f"  {key}: {' '.join(runs)}" for key, runs in quiet.items()), sep="\n")
    print(f"  of those, set: {' '.join(set_bits)}")


def sweep(word: int, field: str, texts: Iterator[str | None]) -> None:
    base = next(texts)
    changes = (_change(base or "", next(texts))[1] for _ in range(Bits.parse(field).full + 1))
    print(f"{base}; bits {field}, now {Bits.parse(field).get(word)}:")
    legal = (f"{n} {c}" for n, c in enumerate(changes) if not _ILLEGAL.search(c))
    print("  " + "; ".join(legal))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("words", nargs="+", type=lambda text: int(text, 16) | STAYS)
    parser.add_argument("--sweep", action="append", help="try every value of these bits instead")
    options = parser.parse_args()
    jobs = [(word, field) for word in options.words for field in options.sweep or [None]]
    sent = []
    for word, field in jobs:
        bits = Bits.parse(field or "")
        values = ((word & ~bits.mask) | bits.put(value) for value in range(bits.full + 1))
        sent += [word, *(values if field else (word ^ 1 << bit for bit in BITS))]
    # A stall of 12 or more is illegal without a yield, so every word gets a plain one.
    sent = [(word & ~(0xF << SHIFT)) | 2 << SHIFT for word in sent]
    texts = iter(nvdisasm_text(sent, int(options.target.removeprefix("sm_").rstrip("af"))))
    for word, field in jobs:
        if field:
            sweep(word, field, texts)
        else:
            explain(word, texts)


if __name__ == "__main__":
    main()

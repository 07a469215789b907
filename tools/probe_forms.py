"""Fills every form with random field values, and reports where nvdisasm reads them differently.

python -m tools.probe_forms sm_90 sm_120 --samples 300 --only 'LDG|STG' --gaps

For each word it compares the text, the registers read and written, and our own round trip through
text. With --gaps it also lists the one-bit changes that nvdisasm knows and the tables don't.
"""

import argparse
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sassopt.errors import EncodingError
from sassopt.isa.codec import decode_word, encode_word
from sassopt.isa.control import REUSE_SHIFT, SHIFT, Control, encode_control
from sassopt.isa.forms import Field, Form
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.parser import parse_instruction
from sassopt.isa.printer import instruction_text
from sassopt.isa.targets import Target, real_targets, target_named
from tools.nvidia import nvdisasm_text, squeeze, word_marks

FLOAT_EDGES = (0x3F800000, 0x4E6E6B28, 0x4E6E6B27, 0x7F800000, 0xFF800000, 0x7FC00000, 0x7F800001)
UNMARKED = {f"UR{n}" for n in (0, 1, 2, 3, *range(63, 255))}  # nvdisasm does not chart these
TRIES = 2000  # for each word, before a form counts as impossible
Difference = tuple[Form, str]


def _field_value(rng: random.Random, field: Field) -> int:
    size = field.bits.size
    if field.mask >> REUSE_SHIFT:  # which batch marks are legal depends on the control word
        return 0
    if field.style == "target":
        return rng.randrange(256) * 4
    anything = rng.getrandbits(size)
    full = field.bits.full
    edges = [0, 1, 0xFF & full, 1 << rng.randrange(size), (1 << size) - 1, anything & ~3, anything]
    if field.kind == "register":
        edges += [anything & 0x38, anything & 0x3C]
    return rng.choice(edges + ([rng.choice(FLOAT_EDGES)] if field.style == "f32" else []))


def _random_word(rng: random.Random, form: Form) -> int:
    word, reuse = form.fixed, 0
    for modifier in form.modifiers.values():
        word |= modifier.bits.put(rng.choice(list(modifier.names)))
    modifiers = form.modifiers_of(word)
    for field in form.fields.values():
        unused = modifiers is not None and not field.width.of(modifiers)
        word |= field.bits.put(field.bits.full if unused else _field_value(rng, field))
        word |= rng.choice((0, 0, field.negate)) | rng.choice((0, 0, field.absolute))
        reuse |= rng.choice((0, field.reuse))
    return word | encode_control(Control(stall=2, reuse=reuse)) << SHIFT


def random_words(target: Target, samples: int, seed: int = 0, only: str = "") -> Iterator[int]:
    """`samples` words that the tables accept, from each form whose name matches `only`."""
    rng = random.Random(seed)
    for form in (form for form in target.forms if re.match(only, form.name)):
        for _ in range(samples):
            words = (_random_word(rng, form) for _ in range(TRIES))
            known = (w for w in words if isinstance(decode_word(w, 0, target), Instruction))
            word = next(known, None)
            assert word is not None, f"{form} accepts none of its own words"
            yield word


def _decoded(words: Sequence[int], target: Target) -> list[Instruction]:
    return [decode_word(word, index * WORD_BYTES, target) for index, word in enumerate(words)]


def text_differences(words: Sequence[int], target: Target) -> Iterator[Difference]:
    texts = nvdisasm_text(words, target.entry["sm"])
    for word, op, theirs in zip(words, _decoded(words, target), texts, strict=True):
        if theirs is None or squeeze(instruction_text(op)) != squeeze(theirs):
            yield op.form, f"{word:032x}  ours: {instruction_text(op)}  nvdisasm: {theirs}"


def round_trip_differences(words: Sequence[int], target: Target) -> Iterator[Difference]:
    for word, op in zip(words, _decoded(words, target), strict=True):
        text = instruction_text(op, exact=True)
        try:
            parsed = parse_instruction(text, target)
            parsed = parsed.with_control(replace(op.control, reuse=parsed.control.reuse))
            again = f"{encode_word(parsed, op.origin):032x} ({parsed.form.name})"
        except EncodingError as error:
            again = str(error)
        if not again.startswith(f"{word:032x}") or encode_word(op, op.origin) != word:
            yield op.form, f"{word:032x}  {text}  assembles to: {again}"


def register_differences(words: Sequence[int], target: Target) -> Iterator[Difference]:
    """nvdisasm follows control flow here, so instructions that have any are left out."""
    pairs = zip(words, _decoded(words, target), strict=True)
    # It marks nothing on an instruction whose guard is !PT, so the guard is made PT.
    straight = [(w & ~0xF000) | 0x7000 for w, op in pairs if not op.form.flow and op.target is None]
    marks = word_marks(straight, target.entry["sm"])
    for word, op, theirs in zip(straight, _decoded(straight, target), marks, strict=True):
        # Nor does it chart any part of a wide operand that starts at UR0.
        low = {access.operand for access in op.reads if str(access.location) == "UR0"}
        unmarked = UNMARKED | {str(access.location) for access in op.reads if access.operand in low}
        reads = {str(access.location) for access in op.reads} - unmarked
        writes = {str(access.location) for access in op.writes} - unmarked
        problems = [
            *_mismatches("reads", reads, theirs[0] - unmarked),
            *_mismatches("writes", writes | charted_writes(op), theirs[1] - unmarked),
        ]
        if problems and "unmarked" not in op.form.effects:
            yield op.form, f"{word:032x}  {instruction_text(op)}  {'; '.join(problems)}"


def _mismatches(verb: str, ours: set[str], theirs: set[str]) -> Iterator[str]:
    for who, extra in (("only ours", ours - theirs), ("only nvdisasm", theirs - ours)):
        if extra:
            yield f"{who} {verb} {' '.join(sorted(extra))}"


def charted_writes(op: Instruction) -> set[str]:
    return {str(access.location) for access in op.reads if op.form.fields[access.operand].charted}


def differences(target: Target, samples: int, seed: int = 0, only: str = "") -> list[Difference]:
    words = list(random_words(target, samples, seed, only))
    found = list(text_differences(words, target))
    wrong = {form for form, _ in found}
    legal = [
        w for w, op in zip(words, _decoded(words, target), strict=True) if op.form not in wrong
    ]
    return [*found, *round_trip_differences(words, target), *register_differences(legal, target)]


def gaps(target: Target, only: str) -> Iterator[Difference]:
    """One word of each form, with each bit flipped that makes it unknown to the tables."""
    flips = [
        (word, bit)
        for word in random_words(target, 1, only=only)
        for bit in (None, *range(12, SHIFT))  # None is the word itself, to compare with
        if bit is None or not isinstance(decode_word(word ^ 1 << bit, 0, target), Instruction)
    ]
    texts = nvdisasm_text(
        [w if bit is None else w ^ 1 << bit for w, bit in flips], target.entry["sm"]
    )
    for (word, bit), text in zip(flips, texts, strict=True):
        # Registers and addresses are left out, so that only a new modifier or operand counts.
        shape = re.sub(r"\b(?:U?R\d+|U?RZ|0x\w+)\b", "", text or "INVALID")
        if bit is None:
            known = shape
        elif shape != known and not re.search(r"INVALID|\?", shape):
            yield decode_word(word, 0, target).form, f"bit {bit}: {text}"


def _report(found: Sequence[Difference], name: str, shown: int) -> None:
    by_entry: dict[str, list[str]] = {}
    for form, line in found:
        by_entry.setdefault(form.name, []).append(line)
    for entry, lines in by_entry.items():
        print(f"{name} {entry}: {len(lines)}", *lines[:shown], sep="\n  ")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=real_targets())
    parser.add_argument("--samples", type=int, default=20, help="words for each form")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a pattern for the start of the entries' names")
    parser.add_argument("--gaps", action="store_true")
    options = parser.parse_args()
    total = 0
    for target in map(target_named, options.targets):
        found = differences(target, options.samples, options.seed, options.only)
        _report(found, target.name, shown=2)
        _report(list(gaps(target, options.only)) if options.gaps else [], "gap in", shown=8)
        print(f"{target.name}: {len(found)} differences")
        total += len(found)
    return 1 if total else 0


if __name__ == "__main__":
    raise SystemExit(main())

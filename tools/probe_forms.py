"""Fills every form with random field values, and reports where nvdisasm reads them differently.

python -m tools.probe_forms sm_90 --samples 300
"""

import argparse
import random
from collections.abc import Iterator

from sassopt.isa.codec import decode_word
from sassopt.isa.control import SHIFT, Control, encode_control
from sassopt.isa.forms import Field, Form
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.printer import instruction_text
from sassopt.isa.targets import Target, target_named
from tools.nvidia import nvdisasm_text, squeeze

FLOAT_EDGES = (0x3F800000, 0x4E6E6B28, 0x4E6E6B27, 0x7F800000, 0xFF800000, 0x7FC00000, 0x7F800001)


def _field_value(rng: random.Random, field: Field) -> int:
    size = field.bits.size
    if field.style == "target":
        return rng.randrange(256) * 4
    anything = rng.getrandbits(size)
    edges = [0, 1, 1 << rng.randrange(size), (1 << size) - 1, anything & ~3, anything]
    return rng.choice(edges + ([rng.choice(FLOAT_EDGES)] if field.style == "f32" else []))


def _random_word(rng: random.Random, form: Form) -> int:
    word, reuse = form.fixed, 0
    for modifier in form.modifiers.values():
        word |= modifier.bits.put(rng.choice(list(modifier.names)))
    for field in form.fields.values():
        word |= field.bits.put(_field_value(rng, field))
        word |= rng.choice((0, 0, field.negate)) | rng.choice((0, 0, field.absolute))
        reuse |= rng.choice((0, field.reuse))
    return word | encode_control(Control(stall=2, reuse=reuse)) << SHIFT


def random_words(target: Target, samples: int, seed: int = 0) -> Iterator[int]:
    """`samples` words of each form that the tables accept."""
    rng = random.Random(seed)
    for form in target.forms:
        found = 0
        while found < samples:
            word = _random_word(rng, form)
            if isinstance(decode_word(word, 0, target), Instruction):
                found += 1
                yield word


def differences(target: Target, samples: int, seed: int = 0) -> Iterator[tuple[Form, str]]:
    words = list(random_words(target, samples, seed))
    for index, theirs in enumerate(nvdisasm_text(words, target.entry["sm"])):
        instruction = decode_word(words[index], index * WORD_BYTES, target)
        assert isinstance(instruction, Instruction)
        ours = instruction_text(instruction)
        if theirs is None or squeeze(ours) != squeeze(theirs):
            yield instruction.form, f"{words[index]:#034x}  ours: {ours}  nvdisasm: {theirs}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arch")
    parser.add_argument("--samples", type=int, default=100, help="words for each form")
    options = parser.parse_args()
    target = target_named(options.arch)
    found: dict[Form, list[str]] = {}
    for form, line in differences(target, options.samples):
        found.setdefault(form, []).append(line)
    for form, lines in found.items():
        print(f"{form}: {len(lines)} differ", *lines[:2], sep="\n  ")
    print(f"{len(target.forms) * options.samples} words; {len(found)} forms differ")
    return 1 if found else 0


if __name__ == "__main__":
    raise SystemExit(main())

"""Instruction forms, built from the tables. Decoding, encoding, text and def/use all use these."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from sassopt.isa.control import REUSE_SHIFT
from sassopt.isa.data import Table, merged, read_folder, read_table

PLACEHOLDER = re.compile(r"\{(\w+)\}")
Kind = Literal["register", "constant", "immediate"]

# Bits 9-11 of an arithmetic instruction say what bits 32-63 hold, and whether that is source `c`
# rather than `b`. The other of the two is a register in bits 64-71.
_LAYOUTS = {
    1: ("R", "b"),
    2: ("immediate", "c"),
    3: ("constant", "c"),
    4: ("immediate", "b"),
    5: ("constant", "b"),
    6: ("UR", "b"),
    7: ("UR", "c"),
}
_SOURCE_BITS = {"R": "32-39", "UR": "32-37", "immediate": "32-63", "constant": "40-58"}
_UNIFORM_SOURCE_FLAG = 1 << 91


@dataclass(frozen=True)
class Bits:
    """Runs of bits as (first, count), the value's low part first."""

    runs: tuple[tuple[int, int], ...]

    @classmethod
    def parse(cls, text: str) -> "Bits":
        ends = [[int(end) for end in run.split("-")] for run in text.split()]
        return cls(tuple((run[0], run[-1] - run[0] + 1) for run in ends))

    @cached_property
    def size(self) -> int:
        return sum(count for _, count in self.runs)

    @cached_property
    def mask(self) -> int:
        return self.put((1 << self.size) - 1)

    def get(self, word: int) -> int:
        value = 0
        for first, count in reversed(self.runs):
            value = value << count | word >> first & (1 << count) - 1
        return value

    def put(self, value: int) -> int:
        word = 0
        for first, count in self.runs:
            word |= (value & (1 << count) - 1) << first
            value >>= count
        return word

    def signed(self, value: int) -> int:
        return value - (value >> self.size - 1 << self.size)


@dataclass(frozen=True)
class Modifier:
    bits: Bits
    names: Mapping[int, str]


@dataclass(frozen=True)
class Field:
    """Where an operand lies in the word, and what the instruction does with it."""

    kind: Kind
    bits: Bits
    file: str  # of a register
    writes: bool
    nullable: bool  # whether the register may be RZ or PT
    style: str  # of an immediate: unsigned, signed, f32, f16, barrier or target
    negate: int  # the masks of the operand's flag bits, or 0 where it has none
    absolute: int
    sign: str  # what `negate` means: - for arithmetic, ~ for bits, ! for predicates
    reuse: int  # the operand's flag in `Control.reuse`
    widths: int | Mapping[str, Mapping[str, int]]
    timing: tuple[str, ...]  # the latency class of each word, where not the instruction's own

    def width(self, modifiers: Mapping[str, str]) -> int:
        """How many consecutive registers the operand covers."""
        if isinstance(self.widths, int):
            return self.widths
        ((modifier, widths),) = self.widths.items()
        return widths.get(modifiers[modifier], 1)


@dataclass(frozen=True, eq=False, repr=False)
class Form:
    name: str  # of the table entry, which has a form for each of its layouts
    operation: str  # the key to its semantics
    syntax: str
    fixed: int  # the opcode, and every other set bit outside the fields
    modifiers: Mapping[str, Modifier]
    fields: Mapping[str, Field]
    timing: str
    effects: frozenset[str]
    space: str | None  # the memory that it touches
    flow: str | None  # jump, call, return or exit

    def __repr__(self) -> str:
        return f"<{self.name} {self.fixed & 0xFFF:#x}>"

    @cached_property
    def variable_bits(self) -> int:
        mask = sum(modifier.bits.mask for modifier in self.modifiers.values())
        return mask | sum(f.bits.mask | f.negate | f.absolute for f in self.fields.values())


def build_forms(target: Table) -> Iterator[Form]:
    """The forms of one entry of `targets.toml`."""
    sm = target["sm"]
    for name, entry in _entries().items():
        listed = "instructions" not in target or name in target["instructions"]
        if listed and entry.get("since", sm) <= sm <= entry.get("until", sm):
            for layout in entry.get("layouts", [0]):
                if not layout or layout in target.get("layouts", _LAYOUTS):
                    yield _form(name, entry, layout, sm)


@cache
def _entries() -> Table:
    """Every entry, with `like` resolved and the shared fields filled in."""
    groups = read_table("fields.toml")
    written = read_folder("instructions")

    def inherit(name: str) -> Table:
        entry = written[name]
        return merged(inherit(entry["like"]) if "like" in entry else {"operation": name}, entry)

    entries = {name: inherit(name) for name in written}
    for entry in entries.values():
        shared: Table = {}
        for group in ("common", *entry.get("use", ())):
            shared = merged(shared, groups[group])
        known = merged(shared, entry.get("fields", {}))
        names = ["guard", *PLACEHOLDER.findall(entry["syntax"])]
        entry["fields"] = {name: known[name] for name in names if name != "alias"}
    return entries


def _form(name: str, entry: Table, layout: int, sm: int) -> Form:
    fixed = entry["opcode"] | layout << 9 | Bits.parse(entry.get("ones", "")).mask
    specs: Table = entry["fields"]
    if layout:
        specs = _place_sources(specs, layout)
        fixed |= _UNIFORM_SOURCE_FLAG if _LAYOUTS[layout][0] == "UR" else 0
    uniform = entry.get("uniform", False)
    return Form(
        name=name,
        operation=entry["operation"],
        syntax=entry["syntax"],
        fixed=fixed,
        modifiers={key: _modifier(spec) for key, spec in specs.items() if "names" in spec},
        fields={key: _field(s, sm, uniform) for key, s in specs.items() if "names" not in s},
        timing=entry["timing"],
        effects=frozenset(entry.get("effects", ())),
        space=entry.get("space"),
        flow=entry.get("flow"),
    )


def _place_sources(specs: Table, layout: int) -> Table:
    """Gives `b` and `c` their bits. The sign flags belong to the place, not to the source."""
    content, first = _LAYOUTS[layout]
    if "c" not in specs:
        first = "b"
    placed = dict(specs)
    for name in {"b", "c"} & specs.keys():
        spec = specs[name]
        holds, negate, absolute = (content, 63, 62) if name == first else ("R", 75, 74)
        bits = _SOURCE_BITS[content] if name == first else "64-71"
        if holds == "immediate":
            placed[name] = {"bits": bits, "immediate": spec["immediate"]}
        else:
            placed[name] = spec | {
                "bits": bits,
                "reads": holds,
                "negate": spec.get("negate") and negate,
                "absolute": spec.get("absolute") and absolute,
            }
    return placed


def _modifier(spec: Table) -> Modifier:
    names = spec["names"]
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return Modifier(Bits.parse(spec["bits"]), {int(value): name for value, name in pairs})


def _field(spec: Table, sm: int, uniform: bool) -> Field:
    text = spec["bits"]
    for since, later in spec.get("bits_since", {}).items():
        text = later if sm >= int(since) else text
    bits = Bits.parse(text)
    file = spec.get("writes") or spec.get("reads") or ""
    kind: Kind = "constant" if file == "constant" else "register" if file else "immediate"
    if uniform and file in ("R", "P"):
        file = "U" + file
        bits = Bits(((bits.runs[0][0], min(bits.size, 6)),))
    return Field(
        kind=kind,
        bits=bits,
        file=file if kind == "register" else "",
        writes="writes" in spec,
        nullable=spec.get("nullable", True),
        style=spec["immediate"] if kind == "immediate" else "",
        negate=1 << spec["negate"] if spec.get("negate") else 0,
        absolute=1 << spec["absolute"] if spec.get("absolute") else 0,
        sign=spec.get("sign", "-"),
        reuse=1 << spec["reuse"] - REUSE_SHIFT if spec.get("reuse") and file == "R" else 0,
        widths=spec.get("width", 1),
        timing=tuple(spec.get("timing", ())),
    )

"""Builds a target's forms from the instruction tables. See docs/internals/tables.md."""

from collections.abc import Callable, Iterator
from functools import cache, partial

from sassopt.isa.control import REUSE_SHIFT
from sassopt.isa.data import Table, merged, read_folder, read_table
from sassopt.isa.forms import PLACEHOLDER, Bits, Field, Form, Kind, Modifier, Width
from sassopt.isa.meanings import meanings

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
# Where no operand can be reused, some libraries set these bits to group instructions.
_BATCH = {"bits": "122 124", "immediate": "decimal"}


def form_builders(target: Table) -> Iterator[tuple[int, Callable[[], Form]]]:
    """The opcode of each form of one entry of `targets.toml`, and a way to build it when needed."""
    sm = target["sm"]
    for name in target.get("instructions", _written()[0]):
        entry = _entry(name, sm)
        present = entry.get("since", sm) <= sm <= entry.get("until", sm)
        if present and sm not in entry.get("not_on", ()) and not entry.get("template"):
            for layout in entry.get("layouts", [0]):
                if not layout or layout in target.get("layouts", _LAYOUTS):
                    opcode = (
                        entry["opcode"] | layout << 9 | Bits.parse(entry.get("ones", "")).mask
                    ) & 0xFFF
                    yield opcode, cache(partial(_form, name, entry, layout, target))


@cache
def _written() -> tuple[Table, Table]:
    """The entries, and the groups of fields that they share."""
    entries: Table = {}
    groups = read_table("fields.toml")
    for table in read_folder("instructions"):
        for known, new in ((groups, table.pop("groups", {})), (entries, table)):
            assert not known.keys() & new.keys(), f"defined twice: {known.keys() & new.keys()}"
            known |= new
    return entries, groups


def _as_of(table: Table, sm: int) -> Table:
    """A table with its `from.SM` changes applied, at every depth."""
    result = {
        k: _as_of(v, sm) if isinstance(v, dict) else v for k, v in table.items() if k != "from"
    }
    for since, changes in sorted(table.get("from", {}).items(), key=lambda item: int(item[0])):
        result = merged(result, changes) if int(since) <= sm else result
    return result


@cache
def _entry(name: str, sm: int) -> Table:
    own = _as_of(_written()[0][name], sm)
    if "like" not in own:
        return own
    parent = _entry(own["like"], sm)
    return merged({key: value for key, value in parent.items() if key != "template"}, own)


@cache
def _groups(names: tuple[str, ...], sm: int) -> Table:
    shared = _groups(names[:-1], sm) if names[:-1] else {}
    return merged(shared, _as_of(_written()[1][names[-1]], sm))


def _specs(entry: Table, sm: int) -> Table:
    """The description of each field that the syntax names."""
    known = merged(_groups(("common", *entry.get("use", ())), sm), entry.get("fields", {}))
    names = ["guard", *PLACEHOLDER.findall(entry["syntax"])]
    specs = {name: known[name] for name in names if name != "alias"}
    return specs | {s["inside"]: known[s["inside"]] for s in specs.values() if s.get("inside")}


def _form(name: str, entry: Table, layout: int, target: Table) -> Form:
    fixed = entry["opcode"] | layout << 9 | Bits.parse(entry.get("ones", "")).mask
    specs = _specs(entry, target["sm"])
    if layout:
        specs = _place_sources(specs, layout)
        fixed |= _UNIFORM_SOURCE_FLAG if _LAYOUTS[layout][0] == "UR" else 0
    syntax = entry["syntax"]
    plain_syntax = syntax.replace(entry.get("hidden", ""), "")
    if target.get("batches", True) and not any(map(_has_reuse_bits, specs.values())):
        mnemonic, _, operands = syntax.partition(" ")
        syntax, specs = (
            f"{mnemonic} batch={{batch}}?, {operands}".rstrip(", "),
            specs | {"batch": _BATCH},
        )
    fields = {key: spec for key, spec in specs.items() if "names" not in spec}
    return Form(
        name=name,
        meaning=meanings().get(name),
        syntax=syntax,
        plain_syntax=plain_syntax,
        fixed=fixed,
        modifiers={key: _modifier(spec) for key, spec in specs.items() if key not in fields},
        forbidden=entry.get("forbid", ()),
        fields={
            key: _field(spec, entry.get("uniform", False), target) for key, spec in fields.items()
        },
        timing=entry.get("timing", ""),
        timing_if={} if entry.get("uniform") else entry.get("timing_if", {}),
        movable=entry.get("movable", False),
        side_effects_if=entry.get("side_effects_if", ()),
        effects=frozenset(entry.get("effects", ())),
        space=entry.get("space") or None,
        flow=entry.get("flow") or None,
    )


def _has_reuse_bits(spec: Table) -> bool:
    return bool(spec.get("reuse") or Bits.parse(spec["bits"]).mask >> REUSE_SHIFT)


def _place_sources(specs: Table, layout: int) -> Table:
    """Gives `b` and `c` their bits. The sign flags belong to the place, not to the source."""
    content, first = _LAYOUTS[layout]
    movable = [name for name in "bc" if name in specs and "bits" not in specs[name]]
    placed = dict(specs)
    for name in movable:
        spec, is_first = specs[name], name == first or len(movable) == 1
        holds, negate, absolute = (content, 63, 62) if is_first else ("R", 75, 74)
        bits = _SOURCE_BITS[content] if is_first else "64-71"
        if holds == "immediate":
            placed[name] = {"bits": bits, "immediate": spec["immediate"]}
        else:
            flags = {"negate": negate, "absolute": absolute}
            wanted = {key: bit for key, bit in flags.items() if spec.get(key) is True}
            placed[name] = spec | {"bits": bits, "reads": holds} | wanted
    return placed


def _modifier(spec: Table) -> Modifier:
    names = spec["names"]
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    named = {int(value): name for value, name in pairs if name is not False}
    return Modifier(Bits.parse(spec["bits"]), named, spec.get("bare", False))


def _width(spec: int | Table) -> Width:
    if isinstance(spec, int):
        return Width(default=spec)
    ((modifiers, cases),) = spec.items()
    return Width(
        tuple(modifiers.split(" ")), tuple((tuple(k.split(" ")), n) for k, n in cases.items())
    )


def _field(spec: Table, uniform: bool, target: Table) -> Field:
    bits = Bits.parse(spec["bits"])
    file = spec.get("writes") or spec.get("reads") or ""
    kind: Kind = "constant" if file == "constant" else "register" if file else "immediate"
    kind = "immediate" if spec.get("selects") else kind
    if uniform and file in ("R", "P") and spec.get("uniform", True):
        file = "U" + file
    if (file, kind) == ("UR", "register") and len(bits.runs) == 1:
        bits = Bits(((bits.runs[0][0], target.get("uniform_bits", 6)),))
    return Field(
        kind=kind,
        bits=bits,
        file="" if kind == "constant" else file,
        writes=bool(spec.get("writes")),
        charted=spec.get("charted", False),
        nullable=spec.get("nullable", True),
        style=spec["immediate"] if kind == "immediate" else "",
        scale=spec.get("scale", 1),
        invert=spec.get("invert", False),
        default=int(spec.get("default", 0)),
        negate=1 << spec["negate"] if spec.get("negate") else 0,
        absolute=1 << spec["absolute"] if spec.get("absolute") else 0,
        sign=spec.get("sign", "-"),
        inside=spec.get("inside", ""),
        reuse=1 << spec["reuse"] - REUSE_SHIFT if spec.get("reuse") and file == "R" else 0,
        width=_width(spec.get("width", 1)),
        second=spec.get("second", False),
        align=spec.get("align", 4),
        timing=tuple(n for n in spec.get("timing", ()) if n in ("guard", "index") or not uniform),
    )

"""Reads latency tables, ours or a user's, into rows and cells. See docs/internals/tables.md."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields

from sassopt.errors import InputError, suggestion
from sassopt.isa.control import MAX_STALL
from sassopt.isa.data import Table, merged, read_table
from sassopt.isa.latencies import KINDS, Latencies, Timing

_FILES = ("R", "P", "UR", "UP")
_DRAINS = ("drain", "safe_drain")
_ROLES = ("other", "guard", "accumulator", "wide_low", "addend_low", "addend_high", "index")
_MAX_CYCLES = 100
_TIMING_TYPES = {field.name: type(field.default) for field in fields(Timing) if field.init}


def load_latencies(name: str, changes: Table) -> Latencies:
    """A changed row that this target lacks starts from the one that served in its place."""
    changes = _split(changes)
    table = merged(_written(name), {k: v for k, v in changes.items() if k not in KINDS})
    for kind in KINDS:
        for file, rows in table[kind].items():
            own = changes.get(kind, {}).get(file, {})
            plain = {row: row.removeprefix("guarded_") for row in own if row not in rows}
            starts = {
                row: {"like": like if like in rows else "other"} for row, like in plain.items()
            }
            rows = merged(starts | rows, own)
            table[kind][file] = {row: _row(rows, row) for row in rows}
    table["published"] = _published(table["published"]) if "published" in table else {}
    return Latencies(table, stock=load_latencies(name, {}) if changes else None)


def _published(name: str) -> Table:
    table = _written(name, "published")
    return table | {
        kind: {file: {row: _row(rows, row) for row in rows} for file, rows in table[kind].items()}
        for kind in KINDS
    }


def _written(name: str, *folder: str) -> Table:
    own = _split(read_table("latencies", *folder, f"{name}.toml"))
    return merged(_written(own["like"], *folder), own) if "like" in own else own


def _split(table: Table) -> Table:
    """A key may be several names, with spaces between."""
    result: Table = {}
    for key, value in table.items():
        own = _split(value) if isinstance(value, dict) else value
        result = merged(result, dict.fromkeys(key.split(), own))
    return result


def _row(rows: Table, name: str) -> dict[str, int]:
    """With the cells of the row that it is `like`, each raised by its `plus`."""
    own = dict(rows[name])
    like, plus = own.pop("like", None), own.pop("plus", 0)
    inherited = _row(rows, like) if like else {}
    return {column: cycles + plus for column, cycles in inherited.items()} | own


def check_changes(changes: Table) -> None:
    """Raises InputError unless a user's file has the shape and the names of a table."""
    classes = _written("classes")["classes"]
    groups = {entry.get("group", name) for name, entry in classes.items()} | {*_ROLES}
    rows = groups | {f"guarded_{name}" for name in groups}
    levels: dict[str, Sequence[Collection[str]]] = {
        "classes": (classes, _TIMING_TYPES),
        **dict.fromkeys(_DRAINS, (_FILES,)),
        **dict.fromkeys(KINDS, (_FILES, rows, groups)),
    }
    for keys, table in changes.items():
        for key in _names(keys, "the file", levels):
            for place, value in _leaves(table, key, levels[key]):
                if key == "classes":
                    _check_timing(place, value, groups)
                elif type(value) is not int or not 1 <= value <= _MAX_CYCLES:
                    raise InputError(f"{place} must be a number of cycles from 1 to {_MAX_CYCLES}")


def _leaves(
    value: object, place: str, levels: Sequence[Collection[str]]
) -> Iterator[tuple[str, object]]:
    """`levels` has the names that are allowed at each depth."""
    if not levels:
        yield place, value
    elif not isinstance(value, dict):
        raise InputError(f"{place} must be a table")
    else:
        for keys, inner in value.items():
            for key in _names(keys, place, levels[0]):
                yield from _leaves(inner, f"{place}.{key}", levels[1:])


def _names(keys: str, place: str, allowed: Collection[str]) -> Collection[str]:
    names = dict.fromkeys(keys.split() or [repr(keys)])
    for name in names:
        _check_name(name, place, allowed)
    return names


def _check_name(name: str, place: str, allowed: Collection[str]) -> None:
    if name not in allowed:
        same = [known for known in allowed if known.lower() == name.lower()]
        hint = suggestion(same[0] if same else name, same or allowed)
        group = _written("classes")["classes"].get(name, {}).get("group")
        if group in allowed:
            hint = f"; the class {name} is in the group {group}"
        raise InputError(f"{place} has an unknown name {name}{hint}")


def _check_timing(place: str, value: object, groups: Collection[str]) -> None:
    key = place.rpartition(".")[2]
    least = 1 if key in ("interval", "floor") else 0
    most = MAX_STALL if key == "floor" else _MAX_CYCLES
    if type(value) is not _TIMING_TYPES[key]:
        kind = {int: "a whole number", bool: "true or false", str: "a name in quotes"}
        raise InputError(f"{place} cannot be {value!r}; it is {kind[_TIMING_TYPES[key]]}")
    if type(value) is int and not least <= value <= most:
        raise InputError(f"{place} cannot be {value}; it is from {least} to {most}")
    if key == "group":
        _check_name(str(value), place, groups)

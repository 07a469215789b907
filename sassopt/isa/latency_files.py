"""Reads latency tables, ours or a user's, into rows and cells. docs/tables.md has the keys."""

from collections.abc import Collection
from dataclasses import fields

from sassopt.errors import InputError, suggestion
from sassopt.isa.data import Table, merged, read_table
from sassopt.isa.latencies import KINDS, Latencies, Timing

_FILES = ("R", "P", "UR", "UP")
_DRAINS = ("drain", "safe_drain")
_ROLES = ("other", "guard", "accumulator", "wide_low", "addend_low", "addend_high")
_MAX_CYCLES = 100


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
    return Latencies(table)


def _written(name: str) -> Table:
    own = _split(read_table("latencies", f"{name}.toml"))
    return merged(_written(own["like"]), own) if "like" in own else own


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


def _check_classes(classes: Table, groups: Collection[str]) -> None:
    types = {field.name: type(field.default) for field in fields(Timing)}
    for name, entry in classes.items():
        for key, value in entry.items():
            if key not in types:
                raise InputError(f"classes.{name} has an unknown key {key}")
            if type(value) is not types[key] or (
                type(value) is int and not 0 <= value <= _MAX_CYCLES
            ):
                raise InputError(f"classes.{name}.{key} cannot be {value!r}")
            if key == "group":
                _entries({value: None}, f"classes.{name}.group", groups)


def check_changes(changes: Table) -> None:
    """Raises InputError unless a user's file has the shape and the names of a table."""
    classes = _written("classes")["classes"]
    names = {entry.get("group", name) for name, entry in classes.items()} | {*_ROLES}
    for key, value in _split(changes).items():
        if key == "classes":
            for name, entry in _entries(value, key, classes).items():
                _check_classes({name: _entries(entry, f"{key}.{name}", entry)}, names)
        elif key in _DRAINS:
            _check_cycles(_entries(value, key, _FILES), key)
        elif key not in KINDS:
            raise InputError(f"{key} is not one of classes, drain, {', '.join(KINDS)}")
        else:
            for file, rows in _entries(value, key, _FILES).items():
                allowed = names | {f"guarded_{name}" for name in names}
                for row, cells in _entries(rows, f"{key}.{file}", allowed).items():
                    place = f"{key}.{file}.{row}"
                    _check_cycles(_entries(cells, place, names), place)


def _entries(value: object, place: str, allowed: Collection[str]) -> Table:
    if not isinstance(value, dict):
        raise InputError(f"{place} must be a table")
    if unknown := [key for key in value if key not in allowed]:
        raise InputError(
            f"{place} has an unknown name {unknown[0]}{suggestion(unknown[0], allowed)}"
        )
    return value


def _check_cycles(cells: Table, place: str) -> None:
    for key, value in cells.items():
        if type(value) is not int or not 1 <= value <= _MAX_CYCLES:
            raise InputError(f"{place}.{key} must be a number of cycles from 1 to {_MAX_CYCLES}")

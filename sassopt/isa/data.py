"""Reads the TOML files of `isa_tables`."""

import tomllib
from importlib.resources import files
from typing import Any

Table = dict[str, Any]


def read_table(*path: str) -> Table:
    return tomllib.loads(files("isa_tables").joinpath(*path).read_text("utf-8"))


def read_folder(folder: str) -> list[Table]:
    """Every table in a folder, in the order of file names."""
    names = sorted(entry.name for entry in files("isa_tables").joinpath(folder).iterdir())
    return [read_table(folder, name) for name in names if name.endswith(".toml")]


def merged(base: Table, changes: Table) -> Table:
    """`base` with `changes` laid over it, table by table. Widths are replaced whole."""
    result = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables and key != "width" else value
    return result

"""Rows that choose instructions, and the traits of `isa_tables/traits.toml`, which are such rows.

docs/internals/tables.md describes the keys of a row.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache

from sassopt.isa.data import Table, read_table
from sassopt.isa.variants import Variant


def covers(row: Table, variant: Variant, operation: str) -> bool:
    """`operation` is the instruction's, which is empty unless all of it is understood."""
    form, modifiers = variant.form, variant.modifiers
    names = {"entries": form.name, "mnemonics": form.mnemonic, "operations": operation}

    def have(limits: Table) -> Iterable[bool]:
        return (is_listed(modifiers.get(key) or "-", listed) for key, listed in limits.items())

    is_named = all(is_listed(names[key], row[key]) for key in names if key in row)
    return is_named and all(have(row.get("modifiers", {}))) and not any(have(row.get("except", {})))


def is_listed(name: str, patterns: str) -> bool:
    return bool(name) and any(fnmatchcase(name, pattern) for pattern in patterns.split())


@cache
def has_trait(variant: Variant, operation: str, trait: str) -> bool:
    return covers(_traits()[trait], variant, operation)


@cache
def _traits() -> Table:
    return read_table("traits.toml")

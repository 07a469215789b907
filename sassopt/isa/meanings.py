"""Which forms have a known meaning, and just how much of each is understood.

A variant never borrows its parent's meaning: it has one only if `isa_tables/meanings` names it.
A row has `entries`, and may limit them: to some `operands` and `modifiers`, or by the modifiers
that it must `except`. Among modifiers, `-` stands for none and `*` for all.
"""

from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

from sassopt.isa.data import Table, read_folder


class Meaning(NamedTuple):
    operation: str  # the key to its semantics
    # Any other operand must be at its default, and any other modifier absent. None allows all.
    operands: Collection[str] | None = None
    modifiers: Mapping[str, Collection[str] | None] = {}
    exceptions: Mapping[str, Collection[str]] = {}  # modifiers that have no meaning in any case
    false: Collection[str] = ()  # predicates that must be !PT, although that is not their default

    def allows(self, modifier: str, name: str) -> bool:
        if name in self.exceptions.get(modifier, ()):
            return False
        names = None if self.operands is None else self.modifiers.get(modifier, [""])
        return names is None or name in names


@cache
def meanings() -> Mapping[str, Meaning]:
    """By the name of the entry."""
    found: dict[str, Meaning] = {}
    for table in read_folder("meanings"):
        for operation, rows in table.items():
            for row in rows:
                names = row["entries"].split()
                assert found.keys().isdisjoint(names), f"two meanings: {found.keys() & names}"
                found |= dict.fromkeys(names, _meaning(operation, row))
    return found


def _meaning(operation: str, row: Table) -> Meaning:
    exceptions = {key: _names(names) for key, names in row.get("except", {}).items()}
    if "operands" not in row:
        assert "modifiers" not in row, (
            f"{row['entries']} limits its modifiers, so list its operands"
        )
        return Meaning(operation, exceptions=exceptions)
    modifiers = {
        key: None if names == "*" else _names(names)
        for key, names in row.get("modifiers", {}).items()
    }
    operands = ["guard", "batch", *row["operands"].split()]
    return Meaning(operation, operands, modifiers, exceptions, row.get("false", "").split())


def _names(text: str) -> list[str]:
    return ["" if name == "-" else name for name in text.split()]

"""Disjoint sets, kept as a table from each member that is not a leader to its parent."""

from typing import TypeVar

Member = TypeVar("Member")


def leader(parents: dict[Member, Member], member: Member) -> Member:
    """Shortens the path as it goes."""
    while member in parents:
        parent = parents[member]
        parents[member] = parents.get(parent, parent)
        member = parent
    return member

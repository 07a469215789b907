"""What one lane knows at one point. Registers and all other state are numbered slots."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sassopt.checks.equivalence.effects import Effects
from sassopt.checks.equivalence.terms import TRUE, Term
from sassopt.isa.operands import Location

LAST_EFFECT, ACTIVE_MASK, GLOBAL, SHARED, LOCAL = range(5)
MEMORIES = GLOBAL, SHARED, LOCAL
HISTORY = LAST_EFFECT, ACTIVE_MASK, *MEMORIES
# A convergence barrier has two: what it was set on, and the condition under which it was.
BARRIERS, BARRIER_REACHES = range(8, 24), range(24, 40)
_FIRST = {"P": 40, "UP": 48, "UR": 56, "R": 312}
_PREDICATES, UNIFORM, REGISTERS = range(24, 56), range(48, 312), range(40, 568)


def slot_of(location: Location) -> int:
    return _FIRST[location.file] + location.number


def is_predicate(slot: int) -> bool:
    return slot in _PREDICATES


def typed(t: Effects, slot: int, term: Term) -> Term:
    return t.atom(term) if is_predicate(slot) else term


def unknown(t: Effects, slot: int, kind: str, name: object) -> Term:
    return typed(t, slot, t.make(kind, name))


@dataclass(slots=True)
class State:
    reach: Term  # the condition under which a lane gets here
    slots: dict[int, Term]
    turns: tuple[tuple[int, int], ...] = ()  # the branches that led here and have not met again
    stores: int = 0  # a bit for each global store that may have come since the last side effect
    known: Term = TRUE  # what holds beside `reach`: the conditions that quiet loops were left on


class Load(NamedTuple):
    term: Term
    reach: Term
    stores: int
    address: int
    loops: tuple[Term, ...]  # those that it is in, each named by its active mask
    memories: tuple[int, ...] = ()
    orders: tuple[int, ...] = ()  # those in which no earlier load may come after it


class Exactness(NamedTuple):
    """The addresses of the instructions whose results must be exact, even under fast-math."""

    needed: frozenset[int] = frozenset()
    voted: frozenset[int] = frozenset()  # those, and the ones that only a vote could tell


class Table(NamedTuple):
    """A jump table in constant bank 2."""

    targets: tuple[int, ...]  # one for each slot
    start: int
    bias: int  # the index of its first slot


class Program(NamedTuple):
    """What a run needs to know of its function, beside the instructions."""

    exactness: Exactness = Exactness()
    tables: Mapping[int, Table] = {}  # jump tables, by the address of their load
    assert_pointers: Collection[int] = ()  # offsets in bank 4
    broken: Collection[int] = ()  # the convergence barriers that a lane may leave early


class Product(NamedTuple):
    factors: tuple[Term, Term]
    reach: Term
    address: int


@dataclass
class Record:
    """What a run of one function leaves to be checked."""

    loads: list[Load] = field(default_factory=list)
    writes: list[Load] = field(default_factory=list)  # the places of its global stores
    products: list[Product] = field(default_factory=list)
    places: dict[Hashable, tuple[int, Term]] = field(default_factory=dict)  # address and reach
    uniform: dict[int, set[tuple[bool, Term, Term]]] = field(
        default_factory=dict
    )  # see accesses.py
    voted_uses: dict[tuple[bool, Term, Term], Term] = field(default_factory=dict)  # the votes won
    votes: int = 0  # the bits of their atoms

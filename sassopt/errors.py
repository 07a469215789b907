"""The ways in which work stops short. Each message names a place and a cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Bad input or usage: exit status 2."""


class Fault(Exception):
    """The kernel did something illegal: exit status 1."""


class Unsupported(Exception):
    """A function, or one change to it, is beyond sassopt. The old bytes stay."""


class EncodingError(Exception):
    """An instruction's text or operands fit no word. Its callers say where."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The tail of a message about a name that matches nothing."""
    names = sorted(known)
    if near := get_close_matches(word, names, n=3, cutoff=0.7):
        return f"; did you mean {' or '.join(near)}?"
    return f"; the choices are {', '.join(names)}" if 0 < len(names) <= 12 else ""

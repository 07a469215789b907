"""Finds functions by the names that people type: mangled, demangled, or with `*`."""

import re
from bisect import bisect
from collections.abc import Collection, Sequence

from sassopt.binary.demangle import demangled, source_name, tag, tidied
from sassopt.errors import InputError, suggestion

_NEIGHBOURS, _SHORT_NAME = 20, 40
_INNERMOST_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)")


def selects(arch: str | None, target: str) -> bool:
    """sm_90 stands for its variants too, such as sm_90a, and None for every target."""
    return arch in (None, target, target.rstrip("af"))


def find_names(names: Collection[str], pattern: str) -> list[str]:
    """Never none."""
    pattern = pattern.removeprefix(".text.")
    if pattern in names:
        return [pattern]
    if "@" in pattern and (tagged := sorted(n for n in names if pattern.endswith(tag(n)))):
        return tagged
    bare = _without_signature(pattern)
    found = sorted(name for name in names if any(_matches(bare, form) for form in _names(name)))
    if not found:
        raise InputError(f"there is no function {pattern}{suggestion(bare, _near(names, bare))}")
    if bare == pattern:
        return found
    if len(found) > 1:
        found = [name for name in found if _has_signature(name, pattern)] or found
    return [_only(found, pattern)]


def find_name(names: Collection[str], pattern: str) -> str:
    return _only(find_names(names, pattern), pattern)


def _only(found: Sequence[str], pattern: str) -> str:
    if len(found) > 1:
        names = ", ".join(found[:5])
        raise InputError(f"{pattern} fits {len(found)} functions; name one, such as {names}")
    return found[0]


def _near(names: Collection[str], word: str) -> set[str]:
    """Comparing long names is slow, so of those only the alphabetical neighbours are offered."""
    known = sorted({form for name in names for form in (name, source_name(name))})
    at = bisect(known, word)
    neighbours = known[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS]
    return {*neighbours, *(name for name in known if len(name) <= _SHORT_NAME)}


def _names(mangled: str) -> tuple[str, ...]:
    qualified = source_name(mangled)
    return mangled, qualified, qualified.rpartition("::")[2]


def _has_signature(mangled: str, pattern: str) -> bool:
    """Takes it as c++filt or sassopt prints it, and also without its parameters."""
    wanted, whole = ("".join(text.split()) for text in (tidied(pattern), demangled(mangled)))
    return whole == wanted or whole.startswith(wanted + "(")


def _without_signature(text: str) -> str:
    """`void ns::blur<3>(float*)` becomes `ns::blur`."""
    text, changes = tidied(text), 1
    while changes:
        text, changes = _INNERMOST_BRACKETS.subn("", text)
    return text.strip()


def _matches(pattern: str, name: str) -> bool:
    """Only `*` is special. Each piece is found once, so that no pattern takes long."""
    first, *rest = pattern.split("*")
    if not rest or not name.startswith(first):
        return name == pattern
    at = len(first)
    for piece in rest[:-1]:
        if (at := name.find(piece, at)) < 0:
            return False
        at += len(piece)
    return name[at:].endswith(rest[-1])

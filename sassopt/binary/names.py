"""Finds functions by the names that people type: mangled, demangled, or with `*`."""

import re
from bisect import bisect
from collections.abc import Collection, Sequence

from sassopt.binary.demangle import SCOPE, demangled, source_name, tag, tidied
from sassopt.binary.model import CODE_PREFIX
from sassopt.binary.signatures import CAST, bare_name, split_parameters
from sassopt.errors import InputError, choices, near_misses

_NEIGHBOURS, _SHORT_NAME, _EXAMPLES, _MOST_SCOPES = 20, 40, 5, 8
# What c++filt, Nsight and a source file each write in their own way.
_DIALECT = re.compile(rf"{CAST.pattern}|{SCOPE.pattern}|\bconst\b|(?<=\d)[uUlL]{{1,3}}\b")
_TRUTH = {"false": "0", "true": "1"}
_WILDCARD = re.compile(r"(?<=[<(,])\*|\*$")  # elsewhere in brackets, a `*` is a pointer's


def selects(arch: str | None, target: str) -> bool:
    """sm_90 stands for its variants too, such as sm_90a, and None for every target."""
    return arch in (None, target, target.rstrip("af"))


def find_names(names: Collection[str], pattern: str) -> list[str]:
    """Never none."""
    pattern = pattern.removeprefix(CODE_PREFIX)
    if pattern in names:
        return [pattern]
    if "@" in pattern and (tagged := sorted(n for n in names if pattern.endswith(tag(n)))):
        return tagged
    bare, brackets = bare_name(tidied(pattern)), _brackets(tidied(pattern))
    pieces = bare.split("*")
    found = sorted(name for name in names if any(_matches(pieces, form) for form in _names(name)))
    if not found:
        raise InputError(f"there is no function {pattern}{_hint(names, bare)}")
    if not brackets or (len(found) == 1 and not _brackets(demangled(found[0]))):
        return found  # a C function's symbol has no signature to compare
    for spelling in (_spaceless, _without_dialect):
        pieces = _WILDCARD.split(spelling(brackets))
        if fitting := [
            name for name in found if any(_matches(pieces, spelling(s)) for s in _signatures(name))
        ]:
            return fitting
    raise InputError(f"there is no function {pattern}; of that name there is {_examples(found)}")


def find_name(names: Collection[str], pattern: str) -> str:
    if len(found := find_names(names, pattern)) > 1:
        raise InputError(
            f"{pattern} fits {len(found)} functions; name one, such as {_examples(found)}"
        )
    return found[0]


def _examples(names: Sequence[str]) -> str:
    return " or ".join(names[:_EXAMPLES]) + " ..." * (len(names) > _EXAMPLES)


def _hint(names: Collection[str], word: str) -> str:
    if near := near_misses(word, _near(names, word)):
        return near
    if word and (holders := sum(word in source_name(name) for name in names)):
        return f"; '*{word}*' fits {holders}"
    return choices({source_name(name) for name in names})


def _near(names: Collection[str], word: str) -> set[str]:
    """Comparing long names is slow, so of those only the alphabetical neighbours are offered."""
    known = sorted({form for name in names for form in (name, source_name(name))})
    at = bisect(known, word)
    neighbours = known[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS]
    return {*neighbours, *(name for name in known if len(name) <= _SHORT_NAME)}


def _names(symbol: str) -> tuple[str, ...]:
    """With all of its namespaces, or only the inner ones."""
    parts = (qualified := source_name(symbol)).split("::")[-_MOST_SCOPES:]
    return symbol, qualified, *("::".join(parts[at:]) for at in range(len(parts)))


def _brackets(text: str) -> str:
    """`<3>(float*)` of `ns::blur<3>(float*)`."""
    first = re.search("[<(]", text)
    return text[first.start() :] if first else ""


def _signatures(symbol: str) -> tuple[str, ...]:
    """Its template arguments, its parameters, and both."""
    whole = _brackets(demangled(symbol))
    return *split_parameters(whole), whole


def _spaceless(text: str) -> str:
    return "".join(text.split())


def _without_dialect(text: str) -> str:
    return _spaceless(re.sub(r"\w+", lambda w: _TRUTH.get(w[0], w[0]), _DIALECT.sub("", text)))


def _matches(pieces: Sequence[str], name: str) -> bool:
    """Any text may lie between the pieces. Each is found once, so that no pattern takes long."""
    first, *rest = pieces
    if not rest or not name.startswith(first):
        return not rest and name == first
    at = len(first)
    for piece in rest[:-1]:
        if (at := name.find(piece, at)) < 0:
            return False
        at += len(piece)
    return name[at:].endswith(rest[-1])

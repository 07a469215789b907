"""Finds functions by the names that people type: mangled, demangled, or with `*`."""

import re
from collections.abc import Sequence

from sassopt.binary.model import Function
from sassopt.errors import InputError, suggestion

_PART = re.compile(r"L?([1-9]\d{0,3})")
_INNERMOST_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)")


def source_name(mangled: str) -> str:
    """The qualified name, without template arguments or parameters, of an Itanium symbol."""
    if not mangled.startswith("_Z"):
        return mangled
    nested = mangled.startswith("_ZN")
    at = 2 + nested
    parts: list[str] = []
    while (length := _PART.match(mangled, at)) and (nested or not parts):
        at = length.end() + int(length[1])
        parts.append(mangled[length.end() : at])
    return "::".join(p for p in parts if not p.startswith(("_GLOBAL__N", "_INTERNAL_"))) or mangled


def find_functions(functions: Sequence[Function], pattern: str) -> list[Function]:
    """Never none."""
    pattern = pattern.removeprefix(".text.")
    if exact := [function for function in functions if function.name == pattern]:
        return exact
    bare = _without_signature(pattern)
    found = [f for f in functions if any(_matches(bare, name) for name in _names(f.name))]
    if not found:
        known = {name for f in functions for name in (f.name, source_name(f.name))}
        raise InputError(f"there is no function {pattern}{suggestion(bare, known)}")
    return found if bare == pattern else [_only(found, pattern)]


def find_function(functions: Sequence[Function], pattern: str) -> Function:
    return _only(find_functions(functions, pattern), pattern)


def _only(found: Sequence[Function], pattern: str) -> Function:
    if len(found) > 1:
        names = ", ".join(function.name for function in found[:5])
        raise InputError(f"{pattern} fits {len(found)} functions; name one, such as {names}")
    return found[0]


def _names(mangled: str) -> tuple[str, ...]:
    qualified = source_name(mangled)
    return mangled, qualified, qualified.rpartition("::")[2]


def _without_signature(text: str) -> str:
    """`void ns::blur<3>(float*)` becomes `ns::blur`."""
    text, changes = text.replace("(anonymous namespace)::", ""), 1
    while changes:
        text, changes = _INNERMOST_BRACKETS.subn("", text)
    return text.removeprefix("void ").strip()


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

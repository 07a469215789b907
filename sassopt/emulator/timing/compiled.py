"""Runs the replay as plain Python, or compiled by Numba once that pays for its start-up.

Numba takes about a second to load, and some more the first time, when it fills its cache.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from sassopt.semantics.floats import Array

Function = TypeVar("Function", bound=Callable[..., Any])
PLAIN_INSTRUCTIONS = 150_000  # as many as plain Python replays in that second
_FIRST_TIME = 8  # how much longer it takes while its cache is empty
_FUNCTIONS: list[Callable[..., Any]] = []
_replayed = 0


def compilable(function: Function) -> Function:
    _FUNCTIONS.append(function)
    return function


def should_compile(instructions: int) -> bool:
    """Counts over the whole process, since a patch replays many short runs."""
    global _replayed
    _replayed += instructions
    if _replayed <= PLAIN_INSTRUCTIONS:
        return False
    is_cached = any(Path(__file__).parent.glob("__pycache__/*.nbi"))
    return is_cached or _replayed > PLAIN_INSTRUCTIONS * _FIRST_TIME


@cache
def compiled(function: Callable[[Any], None]) -> Callable[[Any], None]:
    import numba
    from numba.extending import register_jitable

    # Nothing here allocates, and counting references to the arrays would take most of the time.
    options: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
    for helper in _FUNCTIONS:
        register_jitable(forceinline=True, **options)(helper)
    # Numba's cache notices changes to this file and to `digest`, but not to the helpers' files.
    sources = sorted(Path(__file__).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()[:8]
    version = int.from_bytes(digest, signed=True)

    def entry(argument: Any) -> None:
        if version:
            function(argument)

    try:
        result = numba.njit(cache=True, **options)(entry)
    except RuntimeError:  # no folder can take the cache
        result = numba.njit(**options)(entry)
    return cast(Callable[[Any], None], result)


def records(items: Sequence[Any]) -> Array:
    """Dataclasses of integers and lists of them, as an array with the same attributes."""
    names = [field.name for field in fields(items[0])]
    layout = [(name, np.int64, np.shape(getattr(items[0], name))) for name in names]
    dtype = np.dtype(layout, align=True)
    if all(item == items[0] for item in items):
        return np.array([attrgetter(*names)(items[0])], dtype).repeat(len(items))
    return np.array(list(map(attrgetter(*names), items)), dtype)

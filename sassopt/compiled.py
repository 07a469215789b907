"""Runs a hot loop as plain Python, or compiled by Numba once that pays for its start-up.

Numba takes about a second to load, and some more the first time, when it fills its cache.
"""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
_FIRST_TIME = 8  # how much longer it takes while its cache is empty
_helpers: list[Callable[..., Any]] = []  # that Numba has not been told of yet


def compilable(function: Function) -> Function:
    _helpers.append(function)
    return function


class Allowance:
    """How much work a function does as plain Python, in the whole process: about a second's."""

    def __init__(self, function: Callable[..., Any], plain: int) -> None:
        self.name, self.plain, self._done = function.__name__, plain, 0
        self._is_cached: bool | None = None

    def should_compile(self, work: int) -> bool:
        self._done += work
        if self._done <= self.plain:
            return False
        if self._is_cached is None:
            self._is_cached = any(Path(__file__).parent.glob(f"__pycache__/*.{self.name}-*.nbi"))
        return self._is_cached or self._done > self.plain * _FIRST_TIME


@cache
def compiled(function: Function) -> Function:
    """All that it calls must be `compilable`, and lie in its folder."""
    import numba
    from numba.extending import register_jitable

    # Nothing here allocates, and counting references to the arrays would take most of the time.
    options: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
    while _helpers:
        register_jitable(forceinline=True, **options)(_helpers.pop())
    # Numba's cache notices changes to this file and to `digest`, but not to the helpers' files.
    sources = sorted(Path(inspect.getfile(function)).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()[:8]
    version = int.from_bytes(digest, signed=True)

    def entry(*arguments: Any) -> None:
        if version:
            function(*arguments)

    entry.__qualname__ = function.__name__  # which names the files of its cache
    try:
        result = numba.njit(cache=True, **options)(entry)
    except RuntimeError:  # no folder can take the cache
        result = numba.njit(**options)(entry)
    return cast(Function, result)

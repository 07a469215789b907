"""A line on a terminal's standard error, which shows that long work goes on and how far it is.

A timer draws it, so it also moves during a single long step. Pipes and logs never get it.
"""

import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TextIO, TypeVar

_Item = TypeVar("_Item")
_QUIET_SECONDS, _TICK_SECONDS = 1.0, 0.25
_SURE_SHARE, _SURE_SECONDS = 0.2, 30  # until one is reached, start-up would skew an estimate
_BAR = 12  # characters
_ERASE = b"\r\x1b[K"


class Progress:
    def __init__(self) -> None:
        self._what = ""  # nothing is drawn while this is empty
        self._is_drawn = False
        self._start = self._count_start = time.monotonic()
        self._count = 0, 0, ""

    @contextmanager
    def showing(self, what: str) -> Iterator[None]:
        """For the main thread only."""
        if not (is_terminal(sys.stderr) and hasattr(signal, "setitimer")):
            yield
            return
        self._what, self._start, self._count = what, time.monotonic(), (0, 0, "")
        handler = signal.signal(signal.SIGALRM, self._draw)
        signal.setitimer(signal.ITIMER_REAL, _QUIET_SECONDS, _TICK_SECONDS)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, handler)
            self.end()

    def counter(self, unit: str) -> Callable[[int, int], None]:
        """To be called with the units done and their total."""
        self._count_start = time.monotonic()

        def count(done: int, total: int) -> None:
            self._count = done, total, unit

        return count

    def each(self, items: Sequence[_Item], unit: str = "functions") -> Iterator[_Item]:
        count = self.counter(unit)
        for done, item in enumerate(items):
            count(done, len(items))
            yield item

    def end(self) -> None:
        self._what = ""
        if self._is_drawn:
            self._send(_ERASE)
        self._is_drawn = False

    @contextmanager
    def paused(self) -> Iterator[None]:
        what = self._what
        self.end()
        yield
        self._what = what

    def _draw(self, *_: object) -> None:
        if self._what:
            self._is_drawn = True
            with suppress(OSError):
                columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
                self._send(_ERASE + self._text()[: columns - 1].encode())

    def _text(self) -> str:
        (done, total, unit), now = self._count, time.monotonic()
        text = f"{self._what}, {now - self._start:.0f} s"
        if not 0 < done < total:
            return text
        bar = "#" * (_BAR * done // total)
        text += f" [{bar:{_BAR}}] {done}/{total} {unit}"
        spent = now - self._count_start
        if done < _SURE_SHARE * total and spent < _SURE_SECONDS:
            return text
        left = math.ceil(spent * (total - done) / done)
        return f"{text}, about {f'{left} s' if left < 100 else f'{round(left / 60)} min'} left"

    @staticmethod
    def _send(data: bytes) -> None:
        """Past Python's buffer, which the interrupted code may be using."""
        with suppress(OSError):
            os.write(sys.stderr.fileno(), data)


def is_terminal(stream: TextIO) -> bool:
    """One that understands escape sequences."""
    return stream.isatty() and os.environ.get("TERM", "dumb") != "dumb"


PROGRESS = Progress()

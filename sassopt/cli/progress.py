"""A line on standard error that shows how far long work has come."""

import sys
import time

_QUIET_SECONDS = 2.0  # short work shows nothing
_TERMINAL_SECONDS, _LOG_SECONDS = 0.2, 10.0  # between updates
_BAR = 12  # characters


class Progress:
    """Call it with the units done and their total. A terminal gets one line, and a log a few."""

    def __init__(self, what: str, unit: str) -> None:
        self.what, self.unit = what, unit
        self.start = time.monotonic()
        self.due = self.start + _QUIET_SECONDS
        self.shown = 0  # the characters on the terminal's line

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        if done >= total:
            self.close()
        elif done and now >= self.due:
            left = (now - self.start) * (total - done) / done
            text = f"sassopt: {self.what}: {done} of {total} {self.unit}, about {left:.0f} s left"
            if sys.stderr.isatty():
                text += f" [{'#' * (_BAR * done // total):{_BAR}}]"
                sys.stderr.write("\r" + text.ljust(self.shown))
                self.shown, self.due = len(text), now + _TERMINAL_SECONDS
            else:
                sys.stderr.write(text + "\n")
                self.due = now + _LOG_SECONDS
            sys.stderr.flush()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.shown:
            sys.stderr.write("\r" + " " * self.shown + "\r")
            self.shown = 0

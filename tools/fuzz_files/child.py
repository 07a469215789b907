"""Runs commands in a forked child, under caps on memory and time, and judges how they end."""

import io
import os
import re
import resource
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from sassopt.cli.main import main

MEMORY = 1 << 30  # beyond what the parent has
CPU_SECONDS = 10
_BLOCKED_SECONDS = 120  # for a child that waits, and so uses no CPU time
_OUTPUT = "out"  # the name under which a command is to write
_SYMPTOMS = re.compile(r"internal error|Traceback|out of memory|Unable to allocate|error: *$", re.M)


class Ending(NamedTuple):
    failure: str  # empty if all went well
    message: str  # of the last command that refused its input, if any did


def run_here(command: str) -> tuple[int, str]:
    """The exit status, and all that it printed."""
    with redirect_stdout(text := io.StringIO()), redirect_stderr(text), warnings.catch_warnings():
        warnings.simplefilter("error")
        return main(command.split()), text.getvalue()


def run_capped(commands: Sequence[str]) -> Ending:
    reader, writer = os.pipe()
    sys.stdout.flush()
    if not (child := os.fork()):
        try:
            _cap()
            os.write(writer, "\0".join(_ending(commands)).encode(errors="replace"))
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, errors="replace") as pipe:
        failure, answered, message = pipe.read().partition("\0")
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0 or not answered:
        return Ending(f"died: {signal.strsignal(-status) if status < 0 else 'no answer'}", "")
    return Ending(failure, message)


def _cap() -> None:
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + MEMORY,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, _interrupt)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    resource.setrlimit(resource.RLIMIT_CPU, (int(CPU_SECONDS) + 10,) * 2)  # if it is stuck in C
    signal.alarm(_BLOCKED_SECONDS)


class _OutOfTime(BaseException):
    """Its traceback shows where the time went."""


def _interrupt(*_: object) -> None:
    raise _OutOfTime


def _ending(commands: Sequence[str]) -> Ending:
    message = ""
    for command in commands:
        Path(_OUTPUT).unlink(missing_ok=True)
        try:
            status, text = run_here(command)
        except BaseException as error:
            frames = traceback.format_tb(error.__traceback__)[-4:]
            return Ending(f"`{command}` raised {error!r:.200}\n{''.join(frames)}", "")
        if symptom := _SYMPTOMS.search(text):
            start = text.rfind("\n", 0, symptom.start()) + 1
            return Ending(f"`{command}` said: {text[start : start + 400]}", "")
        if status == 2 and Path(_OUTPUT).exists():
            return Ending(f"`{command}` failed, and left an output", "")
        message = text if status == 2 else message
    return Ending("", message)

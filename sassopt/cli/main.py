"""The command line: arguments in, an exit status out, however the work ends."""

import atexit
import gc
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module

from sassopt.cli.arguments import COMMANDS, PROGRAM_COMMANDS, parse
from sassopt.cli.progress import PROGRESS
from sassopt.cli.terminal import complain
from sassopt.errors import BAD_INPUT, FINDING, SUCCESS, Fault, InputError, Unsupported, contained
from sassopt.inputs.writing import undoable

_SIGNALLED, _PIPE_CLOSED = 128, 141  # as a shell reports them
_STOPS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class _Stopped(BaseException):
    """Unwinds the work, so that drafts are removed and children are ended."""


def main(arguments: Sequence[str] | None = None) -> int:
    """For the main thread only."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_WRONLY), "w"))
    atexit.register(gc.freeze)  # or Python searches all that is cached for cycles as it ends
    gc.set_threshold(200_000)  # imports and tables make many objects, and no garbage
    with _stopped_by_signals():
        try:
            # Status 2 promises that nothing is written, also if only the report fails.
            with undoable(InputError, Unsupported), contained(), _flushed():
                return _run(sys.argv[1:] if arguments is None else arguments)
        except BrokenPipeError:
            return _failed(None, _PIPE_CLOSED)
        except _Stopped as stop:
            return _failed(f"stopped by {stop.args[0].name}", _SIGNALLED + stop.args[0])
        except Fault as fault:
            return _failed(f"fault: {fault}", FINDING)
        except (InputError, Unsupported) as error:
            return _failed(f"error: {error}", BAD_INPUT)


def _run(words: Sequence[str]) -> int:
    try:
        options = parse(words)
    except SystemExit:  # which ends --help and --version
        return SUCCESS
    if options.command in PROGRAM_COMMANDS:  # the terminal and the signals are the program's
        return _command(options.command)(options)
    with PROGRESS.showing(COMMANDS[options.command].doing):
        # Imported only now, since that takes longer than all of --help.
        from sassopt.inputs.latencies import supplied_latencies

        function = _command(options.command)
        with supplied_latencies(getattr(options, "latencies", None)):
            return function(options)


def _command(name: str) -> Callable[[Namespace], int]:
    function: Callable[[Namespace], int] = getattr(import_module(f"sassopt.cli.{name}"), name)
    return function


@contextmanager
def _flushed() -> Iterator[None]:
    """Files name themselves in their errors. What is left is the system's, such as a full disk."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{error.filename or 'output'}: {error.strerror or error}") from error


def _failed(message: str | None, status: int) -> int:
    with suppress(OSError):
        if message:
            complain(message)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Python would try again at exit, and print that error
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


@contextmanager
def _stopped_by_signals() -> Iterator[None]:
    """A signal that the caller ignores, as `nohup` does, stays ignored."""
    old = {one: signal.getsignal(one) for one in _STOPS if signal.getsignal(one) != signal.SIG_IGN}

    def stop(number: int, _: object) -> None:
        if not isinstance(sys.exception(), _Stopped):  # a second one must not cut the clean-up
            raise _Stopped(signal.Signals(number))

    for number in old:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number, handler in old.items():
            signal.signal(number, handler)

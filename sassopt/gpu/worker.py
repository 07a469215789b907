"""The child process that drives the GPU. Its standard output is a file, for kernels' `printf`."""

import ctypes
import os
import signal
import sys
from contextlib import ExitStack
from multiprocessing.connection import Connection

from sassopt.errors import Fault, InputError
from sassopt.gpu.messages import Request

_OUTPUT = 1


def _serve(parent: Connection) -> None:
    # Here, so that the parent hears if the bindings are missing.
    from sassopt.gpu.driver import open_card
    from sassopt.gpu.stage import Stage

    parent.send(card := open_card())
    while True:
        request: Request = parent.recv()
        with ExitStack() as stack:
            stage, loaded = Stage(stack, request, card), []
            for kernel in request.kernels:
                loaded.append(stage.load(kernel))
                _take_printed()
                first = stage.run(loaded[-1])._replace(printed=_take_printed())
                other = stage.other_output(loaded[-1], first, request.repeats)
                parent.send(first._replace(other=other and other._replace(printed=first.printed)))
            if request.timed:
                parent.send(stage.microseconds(loaded))


def _take_printed() -> str:
    ctypes.CDLL(None).fflush(None)
    text = os.pread(_OUTPUT, os.fstat(_OUTPUT).st_size, 0)
    os.ftruncate(_OUTPUT, 0)
    os.lseek(_OUTPUT, 0, os.SEEK_SET)
    return text.decode(errors="replace")


def main() -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # the time limit ends the process
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    parent = Connection(int(sys.argv[1]))
    try:
        _serve(parent)
    except Fault as fault:
        parent.send(fault)
    except InputError as error:
        parent.send(InputError(str(error)))  # a subclass would make the parent import the driver
    except EOFError:
        pass

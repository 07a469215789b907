"""Runs a program behind the shim, to record it or to give it variants."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sassopt.errors import InputError, Unsupported, contained
from sassopt.inputs.files import about
from sassopt.programs.build import SHIM, built
from sassopt.programs.child import preloading, run_child, signals_held
from sassopt.programs.recording import Recording, changing
from sassopt.programs.table import Counts, counts_in, rows_of, table_bytes
from sassopt.programs.wire import serving

Say = Callable[[str], None]
_RECORDER, _VARIANTS = "SASSOPT_RECORDER", "SASSOPT_VARIANTS"
_LONGEST_FOLDER = 70  # since a socket's whole path has at most 107 bytes
_HINTS = {
    "gpu": "on a machine with no GPU, give `--device emulator`",
    "emulator": "cuBLAS, cuDNN and code that is only PTX cannot run on the emulator",
}


class Recorded(NamedTuple):
    status: int  # the program's, or minus the signal that ended it
    recording: Recording | None  # None if nothing was launched, or nothing could be written
    used_bytes: int = 0


def record_program(
    command: Sequence[str], root: Path, device: str, budget: int, say: Say
) -> Recorded:
    with signals_held():  # NumPy starts threads
        from sassopt.programs.recorder import Recorder
        from sassopt.programs.store import Store, prepare_folder
    with ExitStack() as stack:
        shim = built(SHIM, scratch := stack.enter_context(_scratch()))
        if prepare_folder(root):
            stack.callback(_remove_if_empty, root)
        umask, store = stack.enter_context(changing(root)), Store(root, device, command, budget)
        recorder = Recorder(store, is_emulated=device == "emulator")
        with ExitStack() as servers, signals_held() as mask:  # a signal can stop them as they end
            variables = servers.enter_context(_on_device(device, scratch, [shim], say))
            servers.enter_context(serving(socket := scratch / "recorder", recorder.converse))
            status = run_child(command, variables | {_RECORDER: str(socket)}, mask, umask)
        try:
            if any(kernel.launches for kernel in store.kernels.values()):
                return Recorded(status, store.finish(), store.used_bytes())
            say(f"note: the program launched no kernel, so nothing was recorded; {_HINTS[device]}")
        except InputError as error:
            say(f"error: the recording is incomplete: {error}")
        return Recorded(status, None)


def run_with_variants(
    command: Sequence[str], root: Path, device: str, say: Say
) -> tuple[int, Counts | None]:
    """If the variants can't be had, the program still runs."""
    with ExitStack() as stack:
        shims, table = [], None
        try:
            with contained():
                scratch = stack.enter_context(_scratch())
                shims, table = [built(SHIM, scratch)], _table(root, scratch, say)
        except (InputError, Unsupported) as error:
            if device == "emulator":  # with no stand-in, there is nothing to run on
                raise
            say(f"warning: {error}; the program runs as it is")
            scratch = Path()
        with signals_held() as mask, _on_device(device, scratch, shims, say) as variables:
            status = run_child(command, variables | {_VARIANTS: str(table or "")}, mask)
        with suppress(OSError):  # the program may have emptied the folder for temporary files
            return status, counts_in(table) if table else None
        return status, None


def _table(root: Path, scratch: Path, say: Say) -> Path:
    rows, problems = rows_of(root)
    if problems:
        outcome = "some kernels run as they are" if rows else "no variant runs"
        say(f"warning: {problems[0]}; {outcome}")
    elif not rows:
        say(f"note: {root} has no variants; `sassopt patch {root}` looks for some")
    with about(table := scratch / "variants"):
        table.write_bytes(table_bytes(rows, has_warned=bool(problems)))
    return table


@contextmanager
def _scratch() -> Iterator[Path]:
    with about("the folder for temporary files"):
        parent = tempfile.gettempdir()
        parent = parent if len(parent.encode()) <= _LONGEST_FOLDER else "/tmp"
        folder = tempfile.TemporaryDirectory(
            prefix="sassopt-", dir=parent, ignore_cleanup_errors=True
        )
    with folder as name:
        yield Path(name).absolute()


@contextmanager
def _on_device(device: str, scratch: Path, shims: list[Path], say: Say) -> Iterator[dict[str, str]]:
    if device != "emulator":
        yield preloading(shims)
        return
    from sassopt.programs.stand_in import emulated_gpu  # which takes long to import

    with emulated_gpu(scratch, shims, say) as variables:
        yield variables


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()

"""Optimizes many functions, in this process or in several. The result is the same either way."""

import io
import multiprocessing
import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from functools import partial

from sassopt.errors import Unsupported
from sassopt.isa.instruction import WORD_BYTES
from sassopt.pipeline.jobs import Job
from sassopt.pipeline.patch import Outcome, optimize

_Task = Callable[[Job], Outcome]
_inherited: list[tuple[_Task, Sequence[Job]]] = []  # by a forked worker, so that no job is copied


def optimize_all(
    jobs: Sequence[Job],
    passes: Sequence[str],
    fast_math: bool,
    processes: int,
    progress: Callable[[int, int], None],
) -> list[Outcome]:
    """`progress` gets the instructions done, and their total."""
    task = partial(optimize, passes=passes, fast_math=fast_math)
    sizes = [len(job.function.code) // WORD_BYTES for job in jobs]
    finished: Iterator[tuple[int, Outcome]] = enumerate(map(task, jobs))
    if min(processes, len(jobs)) > 1 and "fork" in multiprocessing.get_all_start_methods():
        finished = _in_workers(task, jobs, min(processes, len(jobs)))
    outcomes, done, total = {}, 0, sum(sizes)
    for number, outcome in finished:
        outcomes[number] = outcome
        progress(done := done + sizes[number], total)
    return [outcomes[number] for number in range(len(jobs))]


def _in_workers(task: _Task, jobs: Sequence[Job], processes: int) -> Iterator[tuple[int, Outcome]]:
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(processes, context, _start_worker, (task, jobs))
    largest_first = sorted(range(len(jobs)), key=lambda n: -len(jobs[n].function.code))
    try:
        numbers = {pool.submit(_work, number): number for number in largest_first}
        for future in as_completed(numbers):
            number = numbers.pop(future)
            yield number, _Unpickler(future.result(), jobs[number]).load()
    except BrokenProcessPool:
        raise Unsupported("a worker was killed, perhaps for memory; try a smaller -j") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(task: _Task, jobs: Sequence[Job]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # ends it with no traceback
    _inherited.append((task, jobs))


def _work(number: int) -> bytes:
    task, jobs = _inherited[0]
    stream = io.BytesIO()
    _Pickler(stream, jobs[number]).dump(task(jobs[number]))
    return stream.getvalue()


def _shared(job: Job) -> list[object]:
    """What both processes have, and is large or is compared by identity."""
    function = job.function
    return [function, function.target, function.pieces, function.constants]


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, job: Job) -> None:
        super().__init__(stream)
        self._numbers = {id(item): number for number, item in enumerate(_shared(job))}

    def persistent_id(self, item: object) -> int | None:
        return self._numbers.get(id(item))


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, job: Job) -> None:
        super().__init__(io.BytesIO(data))
        self._shared = _shared(job)

    def persistent_load(self, number: int) -> object:
        return self._shared[number]

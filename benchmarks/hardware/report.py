"""A report that is printed and written line by line, so that a run cut short leaves its part."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import closing, contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from sassopt.gpu.device import Gpu

_MOST_FAILURES = 12  # in a section, since each fault costs a restart, and each hang the time limit


class Report:
    def __init__(self, gpu: Gpu, folder: Path, jobs: int) -> None:
        self.gpu, self.arch, self.folder = gpu, f"sm_{gpu.card.sm}", folder
        self.failures: list[str] = []
        self.jobs = jobs
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / "report.md"
        self.path.write_text("")

    def say(self, line: str = "") -> None:
        print(line, flush=True)
        with self.path.open("a") as file:
            print(line, file=file)

    def row(self, *cells: object) -> None:
        self.say(f"| {' | '.join(map(str, cells))} |")

    def table(self, *headings: str) -> None:
        self.row(*headings)
        self.row(*["---"] * len(headings))

    def fail(self, what: str) -> None:
        self.failures.append(what)
        self.say(f"**FAILED** {what}")

    @contextmanager
    def attempt(self, what: object) -> Iterator[None]:
        """Time on a GPU is scarce, so nothing stops the rest."""
        try:
            yield
        except Exception as error:
            self.fail(f"{what}: {type(error).__name__}: {error}")

    def each(self, prepare: Callable, items: Iterable, use: Callable) -> None:
        """Prepares on all cores, and uses each result as it comes."""
        limit = len(self.failures) + _MOST_FAILURES
        with closing(self._prepared(prepare, items)) as prepared:
            for item, result in prepared:
                with self.attempt(item):
                    use(result())
                if len(self.failures) >= limit:
                    self.say(f"\nThe rest is left out, after {_MOST_FAILURES} failures.\n")
                    break

    def _prepared(self, prepare: Callable, items: Iterable) -> Iterator[tuple[object, Callable]]:
        if self.jobs == 1:
            yield from ((item, partial(prepare, item)) for item in items)
            return
        pool = ProcessPoolExecutor(self.jobs, get_context("spawn"))
        try:
            futures = {pool.submit(prepare, item): item for item in items}
            yield from ((futures.pop(future), future.result) for future in as_completed(futures))
        finally:
            pool.shutdown(cancel_futures=True)

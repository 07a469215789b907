"""A report that is printed and written line by line, so that a run cut short leaves its part."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

from sassopt.gpu.device import Gpu


class Report:
    def __init__(self, gpu: Gpu, folder: Path, jobs: int) -> None:
        self.gpu, self.arch, self.folder = gpu, f"sm_{gpu.card.sm}", folder
        self.failures: list[str] = []
        self._jobs = jobs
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
        if self._jobs == 1:
            for item in items:
                with self.attempt(item):
                    use(prepare(item))
            return
        with ProcessPoolExecutor(self._jobs, get_context("spawn")) as pool:
            futures = {pool.submit(prepare, item): item for item in items}
            for future in as_completed(futures):
                with self.attempt(futures.pop(future)):
                    use(future.result())

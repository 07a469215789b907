import fcntl
import gc
import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from sassopt.cli.main import main
from sassopt.gpu import device
from sassopt.programs.stand_in import emulated_driver
from tests.support import ROOT
from tests.support.faulty_gpu import FaultyCard, take_the_reader


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def pytest_configure():
    gc.set_threshold(50_000)  # as the first command would; collecting tests makes no garbage


@pytest.fixture(autouse=True, scope="module")
def _survivors_frozen():
    """What outlives a module is in a cache, and would cost seconds in each later search."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _verified_ir(monkeypatch):
    monkeypatch.setenv("SASSOPT_VERIFY_IR", "1")


@pytest.fixture(autouse=True)
def _short_tuning(monkeypatch):
    """The full search would take five seconds of each test that patches a workload."""
    monkeypatch.setattr("sassopt.driver.tuning._BUDGET", 4_000_000)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in a scratch folder that has the samples and their configs."""
    for folder in ("samples", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.opt.*"))
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        result = Result(code, *capsys.readouterr())
        assert status in (None, result.status), result.out + result.err
        return result

    return run


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Fills a folder once for all workers. The C libraries, built strictly, are shared so too."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if os.environ.get("PYTEST_XDIST_WORKER") else root

    def folder_of(name, fill):
        with (root / f"{name}.lock").open("a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not lock.seek(0, os.SEEK_END):
                (root / name).mkdir(exist_ok=True)
                fill(root / name)
                lock.write("done")
        return root / name

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SASSOPT_CACHE_DIR", str(root / "cache"))
        patch.setenv("SASSOPT_CFLAGS", "-Werror")
        yield folder_of


@pytest.fixture
def stand_in(once, monkeypatch):
    """Puts a FaultyCard in the place of NVIDIA's driver. Call it to change its settings."""
    settings = {}

    def set_up(**changes):
        settings.update(changes)

    set_up.launches = []
    take_the_reader(monkeypatch)
    # The fewest rounds are quick and repeatable.
    hurry = "import sassopt.gpu.stage as s; s._WARM_UP_SECONDS = s._TIMED_SECONDS = 0; main()"
    monkeypatch.setattr(device, "_WORKER", device._WORKER.replace("main()", hurry))
    with (
        tempfile.TemporaryDirectory() as scratch,
        emulated_driver(Path(scratch), lambda: FaultyCard(settings, set_up.launches)) as variables,
    ):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield set_up

import json
import shutil
from dataclasses import dataclass

import pytest

from sassopt.cli.main import main
from tests.support import ROOT


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in a scratch folder that has the samples and their configs."""
    for folder in ("samples", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.opt.*"))
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            code = exit.code
        result = Result(code, *capsys.readouterr())
        assert result.status == status, result.out + result.err
        return result

    return run

"""Runs the commands in the docs' `console` blocks, and writes what they print back into the page.

python -m tools.transcripts README.md docs/guide/walkthrough.md

A page's commands run in order, in one scratch copy of the folders that they name.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools import ROOT
from tools.nvidia import packaged

BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```)", re.MULTILINE | re.DOTALL)
_FOLDERS = ("samples", "configs", "benchmarks")
# pip is left to the packaging tests, and `sassopt` is this checkout's.
_PRELUDE = f'python() {{ "{sys.executable}" "$@"; }}; sassopt() {{ python -m sassopt "$@"; }}; '


def rerun(page: str) -> str:
    """The page, with each command's present output. Raises if one fails."""
    with tempfile.TemporaryDirectory() as folder:
        for name in _FOLDERS:
            shutil.copytree(ROOT / name, Path(folder, name))
        return BLOCK.sub(lambda block: _transcript(block[0], folder), page)


def _transcript(block: str, folder: str) -> str:
    commands = re.findall(r"^\$ (.*)", block, re.MULTILINE)
    return "".join(f"$ {command}\n{_output(command, folder)}" for command in commands)


def _output(command: str, folder: str) -> str:
    pinned = packaged("nvidia-cuda-nvcc", "bin/nvcc").parent
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PATH": f"{pinned}:{os.environ['PATH']}"}
    shell = ["bash", "-o", "pipefail", "-c", _PRELUDE + command]
    done = subprocess.run(shell, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} ended with status {done.returncode}: {done.stderr}")
    return done.stdout


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(rerun(path.read_text()))

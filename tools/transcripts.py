"""Runs the commands in the docs' `console` blocks, and writes what they print back into the page.

python -m tools.transcripts README.md docs/guide/walkthrough.md
python -m tools.transcripts --torch VENV/bin docs/guide/pytorch.md

A page's commands run in order, in one scratch copy of the folders that they name. The blocks
marked `shell-session` need a CUDA build of PyTorch, so they run only with `--torch`, and no test
runs them.
"""

import argparse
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
_TORCH_BLOCK = re.compile(r"(?<=^```shell-session\n).*?(?=^```)", re.MULTILINE | re.DOTALL)
_FOLDERS = ("samples", "configs", "benchmarks")
# pip is left to the packaging tests, and `sassopt` is this checkout's.
_PRELUDE = f'python() {{ "{sys.executable}" "$@"; }}; sassopt() {{ python -m sassopt "$@"; }}; '


def rerun(page: str, torch: Path | None = None) -> str:
    """The page, with each command's present output. Raises if one fails."""
    with tempfile.TemporaryDirectory() as folder:
        for name in _FOLDERS:
            shutil.copytree(ROOT / name, Path(folder, name))
        blocks = _TORCH_BLOCK if torch else BLOCK
        return blocks.sub(lambda block: _transcript(block[0], folder, torch), page)


def _transcript(block: str, folder: str, torch: Path | None) -> str:
    commands = re.findall(r"^\$ (.*)", block, re.MULTILINE)
    return "".join(f"$ {command}\n{_output(command, folder, torch)}" for command in commands)


def _output(command: str, folder: str, torch: Path | None) -> str:
    first = torch or packaged("nvidia-cuda-nvcc", "bin/nvcc").parent
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PATH": f"{first}:{os.environ['PATH']}"}
    shell = ["bash", "-o", "pipefail", "-c", _PRELUDE + command]
    done = subprocess.run(shell, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} ended with status {done.returncode}: {done.stderr}")
    return done.stdout + done.stderr * bool(torch)  # where `record` and `exec` have their say


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="+", type=Path)
    parser.add_argument("--torch", type=Path, help="the folder of a `python` that has PyTorch")
    options = parser.parse_args()
    for path in options.pages:
        path.write_text(rerun(path.read_text(), options.torch and options.torch.absolute()))


if __name__ == "__main__":
    main()

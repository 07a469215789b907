"""The docs' commands run and print what the docs show, and their links lead somewhere."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support import ROOT
from tools.transcripts import BLOCK, rerun

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TRANSCRIPTS = [page for page in PAGES if BLOCK.search(page.read_text())]


def _commands(program):
    """The arguments of each use in a code block or in backticks."""
    pattern = rf"(?:^    |^\t|^\$ |`|&& ){program} ((?:[^`\n#]|\n {{8,}})+)"
    found = (re.findall(pattern, page.read_text(), re.MULTILINE) for page in PAGES)
    return sorted({text.strip() for texts in found for text in texts})


def _flags(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]+", text.split(" | grep")[0]))


@pytest.mark.parametrize("page", TRANSCRIPTS, ids=lambda page: page.name)
def test_a_transcript_is_what_its_commands_print(page):
    text = page.read_text()
    if "$ nvcc" in text and not shutil.which("c++"):
        pytest.skip("nvcc needs a host compiler")
    assert rerun(text) == text, f"python -m tools.transcripts {page.relative_to(ROOT)}"


def test_commands_on_the_samples_run(cli):
    chosen = [text for text in _commands("sassopt") if " samples/" in text]
    assert len(chosen) > 2
    for text in chosen:
        cli(*text.split(" | ")[0].split())


def test_every_other_command_has_the_flags_that_are_shown(cli):
    commands = [text for text in _commands("sassopt") if not text.startswith("-")]
    assert len(commands) > 10
    for text in commands:
        assert _flags(text) <= _flags(cli(text.split()[0], "--help").out), text


def test_benchmarks_and_tools_exist_and_have_the_flags_that_are_shown():
    commands = [text for text in _commands("python -m") if not text.endswith(".")]
    assert len(commands) > 20
    for text in commands:
        module = find_spec(text.split()[0])
        assert module, text
        path = Path(module.origin)
        source = path.with_name("__main__.py") if path.stem == "__init__" else path
        assert all(f'"{flag}"' in source.read_text() for flag in _flags(text)), text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]+`", "", page.read_text())
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []

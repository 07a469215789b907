"""Runs the listings in the folders here, each of which tests a pass.

A line with `-` must go, and one with `+` must come. A line that ends in `// zero` writes a value
that is nearly always zero. `tests/support/listing_cases.py` puts a start and an end around it.

    // passes: selects
    // flags: --fast-math          without them, it must stay as it is
    // unless: `@P0 STG` -> `@P1 STG`  with this one change, the pass must propose nothing
    // runs: no                    the emulator cannot run it
"""

import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from sassopt.checks.buffers import first_difference, leeway_between
from sassopt.driver.search import on_ir
from sassopt.driver.table import PASSES
from sassopt.isa.codec import decode
from sassopt.isa.float_mode import FloatMode
from sassopt.passes.in_place import in_place
from tests.support import ROOT, texts
from tests.support.listing_cases import THREADS, function_of, output_of, patched, zeros_in

FOLDER = Path(__file__).parent
SETTINGS = {"passes", "flags", "runs", "unless"}
each_listing = pytest.mark.parametrize(
    "name", sorted(str(path.relative_to(FOLDER)) for path in FOLDER.glob("*/*.sass"))
)


class Listing:
    def __init__(self, name):
        self.text = (FOLDER / name).read_text()
        (self.passes,), flags = self.settings("passes"), "".join(self.settings("flags"))
        self.mode = FloatMode.of("--fast-math" in flags, "--reassociate" in flags)

    def settings(self, key):
        return re.findall(rf"^// {key}: (.*)", self.text, re.MULTILINE)

    def side(self, mark):
        lines = (line for line in self.text.splitlines() if line[:1] in (" ", mark))
        return "; ".join(line[2:] for line in lines)

    def patched(self, code, mode):
        return patched(function_of(code), self.passes, mode, zeros=zeros_in(code))

    def proposes(self, code, mode):
        """Whether the pass itself would change it, before any check could hide a mistake."""
        with mock.patch("sassopt.driver.search._Search") as search:
            self.patched(code, mode)
        return any(call.args[1].sites for call in search.call_args_list)


def text_of(function):
    return texts(decode(function.code, function.target))


@each_listing
def test_the_listing_changes_as_marked(name):
    listing = Listing(name)
    outcome = listing.patched(listing.side("-"), listing.mode)
    assert outcome.patched, outcome.remarks
    old, new = outcome.function, outcome.patched.function
    assert text_of(new) == text_of(function_of(listing.side("+")))
    if listing.settings("runs") != ["no"]:
        words = np.random.default_rng(0).uniform(1, 2, (THREADS, 16)).astype(np.float32)
        words[:32, 8:12] = 0  # so that the first warp takes a fast path
        before, after = ({"out": output_of(function, words)} for function in (old, new))
        assert first_difference(before, after, leeway_between(old, new, listing.mode)) is None


@each_listing
def test_its_near_misses_stay_as_they_are(name):
    listing = Listing(name)
    code = listing.side("-")
    assert set(re.findall(r"^// (\w+): ", listing.text, re.MULTILINE)) <= SETTINGS
    assert listing.proposes(code, listing.mode)
    assert not (listing.mode and listing.proposes(code, FloatMode.EXACT))
    for change in listing.settings("unless"):
        old, new = re.findall("`(.*?)`", change)
        assert old in code
        assert not listing.proposes(code.replace(old, new), listing.mode), new


def test_the_pass_that_the_docs_add_passes_the_listing_that_they_give(tmp_path, monkeypatch):
    page = (ROOT / "docs/internals/architecture.md").read_text()
    source, listing = re.findall(r"^```(?:python|sass)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    exec(source, module := {})
    monkeypatch.setitem(PASSES, "repeats", on_ir(in_place(module["drop_repeats"])))
    (path := tmp_path / "listing.sass").write_text(listing)
    test_the_listing_changes_as_marked(path)
    test_its_near_misses_stay_as_they_are(path)

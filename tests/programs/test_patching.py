"""`patch DIR`: what it reports, how it resumes, and the stored format."""

import json
import shutil
from pathlib import Path

import pytest

from sassopt.binary.conditions import Conditions, Word
from sassopt.programs.recording import read_index
from sassopt.programs.table import rows_of
from tests.support import ROOT

PATCH = "patch", "run", "--passes", "azp", "--json"


def report(sassopt, *flags):
    document = json.loads(sassopt(*PATCH, *flags).out)
    return {kernel["name"]: kernel for kernel in document["kernels"]}, document["saved_share"]


def test_each_gain_is_reported_with_its_share_and_verifies(sassopt, program):
    kernels, saved = report(sassopt)
    assert [name for name, k in kernels.items() if k["variants"]] == ["sparse", "tint", "roomy"]
    assert saved == pytest.approx(
        sum(k["share"] * (1 - 1 / k["speedup"]) for k in kernels.values())
    )
    variant = kernels["sparse"]["variants"][0]
    folder = Path(variant["path"]).parent
    files = folder / "kernel.cubin", folder / "variant.cubin", "--launch", folder / "launch.toml"
    assert json.loads(sassopt("verify", *files, "--json").out)["cycles"] == variant["cycles"]
    assert kernels["sparse"]["speedup"] == pytest.approx(
        variant["cycles"][0] / variant["cycles"][1], 0.05
    )
    assert f"saves {saved:.1%} of the kernels' emulated time" in sassopt(*PATCH[:-1]).out
    assert f", on {folder / 'launch.toml'}:" in sassopt(*PATCH[:-1], "--kernel", "sparse").out


def test_it_resumes_with_what_is_missing_or_damaged_or_was_made_otherwise(sassopt, program):
    next(Path("run").glob("kernels/*roomy/patch.json")).unlink()
    next(Path("run").glob("kernels/*sparse/*/variant.cubin")).write_bytes(b"")
    kernels, _ = report(sassopt, "-j", "2")
    assert {name for name, k in kernels.items() if not k["resumed"]} == {"roomy", "sparse"}
    assert all(kernel["resumed"] for kernel in report(sassopt)[0].values())
    kernels, _ = report(sassopt, "--kernel", "gather", "--fast-math")
    assert [kernel["resumed"] for kernel in kernels.values()] == [False]


def test_a_damaged_launch_costs_only_its_kernel(sassopt, program):
    next(Path("run").glob("kernels/*roomy/*/launch.p0.npy")).write_bytes(b"no")
    kernels, _ = report(sassopt)
    assert (kernels["roomy"]["status"], kernels["sparse"]["status"]) == ("skipped", "patched")
    assert "not a whole .npy file" in kernels["roomy"]["reason"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "needs a newer sassopt"),
        ('"folder": "0', '"folder": "../0', "damaged"),
        ('"launches": 1', '"launches": -1', "damaged"),
        ("{", "[" * 9999, "damaged"),
    ],
    ids=range(4),
)
def test_a_bad_index_is_refused(sassopt, program, old, new, message):
    index = Path("run/recording.json")
    index.write_text(index.read_text().replace(old, new, 1))
    assert message in sassopt(*PATCH, status=2).err


def test_what_is_for_files_is_refused(sassopt, program):
    assert "--output is for a file" in sassopt(*PATCH, "-o", "x", status=2).err
    assert "this is not a recording" in sassopt("patch", ".", status=2).err


def test_the_kept_example_of_version_1_still_opens(sassopt):
    shutil.copytree(ROOT / "tests/examples/recording_v1", "run", symlinks=True)
    (kernel,) = read_index(Path("run")).kernels
    assert (kernel.name, kernel.launches, len(kernel.kept)) == ("sparse", 2, 2)
    (row,), problems = rows_of(Path("run"))
    assert not problems
    assert row.conditions == Conditions((Word(2, 0, 3),), (("block.x", 128),))
    own, other = (Path("run/kernels", kernel.folder, name, "launch.toml") for name in "12")
    sassopt("run", row.path, "--launch", own)
    assert "holds only where" in sassopt("run", row.path, "--launch", other, status=2).err
    assert report(sassopt)[0]["sparse"]["status"] == "patched"

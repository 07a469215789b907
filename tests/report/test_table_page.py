"""The table of a library, and that of a recorded program."""

import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

import sassopt
from benchmarks import workloads
from sassopt.cli.main import main
from tests.report.conftest import SELECTED, column, shows
from tests.support import ROOT
from tests.support.zeros import SOURCE, arguments
from tools.hosts import pack_fatbin
from tools.nvidia import compile_cubin

NAMES = "relu_matvec", "dropout_gelu"


@pytest.fixture(scope="module")
def library(chromium, once):
    def make(folder):
        source = "".join((workloads.folder_of(name) / "kernel.cu").read_text() for name in NAMES)
        source += 'extern "C" __global__ void idle() {}'
        with chdir(folder):
            cubins = {arch: compile_cubin(source, arch) for arch in ("sm_86", "sm_90")}
            Path("all.fatbin").write_bytes(pack_fatbin(list(cubins.items())))
            assert not main(["patch", "all.fatbin", "--passes", "schedule", "--report", "r.html"])

    return once("library", make) / "r.html"


def test_a_narrow_window_breaks_no_name(library, opened):
    page = opened(library, width=800)
    assert page.evaluate("document.documentElement.scrollWidth") == 800
    lines = page.locator("td.name a").evaluate_all("all => all.map(a => a.getClientRects().length)")
    assert lines == [1] * 6


def test_a_static_figure_has_one_name_and_one_value_and_is_no_speedup(library, opened):
    page = opened(library)
    assert page.text_content("th.static").startswith("Issue cycles")
    assert page.locator(".gain").count() == 0
    pair, share = page.inner_text("td.static").rsplit(" ", 1)
    page.click("td.name a")
    shows(page, ".card.time", f"{pair} issue cycles {share}")
    assert re.findall(r"\S+%", page.inner_text("header")) == [share]


def test_the_filter_finds_the_words_of_a_row_and_enter_opens_a_lone_match(library, opened):
    page = opened(library)
    rows = page.locator("tbody tr").all_inner_texts()
    for words in ("unchanged", "schedule", "relu_matvec sm_90"):
        page.fill("[type=search]", words)
        wanted = [row for row in rows if all(word in row for word in words.split())]
        assert page.locator("tbody tr").all_inner_texts() == wanted != []
    page.keyboard.press("Enter")
    shows(page, "h2", "relu_matvec sm_90")


def test_a_common_reason_filters_the_table_until_it_is_dismissed(library, opened):
    page = opened(library)
    page.click(".reasons summary")
    count = int(page.inner_text(".reasons b"))
    page.click(".reasons button")
    assert page.locator("tbody tr").count() == count < 6
    page.click(".chip")
    assert page.locator("tbody tr").count() == 6


def test_the_view_outlives_a_reload_and_the_tab_a_step_to_the_next_function(library, opened):
    page = opened(library)
    page.fill("[type=search]", "sm_86")
    for _ in range(2):
        page.click("th >> text=Function")
    page.click("#theme")
    names = column(page, "name")
    assert names == sorted([*NAMES, "idle"], reverse=True)
    page.click("td.name a")
    page.click("text=Control flow")
    page.keyboard.press("]")
    shows(page, "h2", names[1])
    page.reload()
    shows(page, ".tabs [aria-current=true]", "Control flow")
    page.keyboard.press("u")
    page.wait_for_selector("html.dark table.functions")
    assert (column(page, "name"), page.input_value("[type=search]")) == (names, "sm_86")


def test_measured_emulated_and_static_figures_stay_apart_in_one_table(cli, opened, stand_in):
    source = SOURCE + SOURCE.replace("void k(", "void unlaunched(")
    cubins = {"sm_80": compile_cubin(SOURCE, "sm_80"), "sm_90": compile_cubin(source, "sm_90")}
    Path("k.fatbin").write_bytes(pack_fatbin(list(cubins.items())))
    sassopt.Launch("k", 2, 128, arguments()).save("k.toml")
    flags = "--launch", "k.toml", "--device", "gpu", "--passes", "azp"
    text = cli("patch", "k.fatbin", *flags, "--report", "r.html").out
    assert text.startswith("speedup (measured)  speedup (emulated, noise 3%)")
    page = opened("r.html", width=800)
    assert page.evaluate("document.documentElement.scrollWidth") == 800
    assert column(page, "name") == ["k", "k", "unlaunched"]
    for row, (kind, badge) in enumerate(
        {"gpu": "measured on a GPU", "emulated": "emulated", "static": "static"}.items()
    ):
        assert page.inner_text(f"th.{kind} .badge") == badge
        assert list(map(bool, column(page, kind))) == [number == row for number in range(3)]
    totals = [text.split(" ")[0] for text in page.locator(".card .big").all_inner_texts()]
    assert totals == [column(page, "gpu")[0].split()[0], column(page, "emulated")[1].split()[0]]
    assert page.locator(".noise").count() == 2  # in the emulated card, and over that column


@pytest.fixture
def recording(cli):
    """One kernel with two launches, and one that takes three times as long and was not kept."""
    shutil.copytree(ROOT / "tests/examples/recording_v1", "run", symlinks=True)
    index = json.loads(Path("run/recording.json").read_text())
    (kept,) = index["kernels"]
    other = {"name": "<b>", "folder": "b", "kinds": [], "left_out": "it is too large to keep"}
    index["kernels"].append(kept | other | {"microseconds": 3 * kept["microseconds"]})
    Path("run/recording.json").write_text(json.dumps(index))
    return "patch", "run", "--passes", "azp", "--json"


def test_a_program_has_its_kernels_by_share_with_gain_bound_and_total(cli, opened, recording):
    result = cli(*recording).json
    entry = result["kernels"][1]
    assert cli(*recording, "--report", "r.html").json["kernels"][1] == entry | {"resumed": True}
    page = opened("r.html", width=800)
    assert page.evaluate("document.documentElement.scrollWidth") == 800
    assert column(page, "name") == ["<b>it is too large to keep", "sparse"]
    assert column(page, "portion") == ["75.0%", "25.0%"]
    assert column(page, "emulated") == ["", f"{entry['speedup']:.2f}\N{MULTIPLICATION SIGN}"]
    assert column(page, "bound")[1].startswith(entry["bound"])
    shows(page, ".card.time", f"{result['saved_share']:.1%} of the kernels' time saved")
    assert set(page.locator(".badge").all_text_contents()) == {"emulated"}
    page.click("td.name a")
    shows(page, ".card.time", "{:,} → {:,} cycles".format(*entry["variants"][0]["cycles"]))
    page.click(".applied a")
    shows(page, SELECTED, "the check of fast path 1")


def test_a_programs_total_is_measured_only_if_shares_and_gains_both_are(
    cli, opened, recording, stand_in
):
    cli(*recording, "--device", "gpu", "--report", "r.html")
    page = opened("r.html")
    assert page.inner_text("th.gpu .badge") == "measured on a GPU"
    assert page.inner_text("th.portion .badge") == page.inner_text(".time .badge") == "emulated"
    index = Path("run/recording.json")
    index.write_text(index.read_text().replace('"device": "emulator"', '"device": "gpu"'))
    cli(*recording, "--device", "gpu", "--report", "gpu.html")
    assert opened("gpu.html").inner_text(".time .badge") == "measured on a GPU"


def test_a_report_replaces_no_file_of_the_recording(cli, recording):
    assert "must end in .html" in cli(*recording, "--report", "run/recording.json", status=2).err

"""A kernel with clones for the values of two launches."""

import re
from pathlib import Path

import numpy as np

import sassopt
from sassopt.commands.advice import Advice
from sassopt.driver.jobs import Job
from sassopt.driver.patch import optimize
from sassopt.driver.program import open_program
from sassopt.isa.float_mode import FloatMode
from sassopt.report.functions import Subject
from sassopt.report.page import report_page
from tests.commands import test_advice
from tests.commands.test_suggestions import files
from tests.report.conftest import SELECTED, shows
from tools.nvidia import compile_cubin

SOURCE = """extern "C" __global__ void k(int* out, int rows, int columns) {
    int size = rows;
#pragma unroll
    for (int n = 0; n < 100; n++) size = size * size + columns;
    out[blockIdx.x * blockDim.x + threadIdx.x] = size * threadIdx.x;
}"""


def test_the_old_code_stands_beside_a_clone_and_the_values_are_named(report):
    Path("k.cubin").write_bytes(compile_cubin(SOURCE, "sm_90"))
    for rows in (8, 12):
        arguments = {"out": np.zeros(2048, np.int32), "rows": rows, "columns": 5}
        sassopt.Launch("k", 16, 128, arguments).save(f"{rows}.toml")
    page = report("k.cubin", "--launch", "8.toml", "--launch", "12.toml", "--passes", "specialize")
    page.set_viewport_size({"width": 1366, "height": 6000})
    shows(page, ".values .note", "any other launch runs the general code")
    for rows in (8, 12):
        values = page.locator(".values p", has_text=f"rows = {rows}")
        assert "columns = 5" in values.locator("code").all_text_contents()
        link = values.locator("a")
        guard = page.locator(".row", has_text=f"the check of {link.inner_text()}")
        link.click()
        target = re.search(r"BRA 0x(\w+)", guard.inner_text())[1]
        shows(page, f"{SELECTED} .after .address.specialized", target)

    assert page.locator(".after.same .address.specialized").count() > 3
    assert page.locator(".before.removed").count() > 90
    assert page.locator(".address.general, .address.fast, .address.slow").count() == 0
    count = int(re.search(r"\d+", page.inner_text(".folded"))[0])
    page.click(".folded a")
    shows(page, SELECTED, "general code of")
    assert page.locator(".address.general").count() == count


def test_a_variant_has_no_guard_and_leaves_its_values_to_exec(cli, opened):
    Path("k.cubin").write_bytes(compile_cubin(SOURCE, "sm_90"))
    arguments = {"out": np.zeros(2048, np.int32), "rows": 8, "columns": 5}
    sassopt.Launch("k", 16, 128, arguments).save("k.toml")
    (function,), launch = open_program(Path("k.cubin")).launch(Path("k.toml"))
    job = Job(function, [(0, len(function.code) - 1)], launches=[launch], has_guard=False)
    subject = Subject(optimize(job, ["specialize"], FloatMode.EXACT), Advice(), [launch])
    data = report_page(Path("k.cubin"), [subject], FloatMode.EXACT, lambda *_: None)
    Path("r.html").write_bytes(data)
    page = opened("r.html")
    assert {"rows = 8", "columns = 5"} <= set(page.locator(".values code").all_text_contents())
    shows(page, ".values .note", "exec tests these")
    assert page.locator(".folded").count() == 0 < page.locator(".before.removed").count()


def test_a_change_to_the_source_links_to_its_line(report):
    page = report(*files(), "--passes", "specialize")
    shows(page, ".suggestions li", "of the instructions divide by rows and columns")
    shows(page, ".suggestions .remedy", "x even behind a guard (emulated, noise 3%)")
    page.click(".suggestions a >> text=kernel.cu:3")
    page.wait_for_selector(SELECTED)


def test_an_emulated_gain_within_the_noise_has_no_colour(report):
    work = "out[i % blockDim.x * gridDim.x + i / blockDim.x].x = i; return;"
    page = report(*test_advice.files(work, 48), "--passes", "specialize")
    shows(page, ".card.time .big .faint", "1.0")
    assert page.locator(".card.time .gain").count() == 0

"""Draws docs/guide/report.png anew:  python -m benchmarks.report_picture

It needs Pillow, for a palette that makes the file much smaller.
"""

import io
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image

from benchmarks import workloads
from sassopt.cli.main import main as sassopt
from tools import browser

WORKLOAD, ARCH = "point_lights", "sm_90"
PICTURE = Path(__file__).resolve().parent.parent / "docs/guide/report.png"


def write_report() -> Path:
    Path("kernel.cu").write_text((workloads.folder_of(WORKLOAD) / "kernel.cu").read_text())
    Path("kernel.cubin").write_bytes(workloads.cubin(WORKLOAD, ARCH, "-lineinfo"))
    launch = workloads.write_launch(WORKLOAD, workloads.scene(WORKLOAD).launch(0, 1), Path())
    flags = "--launch", str(launch), "--fast-math", "--passes", "azp", "--report", "report.html"
    sassopt(["patch", "kernel.cubin", *flags])
    return Path("report.html").resolve()


def main() -> None:
    if reason := browser.missing():
        sys.exit(reason)
    with tempfile.TemporaryDirectory() as folder, chdir(folder), browser.chromium() as chromium:
        page = chromium.new_page(viewport={"width": 1280, "height": 900})
        page.goto(write_report().as_uri())
        page.click(".applied a")
        page.wait_for_selector(".rows [aria-selected=true]")
        # The rows above the first check are left out, so that it shows under the timeline.
        page.evaluate("""() => {
            const rows = document.querySelector(".rows");
            const check = rows.querySelector("[aria-selected=true]").offsetTop - rows.offsetTop;
            const hidden = check - 4 * rows.firstChild.offsetHeight;
            rows.style.marginTop = `${-hidden}px`;
            rows.style.clipPath = `inset(${hidden}px 0 0)`;
            scrollTo(0, 0);
            dispatchEvent(new Event("resize"));
        }""")
        shot = Image.open(io.BytesIO(page.screenshot()))
        shot.convert("RGB").quantize(kmeans=100).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()

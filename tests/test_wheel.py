import os
import shutil
import subprocess
import sys

from tests.support import ROOT


def test_the_wheel_does_the_main_job_outside_the_checkout(cli, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    build = "from setuptools.build_meta import build_wheel; build_wheel('../dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    shutil.rmtree(source)
    shutil.unpack_archive(next(tmp_path.glob("dist/*.whl")), "site", "zip")

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)

    places = python(
        "-c", "import isa_tables, sassopt; print(isa_tables.__file__, sassopt.__file__)"
    )
    assert places.count(str(tmp_path / "site")) == 2
    python(
        "-m", "sassopt", "patch", "samples/kernel.bin", "--config", "configs/hot.cfg", "-o", "a.bin"
    )
    cli("patch", "samples/kernel.bin", "--config", "configs/hot.cfg", "-o", "b.bin")
    assert (tmp_path / "a.bin").read_bytes() == (tmp_path / "b.bin").read_bytes()

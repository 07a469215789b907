"""`record` counts every launch, and keeps typical ones with only their own memory."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sassopt as api
from sassopt.programs.recording import read_index
from tests.programs.conftest import KERNELS, PROGRAM
from tools.nvidia import compile_cubin

RECORD = "record", "-o", "new", "--device", "emulator"
MASK = np.where(np.arange(2048) < 32, np.arange(2048) + 1, 0).astype(np.uint32)

pytestmark = pytest.mark.usefixtures("program")


def kernels(root="run"):
    return {kernel.name: kernel for kernel in read_index(Path(root)).kernels}


def replayed(name, root="run"):
    kernel = kernels(root)[name]
    folder = Path(root, "kernels", kernel.folder, kernel.kept[0].folder)
    return api.run(folder / "kernel.cubin", folder / "launch.toml").buffers


def chain(bias):
    x = np.arange(2048, dtype=np.uint32)
    for _ in range(96):
        x = x * x + np.uint32(bias)
    return x


def size_of(root):
    return sum(path.lstat().st_size for path in Path(root).rglob("*") if path.is_file())


def test_launches_of_all_processes_threads_and_graphs_are_counted_by_their_values():
    found = kernels()
    counts = {"sparse": 17, "tint": 5, "roomy": 1, "gather": 1, "sample": 1}
    assert {name: kernel.launches for name, kernel in found.items()} == counts
    by_bias = {bytes.fromhex(kind.arguments)[16]: kind.launches for kind in found["sparse"].kinds}
    assert by_bias == {3: 14, 5: 3}
    assert [len(kernel.kept) for kernel in found.values()] == [2, 1, 1, 1, 1]
    assert next(iter(found)) == "sparse"
    assert all(kernel.microseconds > 0 and not kernel.left_out for kernel in found.values())


def test_kept_launches_compute_what_the_program_got():
    assert replayed("sparse")["p0"].view("u4").tolist() == (MASK * chain(3)).tolist()
    assert replayed("sample")["p0"].view("f4").tolist() == [n + 0.25 for n in range(32)]
    # In place and with a constant, on what the graph's last run left.
    assert replayed("tint")["p0"].view("u4").tolist() == (MASK * chain(3) * chain(7) ** 2).tolist()
    rows = [row.view("u4").tolist() for row in replayed("gather").values()]
    expected = (MASK[127::-1] + 128).tolist()
    assert expected in rows
    assert [0, *expected] in [row[:129] for row in rows]


def test_a_volume_and_a_clusters_size_are_kept(sassopt):
    sassopt(*RECORD, *PROGRAM, "volume", "clusters")
    assert replayed("sample_volume", "new")["p0"].view("f4").tolist() == [
        n + 0.5 for n in range(32)
    ]
    assert replayed("ranked", "new")["p0"].view("u4").tolist() == [40, 41, 42, 43] * 2


def test_of_a_large_allocation_only_the_touched_parts_are_kept():
    assert size_of(Path("run/kernels", kernels()["gather"].folder)) < 20_000


def test_it_is_private_and_says_so_and_ends_with_a_table(sassopt):
    Path("new").mkdir(0o755)
    result = sassopt(*RECORD, "--", "sh", "-c", "umask; ./program k.cubin plain; exit 9", status=9)
    os.umask(mask := os.umask(0))
    assert result.out == f"{mask:04o}\nall results are right\n"
    assert result.err.splitlines()[1].split() == ["2", "100.0%", "2", "sparse"]
    assert "only you can read it" in result.err
    paths = [Path("new"), *Path("new").rglob("*")]
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths)


def test_a_launch_beyond_the_budget_is_left_out_with_the_reason(sassopt):
    result = sassopt(*RECORD, "--budget", "100K", *PROGRAM, "plain", "large")
    assert "left out some launches of sparse: a launch needs 2 MiB" in result.err
    assert size_of("new/kernels") + size_of("new/cubins") < 100 << 10


def test_a_launch_too_large_to_trace_whole_still_runs_whole(sassopt, monkeypatch):
    monkeypatch.setattr("sassopt.programs.tracing._MOST_WHOLE_WORK", 1000)
    sassopt(*RECORD, *PROGRAM, "large")
    assert 2 << 20 <= size_of("new/kernels") < 3 << 20
    assert len(replayed("sparse", "new")["p0"]) >= 1 << 20


def test_of_launches_that_all_differ_not_only_the_first_are_kept(sassopt):
    assert "more kinds of launch than the 4" in sassopt(*RECORD, *PROGRAM, "counting").err
    biases = [bytes.fromhex(kind.arguments)[16] for kind in kernels("new")["sparse"].kept]
    assert len(biases) == len(list(Path("new").rglob("launch.toml"))) == 4
    assert max(biases) == 12


def test_a_costlier_launch_takes_the_room_of_cheaper_ones(sassopt):
    budget = (2 << 20) + Path("k.cubin").stat().st_size + 5000
    result = sassopt(*RECORD, "--budget", budget, *PROGRAM, "roomy", "large")
    assert "left out roomy: the budget went to costlier launches" in result.err
    assert [len(kernel.kept) for kernel in kernels("new").values()] == [1, 0]


@pytest.mark.parametrize("part", ["killed", "kill_parent"])
def test_a_kill_leaves_a_recording_that_opens(part):
    command = [sys.executable, "-m", "sassopt", *RECORD, *PROGRAM, "plain", part]
    environment = os.environ | {"PYTHONPATH": str(Path(api.__file__).parents[1]), "TMPDIR": "."}
    assert subprocess.run(command, env=environment).returncode == -signal.SIGKILL
    assert read_index(Path("new")).is_complete == (part == "killed")
    assert replayed("sparse", "new")["p0"].any()


def test_a_full_disk_costs_launches_and_not_the_program(sassopt, monkeypatch):
    def full(*_):
        raise OSError(28, os.strerror(28))

    fill = api.inputs.writing._fill
    monkeypatch.setattr(
        "sassopt.inputs.writing._fill",
        lambda draft, data, model: (full if model.suffix == ".npy" else fill)(draft, data, model),
    )
    result = sassopt(*RECORD, *PROGRAM, "plain")
    assert "left out sparse: it could not be written: No space left on device" in result.err
    assert [path.name for path in Path("new").rglob("*") if path.is_file()] == ["recording.json"]
    assert kernels("new")["sparse"].launches == 2

    shutil.rmtree("new")
    monkeypatch.setattr("sassopt.inputs.writing._fill", full)
    result = sassopt(*RECORD, *PROGRAM, "plain")
    assert result.out == "all results are right\n"
    assert "No space left on device" in result.err
    assert not list(Path("new").rglob("*.json"))


def test_a_mistake_loses_no_file(sassopt):
    before = Path("run/recording.json").read_text()
    assert (
        "./nothing: No such file" in sassopt("record", "-o", "run", "--", "./nothing", status=2).err
    )
    note = sassopt("record", "-o", "run", "--", "true").err
    assert "launched no kernel" in note and "give `--device emulator`" in note
    assert "name the program behind --" in sassopt("record", "-o", "run", "true", status=2).err
    assert Path("run/recording.json").read_text() == before
    assert "has other files in it" in sassopt("record", "-o", ".", "--", "true", status=2).err
    assert "not a size" in sassopt(*RECORD, "--budget", "lots", "--", "true", status=2).err
    sassopt("record", "-o", "run", "--device", "emulator", *PROGRAM, "roomy")
    assert [path.name for path in Path("run/kernels").iterdir()] == ["0001-roomy"]


def test_a_folder_with_a_foreign_index_is_not_taken_for_a_recording(sassopt):
    Path("mine/kernels").mkdir(parents=True)
    Path("mine/recording.json").write_text(text := '{"version": 1, "tracks": []}')
    result = sassopt("record", "-o", "mine", "--device", "emulator", *PROGRAM, "roomy", status=2)
    assert "has other files in it" in result.err
    assert Path("mine/recording.json").read_text() == text
    assert Path("mine/kernels").is_dir()


def test_a_gpu_confirms_each_variant_and_lets_code_move_from_sm_100(sassopt, stand_in):
    stand_in(sm=100)
    Path("k.cubin").write_bytes(compile_cubin(KERNELS, "sm_100"))
    sassopt("record", "-o", "new", *PROGRAM, "plain", "roomy")
    unconfirmed = sassopt("patch", "new", "--passes", "azp", "--kernel", "roomy", "--json")
    assert "--drop-capsules" in json.loads(unconfirmed.out)["kernels"][0]["reason"]
    patch = "patch", "new", "--device", "gpu", "--passes", "azp", "--json"
    result = json.loads(sassopt(*patch, "-j", "2").out)
    assert "a stand-in" in result["gpu"]
    assert [kernel["status"] for kernel in result["kernels"]] == ["patched"] * 2
    before, after = result["kernels"][0]["variants"][0]["microseconds"]
    assert after < before

    stand_in(quirk="differ")
    result = json.loads(sassopt(*patch, "--kernel", "roomy", "--fast-math").out)
    assert "the new code differs" in result["kernels"][0]["reason"]
    assert not list(Path("new").glob("kernels/*roomy/*/variant.cubin"))

"""`exec` runs a variant only where it holds, and whatever goes wrong, the program still runs."""

import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from sassopt.binary.conditions import Conditions, Word, with_conditions, without_conditions
from sassopt.programs import recording
from sassopt.programs.stand_in.calls import FUNCTIONS
from sassopt.programs.stand_in.modules import Kernel
from tests.programs.conftest import KERNELS, PROGRAM, compile_program
from tests.support import ROOT
from tools.nvidia import compile_cubin, packaged

RIGHT = "all results are right\n"
COMMAND = sys.executable, "-m", "sassopt"


def variant_launches(stand_in):
    """As the driver saw them, by kernel."""
    variants = {
        (path.parents[1].name.partition("-")[2], without_conditions(path.read_bytes()))
        for path in Path("run").rglob("variant.cubin")
    }
    return Counter(name for name, cubin in stand_in.launches if (name, cubin) in variants)


def specialize(root, conditions):
    """Gives `sparse` one variant, which ignores its bias and takes 3."""
    kernel = next(k for k in recording.read_index(root).kernels if k.name == "sparse")
    result, folder = recording.read_result(root, kernel), recording.kernel_folder(root, kernel)
    cubin = with_conditions(compile_cubin(KERNELS, "sm_90", "-DBIAS=3"), {"sparse": conditions})
    for path in folder.glob("*/variant.cubin"):
        path.unlink()
    variant = min(result.variants, key=lambda variant: variant.launch)
    (folder / variant.launch / "variant.cubin").write_bytes(cubin)
    variant = replace(variant, digest=recording.digest_of(cubin), conditions=conditions.as_json())
    recording.write_result(folder, replace(result, variants=[variant]))


def test_variants_run_in_children_threads_and_graphs_with_attributes_and_variables(
    sassopt, program, stand_in
):
    result = sassopt("exec", "run", *PROGRAM)
    assert (result.out, result.err) == (RIGHT, "sassopt: 23 of 25 launches took a variant\n")
    assert variant_launches(stand_in) == {"sparse": 17, "tint": 5, "roomy": 1}
    assert not sassopt("exec", "run", "--quiet", *PROGRAM, "plain").err


@pytest.mark.parametrize(
    ("conditions", "count"),
    [
        (Conditions((Word(2, 0, 3),), (("block.x", 128),)), 14),
        (Conditions((Word(2, 0, 2, 6), Word(0, 0, 0, 15))), 14),
        (Conditions((Word(2, 0, 3),), (("grid.x", 3),)), 0),
    ],
)
def test_a_variant_runs_only_with_its_values(sassopt, program, stand_in, conditions, count):
    specialize(Path("run"), conditions)
    result = sassopt("exec", "run", *PROGRAM)
    assert (result.out, result.err) == (
        RIGHT,
        f"sassopt: {count + 6} of 25 launches took a variant\n",
    )
    assert variant_launches(stand_in)["sparse"] == count


def test_a_function_at_the_address_of_a_dead_one_does_not_get_its_variant(
    sassopt, program, stand_in, monkeypatch
):
    """A destroyed context frees its functions with no call that the shim sees."""
    entry = FUNCTIONS["cuLibraryGetKernel"]

    def reusing(card, *arguments):
        dead = next(own for own in card.handles.values() if isinstance(own, Kernel))
        kernel = card.handles[handle := entry.body(card, *arguments)]
        kernel.as_function, card.handles[dead.as_function] = dead.as_function, kernel
        return handle

    monkeypatch.setitem(FUNCTIONS, "cuLibraryGetKernel", entry._replace(body=reusing))
    specialize(Path("run"), Conditions(sizes=(("block.x", 128),)))
    assert sassopt("exec", "run", *PROGRAM, "reused").err == (
        "sassopt: 1 of 1 launches took a variant\n"
    )
    assert [name for name, _ in stand_in.launches] == ["tint"]


def _change(pattern, old, new):
    for path in Path("run").glob(pattern):
        path.write_bytes(path.read_bytes().replace(old, new, 1))


MISHAPS = {
    "not what was recorded": lambda _: Path("k.cubin").write_bytes(
        Path("k.cubin").read_bytes().replace(b"Cuda comp", b"cuda comp")
    ),
    "is missing or damaged": lambda _: _change("kernels/*/*/variant.cubin", b"Cuda", b"cuda"),
    "patch.json: the file is damaged": lambda _: _change(
        "kernels/*/patch.json", b'"sm"', b'"a": 1, "sm"'
    ),
    "recording.json: the file is damaged": lambda _: _change("recording.json", b"{", b""),
    "there is no such folder": lambda _: shutil.rmtree("run"),
    "the driver refuses": lambda stand_in: stand_in(quirk="refuse"),
}


@pytest.mark.parametrize("warning", MISHAPS)
def test_a_mishap_gives_one_warning_and_the_original(sassopt, program, stand_in, warning):
    MISHAPS[warning](stand_in)
    result = sassopt(
        "exec",
        "run",
        "-q",
        "--",
        "sh",
        "-c",
        "./program k.cubin plain graphs && ./program k.cubin roomy",
    )
    (line,) = result.err.splitlines()
    assert line.startswith("sassopt: warning: ") and warning in line
    assert result.out == 2 * RIGHT
    assert {cubin for _, cubin in stand_in.launches} == {Path("k.cubin").read_bytes()}


def test_with_no_compiler_the_program_runs_as_it_is(sassopt, program, stand_in, monkeypatch):
    monkeypatch.setenv("SASSOPT_CACHE_DIR", "empty")
    monkeypatch.setenv("PATH", "nowhere")
    monkeypatch.delenv("CC", raising=False)
    result = sassopt("exec", "run", *PROGRAM, "plain")
    assert result.out == RIGHT
    assert "warning: this needs a C compiler" in result.err
    assert "needs a C compiler" in sassopt("record", "-o", "new", *PROGRAM, status=2).err
    sassopt("patch", "run", "--passes", "azp")


def test_streams_signals_and_the_status_pass_through(program, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    script = """trap 'echo caught; is_caught=1' USR1; echo ready
        until [ "$is_caught" ]; do sleep 0.02; done; read line; echo $line >&2; kill -TERM $$"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*COMMAND, "exec", "run", "-q", "--", "sh", "-c", script], **pipes
    ) as run:
        assert run.stdout.readline() == b"ready\n"
        os.kill(run.pid, signal.SIGUSR1)
        assert run.stdout.readline() == b"caught\n"
        assert run.communicate(b"typed\n") == (b"", b"typed\n")
    assert run.returncode == -signal.SIGTERM


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_the_shim_is_clean_under_sanitizers(sassopt, program, stand_in, monkeypatch, sanitizers):
    flags = f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"
    Path("leaks").write_text("leak:aligned_alloc\n")  # what sassopt asks for, to have for good
    monkeypatch.setenv("LSAN_OPTIONS", "suppressions=leaks:print_suppressions=0")
    compile_program(Path("program").absolute(), *flags)
    monkeypatch.setenv("SASSOPT_CFLAGS", " ".join(["-Werror", *flags]))
    command = *PROGRAM, "threads", "graphs", "roomy"
    assert "kept 4 of 20 launches" in sassopt("record", "-o", "new", *command).err
    assert sassopt("exec", "run", *command).err == "sassopt: 20 of 20 launches took a variant\n"


@pytest.fixture
def nvcc(sassopt):
    if not shutil.which("c++"):
        pytest.skip("nvcc needs a host compiler")
    folder = packaged("nvidia-cuda-runtime", "lib/libcudart.so.13").parent
    source = ROOT / "samples/programs/zeros.cu"
    compiler = packaged("nvidia-cuda-nvcc", "bin/nvcc")
    shutil.copy(source, ".")
    subprocess.run([compiler, "-arch=sm_86", "-lineinfo", "-c", source.name], check=True)
    for name, runtime in (("shared", "libcudart.so.13"), ("static", "libcudart_static.a")):
        link = ["c++", "zeros.o", folder / runtime, f"-Wl,-rpath,{folder}", "-o", name]
        subprocess.run([*link, "-ldl", "-lrt", "-pthread"], check=True)


def test_the_three_commands_on_the_sample(sassopt, nvcc):
    on = "--device", "emulator", "--"
    recorded = sassopt("record", "-o", "run", *on, "./shared", "1024", "2")
    assert recorded.out == f"2 frames, checksum {checksum(1024, 2, 3):016x}\n"
    text = sassopt("patch", "run", "--passes", "azp", "-j", "1", "--all").out
    assert "2 of 3 kernels patched" in text and "at zeros.cu:15: a value from `mask`" in text
    assert "[zeros.cu:15]" in text
    result = sassopt("exec", "run", *on, "./shared", "512", "3", "8")
    assert result.out == f"3 frames, checksum {checksum(512, 3, 8):016x}\n"
    assert result.err == "sassopt: 6 of 9 launches took a variant\n"
    assert (
        "static cannot run on the emulator" in sassopt("exec", "run", *on, "./static", status=1).err
    )


def checksum(count, frames, bias):
    total = 0
    for i in range(count):
        pixel, x = 0, i
        if not i // 32 % 8:
            for _ in range(96):
                x = (x * x + bias) % 2**32
            for frame in range(frames):
                y = i + frame
                for n in range(64):
                    y = (y * y + (3, 5, 7, 11)[n % 4]) % 2**32
                pixel += (i + 1) * x * y
        total = (total * 1099511628211 + pixel % 2**32) % 2**64
    return total

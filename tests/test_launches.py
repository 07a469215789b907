"""Structs, zero-filled buffers and `__constant__` variables."""

from pathlib import Path

import numpy as np
import pytest

from tests.support import ARCHS, kernel_cubin
from tools.nvidia import compile_cubin

LAUNCH = """
kernel = "parameters"
grid = [1]
block = [8]
args = [{ name = "view", struct = [
  { name = "tag", int8 = -1 },
  { name = "out", zeros = [2, 4], dtype = "float32" },
  { name = "step", int16 = 3 },
] }]
constants = [{ name = "weights", file = "weights.npy" }]
"""
WEIGHTS = np.float32([1, 2, 3, 4])


def run(cli, launch, arch="sm_90", status=0):
    Path("a.cubin").write_bytes(kernel_cubin("parameters", arch))
    Path("a.toml").write_text(launch)
    np.save("weights.npy", WEIGHTS)
    return cli("run", "a.cubin", "--launch", "a.toml", "--out", "out", status=status)


@pytest.mark.parametrize("arch", ARCHS)
def test_they_reach_the_kernel(cli, arch):
    run(cli, LAUNCH, arch)
    expected = WEIGHTS * (np.arange(8).reshape(2, 4) * 3 - 1) + 0.5
    assert np.load("out/out.npy").tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("constants =", "# constants =", "reads the __constant__ variable filter::weights"),
        ('name = "weights"', 'name = "weight"', "did you mean weights"),
        ('name = "weights"', 'name = "bias"', "holds 4 bytes, not 16"),
        ('  { name = "tag", int8 = -1 },', "", "takes 24 bytes there, and struct gives 16"),
        (', dtype = "float32"', "", "zeros and dtype go together"),
        ("[2, 4]", "[65536, 65536]", "larger than the limit"),
        ("int16 = 3", 'struct = [{ name = "x", ' * 9 + "int8 = 0" + " }]" * 9, "nested deeper"),
    ],
)
def test_what_does_not_fit_is_refused(cli, old, new, cause):
    assert cause in run(cli, LAUNCH.replace(old, new), status=2).err


@pytest.mark.parametrize(
    ("bound", "fits", "fails", "cause"),
    [
        ("__launch_bounds__(96)", [32, 3], [97], "__launch_bounds__ of k allow 96"),
        ("__block_size__((32, 2, 1))", [32, 2], [64], "compiled for block = [32, 2, 1], not [64"),
    ],
)
def test_a_block_must_be_one_that_the_kernel_allows(cli, bound, fits, fails, cause):
    Path("a.cubin").write_bytes(compile_cubin(f"__global__ void {bound} k() {{}}", "sm_90"))
    for block, status in ((fits, 0), (fails, 2)):
        Path("a.toml").write_text(f'kernel = "k"\ngrid = 1\nblock = {block}')
        message = cli("run", "a.cubin", "--launch", "a.toml", status=status).err
    assert cause.replace(" k ", " k() ") in message


@pytest.mark.parametrize("command", ["patch", "profile"])
def test_no_output_replaces_an_array_of_the_launch(cli, command):
    run(cli, LAUNCH)
    result = cli(command, "a.cubin", "--launch", "a.toml", "-o", "weights.npy", status=2)
    assert "would replace" in result.err
    assert np.load("weights.npy").tolist() == WEIGHTS.tolist()

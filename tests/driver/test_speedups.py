"""AZP on real cubins: patched on one seed, and held against NumPy and the cycles on another."""

import json
from pathlib import Path

import numpy as np
import pytest

import sassopt
from benchmarks import workloads
from benchmarks.speedups import Workload
from tools.nvidia import compile_cubin, cuobjdump_text, output_of, squeeze

# Each on one target, with a speedup some way below the measured one.
FASTER = (
    ("brush_sharpen", "sm_89", 1.25),
    ("decal_blend", "sm_86", 1.7),
    ("deferred_pbr", "sm_80", 1.3),
    ("pair_force", "sm_90", 1.6),
    ("point_lights", "sm_75", 1.4),
    ("relu_matvec", "sm_75", 1.1),
    ("terrain_splat", "sm_90", 1.02),
    ("volume_march", "sm_90", 1.25),
    ("masked_dither", "sm_90", 1.2),
    ("masked_occlusion", "sm_75", 1.6),
    ("planar_glow", "sm_75", 1.5),
)


@pytest.mark.parametrize(("name", "arch", "least"), FASTER)
def test_it_is_faster_on_another_seed_and_right_without_zeros(name, arch, least):
    workload = Workload(name, arch)
    old, new = workload.function, workload.patched(["azp"], timed=False)
    assert workload.run(old).cycles >= least * workload.run(new).cycles
    workload.run(new, zeros=False)
    assert len({old.target.machine.resident_warps(f.registers) for f in (old, new)}) == 1


def test_of_two_plans_that_gain_alike_the_one_with_the_better_slow_path_stays(monkeypatch):
    workload = Workload("terrain_splat", "sm_90")
    chosen = workload.patched(["azp"])
    monkeypatch.setattr("sassopt.driver.search._SLOW_WEIGHT", -100)
    worst = workload.patched(["azp"])
    assert workload.run(chosen, zeros=False).cycles < workload.run(worst, zeros=False).cycles


TILED = """
extern "C" __global__ void k(int* out, const int* weights, int n) {
    __shared__ int tile[128];
    int i = threadIdx.x, weight = weights[i], sum = 0;
    tile[i] = out[i];
    __syncthreads();
    for (int k = 0; k < 32; k++) sum = sum * sum + tile[(i + k) & 127];
    if (i < n) out[i] = weight * sum;
}"""


def test_an_exit_between_the_work_and_its_product_does_not_hide_the_zero():
    out, weights = np.arange(128, dtype=np.int32), np.zeros(128, np.int32)
    launch = sassopt.Launch("k", 1, 128, [out, weights, 100])
    result = sassopt.patch(compile_cubin(TILED, "sm_75"), launch, passes=["azp"])
    assert "(32 loads)" in result.functions[0].reason


def prepare(name, arch, *flags, **changes):
    Path("in.cubin").write_bytes(workloads.cubin(name, arch, *flags))
    scene = workloads.scene(name).launch(0, 1)
    scene["args"] |= {key: change(scene["args"][key]) for key, change in changes.items()}
    return workloads.write_launch(name, scene, Path("changed" if changes else "scene"))


def patch(cli, *flags):
    (entry,) = cli("patch", "in.cubin", "--passes", "azp", "--json", *flags).json["functions"]
    return entry


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_nvidias_tools_read_the_patched_code_and_a_remark_names_its_source_line(cli, arch):
    (remark,) = patch(cli, "--launch", prepare("brush_sharpen", arch, "-lineinfo"))["remarks"]
    source = (workloads.FOLDER / "brush_sharpen/kernel.cu").read_text().splitlines()
    file, line = remark["source"].split(":")
    assert (remark["applied"], file) == (True, "kernel.cu")
    assert "brush[i]" in source[int(line) - 1]
    patched = Path("in.opt.cubin").read_bytes()
    ours = cli("dis", "in.opt.cubin", "--plain").out.splitlines()[1:]
    theirs = cuobjdump_text(patched)["brush_sharpen"]
    assert [squeeze(line[8:-1]) for line in ours] == list(map(squeeze, theirs))
    assert "VOTE.ALL" in output_of("nvdisasm", patched)


def test_a_plan_that_loses_on_one_launch_is_not_kept(cli):
    sparse = prepare("brush_sharpen", "sm_90", brush=np.zeros_like)
    sparse = sparse.parent.rename("sparse") / sparse.name
    dense = prepare("brush_sharpen", "sm_90", brush=np.ones_like)
    assert patch(cli, "--launch", sparse)["status"] == "patched"
    entry = patch(cli, "--launch", sparse, "--launch", dense)
    assert (entry["status"], "it would be slower" in entry["reason"]) == ("unchanged", True)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("azp-min-rate = 0.6", "under the threshold of 60%"),
        ("azp-min-gain = 5000", "does not pay for the check"),
        ("azp-heuristic = paper", "the fast path skips"),
    ],
)
def test_thresholds_come_from_the_config(cli, setting, reason):
    cli("profile", "in.cubin", "--launch", prepare("brush_sharpen", "sm_75"), "-o", "p.json")
    Path("a.cfg").write_text(f"profile = p.json\n{setting}")
    assert reason in patch(cli, "--config", "a.cfg")["reason"]


@pytest.mark.parametrize("setting", ["min-rate = 2", "max-checks = 0", "min-gain = nan", "x = 1"])
def test_a_bad_threshold_is_refused_with_its_line(cli, setting):
    Path("a.cfg").write_text(f"\nazp-{setting}")
    assert "a.cfg:2" in cli("patch", "samples/kernel.bin", "--config", "a.cfg", status=2).err


def test_a_vectors_rate_is_measured_and_not_a_product(cli):
    """Red is zero in the upper half, and green in the lower, so the three never are together."""

    def cleared(rows):
        return lambda plane: np.where(rows, np.float32(0), plane + 1)

    upper = np.arange(48)[:, None] < 24
    apart = {"red": cleared(upper), "green": cleared(~upper), "blue": np.zeros_like}
    launch = prepare("planar_glow", "sm_90", **apart)
    cli("profile", "in.cubin", "--launch", launch, "--launch", launch, "-o", "p.json")
    (profile,) = json.loads(Path("p.json").read_text())["functions"]
    counts = [[warps for _, warps in vector["patterns"]] for vector in profile["vectors"]]
    assert [96, 96] in counts
    assert patch(cli, "--profile", "p.json", "--fast-math")["status"] == "unchanged"
    Path("a.cfg").write_text("azp-heuristic = paper\nazp-min-rate = 0.2\nfast-math = on")
    assert patch(cli, "--profile", "p.json", "--config", "a.cfg")["status"] == "patched"

"""The main job on real cubins, held against NumPy and NVIDIA's disassembler."""

from pathlib import Path

import pytest

from benchmarks import workloads
from sassopt.binary.load import load_module
from tests.support import ARCHS, load_buffers
from tools.nvidia import cuobjdump_text, output_of, squeeze

FASTER = ("brush_sharpen", "decal_blend", "deferred_pbr", "point_lights", "volume_march")
COVERED = [(name, arch) for name in workloads.NAMES for arch in ARCHS]


def prepare(name, arch, seed):
    Path("in.cubin").write_bytes(workloads.cubin(name, arch))
    scene = workloads.scene(name).launch(seed, 1)
    return scene, workloads.write_launch(name, scene, Path(f"seed{seed}"))


def checked_cycles(cli, cubin, name, scene, launch):
    result = cli("run", cubin, "--launch", launch, "--out", "out", "--json").json
    assert workloads.wrong_buffers(name, scene, load_buffers("out")) == []
    return result["cycles"]


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("name", FASTER)
def test_patched_on_one_seed_it_is_right_and_faster_on_another(cli, name, arch):
    flags = [] if name == "brush_sharpen" else ["--fast-math"]
    _, profiled = prepare(name, arch, seed=0)
    cli("patch", "in.cubin", "--launch", profiled, *flags)
    scene, launch = prepare(name, arch, seed=1)
    before, after = (
        checked_cycles(cli, c, name, scene, launch) for c in ("in.cubin", "in.opt.cubin")
    )
    assert after <= 0.85 * before

    patched = Path("in.opt.cubin").read_bytes()
    theirs = cuobjdump_text(patched)[name]
    assert any(text.startswith("VOTE.ALL") for text in theirs)
    ours = cli("dis", "in.opt.cubin", "--plain").out.splitlines()[1:]
    assert [squeeze(line[8:-1]) for line in ours] == list(map(squeeze, theirs))
    assert "VOTE.ALL" in output_of("nvdisasm", patched)

    old, new = (
        load_module(Path(c).read_bytes()).functions[0] for c in ("in.cubin", "in.opt.cubin")
    )
    assert len({old.target.machine.resident_warps(f.registers) for f in (old, new)}) == 1


@pytest.mark.parametrize(("name", "arch"), [pair for pair in COVERED if pair[0] not in FASTER])
def test_the_other_workloads_stay_right_and_get_no_slower(cli, name, arch):
    scene, launch = prepare(name, arch, seed=0)
    (entry,) = cli("patch", "in.cubin", "--launch", launch, "--fast-math", "--json").json[
        "functions"
    ]
    assert checked_cycles(cli, "in.opt.cubin", name, scene, launch) <= entry["cycles"][0]
    if workloads.scene(name).EXPECT == "neutral":
        assert not any(r["applied"] for r in entry["remarks"] if r["pass"] == "azp")


@pytest.mark.parametrize(("name", "arch"), COVERED)
def test_ptxas_code_has_no_hazard_and_survives_lifting(cli, name, arch):
    Path("in.cubin").write_bytes(workloads.cubin(name, arch))
    (entry,) = cli("patch", "in.cubin", "--passes", "none", "--json").json["functions"]
    assert entry["status"] == "unchanged"
    assert cli("check", "in.cubin", "--json").json == {
        "functions": 1,
        "unchecked": [],
        "hazards": [],
    }

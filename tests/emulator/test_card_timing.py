"""The memory hierarchy against published curves, and the time of a launch on a whole card."""

from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import sassopt
from benchmarks import curves, noise
from benchmarks.workloads import launch_of
from sassopt.driver.program import run_launch
from sassopt.emulator.run import Wanted
from sassopt.emulator.timing import timer
from sassopt.emulator.timing.noise import NOISE
from sassopt.emulator.timing.state import REASONS
from sassopt.errors import InputError
from sassopt.inputs.launch import read_launch
from sassopt.isa.cards import card_named, card_names
from sassopt.isa.targets import TOY, real_targets, target_named
from tests.support.running import PRELUDE, compiled
from tools.nvidia import compile_cubin

H100 = card_named("h100")
COPY = "b[I] = a[I];"
ARITHMETIC = "float x = I; for (int i = 0; i < 256; i++) x = x * x + 1; if (x == 7) b[I] = x;"


def timed(body, blocks, threads=128, card=H100, words=None, arch="sm_90", **keys):
    (function,) = compiled(f"KERNEL(k)(float* a, float* b) {{ {body} }}", arch).values()
    args = {name: np.zeros(words or blocks * threads, np.float32) for name in "ab"}
    launch = launch_of("k", {"grid": blocks, "block": threads, "args": args, **keys})
    return run_launch(function, launch, Wanted(card=card)).time


def kernel_time(time):
    return time.microseconds - H100.machine.launch_microseconds - H100.machine.event_microseconds


def dram_bytes(time):
    return time.usage["dram"] * time.cycles * H100.dram_bytes_per_cycle / H100.multiprocessors


@pytest.mark.parametrize("name", ["a100", "a40", "l40", "gh200"])
def test_bandwidth_against_occupancy_is_as_published(name):
    for threads, resident, *figures in curves.PUBLISHED[name]["stream"][::4]:
        for kernel, figure in zip(("init", "read", "scale"), figures, strict=False):
            found = curves.bandwidth(card_named(name), kernel, threads, resident)
            assert found == pytest.approx(figure, rel=curves.TOLERANCE), (kernel, threads)


def test_latency_against_size_is_as_published():
    """From L1 through both halves of L2 to DRAM."""
    for size, figure in curves.PUBLISHED["a100"]["latency"][::6]:
        assert curves.latency(card_named("a100"), size) == pytest.approx(figure, rel=0.1), size


def test_a_small_launch_takes_what_was_published():
    assert max(abs(point.error) for point in islice(curves.points("gh200", "small"), 6)) < 0.1


def test_tiny_blocks_wait_for_the_dispatcher():
    time = timed("", 20_000, threads=32, words=1)
    assert kernel_time(time) == pytest.approx(20_000 * 0.6e-3, rel=0.03)
    assert time.share < 0.25


def test_one_block_more_than_a_wave_takes_a_second_wave():
    full, over, one = (kernel_time(timed(ARITHMETIC, n, threads=1024)) for n in (132, 133, 1))
    assert one == pytest.approx(full, rel=0.02)
    assert 1.7 < over / full < 2


def test_the_slowest_block_of_a_single_wave_sets_the_time():
    all_slow, one_slow = (
        timed(f"if ({test}) {{ {ARITHMETIC} }}", 64) for test in ("1", "I > 8100")
    )
    assert kernel_time(one_slow) == pytest.approx(kernel_time(all_slow), rel=0.1)


def test_data_that_several_blocks_read_comes_from_dram_once():
    load = "a[blockIdx.x / {} * 1024 + i * 128 + threadIdx.x]"
    loop = f"float x = 0; for (int i = 0; i < 8; i++) x += {load}; if (x) b[0] = x;"
    for readers in (1, 4):
        time = timed(loop.format(readers), 264, words=264 * 1024)
        assert dram_bytes(time) == pytest.approx(264 * 4096 / readers, rel=0.02)


def test_neighbouring_blocks_do_not_share_l1_unless_many_read_the_data():
    def from_l2(place):
        time = timed(f"if (a[{place} * 128 + threadIdx.x]) b[0] = 1;", 256, card=None)
        return time.usage["l2"] * time.cycles

    assert from_l2("blockIdx.x / 4") == pytest.approx(from_l2("blockIdx.x"), rel=0.01)
    assert from_l2("0") < from_l2("blockIdx.x") / 6


def test_an_update_in_place_is_read_and_written_back():
    assert dram_bytes(timed("a[I] += 1;", 528)) >= 2 * 528 * 512


@pytest.mark.parametrize("card", [H100, None])
def test_buffers_in_l2_cost_no_dram(card):
    cold, half, warm = (timed(COPY, 528, card=card, in_l2=x) for x in (False, ["a"], True))
    assert warm.usage["dram"] == 0 < dram_bytes(half) < dram_bytes(cold) / 1.9
    assert warm.cycles < cold.cycles


def test_a_buffer_that_l2_cannot_hold_is_not_in_it():
    tiny = H100._replace(l2_bytes=1 << 16)
    cold, warm = (timed(COPY, 528, card=tiny, in_l2=x) for x in (False, True))
    assert dram_bytes(warm) > 0.95 * dram_bytes(cold)


@pytest.mark.parametrize(
    ("body", "blocks", "bound"),
    [
        ("((float4*)b)[I] = ((float4*)a)[I];", 64, "memory"),
        (ARITHMETIC, 64, "issue"),
        ("for (int i = 0, j = I; i < 8; i++) b[I] = j = a[j + 1024 * i];", 1, "latency"),
    ],
)
def test_the_bound_is_named(body, blocks, bound):
    assert timed(body, blocks, card=None, words=1 << 16).bound == bound


def test_a_chain_that_reads_one_bank_twice_is_bound_by_the_registers():
    chain = "float x = a[I], y = b[I], z = a[0]; for (int i = 0; i < 256; i++) x = x * y + z;"
    time = timed(f"{chain} b[I] = x;", 32, card=None)
    assert (time.bound, max(time.usage, key=time.usage.get)) == ("issue", "registers")
    assert time.spent[:, REASONS.index("busy pipe")].sum() < time.spent.sum() / 20


@pytest.mark.parametrize(("kind", "milliseconds"), [("float", 55.93), ("int", 0.6175)])
def test_a_sum_by_atomics_takes_what_was_published(kind, milliseconds):
    """For 2 ** 25 threads on an RTX A6000. The machine tables name the source."""
    card, body = card_named("rtx-a6000"), f"atomicAdd(({kind}*)b, (({kind}*)a)[I]);"
    time = timed(body, 1024, card=card, arch="sm_86", sample_blocks=16)
    spent = time.microseconds - card.machine.launch_microseconds - card.machine.event_microseconds
    assert spent * 256 / 1000 == pytest.approx(milliseconds, rel=0.1)
    assert (time.bound, time.usage["atomics"]) == ("memory", 1)


def test_only_atomics_on_one_address_hold_each_other_up():
    def cycles(place, **keys):
        return timed(f"atomicAdd(b + {place}, a[I]);", 64, card=None, **keys).cycles

    assert cycles("0") > 3 * 64 * 128 > 2 * cycles("I")
    # A sample must not take a block's own address for one that the whole grid shares.
    assert cycles("blockIdx.x", sample_blocks=32) < 1.3 * cycles("blockIdx.x")


def test_a_double_that_no_lane_adds_leaves_its_unit_free():
    """The kernel has a DSETP and a guarded DADD. With both, it could reach only 1,170 GB/s."""
    threads, resident, _, figure, *_ = curves.PUBLISHED["a40"]["l2_stream"][-1]
    found = curves.bandwidth(card_named("a40"), "read", threads, resident, warm=True)
    assert found == pytest.approx(figure, rel=0.2)


def test_a_double_that_one_lane_adds_takes_its_unit_as_all_would():
    body = "double x = *(double*)a; if (I % 32 == a[2]) ((double*)b)[I / 32] = x + 1.5;"
    time = timed(body, 16, card=None, arch="sm_86")
    assert time.usage["pipe"] * time.cycles == pytest.approx(64 * 16)


def test_an_h100_copies_at_the_published_rate():
    """BabelStream, in Azure's benchmarking guide."""
    assert curves.bandwidth(H100, "scale", 1024, 2) == pytest.approx(2900, rel=0.04)


def test_reads_push_out_what_is_dirty_in_l2_until_none_is_left():
    def written(dirty):
        time = timed("if (a[I]) b[0] = 1;", 528, card=H100._replace(dirty_bytes=dirty))
        return dram_bytes(time) / (528 * 512) - 1

    extra = 1 + H100.machine.dram["turnaround"]
    assert written(528 * 256) == pytest.approx(extra / 2, rel=0.1)
    assert written(1 << 20) == pytest.approx(extra, rel=0.1)


def test_l1_has_banks_and_pairs_of_lanes_share_a_wide_shared_load():
    def passes(declare, read):
        loop = f"for (int i = 0; i < 32; i++) x += {read};"
        time = timed(
            f"int t = I; float x = 0; {declare} {loop} if (x) b[0] = x;", 1, 32, None, 4096
        )
        return round(time.usage["l1"] * time.cycles / 32)

    strides = [passes("", f"a[t * {stride} + i * 32]") for stride in (1, 2, 8, 16)]
    assert strides == [1, 2, 8, 16]  # as in RRZE's gpu-strides
    wide = "__shared__ float4 c[64]; auto all = [](float4 v) { return v.x * v.y + v.z * v.w; };"
    wide += "if (a[0]) c[t] = ((float4*)a)[t];"
    assert [passes(wide, f"all(c[{place} + i])") for place in ("t / 16", "t % 4")] == [2, 4]


def test_compiled_and_plain_replays_of_a_card_agree(monkeypatch):
    def microseconds(limit):
        monkeypatch.setattr(timer.ALLOWANCE, "plain", limit)
        return timed("b[I] = a[I] + a[I / 3];", 300, in_l2=["b"], sample_blocks=12).microseconds

    assert microseconds(0) == microseconds(1 << 60)


def test_edits_that_cannot_matter_move_the_cycles_by_less_than_the_noise():
    sizes = np.abs(list(noise.changes("terrain_splat", "sm_90", edits=6)))
    assert NOISE / 30 < sizes.max() < NOISE


def test_every_target_has_a_card_and_every_card_a_target():
    assert {card_named(name).target for name in card_names()} <= {TOY, *real_targets()}
    assert {target_named(name).machine.card for name in real_targets()} <= set(card_names())


@pytest.fixture
def copy(cli):
    source = f"{PRELUDE}KERNEL(k)(float* a, float* b) {{ {COPY} }}"
    Path("k.cubin").write_bytes(compile_cubin(source, "sm_80"))
    args = {name: np.zeros(1 << 15, np.float32) for name in "ab"}
    sassopt.Launch("k", 256, 128, args).save("k.toml")
    return "run", "k.cubin", "--launch", "k.toml"


def test_run_estimates_microseconds_for_a_card(cli, copy):
    assert "estimated_microseconds" not in cli(*copy, "--json").json
    result = cli(*copy, "--card", "A100", "--json").json
    assert 2.3 < result["back_to_back_microseconds"] < result["estimated_microseconds"] < 8
    assert result["bound"] == "latency"
    assert "estimated for the rtx4090: " in cli(*copy, "--card", "RTX 4090").out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--card", "h10"], "there is no card h10"),
        (["--card", "h100"], "k is built for sm_80, and the h100 is sm_90; try a100,"),
        (["--card", "a100", "--values-only"], "--card estimates a time"),
        (["--card", "a100", "--device", "gpu"], "--card estimates a time"),
    ],
)
def test_a_card_that_does_not_suit_is_refused(cli, copy, flags, message):
    assert message in cli(*copy, *flags, status=2).err


def test_in_l2_names_buffers_and_is_saved(tmp_path):
    whole = np.zeros(64, np.float32)
    args = {"a": whole, "n": np.int32(1), "b": whole[8:], "c": np.zeros(4, np.int32)}
    sassopt.Launch("k", 1, 32, args, in_l2=["c", "b", "a"]).save(path := tmp_path / "k.toml")
    assert read_launch(path).in_l2 == ("c", "a")
    for wrong, message in ((["n"], "there is no buffer n"), ("a", "in_l2 must be true, false")):
        with pytest.raises(InputError, match=message):
            sassopt.Launch("k", 1, 32, args, in_l2=wrong)

"""Each part of the timing model, the published microbenchmarks, and what `run` says of time."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import microbenchmarks, workloads
from sassopt.binary.load import load_module
from sassopt.driver.program import emulated, run_launch
from sassopt.emulator.run import Wanted
from sassopt.emulator.timing import timer
from sassopt.emulator.timing.state import DIARY, REASONS
from sassopt.inputs.launch import read_launch
from tests.support import TOY, launch_of, toy_function
from tools.nvidia import compile_cubin

SAMPLE = ("samples/kernel.bin", "--launch", "samples/launch.toml")


def toy_run(body, threads=32):
    function = toy_function(f"{body}\nEXIT", buffers=1)
    return emulated(function, launch_of(np.zeros(4, np.int32), threads=threads))


def cycles_each(line, threads=32):
    """In a loop, where the code is in the cache."""

    def cycles(trips):
        body = f"MOV R0, {trips}\n.again: " + f"{line}\n" * 200
        end = "IADD3 R0, R0, -0x1, RZ\nISETP.NE.AND P0, PT, R0, RZ, PT\n@P0 BRA .again"
        return toy_run(body + end, threads).cycles

    return pytest.approx((cycles(3) - cycles(1)) / 400, abs=0.3)


def cuda_run(body, arch="sm_90", blocks=1, threads=32, words=1 << 16):
    source = f'extern "C" __global__ void f(int* data) {{ int t = threadIdx.x; {body} }}'
    (function,) = load_module(compile_cubin(source, arch)).functions
    return run_launch(
        function, launch_of(np.zeros(words, np.int32), blocks=blocks, threads=threads)
    )


def share(run, reason):
    return run.time.spent[:, REASONS.index(reason)].sum() / run.time.spent.sum()


@pytest.mark.parametrize("arch", ["sm_75", "sm_86", "sm_90"])
def test_the_published_microbenchmarks_are_met_within_a_tenth(arch):
    results = list(microbenchmarks.results(arch))
    assert len(results) > 10
    assert not [result for result in results if abs(result.error) > 0.1]


def test_a_mufu_takes_what_an_h100_showed():
    assert microbenchmarks.chain("MUFU", "sm_90") == pytest.approx(17.0, abs=0.2)


def test_a_chain_runs_at_its_latency_and_other_warps_fill_the_gaps():
    assert cycles_each("FADD R4, R4, R5") == 4
    assert cycles_each("FADD R4, R4, R5", threads=8 * 32) == 4
    assert cycles_each("FADD R4, R4, R5", threads=16 * 32) == 8
    assert cycles_each("MUFU.RCP R4, R4") == TOY.machine.latency["xu"]


def test_a_stall_below_the_pipes_interval_gains_nothing():
    assert cycles_each("[B------:R-:W-:-:S01] MOV RZ, RZ") == 2


def test_a_yield_costs_a_cycle_at_a_stall_of_one():
    assert cycles_each("[B------:R-:W-:-:S01] NOP") == 1
    assert cycles_each("[B------:R-:W-:Y:S01] NOP") == 2


def test_three_sources_in_one_bank_cost_a_cycle_unless_one_is_reused():
    line = "[B------:R-:W-:-:S02] FFMA RZ, R2{}, R4, R{}"
    assert cycles_each(line.format("", 7)) == 2
    assert cycles_each(line.format("", 6)) == 3
    assert cycles_each(line.format(".reuse", 6)) == 2


def test_jumping_around_more_code_than_the_cache_holds_is_slower():
    def cycles_per_hop(hops):
        skipped = "NOP\n" * 95  # further than the prefetcher reaches
        body = "".join(f"BRA .hop{n}\n{skipped}.hop{n}: " for n in range(hops))
        end = "IADD3 R0, R0, -0x1, RZ\nISETP.NE.AND P0, PT, R0, RZ, PT\n@P0 BRA .again"
        long, short = (toy_run(f"MOV R0, {n}\n.again: {body}{end}").cycles for n in (3, 1))
        return (long - short) / (2 * hops)

    assert cycles_per_hop(24) > cycles_per_hop(8) + TOY.machine.latency["code_l1"] / 2


def test_scattered_loads_take_longer_than_coalesced_ones():
    body = "int x = 0; for (int i = 0; i < 32; i++) x += data[{}]; data[t] = x;"
    near, far = (cuda_run(body.format(at)) for at in ("i * 32 + t", "(i * 32 + t) * 8"))
    assert near.bytes_loaded == far.bytes_loaded
    assert far.cycles > near.cycles * 1.5


def test_shared_memory_serves_one_word_of_a_bank_at_a_time():
    def cycles(index):
        loop = f"for (int i = 0; i < 64; i++) x += cells[{index}];"
        body = f"__shared__ volatile int cells[1024]; int x = 0; {loop} if (x) data[t] = x;"
        return cuda_run(body, threads=1024).cycles

    spread, broadcast, eightfold = map(cycles, ("t", "t & 3", "t * 8 & 1023"))
    assert broadcast == pytest.approx(spread, rel=0.05)
    assert eightfold - spread == pytest.approx(7 * 64 * 32, rel=0.1)


def test_a_barrier_holds_warps_until_the_slowest_comes():
    body = "int x = 0; if (t < 32) x = data[data[t]]; {} data[t + 64] = x;"
    assert share(cuda_run(body.format("__syncthreads();"), threads=64), "block barrier") > 0.25
    assert share(cuda_run(body.format(""), threads=64), "block barrier") == 0


def test_shared_memory_limits_the_resident_warps():
    body = "__shared__ volatile int cells[{}]; data[t] = cells[t];"
    runs = (cuda_run(body.format(words), "sm_75", blocks=8, threads=64) for words in (64, 8000))
    assert [run.time.resident_warps for run in runs] == [32, 4]
    # Four blocks of 25 KiB would fill its 100 KiB, but for the system's part of each.
    assert cuda_run(body.format(6400), "sm_86").time.resident_warps == 3


@pytest.fixture
def workload(tmp_path):
    def load(name, scale=1):
        (function,) = load_module(workloads.cubin(name, "sm_90")).functions
        scene = workloads.scene(name).launch(0, scale)
        return function, read_launch(workloads.write_launch(name, scene, tmp_path))

    return load


def test_compiled_and_plain_replays_agree(workload, monkeypatch):
    job, times = workload("tiled_gemm"), []
    for limit in (0, 1 << 60):
        monkeypatch.setattr(timer.ALLOWANCE, "plain", limit)
        times.append(run_launch(*job, Wanted(watched=2)).time)
    assert times[0].cycles == times[1].cycles
    assert (times[0].spent == times[1].spent).all()
    plain, fast = ({warp: d.tolist() for warp, d in time.diaries.items()} for time in times)
    assert len(plain) == 2 and plain == fast


@pytest.mark.parametrize("trips", [3, 9000])
def test_a_diary_has_every_cycle_of_its_warp_even_when_it_is_full(trips):
    body = (
        f"MOV R0, {trips:#x}\n.L_top:\nIADD3 R0, R0, -0x1, RZ\n"
        "ISETP.NE.AND P0, PT, R0, RZ, PT\n@P0 BRA .L_top\nEXIT"
    )
    function, launch = toy_function(body, buffers=1), launch_of(np.zeros(4, np.int32))
    time = emulated(function, launch, Wanted(watched=8)).time
    ((cells, cycles),) = (diary.T for diary in time.diaries.values())
    assert cycles.sum() == time.cycles
    assert (len(cells) == DIARY // 2) == (trips > 3)
    assert trips > 3 or (np.bincount(cells, cycles, time.spent.size) == time.spent.ravel()).all()


def test_a_sample_of_the_blocks_comes_near_the_whole_and_keeps_all_values(workload):
    function, launch = workload("dropout_gelu", 8)
    whole = run_launch(function, launch)
    part = run_launch(function, replace(launch, sample_blocks=launch.grid[0] // 4))
    assert part.time.share == pytest.approx(0.25, abs=0.01)
    assert part.cycles == pytest.approx(whole.cycles, rel=0.1)
    assert all(np.array_equal(part.buffers[name], whole.buffers[name]) for name in whole.buffers)


def test_a_trace_that_is_replayed_in_parts_takes_about_as_long(workload, monkeypatch):
    job = workload("dropout_gelu", 4)
    monkeypatch.setattr("sassopt.emulator.batches.BATCH_WARPS", 256)
    whole = run_launch(*job)
    monkeypatch.setattr(timer, "_MOST_KEPT", 1)
    assert whole.cycles < run_launch(*job).cycles < whole.cycles * 1.1


def test_run_says_where_the_cycles_went(cli):
    result = cli("run", *SAMPLE, "--json").json
    entries = result["by_instruction"]
    assert sum(result["by_reason"].values()) == pytest.approx(result["cycles"], abs=1)
    assert sum(entry["cycles"] for entry in entries) == pytest.approx(result["cycles"], abs=1)
    assert sum(entry["warps"] for entry in entries) == result["warp_instructions"]
    assert next(iter(entries[0]["by_reason"])) == "global memory"
    assert entries[0]["text"] in cli("run", *SAMPLE).out


def test_values_alone_and_sampled_profiles(cli):
    assert cli("run", *SAMPLE, "--values-only", "--json").json["cycles"] is None
    assert "of the blocks" in cli("run", *SAMPLE, "--sample-blocks", 4).out
    cli("profile", *SAMPLE, "--sample-blocks", 4, "-o", "few.json")
    assert "+ azp" in cli("patch", SAMPLE[0], "--profile", "few.json", "--fast-math").out
    cli("run", *SAMPLE, "--sample-blocks", 0, status=2)


@pytest.mark.parametrize("name", ["tiled_gemm", "brush_sharpen"])
def test_remembered_patterns_of_addresses_change_no_cycle(workload, monkeypatch, name):
    job = workload(name)
    remembering = run_launch(*job).time
    monkeypatch.setattr("sassopt.emulator.timing.coalescing._PATTERNS", 0)
    assert (run_launch(*job).time.spent == remembering.spent).all()

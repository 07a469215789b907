"""Clusters and cooperative grids, against NumPy and the rules of the PTX manual."""

import numpy as np
import pytest

import sassopt
from tests.support.running import PRELUDE
from tools.nvidia import compile_cubin

_SPECIALS = ["cluster_ctarank", "cluster_nctarank"] + [
    f"{name}.{axis}"
    for name in ("clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid")
    for axis in "xyz"
]
_READS = "".join(f'asm("mov.u32 %0, %%{name};" : "=r"(*out++));' for name in _SPECIALS)
SOURCE = f"""
#define ARRIVE asm volatile("barrier.cluster.arrive;" ::: "memory")
#define WAIT asm volatile("barrier.cluster.wait;" ::: "memory")
#define SYNC ARRIVE; WAIT
#define RANK __clusterRelativeBlockRank()
#define SIZE __clusterSizeInBlocks()
#define T threadIdx.x
template <class V> __device__ V* of(V* p, int r) {{ return (V*)__cluster_map_shared_rank(p, r); }}
KERNEL(specials)(int* out) {{
    out += 15 * ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x);
    {_READS} *out = __clusterDimIsSpecified(); }}
""" + """
KERNEL(ring)(int* x, int rounds) {
    __shared__ int tile[1024]; int value = x[I];
    for (int n = 0; n < rounds; n++) {
        for (int slow = 0; slow < RANK * (T % 3); slow++) __nanosleep(1);
        if (n % 2) of(tile, (RANK + 1) % SIZE)[T] = value; else tile[T] = value;
        ARRIVE; value = n; WAIT;
        value += n % 2 ? tile[T] : of(tile, (RANK + SIZE - 1) % SIZE)[T];
        SYNC;
    }
    x[I] = value; }
template <class V> __device__ void histogram(const int* keys, V* out) {
    __shared__ V bins[8];
    if (T < 8) bins[T] = 0;
    SYNC; atomicAdd(of(bins, keys[I] / 8) + keys[I] % 8, V(3)); SYNC;
    if (T < 8) out[blockIdx.x * 8 + T] = bins[T]; }
KERNEL(histograms)(const int* keys, int* a, float* b, unsigned long long* c, double* d) {
    histogram(keys, a); histogram(keys, b); histogram(keys, c); histogram(keys, d); }
KERNEL(leavers)(int* x) {
    __shared__ int cell;
    if (T >= 40 || RANK == 2) return;
    if (T == 39) cell = x[I];
    SYNC; x[I] = *of(&cell, RANK ^ 1); SYNC; }
KERNEL(stray)(int* x, int rank, int at) { __shared__ int s[8]; SYNC; *x = of(s, rank)[at]; SYNC; }
KERNEL(scratch)(int* x) {  // as a tile of several warps finds it
    volatile int* cell;
    asm("{.reg .u32 a; .reg .u64 b; mov.u32 a, %%reserved_smem_offset_1; cvt.u64.u32 b, a;"
        "cvta.shared.u64 %0, b;}" : "=l"(cell));
    *cell = x[I]; SYNC; x[I] = *cell + 1; }
KERNEL(unmet)() { if (RANK) { ARRIVE; } WAIT; }
KERNEL(messages)(int* x, int how, int waits) {
    __shared__ alignas(16) int in[32], out[32]; __shared__ size_t barrier;
    unsigned own = SHARED(&barrier), theirs, to, done = !waits;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(theirs) : "r"(own), "r"(RANK ^ 1));
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(to) : "r"(SHARED(in)), "r"(RANK ^ 1));
    in[T] = 1000; out[T] = x[I];
    if (!T) asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(own));
    SYNC;
    if (!T) asm volatile("mbarrier.arrive.expect_tx.shared::cluster.b64 _, [%0], 128;" :: "r"(theirs));
    #define SIGNALS ".mbarrier::complete_tx::bytes"
    if (how == 0) asm volatile("st.async.weak.shared::cluster" SIGNALS ".u32 [%0], %1, [%2];"
        :: "r"(to + 4 * T), "r"(out[T]), "r"(theirs));
    if (how == 1) asm volatile("red.async.relaxed.cluster" SIGNALS ".add.u32 [%0], %1, [%2];"
        :: "r"(to + 4 * T), "r"(out[T]), "r"(theirs));
    if (how == 2 && !T) asm volatile("cp.async.bulk.shared::cluster.shared::cta" SIGNALS
        " [%0], [%1], 128, [%2];" :: "r"(to), "r"(SHARED(out)), "r"(theirs));
    #if __CUDA_ARCH__ < 1200
    if (how == 3 && !T && !RANK) asm volatile("cp.async.bulk.shared::cluster.global" SIGNALS
        ".multicast::cluster [%0], [%1], 128, [%2], %3;"
        :: "r"(SHARED(in)), "l"(x + I), "r"(own), "h"(short(3)));
    #endif
    while (!done) asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0;"
        "selp.u32 %0, 1, 0, p;}" : "=r"(done) : "r"(own) : "memory");
    x[I] = in[T]; SYNC; }
"""  # fmt: skip # noqa: E501
GRIDS = """
__device__ void meet(int* x, int* out, int* count) {
    x[I] *= 5; __threadfence(); __syncthreads();
    if (!threadIdx.x) { atomicAdd(count, 1); while (*(volatile int*)count < gridDim.x) {} }
    __syncthreads(); out[I] = ((volatile int*)x)[gridDim.x * blockDim.x - 1 - I]; }
KERNEL(by_hand)(int* x, int* out, int* count) { meet(x, out, count); }
KERNEL(mirror)(int* x, int* out) {  // at the driver's workspace, as grid_group::sync does it
    unsigned high, low;
    asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
    meet(x, out, (int*)((long long)high << 32 | low) + 1); }
#if __CUDA_ARCH__ >= 900
__global__ void __cluster_dims__(2) pairs(int* x) { x[I] = __clusterRelativeBlockRank(); }
#endif"""
BUILDS = ["sm_90", "sm_120"]


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    """So that a small grid has several."""
    monkeypatch.setattr("sassopt.emulator.batches.BATCH_WARPS", 256)


def run(build, name, grid, block, *args, source=SOURCE, **keys):
    cubin = compile_cubin(PRELUDE + source, *build.split())
    launch = sassopt.Launch(name, grid, block, list(args), **keys)
    return list(sassopt.run(cubin, launch).buffers.values())


def numbers(count):
    return np.random.default_rng(count).integers(0, 999, count, "i4")


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("cluster", [None, (3, 2, 2), (7, 1, 1)])
def test_special_registers(build, cluster):
    grid, shape = np.array([42, 4, 2]), np.array(cluster or (1, 1, 1))
    (found,) = run(build, "specials", grid, 1, np.zeros((336, 15), "i4"), cluster=cluster)
    for row, index in zip(found.tolist(), np.ndindex(*grid[::-1]), strict=True):
        number, (x, y, z) = np.divmod(index[::-1], shape)
        rank = (z * shape[1] + y) * shape[0] + x
        assert row == [rank, shape.prod(), *number, *grid // shape, x, y, z, *shape, bool(cluster)]


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize(("size", "threads"), [(1, 32), (3, 992), (16, 1024)])
def test_blocks_pass_values_round_their_cluster(build, size, threads):
    """The second shape does not divide a batch, and the third is larger than one."""
    x = numbers(3 * size * threads)
    keys = {"cluster": size if size > 1 else None, "sample_blocks": 1}
    (found,) = run(build, "ring", 3 * size, threads, x, 2, **keys)
    assert (found == np.roll(x.reshape(3, size, threads), 2, axis=1).ravel() + 1).all()


@pytest.mark.parametrize("build", [*BUILDS, "sm_100 -G"])
def test_atomics_reach_other_blocks(build):
    keys = numbers(8 * 32) % 32
    outs = [np.zeros(64, dtype) for dtype in ("i4", "f4", "u8", "f8")]
    _, *found = run(build, "histograms", 8, 32, keys, *outs, cluster=4)
    wanted = np.concatenate([3 * np.bincount(half, minlength=32) for half in keys.reshape(2, -1)])
    assert (np.array(found) == wanted).all()


def test_the_barrier_does_not_wait_for_threads_that_have_exited():
    x = numbers(3 * 96).reshape(3, 96)
    (found,) = run("sm_90", "leavers", 3, 96, x, cluster=3)
    x[:2, :40] = x[[1, 0], 39:40]
    assert (found == x).all()


@pytest.mark.parametrize("build", BUILDS)
def test_asynchronous_stores_and_copies(build):
    x = numbers(128).reshape(2, 2, 32)
    wanted = [x[:, ::-1], x[:, ::-1] + 1000, x[:, ::-1], x[:, [0, 0]]]
    for how in range(3 if build == "sm_120" else 4):  # there the driver multicasts
        assert (run(build, "messages", 4, 32, x, how, 1, cluster=2)[0] == wanted[how]).all(), how


@pytest.mark.parametrize(
    ("name", "args", "cause"),
    [
        ("stray", (numbers(1), 2, 0), "a block of rank 2, and the cluster has 2"),
        ("stray", (numbers(1), 1, 8), "shared memory is out of bounds"),
        ("unmet", (), "UCGABAR_WAIT: deadlock"),
        ("messages", (numbers(64), 0, 0), "nothing has waited for the asynchronous copy"),
        ("messages", (numbers(64), 2, 0), "nothing has waited for the asynchronous copy"),
    ],
)
def test_faults(name, args, cause):
    with pytest.raises(sassopt.Fault, match=cause):
        run("sm_90", name, 2, 32, *args, cluster=2)


def test_each_block_has_its_own_scratch():
    assert (run("sm_90", "scratch", 4, 1, numbers(4), cluster=4)[0] == numbers(4) + 1).all()


def test_the_cubin_can_give_the_size():
    assert run("sm_90", "pairs", 4, 1, numbers(4), source=GRIDS)[0].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("build", "name", "keys"),
    [
        ("sm_80", "mirror", {}),
        ("sm_90", "mirror", {"sample_blocks": 2, "cluster": 4}),
        ("sm_80", "by_hand", {}),
        ("sm_80", "by_hand", {"cooperative": True}),
    ],
)
def test_a_whole_card_of_blocks_meets(build, name, keys):
    x = numbers(108 * 256)
    args = [x, 0 * x, np.zeros(1, "i4")][: 2 if name == "mirror" else 3]
    assert (run(build, name, 108, 256, *args, source=GRIDS, **keys)[1] == 5 * x[::-1]).all()


@pytest.mark.parametrize(
    ("build", "name", "grid", "keys", "cause"),
    [
        ("sm_90", "pairs", 4, {"cluster": 4}, r"compiled for cluster = \[2, 1, 1\]"),
        ("sm_90", "mirror", 4, {"cluster": 3}, "no multiple"),
        ("sm_90", "mirror", 17, {"cluster": 17}, "the limit is 16"),
        ("sm_80", "mirror", 4, {"cluster": 2}, "clusters need sm_90"),
        ("sm_80", "mirror", 4, {"cooperative": 1}, "true or false"),
        ("sm_80", "mirror", 513, {}, "at most 16384 warps"),
        ("sm_80", "mirror", 513, {"cooperative": True}, "at most 16384 warps"),
    ],
)
def test_bad_launches_are_refused(build, name, grid, keys, cause):
    args = [numbers(grid * 1024) for _ in range(1 + (name == "mirror"))]
    with pytest.raises(sassopt.InputError, match=cause):
        run(build, name, grid, 1024, *args, source=GRIDS, **keys)


def test_the_driver_gets_the_size_of_the_clusters(stand_in, tmp_path):
    x = numbers(128)
    sassopt.Launch("ring", 4, 32, [x, 1], cluster=2, cooperative=True).save(tmp_path / "a.toml")
    found = sassopt.run(compile_cubin(PRELUDE + SOURCE, "sm_90"), tmp_path / "a.toml", device="gpu")
    assert (found.buffers["arg0"] == x.reshape(2, 2, 32)[:, ::-1].ravel()).all()

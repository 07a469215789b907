// CUB's block and warp primitives. Each fills one plane of `out`; cub_blocks.py has the references.
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

using namespace cub;
constexpr int THREADS = 128, ITEMS = 4, TILE = THREADS * ITEMS;
using Items = int[ITEMS];
#define EACH for (int i = 0; i < ITEMS; i++)

struct Less {
    __device__ bool operator()(int a, int b) const { return a < b; }
};
struct Greatest {
    __device__ int operator()(int a, int b) const { return a < b ? b : a; }
};

template <class Primitive, int TEAMS>
__device__ Primitive with_storage() {
    __shared__ typename Primitive::TempStorage storage[TEAMS];
    return Primitive(storage[threadIdx.x * TEAMS / THREADS]);
}
#define BLOCK(...) with_storage<__VA_ARGS__, 1>()
#define WARP(LANES, ...) with_storage<__VA_ARGS__, THREADS / LANES>()

extern "C" __global__ void __launch_bounds__(THREADS) k(const int* in, int* out) {
    Items given, x;
    BLOCK(BlockLoad<int, THREADS, ITEMS, BLOCK_LOAD_WARP_TRANSPOSE>)
        .Load(in + blockIdx.x * TILE, given);
    out += blockIdx.x * TILE;
    auto start = [&] { EACH x[i] = given[i]; };
    auto emit = [&] {
        BLOCK(BlockStore<int, THREADS, ITEMS, BLOCK_STORE_TRANSPOSE>).Store(out, x);
        out += gridDim.x * TILE;
        __syncthreads();
        start();
    };
    auto emit_first = [&](int value, int lanes) {  // only a team's first lane has the result
        EACH x[i] = threadIdx.x % lanes ? 0 : value;
        emit();
    };
    start();

    emit_first(BLOCK(BlockReduce<int, THREADS>).Sum(x), THREADS);
    emit_first(BLOCK(BlockReduce<int, THREADS, BLOCK_REDUCE_RAKING>).Reduce(x, Greatest()), THREADS);
    BLOCK(BlockScan<int, THREADS>).InclusiveSum(x, x);
    emit();
    BLOCK(BlockScan<int, THREADS, BLOCK_SCAN_WARP_SCANS>).ExclusiveSum(x, x);
    emit();
    BLOCK(BlockRadixSort<int, THREADS, ITEMS>).Sort(x);
    emit();

    float keys[ITEMS];
    EACH keys[i] = given[i] % 50, x[i] = threadIdx.x * ITEMS + i;
    BLOCK(BlockRadixSort<float, THREADS, ITEMS, int>).SortDescending(keys, x);
    emit();
    BLOCK(BlockMergeSort<int, THREADS, ITEMS>).Sort(x, Less());
    emit();

    __shared__ int bins[2][TILE];
    EACH x[i] = unsigned(given[i]) % TILE;
    BLOCK(BlockHistogram<int, THREADS, ITEMS, TILE, BLOCK_HISTO_ATOMIC>).Histogram(x, bins[0]);
    BLOCK(BlockHistogram<int, THREADS, ITEMS, TILE, BLOCK_HISTO_SORT>).Histogram(x, bins[1]);
    __syncthreads();
    for (auto& counts : bins) {
        EACH x[i] = counts[threadIdx.x * ITEMS + i];
        emit();
    }

    BLOCK(BlockExchange<int, THREADS, ITEMS>).BlockedToStriped(x, x);
    emit();
    BLOCK(BlockDiscontinuity<int, THREADS>).FlagHeads(x, given, Less());
    emit();
    emit_first(WARP(32, WarpReduce<int>).Sum(x[0]), 32);
    emit_first(WARP(8, WarpReduce<double, 8>).Sum(double(x[0])), 8);
    EACH WARP(16, WarpScan<int, 16>).InclusiveScan(x[i], x[i], Greatest());
    emit();
}

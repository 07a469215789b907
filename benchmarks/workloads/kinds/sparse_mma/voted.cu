// kernel.cu, with a vote and an early-out written into the source.

#include <mma.h>

using namespace nvcuda::wmma;

extern "C" __global__ void sparse_mma(
    float* out, const half* __restrict__ left, const half* __restrict__ right, int depth) {
    int row = 16 * ((blockIdx.x * blockDim.x + threadIdx.x) / 32);
    fragment<accumulator, 16, 16, 16, float> sums[4];
    for (int n = 0; n < 4; n++) fill_fragment(sums[n], 0.0f);
#pragma unroll 1
    for (int k = 0; k < depth; k += 16) {
        fragment<matrix_a, 16, 16, 16, half, row_major> a;
        load_matrix_sync(a, left + row * depth + k, depth);
        const unsigned* words = reinterpret_cast<const unsigned*>(a.x);
        if (__all_sync(~0u, !(words[0] | words[1] | words[2] | words[3]))) continue;
        for (int n = 0; n < 4; n++) {
            fragment<matrix_b, 16, 16, 16, half, col_major> b;
            load_matrix_sync(b, right + 16 * n * depth + k, depth);
            mma_sync(sums[n], a, b, sums[n]);
        }
    }
    for (int n = 0; n < 4; n++) store_matrix_sync(out + row * 64 + 16 * n, sums[n], 64, mem_row_major);
}

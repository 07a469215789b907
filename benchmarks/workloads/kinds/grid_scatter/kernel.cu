// The backward pass of a bilinear lookup in a grid of features, at several levels of detail.

#include <cuda_fp16.h>

extern "C" __global__ void grid_scatter(
    float* grid_gradients, const __half2* __restrict__ gradients,
    const float2* __restrict__ points, int count, int levels, int side) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;

    float2 gradient = __half22float2(gradients[i]);
    float2 point = points[i];
#pragma unroll 1
    for (int level = 0; level < levels; level++) {
        float cells = (side >> level) - 1, x = point.x * cells, y = point.y * cells;
        int column = (int)x, row = (int)y;
        float s = x - column, t = y - row;
        for (int corner = 0; corner < 4; corner++) {
            float weight = (corner & 1 ? s : 1.0f - s) * (corner & 2 ? t : 1.0f - t);
            int cell = (level * side + row + corner / 2) * side + column + corner % 2;
            atomicAdd(grid_gradients + 2 * cell, weight * gradient.x);
            atomicAdd(grid_gradients + 2 * cell + 1, weight * gradient.y);
        }
    }
}

// kernel.cu, with a vote and an early-out written into the source.

#include <cuda_bf16.h>

extern "C" __global__ void focal_backward(
    double* __restrict__ sums, const __nv_bfloat16* __restrict__ weights,
    const float* __restrict__ logits, const int* __restrict__ labels, float gamma, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;

    float weight = __bfloat162float(weights[i]);
    if (__all_sync(__activemask(), weight == 0)) return;
    float p = 1.0f / (1.0f + expf(-logits[i])), gradient;
    if (labels[i]) {
        gradient = weight * powf(1.0f - p, gamma) * (gamma * p * logf(p) + p - 1.0f);
    } else {
        gradient = weight * powf(p, gamma) * (p - gamma * (1.0f - p) * log1pf(-p));
    }
    sums[i] += (double)gradient / count;
}

// kernel.cu, with a vote and an early-out written into the source.

constexpr int OUTPUTS = 16;

extern "C" __global__ void relu_matvec(
    float* __restrict__ output, const float* __restrict__ input, const float* __restrict__ weights,
    const float* __restrict__ bias, int channels, int pixels) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= pixels) return;

    float sum[OUTPUTS];
#pragma unroll
    for (int o = 0; o < OUTPUTS; o++) sum[o] = bias[o];

    for (int c = 0; c < channels; c++) {
        float activation = fmaxf(input[c * pixels + i], 0.0f);
        if (__all_sync(__activemask(), activation == 0)) continue;
#pragma unroll
        for (int o = 0; o < OUTPUTS; o++) sum[o] += activation * weights[c * OUTPUTS + o];
    }

#pragma unroll
    for (int o = 0; o < OUTPUTS; o++) output[o * pixels + i] = sum[o];
}

// kernel.cu, with a vote and an early-out written into the source.

#include <cuda_fp16.h>

struct alignas(16) Pack {
    __half2 pairs[4];
};

__device__ Pack load(const int4* from) {
    int4 bits = *from;
    return reinterpret_cast<Pack&>(bits);
}

extern "C" __global__ void half_gate(
    int4* __restrict__ out, const int4* __restrict__ residuals, const int4* __restrict__ gates,
    const int4* __restrict__ values, const __half* __restrict__ masks, int width, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;

    __half2 mask = __half2half2(masks[i >> width]), one = __float2half2_rn(1.0f);
    Pack sum = load(residuals + i);
    if (__all_sync(__activemask(), !(__half_as_ushort(mask.x) & 0x7fff))) {
        out[i] = reinterpret_cast<int4&>(sum);
        return;
    }
    Pack gate = load(gates + i), value = load(values + i);
    for (int k = 0; k < 4; k++) {
        __half2 swish = gate.pairs[k] * h2rcp(one + h2exp(-gate.pairs[k]));
        sum.pairs[k] = __hfma2(mask * value.pairs[k], swish, sum.pairs[k]);
    }
    out[i] = reinterpret_cast<int4&>(sum);
}

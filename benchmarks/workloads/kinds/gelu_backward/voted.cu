// kernel.cu, with a vote and an early-out written into the source.

#include <cuda_bf16.h>

struct alignas(16) Pack {
    __nv_bfloat16 values[8];
};

extern "C" __global__ void gelu_backward(Pack* gradients, const Pack* __restrict__ inputs) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int4 bits = reinterpret_cast<const int4*>(gradients)[i];
    if (__all_sync(~0u, !((bits.x | bits.y | bits.z | bits.w) & 0x7fff7fff))) return;
    int4 input_bits = reinterpret_cast<const int4*>(inputs)[i];
    Pack gradient, input;
    memcpy(&gradient, &bits, sizeof bits);
    memcpy(&input, &input_bits, sizeof bits);
    for (int k = 0; k < 8; k++) {
        float x = (float)input.values[k];
        float inner = 0.79788456f * (x + 0.044715f * x * x * x);
        float c = coshf(inner);
        float slope = 0.79788456f * (1.0f + 0.134145f * x * x) / (c * c);
        float derivative = 0.5f * (1.0f + tanhf(inner)) + 0.5f * x * slope;
        gradient.values[k] = (__nv_bfloat16)(derivative * (float)gradient.values[k]);
    }
    memcpy(&bits, &gradient, sizeof bits);
    reinterpret_cast<int4*>(gradients)[i] = bits;
}

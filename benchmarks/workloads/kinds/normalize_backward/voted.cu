// kernel.cu, with a vote and an early-out written into the source.

extern "C" __global__ void normalize_backward(
    float4* __restrict__ out, const float4* __restrict__ gradients,
    const float4* __restrict__ vectors, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;

    float4 g = gradients[i];
    if (__all_sync(__activemask(), g.x == 0 && g.y == 0 && g.z == 0)) {
        out[i] = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
        return;
    }
    float4 v = vectors[i];
    float squared = v.x * v.x + v.y * v.y + v.z * v.z, length = sqrtf(squared);
    float along = (g.x * v.x + g.y * v.y + g.z * v.z) / squared;
    out[i] = make_float4(
        (g.x - along * v.x) / length, (g.y - along * v.y) / length, (g.z - along * v.z) / length,
        0.0f);
}

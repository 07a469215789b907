// The gradient of v / |v|, as for the normals of a differentiable renderer.

extern "C" __global__ void normalize_backward(
    float4* __restrict__ out, const float4* __restrict__ gradients,
    const float4* __restrict__ vectors, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;

    float4 g = gradients[i];
    float4 v = vectors[i];
    float squared = v.x * v.x + v.y * v.y + v.z * v.z, length = sqrtf(squared);
    float along = (g.x * v.x + g.y * v.y + g.z * v.z) / squared;
    out[i] = make_float4(
        (g.x - along * v.x) / length, (g.y - along * v.y) / length, (g.z - along * v.z) / length,
        0.0f);
}

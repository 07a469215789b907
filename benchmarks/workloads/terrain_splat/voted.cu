// kernel.cu, with a vote and an early-out written into the source.

constexpr int SIZE = 32;  // texels along a layer's side

__device__ float4 lerp(float4 a, float4 b, float t) {
    return make_float4(a.x + (b.x - a.x) * t, a.y + (b.y - a.y) * t,
                       a.z + (b.z - a.z) * t, a.w + (b.w - a.w) * t);
}

__device__ float4 sample(const float4* texture, float u, float v) {
    float fu = floorf(u), fv = floorf(v);
    int x0 = (int)fu & (SIZE - 1), x1 = (x0 + 1) & (SIZE - 1);
    int y0 = (int)fv & (SIZE - 1), y1 = (y0 + 1) & (SIZE - 1);
    float4 top = lerp(texture[y0 * SIZE + x0], texture[y0 * SIZE + x1], u - fu);
    float4 bottom = lerp(texture[y1 * SIZE + x0], texture[y1 * SIZE + x1], u - fu);
    return lerp(top, bottom, v - fv);
}

extern "C" __global__ void terrain_splat(
    float4* __restrict__ material, const float2* __restrict__ uv, const float4* __restrict__ splat,
    const float4* __restrict__ layers, const float* __restrict__ tiling, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int i = y * width + x;

    float2 coord = uv[i];
    float4 s = splat[i];
    float weights[4] = {s.x, s.y, s.z, s.w};
    float4 sum = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
#pragma unroll
    for (int k = 0; k < 4; k++) {
        if (__all_sync(__activemask(), weights[k] == 0)) continue;
        float4 texel = sample(layers + k * SIZE * SIZE, coord.x * tiling[k], coord.y * tiling[k]);
        sum.x += weights[k] * texel.x;
        sum.y += weights[k] * texel.y;
        sum.z += weights[k] * texel.z;
        sum.w += weights[k] * texel.w;
    }
    material[i] = sum;
}

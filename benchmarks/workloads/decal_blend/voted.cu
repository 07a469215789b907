// kernel.cu, with a vote and an early-out written into the source.

__device__ float3 decode_octahedral(float2 e) {
    float z = 1.0f - fabsf(e.x) - fabsf(e.y);
    float fold = __saturatef(-z);
    float x = e.x - copysignf(fold, e.x), y = e.y - copysignf(fold, e.y);
    float s = rsqrtf(x * x + y * y + z * z);
    return make_float3(x * s, y * s, z * s);
}

extern "C" __global__ void decal_blend(
    float4* __restrict__ frame, const float4* __restrict__ decal, const float2* __restrict__ normal,
    const float* __restrict__ depth, const float4* __restrict__ harmonics, int width, int height,
    float haze) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int i = y * width + x;
    float4 src = decal[i];
    if (__all_sync(__activemask(), src.x == 0 && src.y == 0 && src.z == 0 && src.w == 0)) return;

    float3 n = decode_octahedral(normal[i]);
    float basis[9] = {1.0f, n.y, n.z, n.x, n.x * n.y, n.y * n.z, 3.0f * n.z * n.z - 1.0f,
                      n.x * n.z, n.x * n.x - n.y * n.y};
    float3 light = make_float3(0.0f, 0.0f, 0.0f);
    for (int k = 0; k < 9; k++) {
        float4 c = harmonics[k];
        light.x += c.x * basis[k];
        light.y += c.y * basis[k];
        light.z += c.z * basis[k];
    }
    float transmittance = expf(-haze * depth[i]);

    float4 dst = frame[i];
    float keep = 1.0f - src.w;
    frame[i] = make_float4(dst.x * keep + src.x * light.x * transmittance,
                           dst.y * keep + src.y * light.y * transmittance,
                           dst.z * keep + src.z * light.z * transmittance, dst.w * keep + src.w);
}

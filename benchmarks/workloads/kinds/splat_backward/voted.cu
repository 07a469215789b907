// kernel.cu, with a vote and an early-out written into the source.

constexpr int BATCH = 128;

extern "C" __global__ void splat_backward(
    float* splat_gradients, const float* __restrict__ pixel_gradients,
    const float* __restrict__ final_transmittance, const float4* __restrict__ splats,
    const float4* __restrict__ shapes, const float4* __restrict__ colors, int per_tile) {
    __shared__ float4 near_splats[BATCH], near_shapes[BATCH], near_colors[BATCH];
    int width = gridDim.x * blockDim.x, pixels = width * gridDim.y * blockDim.y;
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int rank = threadIdx.y * blockDim.x + threadIdx.x;
    int first = (blockIdx.y * gridDim.x + blockIdx.x) * per_tile;

    float gradient[3], behind[3] = {0.0f, 0.0f, 0.0f};
    for (int c = 0; c < 3; c++) gradient[c] = pixel_gradients[c * pixels + y * width + x];
    float transmittance = final_transmittance[y * width + x];
    bool is_masked = __all_sync(~0u, gradient[0] == 0 && gradient[1] == 0 && gradient[2] == 0);

    for (int done = 0; done < per_tile; done += BATCH) {
        __syncthreads();
        if (done + rank < per_tile) {
            near_splats[rank] = splats[first + done + rank];
            near_shapes[rank] = shapes[first + done + rank];
            near_colors[rank] = colors[first + done + rank];
        }
        __syncthreads();
        if (is_masked) continue;
#pragma unroll 1
        for (int j = 0; j < min(BATCH, per_tile - done); j++) {
            float4 splat = near_splats[j], shape = near_shapes[j];
            float dx = splat.x - x, dy = splat.y - y;
            float power = -0.5f * (shape.x * dx * dx + shape.z * dy * dy) - shape.y * dx * dy;
            if (power > 0.0f) continue;
            float falloff = expf(power), alpha = fminf(0.99f, splat.z * falloff);
            if (alpha < 1.0f / 255.0f) continue;

            transmittance /= 1.0f - alpha;
            float* out = splat_gradients + 8 * (first + done + j);
            float color[3] = {near_colors[j].x, near_colors[j].y, near_colors[j].z}, by_alpha = 0.0f;
            for (int c = 0; c < 3; c++) {
                by_alpha += (color[c] - behind[c]) * gradient[c] * transmittance;
                behind[c] += alpha * (color[c] - behind[c]);
                atomicAdd(out + c, alpha * transmittance * gradient[c]);
            }
            float by_power = splat.z * falloff * by_alpha;
            atomicAdd(out + 3, -by_power * (shape.x * dx + shape.y * dy));
            atomicAdd(out + 4, -by_power * (shape.z * dy + shape.y * dx));
            atomicAdd(out + 5, falloff * by_alpha);
        }
    }
}

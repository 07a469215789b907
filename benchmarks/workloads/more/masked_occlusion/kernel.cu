// Screen-space ambient occlusion, faded by a mask that is read only after the loop over the taps.

extern "C" __global__ void masked_occlusion(
    float* __restrict__ shade, const float* __restrict__ depth, const float* __restrict__ mask,
    const int2* __restrict__ taps, int tap_count, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int i = y * width + x;

    float own = depth[i], hidden = 0.0f;
    for (int k = 0; k < tap_count; k++) {
        int2 tap = taps[k];
        int u = min(max(x + tap.x, 0), width - 1), v = min(max(y + tap.y, 0), height - 1);
        float rise = own - depth[v * width + u];
        hidden += fmaxf(rise, 0.0f) * __expf(-rise * rise);
    }
    shade[i] = 1.0f - mask[i] * hidden;
}

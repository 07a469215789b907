// kernel.cu, with a vote and an early-out written into the source.

extern "C" __global__ void volume_march(
    float4* __restrict__ image, const float* __restrict__ volume, const float4* __restrict__ ramp,
    int ramp_size, int width, int height, int depth, float opacity, float light_x, float light_y,
    float light_z) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int row = width + 2, slice = row * (height + 2);

    float r = 0.0f, g = 0.0f, b = 0.0f, transmittance = 1.0f;
    for (int z = 0; z < depth; z++) {
        int i = (z + 1) * slice + (y + 1) * row + x + 1;
        float density = volume[i];
        if (__all_sync(__activemask(), density == 0)) continue;

        float gx = volume[i + 1] - volume[i - 1];
        float gy = volume[i + row] - volume[i - row];
        float gz = volume[i + slice] - volume[i - slice];
        float inverse_length = rsqrtf(gx * gx + gy * gy + gz * gz + 1e-4f);
        float facing = (gx * light_x + gy * light_y + gz * light_z) * inverse_length;
        float shade = 0.3f + 0.7f * fabsf(facing);
        float4 tint = ramp[min((int)(density * ramp_size), ramp_size - 1)];

        float weight = transmittance * __saturatef(density * opacity);
        r += weight * shade * tint.x;
        g += weight * shade * tint.y;
        b += weight * shade * tint.z;
        transmittance -= weight;
    }
    image[y * width + x] = make_float4(r, g, b, 1.0f - transmittance);
}

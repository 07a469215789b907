// Adds an emissive layer, held as three planes, that flickers by a sum of waves.

extern "C" __global__ void planar_glow(
    float* __restrict__ frame, const float* __restrict__ red, const float* __restrict__ green,
    const float* __restrict__ blue, int width, int height, float time) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int i = y * width + x, plane = width * height;

    float flicker = 1.0f;
#pragma unroll
    for (int k = 1; k <= 24; k++)
        flicker += __sinf(0.01f * k * x + time) * __cosf(0.013f * k * y) / (1.0f + k * time);
    frame[i] = red[i] * flicker;
    frame[i + plane] = green[i] * flicker;
    frame[i + 2 * plane] = blue[i] * flicker;
}

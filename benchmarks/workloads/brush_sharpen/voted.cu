// kernel.cu, with a vote and an early-out written into the source.

extern "C" __global__ void brush_sharpen(
    unsigned char* __restrict__ output, const unsigned char* __restrict__ image,
    const unsigned char* __restrict__ brush, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int i = y * width + x;
    int strength = brush[i], center = image[i];
    if (__all_sync(__activemask(), strength == 0)) {
        output[i] = center;
        return;
    }

    const int taps[5] = {1, 4, 6, 4, 1};
    int blurred = 0;  // scaled by 256
#pragma unroll
    for (int dy = -2; dy <= 2; dy++) {
        int row = min(max(y + dy, 0), height - 1);
#pragma unroll
        for (int dx = -2; dx <= 2; dx++) {
            int column = min(max(x + dx, 0), width - 1);
            blurred += taps[dy + 2] * taps[dx + 2] * image[row * width + column];
        }
    }

    int detail = center * 256 - blurred;
    int sharpened = center + ((strength * detail + (1 << 14)) >> 15);
    output[i] = min(max(sharpened, 0), 255);
}

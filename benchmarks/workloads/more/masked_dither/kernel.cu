// Scrambles the bits of each word that a mask names, by a key stream of counter-mode hashing.

extern "C" __global__ void masked_dither(
    unsigned* __restrict__ output, const unsigned* __restrict__ input,
    const unsigned* __restrict__ mask, int count, unsigned key) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        unsigned a = i, b = key;
#pragma unroll
        for (int round = 0; round < 40; round++) {
            a += b;
            b = __funnelshift_l(b, b, 5 + 3 * round % 23) ^ a;
        }
        output[i] = input[i] ^ (b & mask[i]);
    }
}

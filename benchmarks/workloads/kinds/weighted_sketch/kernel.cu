// Adds weighted keys to a count-min sketch. All is integer, so it needs no --fast-math.

extern "C" __global__ void weighted_sketch(
    unsigned* sketch, const unsigned* __restrict__ keys, const unsigned* __restrict__ weights,
    unsigned width, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;

    unsigned weight = weights[i];
    unsigned hash = keys[i];
    for (int row = 0; row < 4; row++) {
        hash = (hash ^ hash >> 15) * 0x2c1b3c6du + row;
        atomicAdd(sketch + row * width + hash % width, weight);
    }
}

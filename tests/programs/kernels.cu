// The kernels of driver_program.c. Most waste a long chain where a warp's mask is zero.
#define KERNEL(name) extern "C" __global__ void name
#define I (blockIdx.x * blockDim.x + threadIdx.x)
#ifndef BIAS
#define BIAS bias
#endif

__device__ unsigned chain(unsigned x, unsigned bias) {
#pragma unroll
    for (int n = 0; n < 96; n++) x = x * x + bias;
    return x;
}

KERNEL(sparse)(unsigned* __restrict__ out, const unsigned* mask, unsigned bias) {
    out[I] = mask[I] * chain(I, BIAS);
}

__constant__ unsigned gain;
__device__ unsigned calls;
KERNEL(tint)(unsigned* image) { image[I] *= chain(I, gain), I || calls++; }

// It needs more dynamic shared memory than a kernel gets unasked.
KERNEL(roomy)(unsigned* __restrict__ out, const unsigned* mask) {
    extern __shared__ volatile unsigned cells[];
    cells[14000 + threadIdx.x] = mask[I] * chain(chain(I, 9), 9);
    out[I] = cells[14000 + threadIdx.x];
}

struct Span {
    char tag;
    const unsigned *first, *last, *unused;
};
KERNEL(gather)(unsigned* const* rows, Span span) {
    rows[blockIdx.x][threadIdx.x] = span.last[-1 - (int)threadIdx.x] + (span.last - span.first) + span.tag;
}

KERNEL(sample_volume)(float* out, unsigned long long texture) {
    float x, y, z, w;
    asm("tex.3d.v4.f32.f32 {%0, %1, %2, %3}, [%4, {%5, %6, %7, %7}];"
        : "=f"(x), "=f"(y), "=f"(z), "=f"(w)
        : "l"(texture), "f"(I % 4 + .5f), "f"(I / 4 % 2 + .5f), "f"(I / 8 + .5f));
    out[I] = x;
}

KERNEL(ranked)(unsigned* out) {
    unsigned rank, size;
    asm("mov.u32 %0, %%cluster_ctarank; mov.u32 %1, %%cluster_nctarank;" : "=r"(rank), "=r"(size));
    out[I] = 10 * size + rank;
}

KERNEL(sample)(float* out, unsigned long long texture) {
    float x, y, z, w;
    asm("tex.2d.v4.f32.f32 {%0, %1, %2, %3}, [%4, {%5, %6}];"
        : "=f"(x), "=f"(y), "=f"(z), "=f"(w) : "l"(texture), "f"(I % 8 + .5f), "f"(I / 8 + .5f));
    out[I] = x;
}

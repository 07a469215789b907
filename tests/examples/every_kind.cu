// Writes out each value of launch_v1.toml as the kernel sees it.
struct Inner { unsigned char c; short d; };
struct Small { signed char a; unsigned short b; Inner inner; unsigned short e; };
__constant__ float weights[256];
__constant__ cudaTextureObject_t sky;
__device__ const float *table;

extern "C" __global__ void every_kind(double *out, const float *pairs, Small small, int f, unsigned g,
        long long h, unsigned long long i, float j, double k, cudaTextureObject_t image,
        cudaSurfaceObject_t canvas) {
    double seen[] = {
        pairs[64], (double)small.a, (double)small.b, (double)small.inner.c, (double)small.inner.d,
        (double)small.e, (double)f, (double)g, (double)h, (double)i, j, k,
        tex2D<float>(image, 1.75f, 1.25f), (double)surf2Dread<unsigned char>(canvas, 0, 1),
        weights[128], (double)tex2D<unsigned char>(sky, 1, 0), (double)tex2D<unsigned char>(sky, 5, 0),
        table[129],
    };
    for (int n = 0; n < 18; ++n) out[20 * blockIdx.x + n] = seen[n];
}

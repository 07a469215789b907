// A whole program to try `record`, `patch` and `exec` on. docs/guide/programs.md has the commands.
//
//     zeros [THREADS [FRAMES [BIAS]]]
#include <cstdio>
#include <cstdlib>
#include <vector>

__constant__ unsigned gains[4];
__device__ unsigned frames_done;

// Where a warp's mask is zero, the long chain is wasted.
__global__ void shade(unsigned* __restrict__ out, const unsigned* mask, unsigned bias) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, x = i;
    for (int n = 0; n < 96; n++) x = x * x + bias;
    out[i] = mask[i] * x;
}

// It works in place, and uses its module's variables.
__global__ void blend(unsigned* image, const unsigned* layer) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, x = i + frames_done;
    for (int n = 0; n < 64; n++) x = x * x + gains[n % 4];
    image[i] += layer[i] * x;
}

__global__ void end_frame() { frames_done++; }

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "zeros: %s\n", cudaGetErrorString(status));
    exit(1);
}

int main(int argc, char** argv) {
    auto argument = [&](int n, int otherwise) { return n < argc ? atoi(argv[n]) : otherwise; };
    unsigned blocks = argument(1, 2048) / 128, count = 128 * blocks, done = 0;
    unsigned values[] = {3, 5, 7, 11}, *pool;
    size_t bytes = count * sizeof(unsigned);
    std::vector<unsigned> host(count);
    for (unsigned i = 0; i < count; i++) host[i] = i / 32 % 8 ? 0 : i + 1;  // one warp in eight

    // As a framework would, it cuts its arrays from one far larger allocation.
    size_t room = count + (4 << 20);
    check(cudaMalloc(&pool, 3 * room * sizeof(unsigned)));
    unsigned *mask = pool, *layer = pool + room, *image = pool + 2 * room;
    check(cudaMemcpy(mask, host.data(), bytes, cudaMemcpyHostToDevice));
    check(cudaMemset(image, 0, bytes));
    check(cudaMemcpyToSymbol(gains, values, sizeof values));
    for (int frame = 0; frame < argument(2, 3); frame++) {
        shade<<<blocks, 128>>>(layer, mask, argument(3, 3));
        blend<<<blocks, 128>>>(image, layer);
        end_frame<<<1, 1>>>();
    }
    check(cudaGetLastError());
    check(cudaMemcpy(host.data(), image, bytes, cudaMemcpyDeviceToHost));
    check(cudaMemcpyFromSymbol(&done, frames_done, sizeof done));

    unsigned long long sum = 0;
    for (unsigned pixel : host) sum = sum * 1099511628211 + pixel;
    printf("%u frames, checksum %016llx\n", done, sum);
}

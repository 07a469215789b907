#include <cstdio>

void launch_sparse(int* out, const int* mask, int count);

int main() {
    const int count = 1 << 20;
    int* data;
    if (cudaMalloc(&data, 2 * count * sizeof(int)) == cudaSuccess) {
        cudaMemset(data, 0, 2 * count * sizeof(int));
        launch_sparse(data, data + count, count);
        cudaDeviceSynchronize();
    }
    cudaError_t status = cudaGetLastError();
    puts(cudaGetErrorString(status));
    return status != cudaSuccess;
}

// Where a warp's mask is zero, the long chain is wasted.
extern "C" __global__ void sparse(int* __restrict__ out, const int* mask, int bias) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, x = i;
    for (int n = 0; n < 64; n++) x = x * x + bias;
    out[i] = mask[i] * x;
}

// Returns the error, if there was one.
const char* run_sparse(int count) {
    int* data;
    if (cudaMalloc(&data, 2 * count * sizeof(int)) == cudaSuccess) {
        cudaMemset(data, 0, 2 * count * sizeof(int));
        sparse<<<count / 128, 128>>>(data, data + count, 3);
        cudaFree(data);  // waits for the kernel
    }
    cudaError_t status = cudaGetLastError();
    return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

// Where a warp's mask is zero, the long chain is wasted.
extern "C" __global__ void sparse(int* __restrict__ out, const int* mask, int bias) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, x = i;
    for (int n = 0; n < 64; n++) x = x * x + bias;
    out[i] = mask[i] * x;
}

void launch_sparse(int* out, const int* mask, int count) {
    sparse<<<count / 128, 128>>>(out, mask, 3);
}

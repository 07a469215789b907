// A sparse matrix in ELLPACK form, with short rows padded by zeros, times four vectors at once.

extern "C" __global__ void padded_spmv(
    float4* __restrict__ y, const float* __restrict__ values, const int* __restrict__ columns,
    const float4* __restrict__ x, int rows, int longest) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;

    float4 sum = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
    for (int k = 0; k < longest; k++) {
        float value = values[k * rows + row];
        float4 other = x[columns[k * rows + row]];
        sum.x += value * other.x;
        sum.y += value * other.y;
        sum.z += value * other.z;
        sum.w += value * other.w;
    }
    y[row] = sum;
}

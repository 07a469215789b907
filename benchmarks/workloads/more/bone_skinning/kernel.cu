// Linear blend skinning: each vertex follows up to four bones, whose matrices it gathers.

__device__ float apply(float4 row, float4 p) { return row.x * p.x + row.y * p.y + row.z * p.z + row.w; }

extern "C" __global__ void bone_skinning(
    float4* __restrict__ posed, const float4* __restrict__ rest, const uchar4* __restrict__ joints,
    const uchar4* __restrict__ weights, const float4* __restrict__ bones, int vertices, int poses) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= vertices) return;

    float4 p = rest[i];
    uchar4 j = joints[i], w = weights[i];
    int joint[4] = {j.x, j.y, j.z, j.w};
    float weight[4] = {w.x / 255.0f, w.y / 255.0f, w.z / 255.0f, w.w / 255.0f};
    float4 mean = make_float4(0.0f, 0.0f, 0.0f, 1.0f);  // over the poses of a motion blur
    for (int pose = 0; pose < poses; pose++) {
#pragma unroll
        for (int k = 0; k < 4; k++) {
            const float4* bone = bones + (joint[k] * poses + pose) * 3;
            mean.x += weight[k] * apply(bone[0], p);
            mean.y += weight[k] * apply(bone[1], p);
            mean.z += weight[k] * apply(bone[2], p);
        }
    }
    posed[i] = make_float4(mean.x / poses, mean.y / poses, mean.z / poses, 1.0f);
}

// kernel.cu, with a vote and an early-out written into the source.

extern "C" __global__ void double_forces(
    double* __restrict__ forces, const double* __restrict__ positions,
    const double* __restrict__ charges, int count, int sources, double softening) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;

    double x = positions[3 * i], y = positions[3 * i + 1], z = positions[3 * i + 2];
    double fx = 0.0, fy = 0.0, fz = 0.0;
#pragma unroll 1
    for (int j = 0; j < sources; j++) {
        double charge = charges[j];
        if (__all_sync(__activemask(), charge == 0)) continue;
        double dx = x - positions[3 * j], dy = y - positions[3 * j + 1];
        double dz = z - positions[3 * j + 2];
        double r2 = dx * dx + dy * dy + dz * dz + softening;
        double scale = charge / (r2 * sqrt(r2));
        fx += scale * dx;
        fy += scale * dy;
        fz += scale * dz;
    }
    forces[3 * i] = fx;
    forces[3 * i + 1] = fy;
    forces[3 * i + 2] = fz;
}

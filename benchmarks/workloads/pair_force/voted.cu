// kernel.cu, with a vote and an early-out written into the source.

extern "C" __global__ void pair_force(
    float4* __restrict__ force, const float4* __restrict__ particles,
    const float4* __restrict__ ions, int particle_count, int ion_count, float cutoff, float kappa,
    float softening) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= particle_count) return;

    float4 p = particles[i];
    float inverse_cutoff2 = 1.0f / (cutoff * cutoff);
    float4 sum = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
    for (int j = 0; j < ion_count; j++) {
        float4 ion = ions[j];
        float dx = p.x - ion.x, dy = p.y - ion.y, dz = p.z - ion.z;
        float r2 = dx * dx + dy * dy + dz * dz + softening;
        float taper = fmaxf(1.0f - r2 * inverse_cutoff2, 0.0f);
        if (__all_sync(__activemask(), taper == 0)) continue;

        float r = sqrtf(r2);
        float potential = p.w * ion.w * expf(-kappa * r) / r;
        float slope = potential * (1.0f + kappa * r) / r2;
        float f = taper * (taper * slope + 4.0f * inverse_cutoff2 * potential);
        sum.x += f * dx;
        sum.y += f * dy;
        sum.z += f * dz;
        sum.w += taper * taper * potential;
    }
    force[i] = sum;
}

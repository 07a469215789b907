// kernel.cu, with a vote and an early-out written into the source.

extern "C" __global__ void covariance_backward(
    float* covariance_gradients, float* blur_gradients, const float* conic_gradients,
    const float* means, const float* covariances, const float* view, float focal, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;

    float ga = conic_gradients[4 * i], gb = conic_gradients[4 * i + 1];
    float gc = conic_gradients[4 * i + 3];
    if (__all_sync(__activemask(), ga == 0 && gb == 0 && gc == 0)) {
        for (int k = 0; k < 6; k++) covariance_gradients[6 * i + k] = 0.0f;
        blur_gradients[i] = 0.0f;
        return;
    }
    float t[3];
    for (int r = 0; r < 3; r++) {
        t[r] = view[4 * r + 3];
        for (int c = 0; c < 3; c++) t[r] += view[4 * r + c] * means[3 * i + c];
    }
    float slope_x = fminf(1.3f, fmaxf(-1.3f, t[0] / t[2]));
    float slope_y = fminf(1.3f, fmaxf(-1.3f, t[1] / t[2]));
    float u[3], v[3];
    for (int c = 0; c < 3; c++) {
        u[c] = focal / t[2] * (view[c] - slope_x * view[8 + c]);
        v[c] = focal / t[2] * (view[4 + c] - slope_y * view[8 + c]);
    }
    const int rows[6] = {0, 0, 0, 1, 1, 2}, columns[6] = {0, 1, 2, 1, 2, 2};
    float uu[6], uv[6], vv[6], a = 0.3f, b = 0.0f, c = 0.3f;
    for (int k = 0; k < 6; k++) {
        int p = rows[k], q = columns[k];
        float weight = p == q ? 0.5f : 1.0f, s = covariances[6 * i + k];
        a += s * (uu[k] = 2.0f * weight * u[p] * u[q]);
        b += s * (uv[k] = weight * (u[p] * v[q] + u[q] * v[p]));
        c += s * (vv[k] = 2.0f * weight * v[p] * v[q]);
    }
    float determinant = a * c - b * b;
    float inverse = 1.0f / (determinant * determinant + 1e-7f);
    float by_a = inverse * (2.0f * b * c * gb - c * c * ga - b * b * gc);
    float by_c = inverse * (2.0f * a * b * gb - a * a * gc - b * b * ga);
    if (inverse != 0.0f) {
        float by_b = 2.0f * inverse * (b * c * ga + a * b * gc - (a * c + b * b) * gb);
        for (int k = 0; k < 6; k++)
            covariance_gradients[6 * i + k] = by_a * uu[k] + by_b * uv[k] + by_c * vv[k];
    } else {
        for (int k = 0; k < 6; k++) covariance_gradients[6 * i + k] = 0.0f;
    }
    blur_gradients[i] = by_a + by_c;
}

// kernel.cu, with a vote and an early-out written into the source.

__device__ float3 xyz(float4 a) { return make_float3(a.x, a.y, a.z); }
__device__ float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ float3 operator*(float3 a, float s) { return {a.x * s, a.y * s, a.z * s}; }
__device__ float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ float3 normalize(float3 a) { return a * rsqrtf(dot(a, a)); }

// A light's position holds 1 / radius^2 in w.
extern "C" __global__ void point_lights(
    float4* __restrict__ color, const float4* __restrict__ position,
    const float4* __restrict__ normal_gloss, const float4* __restrict__ albedo_specular,
    const float4* __restrict__ light_position, const float4* __restrict__ light_color, int lights,
    int width, int height, float eye_x, float eye_y, float eye_z) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int i = y * width + x;

    float4 ng = normal_gloss[i], m = albedo_specular[i];
    float3 p = xyz(position[i]), n = xyz(ng);
    float3 v = normalize(make_float3(eye_x, eye_y, eye_z) - p);
    float3 sum = xyz(m) * 0.05f;
    for (int k = 0; k < lights; k++) {
        float4 light = light_position[k];
        float3 to_light = xyz(light) - p;
        float d2 = dot(to_light, to_light);
        float window = __saturatef(1.0f - d2 * light.w);
        if (__all_sync(__activemask(), window == 0)) continue;
        float attenuation = __fdividef(window * window, d2 + 1.0f);

        float3 l = normalize(to_light);
        float diffuse = fmaxf(dot(n, l), 0.0f);
        float specular = m.w * __powf(fmaxf(dot(n, normalize(l + v)), 1e-4f), ng.w);
        float3 radiance = xyz(light_color[k]) * (attenuation * diffuse);
        sum.x += radiance.x * (m.x + specular);
        sum.y += radiance.y * (m.y + specular);
        sum.z += radiance.z * (m.z + specular);
    }
    color[i] = make_float4(sum.x, sum.y, sum.z, 1.0f);
}

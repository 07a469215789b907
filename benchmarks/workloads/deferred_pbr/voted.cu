// kernel.cu, with a vote and an early-out written into the source.

__device__ float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

__device__ float3 normalize(float x, float y, float z) {
    float s = rsqrtf(x * x + y * y + z * z);
    return make_float3(x * s, y * s, z * s);
}

__device__ float brdf(float albedo, float metal, float fresnel, float specular) {
    float f0 = 0.04f + (albedo - 0.04f) * metal;
    float f = f0 + (1.0f - f0) * fresnel;
    return (1.0f - f) * (1.0f - metal) * albedo * 0.31830989f + f * specular;
}

extern "C" __global__ void deferred_pbr(
    float4* __restrict__ color, const float4* __restrict__ position,
    const float4* __restrict__ normal_rough, const float4* __restrict__ albedo_metal,
    const float* __restrict__ shadow, int width, int height, float eye_x, float eye_y, float eye_z,
    float sun_x, float sun_y, float sun_z, float sun_power, float ambient) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int i = y * width + x;

    float4 m = albedo_metal[i];
    float lit = shadow[i];
    if (__all_sync(__activemask(), lit == 0)) {
        color[i] = make_float4(ambient * m.x, ambient * m.y, ambient * m.z, 1.0f);
        return;
    }

    float4 p = position[i], nr = normal_rough[i];
    float3 n = normalize(nr.x, nr.y, nr.z);
    float3 v = normalize(eye_x - p.x, eye_y - p.y, eye_z - p.z);
    float3 l = make_float3(sun_x, sun_y, sun_z);
    float3 h = normalize(v.x + l.x, v.y + l.y, v.z + l.z);
    float nl = __saturatef(dot(n, l)), nv = __saturatef(dot(n, v)), nh = __saturatef(dot(n, h));

    float a = nr.w * nr.w, a2 = a * a, k = 0.5f * a;
    float d = nh * nh * (a2 - 1.0f) + 1.0f;
    float distribution = __fdividef(a2, 3.14159265f * d * d);
    float visibility = __fdividef(0.25f, (nl * (1.0f - k) + k) * (nv * (1.0f - k) + k));
    float specular = distribution * visibility;
    float t = 1.0f - __saturatef(dot(v, h));
    float fresnel = t * t * t * t * t;

    float light = sun_power * nl * lit;
    color[i] = make_float4(ambient * m.x + light * brdf(m.x, m.w, fresnel, specular),
                           ambient * m.y + light * brdf(m.y, m.w, fresnel, specular),
                           ambient * m.z + light * brdf(m.z, m.w, fresnel, specular), 1.0f);
}

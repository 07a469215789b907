// A program of the driver API, with a child process, threads and graphs. It checks each result.
//
//     driver_program CUBIN [PART...]      with no part named, it runs them all
#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BLOCKS = 16, THREADS = 128, COUNT = BLOCKS * THREADS, BYTES = 4 * COUNT, GAIN = 7 };
#define SHAPE BLOCKS, 1, 1, THREADS, 1, 1
#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d failed\n", __LINE__), _exit(3)))
#define CHECK(call) REQUIRE((call) == CUDA_SUCCESS)

static const char *path;
static CUcontext context;
static CUmodule module;
static CUdeviceptr mask;

static unsigned mask_at(unsigned i) { return i < 32 ? i + 1 : 0; }

static unsigned chain(unsigned x, unsigned bias) {
    for (int n = 0; n < 96; n++) x = x * x + bias;
    return x;
}

static CUdeviceptr buffer(size_t size) {
    CUdeviceptr address;
    CHECK(cuMemAlloc(&address, size));
    return address;
}

static CUfunction function(const char *name) {
    CUfunction found;
    CHECK(cuModuleGetFunction(&found, module, name));
    return found;
}

static void start(void) {
    unsigned host[COUNT];
    for (unsigned i = 0; i < COUNT; i++) host[i] = mask_at(i);
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoad(&module, path));
    CHECK(cuMemcpyHtoD(mask = buffer(BYTES), host, BYTES));
}

static void expect(CUdeviceptr out, CUstream stream, unsigned bias, int is_tinted) {
    unsigned host[COUNT];
    CHECK(cuMemcpyDtoHAsync(host, out, BYTES, stream));
    CHECK(cuStreamSynchronize(stream));
    for (unsigned i = 0; i < COUNT; i++)
        REQUIRE(host[i] == mask_at(i) * chain(i, bias) * (is_tinted ? chain(i, GAIN) : 1));
}

static void launch(CUfunction sparse, CUdeviceptr out, unsigned bias, CUstream stream) {
    CHECK(cuLaunchKernel(sparse, SHAPE, 0, stream, (void *[]){&out, &mask, &bias}, NULL));
}

// 2 launches, the second with a bias of 5.
static void plain(void) {
    CUdeviceptr out = buffer(BYTES);
    launch(function("sparse"), out, 3, 0), expect(out, 0, 3, 0);
    launch(function("sparse"), out, 5, 0), expect(out, 0, 5, 0);
}

// Each way to launch, through a library's kernel.
static void *thread(void *kernel) {
    CUstream stream;
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    struct {
        CUdeviceptr out, mask;
        unsigned bias;
    } packed = {buffer(BYTES), mask, 3};
    size_t size = 20;
    void *list[] = {&packed.out, &packed.mask, &packed.bias};
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, NULL};
    PFN_cuLaunchKernel_v7000_ptsz per_thread;
    CHECK(cuGetProcAddress("cuLaunchKernel", (void **)&per_thread, 12000,
                           CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL));
    PFN_cuLaunchKernelEx_v11060 configured = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernelEx");
    for (int way = 0; way < 4; way++) {
        CUstream used = way == 3 ? CU_STREAM_PER_THREAD : stream;
        CHECK(cuMemsetD32Async(packed.out, 1, COUNT, used));
        CHECK(way == 0   ? cuLaunchKernel(kernel, SHAPE, 0, stream, NULL, extra)
              : way == 1 ? configured(&(CUlaunchConfig){SHAPE, 0, stream, NULL, 0}, kernel, list, NULL)
              : way == 2 ? cuLaunchCooperativeKernel(kernel, SHAPE, 0, stream, list)
                         : per_thread(kernel, SHAPE, 0, 0, list, NULL));
        expect(packed.out, used, 3, 0);
    }
    return NULL;
}

// 8 launches.
static void threads(void) {
    CUlibrary library;
    CUkernel kernel;
    pthread_t others[2];
    CHECK(cuLibraryLoadFromFile(&library, path, NULL, NULL, 0, NULL, NULL, 0));
    CHECK(cuLibraryGetKernel(&kernel, library, "sparse"));
    for (int n = 0; n < 2; n++) pthread_create(others + n, NULL, thread, kernel);
    for (int n = 0; n < 2; n++) pthread_join(others[n], NULL);
    CHECK(cuLibraryUnload(library));
}

static CUgraph captured(CUstream stream, CUdeviceptr out, unsigned bias, CUstream aside, CUdeviceptr other) {
    CUgraph graph;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(function("sparse"), out, bias, stream);
    if (aside) launch(function("sparse"), other, 3, aside); // this one runs now
    CHECK(cuLaunchKernel(function("tint"), SHAPE, 0, stream, (void *[]){&out}, NULL));
    CHECK(cuStreamEndCapture(stream, &graph));
    return graph;
}

// 6 launches of sparse, two of them with a bias of 5; and 5 of tint.
static void graphs(void) {
    CUstream stream, aside;
    CUgraphExec exec;
    CUdeviceptr out = buffer(BYTES), other = buffer(BYTES), variable;
    unsigned gain = GAIN, calls, bias = 5;
    CHECK(cuModuleGetGlobal(&variable, NULL, module, "gain"));
    CHECK(cuMemcpyHtoD(variable, &gain, 4));
    CHECK(cuStreamCreate(&stream, 0));
    CHECK(cuStreamCreate(&aside, CU_STREAM_NON_BLOCKING));
    CUgraph graph = captured(stream, out, 3, aside, other);
    CHECK(cuGraphInstantiate(&exec, graph, 0));
    for (int n = 0; n < 2; n++) CHECK(cuGraphLaunch(exec, stream)), expect(out, stream, 3, 1);

    CUgraphNode node;
    CUDA_KERNEL_NODE_PARAMS parameters;
    CHECK(cuGraphGetNodes(graph, &node, &(size_t){1}));
    CHECK(cuGraphKernelNodeGetParams(node, &parameters));
    REQUIRE(parameters.func == function("sparse"));
    parameters.kernelParams = (void *[]){&out, &mask, &bias};
    CHECK(cuGraphExecKernelNodeSetParams(exec, node, &parameters));
    CHECK(cuGraphLaunch(exec, stream)), expect(out, stream, 5, 1);

    for (bias = 3; bias <= 5; bias += 2) {
        CUgraphExecUpdateResultInfo outcome;
        CHECK(cuGraphExecUpdate(exec, captured(stream, out, bias, NULL, 0), &outcome));
        CHECK(cuGraphLaunch(exec, stream)), expect(out, stream, bias, 1);
    }
    CHECK(cuGraphExecDestroy(exec));
    CHECK(cuModuleGetGlobal(&variable, NULL, module, "calls"));
    CHECK(cuMemcpyDtoH(&calls, variable, 4));
    REQUIRE(calls == 5);
}

// 1 launch, after one that must fail.
static void roomy(void) {
    CUdeviceptr out = buffer(BYTES);
    void *list[] = {&out, &mask};
    REQUIRE(cuLaunchKernel(function("roomy"), SHAPE, 60000, 0, list, NULL) == CUDA_ERROR_INVALID_VALUE);
    CHECK(cuFuncSetAttribute(function("roomy"), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 60000));
    CHECK(cuLaunchKernel(function("roomy"), SHAPE, 60000, 0, list, NULL));
    unsigned host[COUNT];
    CHECK(cuMemcpyDtoH(host, out, BYTES));
    for (unsigned i = 0; i < COUNT; i++) REQUIRE(host[i] == mask_at(i) * chain(chain(i, 9), 9));
}

// 1 launch, on little of a large allocation.
static void pointers(void) {
    CUdeviceptr pool = buffer(64 << 20), table = pool + 1024, rows[] = {pool + (9 << 20), pool + (50 << 20) + 4};
    struct {
        char tag;
        CUdeviceptr first, last, unused;
    } span;
    memset(&span, 0xa5, sizeof span);
    span.tag = 2, span.first = mask + 8, span.last = mask + 4 * THREADS, span.unused = pool + (30 << 20);
    CHECK(cuMemcpyHtoD(table, rows, sizeof rows));
    CHECK(cuLaunchKernel(function("gather"), 2, 1, 1, THREADS, 1, 1, 0, 0, (void *[]){&table, &span}, NULL));
    unsigned host[THREADS];
    CHECK(cuMemcpyDtoH(host, rows[1], sizeof host));
    for (unsigned i = 0; i < THREADS; i++) REQUIRE(host[i] == mask_at(THREADS - 1 - i) + THREADS);
}

// 1 launch.
static void textures(void) {
    float texels[32], host[32];
    for (int i = 0; i < 32; i++) texels[i] = i + .25f;
    CUarray array;
    CUtexObject texture;
    CUdeviceptr out = buffer(sizeof host);
    CHECK(cuArray3DCreate(&array, &(CUDA_ARRAY3D_DESCRIPTOR){8, 4, 0, CU_AD_FORMAT_FLOAT, 1, 0}));
    CHECK(cuMemcpy2D(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_HOST, .srcHost = texels, .srcPitch = 32,
                                      .dstMemoryType = CU_MEMORYTYPE_ARRAY, .dstArray = array,
                                      .WidthInBytes = 32, .Height = 4}));
    CHECK(cuTexObjectCreate(&texture, &(CUDA_RESOURCE_DESC){.res.array.hArray = array}, &(CUDA_TEXTURE_DESC){0}, NULL));
    CHECK(cuLaunchKernel(function("sample"), 1, 1, 1, 32, 1, 1, 0, 0, (void *[]){&out, &texture}, NULL));
    CHECK(cuMemcpyDtoH(host, out, sizeof host));
    REQUIRE(!memcmp(host, texels, sizeof host));
}

// 1 launch.
static void volume(void) {
    float texels[32], host[32];
    for (int i = 0; i < 32; i++) texels[i] = i + .5f;
    CUarray array;
    CUtexObject texture;
    CUdeviceptr out = buffer(sizeof host);
    CHECK(cuArray3DCreate(&array, &(CUDA_ARRAY3D_DESCRIPTOR){4, 2, 4, CU_AD_FORMAT_FLOAT, 1, 0}));
    CHECK(cuMemcpy3D(&(CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_HOST, .srcHost = texels, .srcPitch = 16,
                                      .srcHeight = 2, .dstMemoryType = CU_MEMORYTYPE_ARRAY, .dstArray = array,
                                      .WidthInBytes = 16, .Height = 2, .Depth = 4}));
    CHECK(cuTexObjectCreate(&texture, &(CUDA_RESOURCE_DESC){.res.array.hArray = array}, &(CUDA_TEXTURE_DESC){0}, NULL));
    CHECK(cuLaunchKernel(function("sample_volume"), 1, 1, 1, 32, 1, 1, 0, 0, (void *[]){&out, &texture}, NULL));
    CHECK(cuMemcpyDtoH(host, out, sizeof host));
    REQUIRE(!memcmp(host, texels, sizeof host));
}

// 1 launch, whose clusters get their size only here.
static void clusters(void) {
    unsigned host[8];
    CUdeviceptr out = buffer(sizeof host);
    CUlaunchAttribute size = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value.clusterDim = {4, 1, 1}};
    CHECK(cuLaunchKernelEx(&(CUlaunchConfig){8, 1, 1, 1, 1, 1, 0, 0, &size, 1}, function("ranked"), (void *[]){&out}, NULL));
    CHECK(cuMemcpyDtoH(host, out, sizeof host));
    for (unsigned i = 0; i < 8; i++) REQUIRE(host[i] == 40 + i % 4);
}

// 1 launch, of 2048 blocks, in the middle of a large allocation.
static void large(void) {
    CUdeviceptr pool = buffer(256 << 20), out = pool + (16 << 20), zeros = pool + (128 << 20);
    unsigned bias = 3;
    CHECK(cuLaunchKernel(function("sparse"), 2048, 1, 1, THREADS, 1, 1, 0, 0, (void *[]){&out, &zeros, &bias}, NULL));
}

// 1 launch, of a kernel that comes from a list, and whose function only the driver has seen.
static void listed(void) {
    CUlibrary library;
    CUkernel kernels[8];
    CUgraph graph;
    CUgraphExec exec;
    CUdeviceptr out = buffer(BYTES);
    const char *name = "";
    int n = -1;
    CHECK(cuLibraryLoadFromFile(&library, path, NULL, NULL, 0, NULL, NULL, 0));
    CHECK(cuLibraryEnumerateKernels(kernels, 8, library));
    while (strcmp(name, "sparse")) CHECK(cuKernelGetName(&name, kernels[++n]));
    CHECK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch((CUfunction)kernels[n], out, 3, CU_STREAM_PER_THREAD);
    CHECK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &graph));
    CHECK(cuGraphInstantiate(&exec, graph, 0));
    CHECK(cuGraphLaunch(exec, 0)), expect(out, 0, 3, 0);
}

// 1 launch, of tint in a graph. The test gives its function the address that sparse had.
static void reused(void) {
    CUlibrary library;
    CUkernel kernel;
    CUgraph graph;
    CUgraphExec exec;
    CUdeviceptr out = buffer(BYTES);
    function("sparse");
    CHECK(cuLibraryLoadFromFile(&library, path, NULL, NULL, 0, NULL, NULL, 0));
    CHECK(cuLibraryGetKernel(&kernel, library, "tint"));
    CHECK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(cuLaunchKernel((CUfunction)kernel, SHAPE, 0, CU_STREAM_PER_THREAD, (void *[]){&out}, NULL));
    CHECK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &graph));
    CHECK(cuGraphInstantiate(&exec, graph, 0));
    CHECK(cuGraphLaunch(exec, 0));
}

// 14 launches, each with another bias.
static void counting(void) {
    CUdeviceptr out = buffer(BYTES);
    for (unsigned bias = 0; bias < 14; bias++)
        CHECK(cuLaunchKernel(function("sparse"), 1, 1, 1, 32, 1, 1, 0, 0, (void *[]){&out, &mask, &bias}, NULL));
}

static void killed(void) { raise(SIGKILL); }

static void kill_parent(void) { kill(getppid(), SIGKILL), pause(); }

// From the program, the next dlsym is the shim's. From inside the shim, it would be libc's.
static void next(void) {
    Dl_info found;
    REQUIRE(dladdr(dlsym(RTLD_NEXT, "dlsym"), &found) && strstr(found.dli_fname, "sassopt_shim"));
}

static const struct {
    const char *name;
    void (*run)(void);
    int is_usual;
} PARTS[] = {{"plain", plain, 0},       {"threads", threads, 1},   {"graphs", graphs, 1},
             {"roomy", roomy, 1},       {"pointers", pointers, 1}, {"textures", textures, 1},
             {"next", next, 1},         {"large", large, 0},       {"killed", killed, 0},
             {"kill_parent", kill_parent, 0}, {"listed", listed, 1}, {"counting", counting, 0},
             {"reused", reused, 0},     {"volume", volume, 0},     {"clusters", clusters, 0}};

int main(int argc, char **argv) {
    int status = 0;
    path = argv[1];
    if (argc == 2 && !fork()) start(), plain(), _exit(0);
    wait(&status);
    REQUIRE(!status);
    start();
    for (size_t part = 0; part < sizeof PARTS / sizeof *PARTS; part++) {
        int is_chosen = argc == 2 && PARTS[part].is_usual;
        for (int n = 2; n < argc; n++) is_chosen |= !strcmp(argv[n], PARTS[part].name);
        if (is_chosen) PARTS[part].run();
    }
    CHECK(cuDevicePrimaryCtxRelease(0));
    puts("all results are right");
}

/* Allocates and frees on a GPU by each route, and checks the events. Every case subscribes before
 * the driver is loaded. With RUNTIME it is linked with CUDA's runtime, and with HIP it is for AMD.
 *
 * It passes only arguments that the real libraries take, and needs none of their headers. */
#include "heard.h"
#include "vendors.h"

#include <dlfcn.h>

enum { SIZE = 1 << 16, ATTACH_GLOBAL = 1, NO_GPU = 77 };

static void *library, *pool;
static int device;
static void *a;
static size_t pitch;

#define SUCCEEDS(call) CHECK_THAT(call, ==, 0)

/* Every function here takes at most five words. */
typedef int function_t(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
#define WORDS(a, b, c, d, e, ...)                                                                  \
    (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), (uintptr_t)(d), (uintptr_t)(e)
#define CALL(name, ...) find(#name)(WORDS(__VA_ARGS__, 0, 0, 0, 0, 0))

/* The route under test. It gives null for a function that is then taken from dlsym. */
static void *(*route)(const char *name);

static function_t *find(const char *name) {
    void *found = route ? route(name) : NULL;
    if (!found && !(found = dlsym(library, name)))
        FAIL("%s", dlerror());
    return found;
}

static void open_library(const char *name) {
    if (!(library = dlopen(name, RTLD_NOW)))
        dprintf(STDERR_FILENO, "no GPU: %s\n", dlerror()), _exit(NO_GPU);
}

static void need_gpu(const char *function, int result) {
    if (result)
        dprintf(STDERR_FILENO, "no GPU: %s returned %d\n", function, result), _exit(NO_GPU);
}

#define PAIR(type, size, allocate, release)                                                        \
    do {                                                                                           \
        SUCCEEDS(allocate);                                                                        \
        EXPECT(ALLOC, type, device, a, size);                                                      \
        CHECK_THAT(tapmalloc_memory_type((char *)a + (size)-1), ==, type);                         \
        SUCCEEDS(release);                                                                         \
        EXPECT(FREE, type, device, a, size);                                                       \
        CHECK_THAT(tapmalloc_memory_type((char *)a), ==, TAPMALLOC_MEMORY_HOST);                   \
        EXPECT_NO_MORE();                                                                          \
    } while (0)

/* A static runtime may end its context in several calls, each with a tentative event. */
#define ENDS_ALL(type, allocate, end)                                                              \
    do {                                                                                           \
        SUCCEEDS(allocate);                                                                        \
        EXPECT(ALLOC, type, device, a, SIZE);                                                      \
        SUCCEEDS(end);                                                                             \
        EXPECT_TENTATIVE(a, SIZE);                                                                 \
        while (taken < written && heard[taken % 64].flags == TAPMALLOC_FLAG_TENTATIVE)             \
            taken++;                                                                               \
        EXPECT(FREE, type, device, a, SIZE);                                                       \
        CHECK_THAT(tapmalloc_memory_type((char *)a), ==, TAPMALLOC_MEMORY_HOST);                   \
        taken = written;                                                                           \
    } while (0)

#ifdef HIP

#define ROCM TAPMALLOC_MEMORY_ROCM

static void has_a_gpu(void) {
    open_library("libamdhip64.so");
    need_gpu("hipGetDevice", CALL(hipGetDevice, &device));
}

static void hip(void) {
    listen();
    has_a_gpu();
    SUCCEEDS(CALL(hipDeviceGetDefaultMemPool, &pool, device));
    PAIR(ROCM, SIZE, CALL(hipMalloc, &a, SIZE), CALL(hipFree, a));
    PAIR(ROCM, SIZE, CALL(hipExtMallocWithFlags, &a, SIZE, 0), CALL(hipFree, a));
    PAIR(TAPMALLOC_MEMORY_ROCM_MANAGED, SIZE, CALL(hipMallocManaged, &a, SIZE, ATTACH_GLOBAL),
         CALL(hipFree, a));
    PAIR(ROCM, 9 * pitch, CALL(hipMallocPitch, &a, &pitch, 100, 9), CALL(hipFree, a));
    PAIR(ROCM, 9 * pitch, CALL(hipMemAllocPitch, &a, &pitch, 100, 9, 4), CALL(hipFree, a));
    PAIR(ROCM, SIZE, CALL(hipMallocAsync, &a, SIZE, NULL), CALL(hipFreeAsync, a, NULL));
    PAIR(ROCM, SIZE, CALL(hipMallocFromPoolAsync, &a, SIZE, pool), CALL(hipFreeAsync, a, NULL));
    ENDS_ALL(ROCM, CALL(hipMalloc, &a, SIZE), CALL(hipDeviceReset, 0));
    SUCCEEDS(CALL(hipGetLastError, 0));
}

MAIN(CASE(has_a_gpu), CASE(hip))

#else

#define CUDA TAPMALLOC_MEMORY_CUDA
#define MANAGED TAPMALLOC_MEMORY_CUDA_MANAGED

static void has_a_gpu(void) {
    open_library("libcuda.so.1");
    need_gpu("cuInit", CALL(cuInit, 0));
    need_gpu("cuDeviceGet", CALL(cuDeviceGet, &device, 0));
}

static void mapped_memory(void) {
    /* CUmemAllocationProp: pinned memory on a device. */
    int properties[8] = {1, 0, 1, device};
    address_t handle;
    size_t size;
    SUCCEEDS(CALL(cuMemGetAllocationGranularity, &size, properties, 0));
    SUCCEEDS(CALL(cuMemCreate, &handle, size, properties, 0));
    SUCCEEDS(CALL(cuMemAddressReserve, &a, size, 0, 0, 0));
    PAIR(CUDA, size, CALL(cuMemMap, a, size, 0, handle, 0), CALL(cuMemUnmap, a, size));
}

static void the_driver(void) {
    void *context;
    has_a_gpu();
    SUCCEEDS(CALL(cuDevicePrimaryCtxRetain, &context, device));
    SUCCEEDS(CALL(cuCtxSetCurrent, context));
    SUCCEEDS(CALL(cuDeviceGetDefaultMemPool, &pool, device));
    PAIR(CUDA, SIZE, CALL(cuMemAlloc_v2, &a, SIZE), CALL(cuMemFree_v2, a));
    PAIR(MANAGED, SIZE, CALL(cuMemAllocManaged, &a, SIZE, ATTACH_GLOBAL), CALL(cuMemFree_v2, a));
    PAIR(CUDA, 9 * pitch, CALL(cuMemAllocPitch_v2, &a, &pitch, 100, 9, 4), CALL(cuMemFree_v2, a));
    PAIR(CUDA, SIZE, CALL(cuMemAllocAsync, &a, SIZE), CALL(cuMemFreeAsync, a));
    PAIR(CUDA, SIZE, CALL(cuMemAllocAsync_ptsz, &a, SIZE), CALL(cuMemFreeAsync_ptsz, a));
    PAIR(CUDA, SIZE, CALL(cuMemAllocFromPoolAsync, &a, SIZE, pool), CALL(cuMemFreeAsync, a));
    PAIR(CUDA, SIZE, CALL(cuMemAllocFromPoolAsync_ptsz, &a, SIZE, pool),
         CALL(cuMemFreeAsync_ptsz, a));
    mapped_memory();
    ENDS_ALL(CUDA, CALL(cuMemAlloc_v2, &a, SIZE), CALL(cuDevicePrimaryCtxReset_v2, device));
    SUCCEEDS(CALL(cuDevicePrimaryCtxRetain, &context, device));
    SUCCEEDS(CALL(cuCtxSetCurrent, context));
    ENDS_ALL(CUDA, CALL(cuMemAlloc_v2, &a, SIZE), CALL(cuDevicePrimaryCtxReset, device));
    SUCCEEDS(CALL(cuCtxCreate_v2, &context, 0, device));
    ENDS_ALL(CUDA, CALL(cuMemAlloc_v2, &a, SIZE), CALL(cuCtxDestroy_v2, context));
}

/* How to ask a look-up for the exported function `name`. */
struct request {
    char name[64];
    int version, flags;
};

static struct request request_for(const char *name) {
    struct request request = {"", strcmp(name, "cuDevicePrimaryCtxReset") ? 11020 : 7000, 0};
    memcpy(request.name, name, strcspn(name, "_"));
    request.flags = strstr(name, "_ptsz") ? PER_THREAD_STREAM : LEGACY_STREAM;
    return request;
}

#ifdef RUNTIME

static void *from_the_runtime(const char *name) {
    struct request it = request_for(name);
    void *found = NULL;
    need_gpu("cudaGetDriverEntryPointByVersion",
             cudaGetDriverEntryPointByVersion(it.name, &found, it.version, it.flags, NULL));
    return found;
}

static void entry_points(void) {
    listen();
    route = from_the_runtime;
    the_driver();
}

static void the_runtime(void) {
    listen();
    need_gpu("cudaFree", cudaFree(NULL));
    has_a_gpu();
    SUCCEEDS(CALL(cuDeviceGetDefaultMemPool, &pool, device));
    PAIR(CUDA, SIZE, cudaMalloc(&a, SIZE), cudaFree(a));
    PAIR(MANAGED, SIZE, cudaMallocManaged(&a, SIZE, ATTACH_GLOBAL), cudaFree(a));
    PAIR(CUDA, 9 * pitch, cudaMallocPitch(&a, &pitch, 100, 9), cudaFree(a));
    PAIR(CUDA, SIZE, cudaMallocAsync(&a, SIZE, NULL), cudaFreeAsync(a, NULL));
    PAIR(CUDA, SIZE, cudaMallocAsync_ptsz(&a, SIZE, NULL), cudaFreeAsync_ptsz(a, NULL));
    PAIR(CUDA, SIZE, cudaMallocFromPoolAsync(&a, SIZE, pool, NULL), cudaFreeAsync(a, NULL));
    ENDS_ALL(CUDA, cudaMalloc(&a, SIZE), cudaDeviceReset());
}

MAIN(CASE(the_runtime), CASE(entry_points))

#else

static void by_dlsym(void) {
    listen();
    the_driver();
}

static void *from_the_driver(const char *name) {
    __typeof__(cuGetProcAddress) *look_up = dlsym(library, "cuGetProcAddress");
    struct request it = request_for(name);
    void *found = NULL;
    SUCCEEDS(look_up(it.name, &found, it.version, it.flags));
    return found;
}

static void by_look_up(void) {
    route = from_the_driver;
    by_dlsym();
}

MAIN(CASE(has_a_gpu), CASE(by_dlsym), CASE(by_look_up))

#endif
#endif

/* Every hooked function of CUDA and HIP, against their test doubles. */
#include "vendors.h"
#include "heard.h"

#define CUDA TAPMALLOC_MEMORY_CUDA
#define ROCM TAPMALLOC_MEMORY_ROCM

static void *p;
static address_t a;
static size_t pitch;

/* Each call raises one event, though the runtime's calls the driver's. */
#define PAIR(type, size, address, allocate, release)                                               \
    do {                                                                                           \
        CHECK((allocate) == 0);                                                                    \
        EXPECT(ALLOC, type, DEVICE, address, size);                                                \
        CHECK_THAT(tapmalloc_memory_type((char *)(address) + (size)-1), ==, type);                 \
        CHECK((release) == 0);                                                                     \
        EXPECT(FREE, type, DEVICE, address, size);                                                 \
        CHECK(tapmalloc_memory_type((char *)(address)) == TAPMALLOC_MEMORY_HOST);                  \
        EXPECT_NO_MORE();                                                                          \
    } while (0)

static void driver(void) {
    listen();
    PAIR(CUDA, 100, a, cuMemAlloc_v2(&a, 100), cuMemFree_v2(a));
    PAIR(TAPMALLOC_MEMORY_CUDA_MANAGED, 7, a, cuMemAllocManaged(&a, 7, TOKEN), cuMemFree_v2(a));
    PAIR(CUDA, 9 * PITCH, a, cuMemAllocPitch_v2(&a, &pitch, 5, 9, TOKEN), cuMemFree_v2(a));
    PAIR(CUDA, 8, a, cuMemAllocAsync(&a, 8, HANDLE), cuMemFreeAsync(a, HANDLE));
    PAIR(CUDA, 8, a, cuMemAllocAsync_ptsz(&a, 8, NULL), cuMemFreeAsync_ptsz(a, NULL));
    PAIR(CUDA, 8, a, cuMemAllocFromPoolAsync(&a, 8, HANDLE, HANDLE), cuMemFree_v2(a));
    PAIR(CUDA, 8, a, cuMemAllocFromPoolAsync_ptsz(&a, 8, HANDLE, NULL), cuMemFree_v2(a));
    PAIR(CUDA, 4096, a, cuMemMap(a, 4096, 0, TOKEN, TOKEN), cuMemUnmap(a, 4096));
}

static void runtime(void) {
    listen();
    PAIR(CUDA, 100, p, cudaMalloc(&p, 100), cudaFree(p));
    PAIR(TAPMALLOC_MEMORY_CUDA_MANAGED, 7, p, cudaMallocManaged(&p, 7, TOKEN), cudaFree(p));
    PAIR(CUDA, 9 * PITCH, p, cudaMallocPitch(&p, &pitch, 5, 9), cudaFree(p));
    PAIR(CUDA, 8, p, cudaMallocAsync(&p, 8, HANDLE), cudaFreeAsync(p, HANDLE));
    PAIR(CUDA, 8, p, cudaMallocAsync_ptsz(&p, 8, NULL), cudaFreeAsync_ptsz(p, NULL));
    PAIR(CUDA, 8, p, cudaMallocFromPoolAsync(&p, 8, HANDLE, HANDLE), cudaFree(p));
    PAIR(CUDA, 8, p, cudaMallocFromPoolAsync_ptsz(&p, 8, HANDLE, NULL), cudaFree(p));
}

static void hip(void) {
    listen();
    PAIR(ROCM, 100, p, hipMalloc(&p, 100), hipFree(p));
    PAIR(ROCM, 100, p, hipExtMallocWithFlags(&p, 100, TOKEN), hipFree(p));
    PAIR(TAPMALLOC_MEMORY_ROCM_MANAGED, 7, p, hipMallocManaged(&p, 7, TOKEN), hipFree(p));
    PAIR(ROCM, 9 * PITCH, p, hipMallocPitch(&p, &pitch, 5, 9), hipFree(p));
    PAIR(ROCM, 9 * PITCH, p, hipMemAllocPitch(&p, &pitch, 5, 9, TOKEN), hipFree(p));
    PAIR(ROCM, 8, p, hipMallocAsync(&p, 8, HANDLE), hipFreeAsync(p, HANDLE));
    PAIR(ROCM, 8, p, hipMallocFromPoolAsync(&p, 8, HANDLE, HANDLE), hipFree(p));
    PAIR(ROCM, 4096, p, hipMemMap(p, 4096, 0, HANDLE, TOKEN), hipMemUnmap(p, 4096));
}

static void failed_calls(void) {
    listen();
    CHECK(cudaMalloc(&p, (size_t)1 << 40) == OUT_OF_MEMORY && cudaFree(NULL) == 0);
    EXPECT_NO_MORE();
    CHECK(cudaMalloc(&p, 100) == 0 && cudaFree((char *)p + 1000) == INVALID_VALUE);
    CHECK(tapmalloc_memory_type(p) == CUDA);
    taken = written;
    a = 1 << 20;
    CHECK(cuMemMap(a, 100, 0, TOKEN, TOKEN) == 0 && cuMemUnmap(a, 100) == INVALID_VALUE);
    EXPECT(ALLOC, CUDA, DEVICE, a, 100);
    EXPECT(FREE, CUDA, DEVICE, a, 100);
    EXPECT(ALLOC, CUDA, DEVICE, a, 100);
}

static void allocated_before_the_hooks(void) {
    CHECK(cuMemAlloc_v2(&a, 100) == 0 && hipMalloc(&p, 200) == 0);
    listen();
    CHECK(cudaFree((void *)a) == 0 && hipFree(p) == 0 && cuMemUnmap(1 << 20, 8192) == 0);
    EXPECT(FREE, CUDA, -1, a, 100);
    EXPECT(FREE, ROCM, -1, p, 200);
    EXPECT_TENTATIVE(1 << 20, 8192);
    EXPECT_NO_MORE();
}

static void one_unmap_for_two_maps(void) {
    listen();
    a = 1 << 20;
    CHECK(!cuMemMap(a, 4096, 0, TOKEN, TOKEN) && !cuMemMap(a + 4096, 4096, 0, TOKEN, TOKEN));
    taken = written;
    CHECK(cuMemUnmap(a, 8192) == 0);
    EXPECT_TENTATIVE(a, 8192);
    EXPECT(FREE, CUDA, DEVICE, a, 4096);
    EXPECT(FREE, CUDA, DEVICE, a + 4096, 4096);
    CHECK(tapmalloc_memory_type((char *)a + 4096) == TAPMALLOC_MEMORY_HOST);
}

#define ENDS_ALL(type, allocate, end)                                                              \
    do {                                                                                           \
        CHECK(allocate(&p, 100) == 0 && (end) == 0);                                               \
        EXPECT(ALLOC, type, DEVICE, p, 100);                                                       \
        EXPECT_TENTATIVE(p, 100);                                                                  \
        EXPECT(FREE, type, DEVICE, p, 100);                                                        \
        EXPECT_NO_MORE();                                                                          \
        CHECK(tapmalloc_memory_type(p) == TAPMALLOC_MEMORY_HOST);                                  \
    } while (0)

static void contexts_end(void) {
    listen();
    ENDS_ALL(CUDA, cudaMalloc, cudaDeviceReset());
    ENDS_ALL(CUDA, cudaMalloc, cuCtxDestroy_v2(HANDLE));
    ENDS_ALL(CUDA, cudaMalloc, cuDevicePrimaryCtxReset_v2(DEVICE));
    ENDS_ALL(CUDA, cudaMalloc, cudaThreadExit());
    ENDS_ALL(CUDA, cudaMalloc, cuCtxDetach(HANDLE));
    ENDS_ALL(CUDA, cudaMalloc, cuCtxDestroy(HANDLE));
    ENDS_ALL(CUDA, cudaMalloc, cuDevicePrimaryCtxReset(DEVICE));
    ENDS_ALL(CUDA, cudaMalloc, cuDevicePrimaryCtxRelease(DEVICE));
    ENDS_ALL(ROCM, hipMalloc, hipDeviceReset());
    CHECK(cudaMalloc(&p, 100) == 0 && cuDevicePrimaryCtxRelease_v2(DEVICE) == 0);
    EXPECT(ALLOC, CUDA, DEVICE, p, 100);
    EXPECT_TENTATIVE(p, 100);
    EXPECT_NO_MORE();
    CHECK(tapmalloc_memory_type(p) == CUDA);
}

/* As a runtime that is linked statically reaches the driver. */
static void looked_up(void) {
    listen();
    __typeof__(cuGetProcAddress_v2) *look_up;
    __typeof__(cuMemAlloc_v2) *allocate;
    __typeof__(cuMemAllocAsync) *legacy, *per_thread;
    __typeof__(cuMemFree_v2) *release;
    int (*later)(void), status = -1;
    CHECK(cuGetProcAddress("cuGetProcAddress", (void **)&look_up, 12040, 0) == 0);
    CHECK(look_up("cuMemAlloc", (void **)&allocate, 12040, 0, &status) == 0 && status == 0);
    CHECK(look_up("cuMemFree", (void **)&release, 12040, 2, NULL) == 0);
    CHECK(look_up("cuMemAllocAsync", (void **)&legacy, 12040, 0, NULL) == 0);
    CHECK(look_up("cuMemAllocAsync", (void **)&per_thread, 12040, 2, NULL) == 0);
    PAIR(CUDA, 100, a, allocate(&a, 100), release(a));
    PAIR(CUDA, 100, a, legacy(&a, 100, HANDLE), release(a));
    PAIR(CUDA, 100, a, per_thread(&a, 100, NULL), release(a));
    CHECK(look_up("cuMemAlloc", (void **)&later, 99000, 0, NULL) == 0 && later() == TOKEN);
    CHECK(look_up("cuMemMap", &p, 12040, 0, &status) == 0 && status == 1 && !p);
    EXPECT_NO_MORE();
}

static void old_forms_are_looked_up(void) {
    listen();
    int (*reset)(int), (*release)(int), (*destroy)(void *);
    CHECK(cuGetProcAddress("cuDevicePrimaryCtxReset", (void **)&reset, 7000, 0) == 0);
    CHECK(cuGetProcAddress("cuDevicePrimaryCtxRelease", (void **)&release, 7000, 0) == 0);
    CHECK(cuGetProcAddress("cuCtxDestroy", (void **)&destroy, 2000, 0) == 0);
    ENDS_ALL(CUDA, cudaMalloc, reset(DEVICE));
    ENDS_ALL(CUDA, cudaMalloc, release(DEVICE));
    ENDS_ALL(CUDA, cudaMalloc, destroy(HANDLE));
}

/* It has the driver's own look-up function by then. */
static void a_runtime_that_has_started_gives_hooked_functions(void) {
    CHECK(cudaFree(NULL) == 0);
    listen();
    __typeof__(cuMemUnmap) *unmap[4];
    __typeof__(cuMemFreeAsync) *per_thread;
    CHECK(!cudaGetDriverEntryPoint("cuMemUnmap", (void **)&unmap[0], 0, NULL));
    CHECK(!cudaGetDriverEntryPoint_ptsz("cuMemUnmap", (void **)&unmap[1], 0, NULL));
    CHECK(!cudaGetDriverEntryPointByVersion("cuMemUnmap", (void **)&unmap[2], 12000, 0, NULL));
    CHECK(!cudaGetDriverEntryPointByVersion_ptsz("cuMemUnmap", (void **)&unmap[3], 12000, 0, NULL));
    CHECK(!cudaGetDriverEntryPoint_ptsz("cuMemFreeAsync", (void **)&per_thread, 0, NULL));
    a = 1 << 20;
    for (int i = 0; i < 4; i++)
        PAIR(CUDA, 4096, a, cuMemMap(a, 4096, 0, TOKEN, TOKEN), unmap[i](a, 4096));
    PAIR(CUDA, 8, a, cuMemAlloc_v2(&a, 8), per_thread(a, NULL));
}

/* The doubles take any allocation for one that another process has shared. */
static void memory_of_another_process_is_closed(void) {
    address_t second;
    CHECK(!cuMemAlloc_v2(&a, 100) && !cuMemAlloc_v2(&second, 200) && !hipMalloc(&p, 300));
    listen();
    CHECK(!cuIpcCloseMemHandle(a) && !cudaIpcCloseMemHandle((void *)second));
    CHECK(!hipIpcCloseMemHandle(p));
    EXPECT(FREE, CUDA, -1, a, 100);
    EXPECT(FREE, CUDA, -1, second, 200);
    EXPECT(FREE, ROCM, -1, p, 300);
    EXPECT_NO_MORE();
}

extern int hip_keeps_errors;
int hipExtGetLastError(void);

static void hip_has_no_error_of_ours(void) {
    listen();
    for (hip_keeps_errors = 0; hip_keeps_errors < 2; hip_keeps_errors++) {
        ENDS_ALL(ROCM, hipMalloc, hipDeviceReset());
        CHECK(hipExtGetLastError() == 0 && hipGetLastError() == 0);
    }
}

static void hip_keeps_the_error_of_the_program(void) {
    void *early;
    hip_keeps_errors = 1;
    CHECK(hipMalloc(&early, 100) == 0);
    listen();
    CHECK(hipMalloc(&p, (size_t)1 << 40) == OUT_OF_MEMORY && hipFree(early) == 0);
    EXPECT_TENTATIVE(early, 100);
    ENDS_ALL(ROCM, hipMalloc, hipDeviceReset());
    CHECK(hipExtGetLastError() == 0 && hipGetLastError() == OUT_OF_MEMORY);
}

MAIN(CASE(driver), CASE(runtime), CASE(hip), CASE(failed_calls), CASE(allocated_before_the_hooks),
     CASE(one_unmap_for_two_maps), CASE(contexts_end), CASE(looked_up),
     CASE(old_forms_are_looked_up), CASE(a_runtime_that_has_started_gives_hooked_functions),
     CASE(memory_of_another_process_is_closed), CASE(hip_has_no_error_of_ours),
     CASE(hip_keeps_the_error_of_the_program))

/* A test double of libcudart. Like the real one, it opens the driver at its first call, and keeps
 * what the driver's look-up gives for the oldest version of each function that suits it. */
#include "vendors.h"

#include <check.h>
#include <dlfcn.h>

static __typeof__(cuGetProcAddress_v2) *look_up;

static int entry_point(const char *name, void **found, int version, uint64_t flags, int *status) {
    if (!look_up) {
        void *driver = dlopen("libcuda.so.1", RTLD_NOW);
        CHECK(driver && (look_up = dlsym(driver, "cuGetProcAddress_v2")));
    }
    return look_up(name, found, version, flags, status);
}

#define DRIVER(name, suffix, version, flags)                                                       \
    ({                                                                                             \
        static __typeof__(name##suffix) *function;                                                 \
        CHECK(function || !entry_point(#name, (void **)&function, version, flags, NULL));          \
        function;                                                                                  \
    })
#define LEGACY(name) DRIVER(name, , 11020, LEGACY_STREAM)
#define PER_THREAD(name) DRIVER(name, , 11020, PER_THREAD_STREAM)

int cudaMalloc(void **p, size_t n) { return DRIVER(cuMemAlloc, _v2, 3020, 0)((void *)p, n); }
int cudaMallocManaged(void **p, size_t n, unsigned f) {
    return DRIVER(cuMemAllocManaged, , 6000, 0)((void *)p, n, f);
}
int cudaMallocPitch(void **p, size_t *pitch, size_t w, size_t h) {
    return DRIVER(cuMemAllocPitch, _v2, 3020, 0)((void *)p, pitch, w, h, TOKEN);
}
int cudaMallocAsync(void **p, size_t n, void *s) { return LEGACY(cuMemAllocAsync)((void *)p, n, s); }
int cudaMallocAsync_ptsz(void **p, size_t n, void *s) {
    return PER_THREAD(cuMemAllocAsync)((void *)p, n, s);
}
int cudaMallocFromPoolAsync(void **p, size_t n, void *pool, void *s) {
    return LEGACY(cuMemAllocFromPoolAsync)((void *)p, n, pool, s);
}
int cudaMallocFromPoolAsync_ptsz(void **p, size_t n, void *pool, void *s) {
    return PER_THREAD(cuMemAllocFromPoolAsync)((void *)p, n, pool, s);
}
int cudaFree(void *p) { return DRIVER(cuMemFree, _v2, 3020, 0)((uintptr_t)p); }
int cudaFreeAsync(void *p, void *s) { return LEGACY(cuMemFreeAsync)((uintptr_t)p, s); }
int cudaFreeAsync_ptsz(void *p, void *s) { return PER_THREAD(cuMemFreeAsync)((uintptr_t)p, s); }
int cudaIpcCloseMemHandle(void *p) { return DRIVER(cuIpcCloseMemHandle, , 4010, 0)((uintptr_t)p); }
int cudaDeviceReset(void) { return DRIVER(cuDevicePrimaryCtxReset, , 7000, 0)(DEVICE); }
int cudaThreadExit(void) { return DRIVER(cuDevicePrimaryCtxReset, , 7000, 0)(DEVICE); }

int cudaGetDriverEntryPoint(const char *name, void **found, address_t flags, int *status) {
    return entry_point(name, found, 12090, flags, status);
}
int cudaGetDriverEntryPoint_ptsz(const char *name, void **found, address_t flags, int *status) {
    return entry_point(name, found, 12090, flags ? flags : PER_THREAD_STREAM, status);
}
int cudaGetDriverEntryPointByVersion(const char *name, void **found, unsigned version,
                                     address_t flags, int *status) {
    return entry_point(name, found, version, flags, status);
}
int cudaGetDriverEntryPointByVersion_ptsz(const char *name, void **found, unsigned version,
                                          address_t flags, int *status) {
    return entry_point(name, found, version, flags ? flags : PER_THREAD_STREAM, status);
}

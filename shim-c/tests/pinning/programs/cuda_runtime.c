/* A test double of libcudart, which calls the driver's double. */
#include "vendors.h"

int cudaMalloc(void **p, size_t n) { return cuMemAlloc_v2((void *)p, n); }
int cudaMallocManaged(void **p, size_t n, unsigned f) { return cuMemAllocManaged((void *)p, n, f); }
int cudaMallocPitch(void **p, size_t *pitch, size_t w, size_t h) {
    return cuMemAllocPitch_v2((void *)p, pitch, w, h, TOKEN);
}
int cudaMallocAsync(void **p, size_t n, void *s) { return cuMemAllocAsync((void *)p, n, s); }
int cudaMallocAsync_ptsz(void **p, size_t n, void *s) {
    return cuMemAllocAsync_ptsz((void *)p, n, s);
}
int cudaMallocFromPoolAsync(void **p, size_t n, void *pool, void *s) {
    return cuMemAllocFromPoolAsync((void *)p, n, pool, s);
}
int cudaMallocFromPoolAsync_ptsz(void **p, size_t n, void *pool, void *s) {
    return cuMemAllocFromPoolAsync_ptsz((void *)p, n, pool, s);
}
int cudaFree(void *p) { return cuMemFree_v2((uintptr_t)p); }
int cudaFreeAsync(void *p, void *s) { return cuMemFreeAsync((uintptr_t)p, s); }
int cudaFreeAsync_ptsz(void *p, void *s) { return cuMemFreeAsync_ptsz((uintptr_t)p, s); }
int cudaDeviceReset(void) { return cuDevicePrimaryCtxReset_v2(DEVICE); }

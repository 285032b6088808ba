/* A test double of libcuda. Its look-up gives functions that it does not export, which no rewritten
 * symbol or slot can catch. */
#include "ledger.h"

static int alloc(address_t *p, size_t n) { return take(p, n); }
static int alloc_managed(address_t *p, size_t n, unsigned f) { return IS(f, TOKEN) + take(p, n); }
static int alloc_async(address_t *p, size_t n, void *s) { return IS(s, HANDLE) + take(p, n); }
static int alloc_per_thread(address_t *p, size_t n, void *s) { return IS(s, NULL) + take(p, n); }
static int alloc_of_the_future(void) { return TOKEN; }
static int release(address_t p) { return give(p); }
static int reset(int device) { return IS(device, DEVICE) + give_all(); }

static int look_up(const char *name, void **found, int version, uint64_t flags, int *status) {
    *found = NULL;
    if (!strcmp(name, "cuMemAlloc"))
        *found = version >= 99000 ? (void *)alloc_of_the_future : (void *)alloc;
    if (!strcmp(name, "cuMemAllocManaged"))
        *found = alloc_managed;
    if (!strcmp(name, "cuMemAllocAsync"))
        *found = flags & 2 ? alloc_per_thread : alloc_async;
    if (!strcmp(name, "cuMemFree"))
        *found = release;
    if (!strcmp(name, "cuDevicePrimaryCtxReset"))
        *found = reset;
    if (!strcmp(name, "cuGetProcAddress") && version >= 12000)
        *found = look_up;
    if (status)
        *status = !*found;
    return 0;
}

int cuGetProcAddress_v2(const char *name, void **found, int version, uint64_t flags, int *status) {
    return look_up(name, found, version, flags, status);
}
int cuGetProcAddress(const char *name, void **found, int version, uint64_t flags) {
    return look_up(name, found, version, flags, NULL);
}

int cuMemAlloc_v2(address_t *p, size_t n) { return alloc(p, n); }
int cuMemAllocManaged(address_t *p, size_t n, unsigned f) { return alloc_managed(p, n, f); }
int cuMemAllocPitch_v2(address_t *p, size_t *pitch, size_t w, size_t h, unsigned element) {
    return IS(element, TOKEN) + take_rows(p, pitch, w, h);
}
int cuMemAllocAsync(address_t *p, size_t n, void *s) { return alloc_async(p, n, s); }
int cuMemAllocAsync_ptsz(address_t *p, size_t n, void *s) { return alloc_per_thread(p, n, s); }
int cuMemAllocFromPoolAsync(address_t *p, size_t n, void *pool, void *s) {
    return IS(pool, HANDLE) + alloc_async(p, n, s);
}
int cuMemAllocFromPoolAsync_ptsz(address_t *p, size_t n, void *pool, void *s) {
    return IS(pool, HANDLE) + alloc_per_thread(p, n, s);
}
int cuMemMap(address_t p, size_t n, size_t offset, address_t handle, address_t flags) {
    return IS(offset, 0) + IS(handle, TOKEN) + IS(flags, TOKEN) + !(p && n);
}
int cuMemUnmap(address_t p, size_t n) { return !p || n % 4096; }
int cuMemFree_v2(address_t p) { return release(p); }
int cuMemFreeAsync(address_t p, void *s) { return IS(s, HANDLE) + give(p); }
int cuMemFreeAsync_ptsz(address_t p, void *s) { return IS(s, NULL) + give(p); }
int cuCtxDestroy_v2(void *context) { return IS(context, HANDLE) + give_all(); }
int cuDevicePrimaryCtxReset_v2(int device) { return reset(device); }
/* Someone else still retains the context. */
int cuDevicePrimaryCtxRelease_v2(int device) { return IS(device, DEVICE); }
int cuCtxGetDevice(int *device) { return *device = DEVICE, 0; }
int cuMemGetAddressRange_v2(address_t *start, size_t *n, address_t p) { return find(start, n, p); }
int cuPointerGetAttribute(void *answer, int attribute, address_t p) {
    address_t start;
    size_t size;
    *(unsigned *)answer = 2;
    return IS(attribute, 2) + find(&start, &size, p);
}

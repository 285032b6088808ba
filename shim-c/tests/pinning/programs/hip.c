/* A test double of libamdhip64. */
#include "ledger.h"

int hipMalloc(void **p, size_t n) { return take(p, n); }
int hipExtMallocWithFlags(void **p, size_t n, unsigned f) { return IS(f, TOKEN) + take(p, n); }
int hipMallocManaged(void **p, size_t n, unsigned f) { return IS(f, TOKEN) + take(p, n); }
int hipMallocPitch(void **p, size_t *pitch, size_t w, size_t h) { return take_rows(p, pitch, w, h); }
int hipMemAllocPitch(void **p, size_t *pitch, size_t w, size_t h, unsigned element) {
    return IS(element, TOKEN) + hipMallocPitch(p, pitch, w, h);
}
int hipMallocAsync(void **p, size_t n, void *s) { return IS(s, HANDLE) + take(p, n); }
int hipMallocFromPoolAsync(void **p, size_t n, void *pool, void *s) {
    return IS(pool, HANDLE) + IS(s, HANDLE) + take(p, n);
}
int hipMemMap(void *p, size_t n, size_t offset, void *handle, address_t flags) {
    return IS(offset, 0) + IS(handle, HANDLE) + IS(flags, TOKEN) + !(p && n);
}
int hipMemUnmap(void *p, size_t n) { return !p || n % 4096; }
int hipFree(void *p) { return give((uintptr_t)p); }
int hipFreeAsync(void *p, void *s) { return IS(s, HANDLE) + give((uintptr_t)p); }
int hipDeviceReset(void) { return give_all(); }
int hipGetDevice(int *device) { return *device = DEVICE, 0; }
int hipMemGetAddressRange(void **start, size_t *n, void *p) { return find(start, n, (uintptr_t)p); }

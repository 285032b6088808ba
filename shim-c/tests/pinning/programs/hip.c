/* A test double of libamdhip64. */
#include "ledger.h"

/* From ROCm 7 on, a call that succeeds leaves the last error as it was. */
int hip_keeps_errors;
static int last_error, last_result;

static int note(int result) {
    if (result || !hip_keeps_errors)
        last_error = result;
    return last_result = result;
}

int hipPeekAtLastError(void) { return note(last_error); }
int hipExtGetLastError(void) { return last_result; }
int hipGetLastError(void) {
    int error = last_error;
    return last_error = 0, error;
}

int hipMalloc(void **p, size_t n) { return note(take(p, n)); }
int hipExtMallocWithFlags(void **p, size_t n, unsigned f) { return note(IS(f, TOKEN) + take(p, n)); }
int hipMallocManaged(void **p, size_t n, unsigned f) { return note(IS(f, TOKEN) + take(p, n)); }
int hipMallocPitch(void **p, size_t *pitch, size_t w, size_t h) {
    return note(take_rows(p, pitch, w, h));
}
int hipMemAllocPitch(void **p, size_t *pitch, size_t w, size_t h, unsigned element) {
    return IS(element, TOKEN) + hipMallocPitch(p, pitch, w, h);
}
int hipMallocAsync(void **p, size_t n, void *s) { return note(IS(s, HANDLE) + take(p, n)); }
int hipMallocFromPoolAsync(void **p, size_t n, void *pool, void *s) {
    return note(IS(pool, HANDLE) + IS(s, HANDLE) + take(p, n));
}
int hipMemMap(void *p, size_t n, size_t offset, void *handle, address_t flags) {
    return note(IS(offset, 0) + IS(handle, HANDLE) + IS(flags, TOKEN) + !(p && n));
}
int hipMemUnmap(void *p, size_t n) { return note(!p || n % 4096); }
int hipFree(void *p) { return note(give((uintptr_t)p)); }
int hipFreeAsync(void *p, void *s) { return note(IS(s, HANDLE) + give((uintptr_t)p)); }
int hipIpcCloseMemHandle(void *p) { return note(give((uintptr_t)p)); }
int hipDeviceReset(void) { return note(give_all()); }
int hipGetDevice(int *device) { return *device = DEVICE, note(0); }
int hipMemGetAddressRange(void **start, size_t *n, void *p) {
    return note(find(start, n, (uintptr_t)p));
}
int hipDeviceGetDefaultMemPool(void **pool) { return *pool = HANDLE, note(0); }

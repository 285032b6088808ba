/* A test double of libcuda. Its look-up gives functions that it does not export, which no rewritten
 * symbol or slot can catch. */
#include "ledger.h"

/* Defines an exported function, and a hidden twin for the look-up to give. */
#define TWINS(name, result, ...)                                                                   \
    static int hidden_##name(__VA_ARGS__) { return result; }                                       \
    int name(__VA_ARGS__) { return result; }

TWINS(cuMemAlloc_v2, take(p, n), address_t *p, size_t n)
TWINS(cuMemAllocManaged, IS(f, TOKEN) + take(p, n), address_t *p, size_t n, unsigned f)
TWINS(cuMemAllocPitch_v2, IS(element, TOKEN) + take_rows(p, pitch, w, h), address_t *p,
      size_t *pitch, size_t w, size_t h, unsigned element)
TWINS(cuMemAllocAsync, IS(s, HANDLE) + take(p, n), address_t *p, size_t n, void *s)
TWINS(cuMemAllocAsync_ptsz, IS(s, NULL) + take(p, n), address_t *p, size_t n, void *s)
TWINS(cuMemAllocFromPoolAsync, IS(pool, HANDLE) + IS(s, HANDLE) + take(p, n), address_t *p,
      size_t n, void *pool, void *s)
TWINS(cuMemAllocFromPoolAsync_ptsz, IS(pool, HANDLE) + IS(s, NULL) + take(p, n), address_t *p,
      size_t n, void *pool, void *s)
TWINS(cuMemUnmap, !p || n % 4096, address_t p, size_t n)
TWINS(cuMemFree_v2, give(p), address_t p)
TWINS(cuMemFreeAsync, IS(s, HANDLE) + give(p), address_t p, void *s)
TWINS(cuMemFreeAsync_ptsz, IS(s, NULL) + give(p), address_t p, void *s)
TWINS(cuIpcCloseMemHandle, give(p), address_t p)
TWINS(cuCtxDestroy, IS(context, HANDLE) + give_all(), void *context)
TWINS(cuCtxDestroy_v2, IS(context, HANDLE) + give_all(), void *context)
TWINS(cuDevicePrimaryCtxReset, IS(device, DEVICE) + give_all(), int device)
TWINS(cuDevicePrimaryCtxReset_v2, IS(device, DEVICE) + give_all(), int device)
TWINS(cuDevicePrimaryCtxRelease, IS(device, DEVICE) + give_all(), int device)
/* Someone else still retains the context. */
TWINS(cuDevicePrimaryCtxRelease_v2, IS(device, DEVICE), int device)

static int hidden_cuMemAlloc_v9(void) { return TOKEN; }
static int hidden_cuGetProcAddress_v2(const char *, void **, int, uint64_t, int *);

/* A later row overrides an earlier one. cuMemMap stands for a function that is not there. */
#define FORM(name, suffix, since, flags) {#name, hidden_##name##suffix, since, flags}
static const struct {
    const char *name;
    void *function;
    int since;
    uint64_t flags;
} forms[] = {
    FORM(cuMemAlloc, _v2, 3020, 0),
    FORM(cuMemAlloc, _v9, 99000, 0),
    FORM(cuMemAllocManaged, , 6000, 0),
    FORM(cuMemAllocPitch, _v2, 3020, 0),
    FORM(cuMemAllocAsync, , 11020, 0),
    FORM(cuMemAllocAsync, _ptsz, 11020, PER_THREAD_STREAM),
    FORM(cuMemAllocFromPoolAsync, , 11020, 0),
    FORM(cuMemAllocFromPoolAsync, _ptsz, 11020, PER_THREAD_STREAM),
    FORM(cuMemUnmap, , 10020, 0),
    FORM(cuMemFree, _v2, 3020, 0),
    FORM(cuMemFreeAsync, , 11020, 0),
    FORM(cuMemFreeAsync, _ptsz, 11020, PER_THREAD_STREAM),
    FORM(cuIpcCloseMemHandle, , 4010, 0),
    FORM(cuCtxDestroy, , 2000, 0),
    FORM(cuCtxDestroy, _v2, 4000, 0),
    FORM(cuDevicePrimaryCtxReset, , 7000, 0),
    FORM(cuDevicePrimaryCtxReset, _v2, 11000, 0),
    FORM(cuDevicePrimaryCtxRelease, , 7000, 0),
    FORM(cuDevicePrimaryCtxRelease, _v2, 11000, 0),
    FORM(cuGetProcAddress, _v2, 12000, 0),
};

static int hidden_cuGetProcAddress_v2(const char *name, void **found, int version, uint64_t flags,
                                      int *status) {
    *found = NULL;
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
        if (!strcmp(name, forms[i].name) && version >= forms[i].since && !(forms[i].flags & ~flags))
            *found = forms[i].function;
    if (status)
        *status = !*found;
    return 0;
}

int cuGetProcAddress_v2(const char *name, void **found, int version, uint64_t flags, int *status) {
    return hidden_cuGetProcAddress_v2(name, found, version, flags, status);
}
int cuGetProcAddress(const char *name, void **found, int version, uint64_t flags) {
    return hidden_cuGetProcAddress_v2(name, found, version, flags, NULL);
}

int cuMemMap(address_t p, size_t n, size_t offset, address_t handle, address_t flags) {
    return IS(offset, 0) + IS(handle, TOKEN) + IS(flags, TOKEN) + !(p && n);
}
int cuCtxDetach(void *context) { return IS(context, HANDLE) + give_all(); }
int cuCtxGetDevice(int *device) { return *device = DEVICE, 0; }
int cuMemGetAddressRange_v2(address_t *start, size_t *n, address_t p) { return find(start, n, p); }
int cuPointerGetAttribute(void *answer, int attribute, address_t p) {
    address_t start;
    size_t size;
    *(unsigned *)answer = 2;
    return IS(attribute, 2) + find(&start, &size, p);
}

/* What gpu.c needs beside those. The arguments that are left out are ignored. */
int cuInit(void) { return 0; }
int cuDeviceGet(int *device) { return *device = DEVICE, 0; }
int cuDevicePrimaryCtxRetain(void **context) { return *context = HANDLE, 0; }
int cuCtxCreate_v2(void **context) { return *context = HANDLE, 0; }
int cuCtxSetCurrent(void) { return 0; }
int cuDeviceGetDefaultMemPool(void **pool) { return *pool = HANDLE, 0; }
int cuMemGetAllocationGranularity(size_t *size) { return *size = 4096, 0; }
int cuMemAddressReserve(address_t *p) { return *p = 1 << 20, 0; }
int cuMemCreate(address_t *handle) { return *handle = TOKEN, 0; }

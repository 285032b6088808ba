/* A program that links no vendor's library, and opens the driver itself after asking for hooks. */
#include "heard.h"
#include "vendors.h"

#include <dlfcn.h>

static void found(void) {
    listen();
    CHECK(tapmalloc_device_hook(TAPMALLOC_VENDOR_CUDA) == 0);
    CHECK(tapmalloc_device_hook(TAPMALLOC_VENDOR_CUDA) == 0);
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    __typeof__(cuMemAlloc_v2) *allocate = dlsym(driver, "cuMemAlloc_v2");
    address_t address;
    CHECK(dlclose(driver) == 0 && allocate(&address, 100) == 0);
    EXPECT(ALLOC, TAPMALLOC_MEMORY_CUDA, DEVICE, address, 100);
}

static void missing(void) {
    void *installed = dlopen("libamdhip64.so", RTLD_LAZY);
    CHECK_THAT(tapmalloc_device_hook(TAPMALLOC_VENDOR_HIP), ==, installed ? 0 : -ENOENT);
    CHECK(tapmalloc_device_hook(0) == -EINVAL);
}

static void switched_off(void) { CHECK(tapmalloc_device_hook(TAPMALLOC_VENDOR_CUDA) == -ENOTSUP); }

MAIN(CASE(found), CASE(missing), CASE(switched_off))

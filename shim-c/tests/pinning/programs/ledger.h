/* The allocations of a vendor's test double. Its addresses are not mapped, and are reused at once. */
#include "vendors.h"

#include <check.h>

#define BASE 0x100000000000
#define STRIDE 0x100000
#define SLOTS 64

static size_t sizes[SLOTS];

static int take(void *result, size_t size) {
    for (uintptr_t slot = 0; slot < SLOTS && size <= STRIDE; slot++) {
        if (!sizes[slot]) {
            sizes[slot] = size;
            uintptr_t address = BASE + slot * STRIDE;
            memcpy(result, &address, sizeof address);
            return 0;
        }
    }
    return OUT_OF_MEMORY;
}

static int take_rows(void *result, size_t *pitch, size_t width, size_t height) {
    CHECK(width <= PITCH);
    return take(result, (*pitch = PITCH) * height);
}

static int find(void *start, size_t *size, uintptr_t address) {
    uintptr_t slot = (address - BASE) / STRIDE, first = BASE + slot * STRIDE;
    if (slot >= SLOTS || address - first >= sizes[slot])
        return INVALID_VALUE;
    memcpy(start, &first, sizeof first);
    *size = sizes[slot];
    return 0;
}

static int give(uintptr_t address) {
    uintptr_t start = 0;
    size_t size;
    if (address && (find(&start, &size, address) || start != address))
        return INVALID_VALUE;
    if (address)
        sizes[(address - BASE) / STRIDE] = 0;
    return 0;
}

static int give_all(void) {
    memset(sizes, 0, sizeof sizes);
    return 0;
}

/* Checks an argument that only passes through, and is then 0. */
#ifdef ANY_ARGUMENTS
#define IS(argument, expected) ((void)(argument), 0)
#else
#define IS(argument, expected) (CHECK((argument) == (expected)), 0)
#endif

/* Counts calls by defining the malloc family and passing them on, as profilers and test frameworks
 * do. It can also make one call fail. */
#include <errno.h>
#include <stddef.h>

#ifdef __cplusplus
#define NOEXCEPT noexcept
extern "C" {
#else
#define NOEXCEPT
#endif

void *__libc_malloc(size_t);
void *__libc_memalign(size_t, size_t);
void __libc_free(void *);

volatile long mallocs, frees, failures_to_come;

void *malloc(size_t size) NOEXCEPT {
    if (failures_to_come > 0) {
        failures_to_come = failures_to_come - 1;
        return NULL;
    }
    mallocs = mallocs + 1;
    return __libc_malloc(size);
}

void *aligned_alloc(size_t alignment, size_t size) NOEXCEPT {
    mallocs = mallocs + 1;
    return __libc_memalign(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size) NOEXCEPT {
    return (*block = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}

void free(void *block) NOEXCEPT {
    frees = frees + (block != NULL);
    __libc_free(block);
}

#ifdef __cplusplus
}
#endif

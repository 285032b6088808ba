/* Libraries that must not win a race, one for each macro: ABSENT has no malloc,
 * FORWARDS hands every call to glibc, RUNS_OUT has 16 MiB and never reuses it, and
 * CHATTERS, when it has run out, ends the program as a success with other output. */
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#ifdef FORWARDS
void *__libc_malloc(size_t size);
#define take __libc_malloc
#else
__attribute__((unused)) static void *take(size_t size) {
    static _Alignas(16) char heap[16 << 20];
    static size_t used;
    size = (size + 31) & ~(size_t)15;
    size_t before = __atomic_fetch_add(&used, size, __ATOMIC_RELAXED);
    if (before + size <= sizeof heap)
        return heap + before;
#ifdef CHATTERS
    _exit(write(1, "done\n", 5) != 5);
#endif
    return NULL;
}
#endif

#ifndef ABSENT
void *malloc(size_t size) { return take(size); }
void free(void *block) { (void)block; }

void *calloc(size_t count, size_t size) {
    void *block = take(count * size);
    return block ? memset(block, 0, count * size) : NULL;
}

/* The programs of these tests call neither, but the probe looks for them. */
void *realloc(void *block, size_t size) { return block ? NULL : take(size); }

int posix_memalign(void **block, size_t alignment, size_t size) {
    (void)block, (void)alignment, (void)size;
    return ENOMEM;
}
#endif

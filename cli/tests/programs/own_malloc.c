/* A malloc that never frees, as a program may have of its own. With WRAPS, it passes each call on
 * instead. With PREFIXED, it has the name of a jemalloc that is linked in. */
#include <stddef.h>
#include <string.h>

#ifdef PREFIXED
void *je_malloc(size_t size) { return (void)size, NULL; }
#elif defined WRAPS
void *__libc_malloc(size_t);
void *malloc(size_t size) { return __libc_malloc(size); }
#else
static _Alignas(16) char pool[1 << 20];
static size_t used;

void *malloc(size_t size) {
    used += (size + 15) / 16 * 16;
    return used <= sizeof pool ? pool + used - (size + 15) / 16 * 16 : NULL;
}

void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *old, size_t size) { return old ? memmove(malloc(size), old, size) : malloc(size); }
void free(void *block) { (void)block; }
#endif

/* Stands for another allocator. */
#include <dlfcn.h>
#include <stddef.h>

#ifdef __GLIBC__
void *__libc_malloc(size_t);
#else
#define __libc_malloc ((void *(*)(size_t))dlsym(RTLD_NEXT, "malloc"))
#endif

void *malloc(size_t size) { return __libc_malloc(size); }

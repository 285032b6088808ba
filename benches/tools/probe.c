/* Says who serves malloc in this process: the file that defines each function, and
 * whether glibc's own heap grew. A library can export malloc and still pass every
 * call on, so names alone prove nothing. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "../bench.h"

#include <dlfcn.h>

int main(void) {
    static const char *const names[] = {"malloc", "calloc", "realloc", "free", "posix_memalign"};
    for (size_t at = 0; at < sizeof names / sizeof *names; at++) {
        Dl_info found;
        require(dladdr(dlsym(RTLD_DEFAULT, names[at]), &found), "a function is missing");
        printf("%s %s\n", names[at], found.dli_fname);
    }

    /* An allocator may redirect libc's statistics to its own, so look at the break
     * instead: glibc's first arena grows it, and labels each block with its size. */
    enum { BLOCKS = 4096, SIZE = 1000, CHUNK = 1008 };
    char *before = sbrk(0);
    size_t glibc_like = 0;
    for (size_t count = 0; count < BLOCKS; count++) {
        char *volatile block = block_new(SIZE);
        if (block > before && block < (char *)sbrk(0))
            glibc_like += (((size_t *)block)[-1] & ~(size_t)7) == CHUNK;
    }
    printf("heap %s\n", glibc_like > BLOCKS / 2 ? "glibc" : "other");
    return 0;
}

/* A corpus for leak checkers. `PROGRAM CASE` runs one case. With no argument, it prints for each its name
 * and what it loses: bytes and blocks directly, and then bytes and blocks through those. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))

struct example {
    const char *name;
    void (*run)(void);
    size_t lost[4];
};

/* Keeps the compiler from dropping the block, and from knowing what became of it. */
static inline void *use(void *block) {
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

static int run_example(const struct example *all, size_t count, const char *name) {
    for (const struct example *it = all; it < all + count; it++) {
        if (!name) {
            printf("%s %zu %zu %zu %zu\n", it->name, it->lost[0], it->lost[1], it->lost[2], it->lost[3]);
        } else if (!strcmp(name, it->name)) {
            it->run();
            return 0;
        }
    }
    return name ? 2 : 0;
}

/* A program without jemalloc, tcmalloc or mimalloc that looks for them, as folly does. */
#include "support.h"

__attribute__((weak)) void *mallocx(size_t, int);
__attribute__((weak)) int mallctl(const char *, void *, size_t *, void *, size_t);

static void probing_finds_no_other_allocator(void) {
    CHECK(mallocx == NULL && mallctl == NULL);
    const char *names[] = {"nallocx", "sdallocx", "tc_malloc", "mi_malloc"};
    for (size_t index = 0; index < COUNT(names); index++)
        CHECK(dlsym(RTLD_DEFAULT, names[index]) == NULL);
}

/* It was never the program's malloc, so the program keeps the two heaps apart by itself. */
static void an_allocator_that_is_opened_later_is_left_alone(void) {
    void *mimalloc = dlopen("libmimalloc.so", RTLD_NOW);
    CHECK(mimalloc != NULL);
    void *block = ((void *(*)(size_t))dlsym(mimalloc, "mi_malloc"))(100);
    CHECK(block != NULL && !(on_tapmalloc() && tapmalloc_owns(block)));
    ((void (*)(void *))dlsym(mimalloc, "mi_free"))(block);
}

MAIN(CASE(probing_finds_no_other_allocator), CASE(an_allocator_that_is_opened_later_is_left_alone))

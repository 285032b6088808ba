/* The ordinary use of each exported function. */
#include "support.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

void *__libc_malloc(size_t);
void __libc_free(void *);
void *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
void *__libc_valloc(size_t);
void *__libc_pvalloc(size_t);
struct mallinfo __libc_mallinfo(void);
int __libc_mallopt(int, int);
#ifndef __GLIBC__
#pragma weak __libc_malloc
#pragma weak __libc_free
#pragma weak __libc_calloc
#pragma weak __libc_realloc
#pragma weak __libc_memalign
#pragma weak __libc_valloc
#pragma weak __libc_pvalloc
#pragma weak __libc_mallinfo
#pragma weak __libc_mallopt
#endif

static void try_malloc(void *(*allocate)(size_t), void (*release)(void *)) {
    FOR_EACH_SIZE(size) {
        char *first = memset(served(allocate(size)), 1, size);
        char *second = memset(served(allocate(size)), 2, size);
        CHECK(holds(first, size, 1) && holds(second, size, 2));
        release(first);
        release(second);
    }
}

/* A function that frees must keep 16 MiB of traffic from piling up. */
static void try_release(void *(*allocate)(size_t), void (*release)(void *, size_t)) {
    release(NULL, 0);
    FOR_EACH_SIZE(size) {
        size_t before = in_use();
        for (size_t total = 0; total < 16 * MIB; total += size + 64)
            release(served(allocate(size)), size);
        CHECK_THAT(in_use(), <, before + 2 * MIB);
    }
}

static void try_calloc(void *(*allocate)(size_t, size_t)) {
    FOR_EACH_SIZE(size) {
        for (int round = 0; round < 3; round++) {
            char *block = served(allocate(size, 2));
            CHECK(holds(block, 2 * size, 0));
            free(memset(block, 0xff, 2 * size));
        }
    }
}

static void try_realloc(void *(*resize)(void *, size_t)) {
    FOR_EACH_SIZE(from) {
        for (size_t to = 1; to <= 64 * MIB; to *= 7) {
            size_t kept = from < to ? from : to;
            char *block = memset(served(resize(NULL, from)), 7, kept);
            block = served(resize(block, to));
            CHECK(holds(block, kept, 7));
            CHECK_THAT(malloc_usable_size(block), >=, to);
            free(block);
        }
    }
}

static void try_aligned(void *(*allocate)(size_t, size_t)) {
    for (size_t alignment = sizeof(void *); alignment <= 4 * MIB; alignment *= 2) {
        FOR_EACH_SIZE(size) {
            char *blocks[3];
            for (size_t i = 0; i < COUNT(blocks); i++) {
                blocks[i] = served(allocate(alignment, size));
                CHECK(is_aligned(blocks[i], alignment));
                CHECK_THAT(malloc_usable_size(blocks[i]), >=, size);
                blocks[i][0] = blocks[i][size - 1] = 1;
            }
            for (size_t i = 0; i < COUNT(blocks); i++)
                free(blocks[i]);
        }
    }
}

static void try_paged(void *(*allocate)(size_t), bool whole_pages) {
    size_t page = getpagesize();
    FOR_EACH_SIZE(size) {
        char *block = served(allocate(size));
        CHECK(is_aligned(block, page));
        CHECK_THAT(malloc_usable_size(block), >=, whole_pages ? (size + page - 1) & -page : size);
        free(block);
    }
}

static void try_mallopt(int (*set)(int, int)) {
    CHECK(set(M_MMAP_MAX, 0) == 1);
    served(malloc(100 * MIB));
    CHECK_THAT(mallinfo2().hblks, ==, 0);
}

static void try_mallinfo(struct mallinfo (*report)(void)) {
    chain(100, MIB);
    served(malloc(100 * MIB));
    struct mallinfo narrow = report();
    struct mallinfo2 wide = mallinfo2();
    CHECK_THAT(narrow.arena, ==, wide.arena);
    CHECK_THAT(narrow.uordblks, ==, wide.uordblks);
    CHECK_THAT(narrow.fordblks, ==, wide.fordblks);
    CHECK_THAT(narrow.hblks, ==, 1);
    CHECK_THAT(narrow.hblkhd, >=, 100 * MIB);
}

/* Older glibc lacks the sized forms, and keeps `cfree` for old binaries only. */
static void *function_or_free(const char *name) {
    void *function = dlsym(RTLD_DEFAULT, name);
    CHECK(function != NULL || !on_tapmalloc());
    return function != NULL ? function : (void *)free;
}

static void *aligned_to_256(size_t size) { return aligned_alloc(256, size); }

static void release_aligned(void *block, size_t size) {
    static void (*release)(void *, size_t, size_t);
    if (release == NULL)
        release = function_or_free("free_aligned_sized");
    release(block, 256, size);
}

static void *through_posix_memalign(size_t alignment, size_t size) {
    void *block = NULL;
    CHECK(posix_memalign(&block, alignment, size) == 0);
    return block;
}

static void *through_reallocarray(void *block, size_t size) { return reallocarray(block, size, 1); }

static void calls_malloc(void) { try_malloc(malloc, free); }
static void calls_free(void) { try_release(malloc, (void *)free); }
static void calls_calloc(void) { try_calloc(calloc); }
static void calls_realloc(void) { try_realloc(realloc); }
static void calls_aligned_alloc(void) { try_aligned(aligned_alloc); }
static void calls_memalign(void) { try_aligned(memalign); }
static void calls_posix_memalign(void) { try_aligned(through_posix_memalign); }
static void calls_valloc(void) { try_paged(valloc, false); }
static void calls_pvalloc(void) { try_paged(pvalloc, true); }
static void calls_free_sized(void) { try_release(malloc, function_or_free("free_sized")); }
static void calls_free_aligned_sized(void) { try_release(aligned_to_256, release_aligned); }
static void calls_cfree(void) { try_release(malloc, function_or_free("cfree")); }
static void calls_mallopt(void) { try_mallopt(mallopt); }
static void calls_mallinfo(void) { try_mallinfo(mallinfo); }
static void calls_libc_malloc(void) { try_malloc(__libc_malloc, free); }
static void calls_libc_free(void) { try_release(malloc, (void *)__libc_free); }
static void calls_libc_calloc(void) { try_calloc(__libc_calloc); }
static void calls_libc_realloc(void) { try_realloc(__libc_realloc); }
static void calls_libc_memalign(void) { try_aligned(__libc_memalign); }
static void calls_libc_valloc(void) { try_paged(__libc_valloc, false); }
static void calls_libc_pvalloc(void) { try_paged(__libc_pvalloc, true); }
static void calls_libc_mallinfo(void) { try_mallinfo(__libc_mallinfo); }
static void calls_libc_mallopt(void) { try_mallopt(__libc_mallopt); }
static void calls_reallocarray(void) { try_realloc(through_reallocarray); }

static void calls_strdup(void) {
    char *copy = served(strdup("text"));
    CHECK(strcmp(copy, "text") == 0);
    free(copy);
}

static void calls_malloc_usable_size(void) {
    FOR_EACH_SIZE(size) {
        size_t usable = malloc_usable_size(served(malloc(size)));
        CHECK_THAT(usable, >=, size);
        CHECK_THAT(usable, <=, size + size / 4 + 32);
    }
}

static void calls_malloc_trim(void) {
    CHECK(mallopt(M_TRIM_THRESHOLD, GIB) == 1);
    free_chain(chain(50 * KIB, 16 * MIB));
    long long before = resident();
    CHECK_THAT(malloc_trim(0), ==, 1);
    CHECK_THAT(before - resident(), >, 15 * MIB);
}

static void calls_mallinfo2(void) {
    for (size_t size = 64; size <= 64 * KIB; size *= 4) {
        size_t before = mallinfo2().uordblks;
        void *blocks = chain(size, 16 * MIB);
        struct mallinfo2 full = mallinfo2();
        CHECK_THAT(full.uordblks - before, >=, 15 * MIB);
        CHECK_THAT(full.uordblks - before, <=, 21 * MIB);
        CHECK_THAT(full.uordblks + full.fordblks, ==, full.arena);
        free_chain(blocks);
        CHECK_THAT(mallinfo2().uordblks, <, before + 2 * MIB);
    }
    char *mapped = served(malloc(100 * MIB));
    CHECK_THAT(mallinfo2().hblks, ==, 1);
    CHECK_THAT(mallinfo2().hblkhd / MIB, ==, 100);
    mapped = served(realloc(mapped, 200 * MIB));
    CHECK_THAT(mallinfo2().hblkhd / MIB, ==, 200);
    free(mapped);
    CHECK_THAT(mallinfo2().hblks, ==, 0);
    /* glibc 2.43 loses count of 16 bytes. */
    CHECK_THAT(mallinfo2().hblkhd, <=, on_tapmalloc() ? 0 : 16);
}

/* The Rust side reads these two reports. */
static void calls_malloc_stats(void) {
    chain(4 * KIB, 16 * MIB);
    served(malloc(100 * MIB));
    malloc_stats();
}

static void calls_malloc_info(void) {
    chain(4 * KIB, 16 * MIB);
    served(malloc(100 * MIB));
    CHECK(malloc_info(1, stdout) != 0);
    CHECK(malloc_info(0, stdout) == 0);
}

static void calls_tapmalloc_owns(void) {
    static char global[16];
    char local[16] = {0};
    CHECK(!tapmalloc_owns(NULL) && !tapmalloc_owns(global) && !tapmalloc_owns(local));
    for (int bit = 0; bit < 64; bit++)
        CHECK(!tapmalloc_owns((void *)(UINTPTR_MAX << bit)));
    try_malloc(malloc, free);
}

static void calls_tapmalloc_check(void) {
    char *block = served(malloc(100 * KIB));
    CHECK(tapmalloc_check() == 0);
    memset(alias(block) - 16, 0x41, 16);
    _exit(tapmalloc_check() != 0 ? 0 : 1);
}

static void calls_tapmalloc_version(void) {
    const char *(*version)(void) = dlsym(RTLD_DEFAULT, "tapmalloc_version");
    CHECK(version != NULL);
    fputs(version(), stdout);
}

MAIN(CASE(calls_malloc), CASE(calls_free), CASE(calls_calloc), CASE(calls_realloc),
     CASE(calls_aligned_alloc), CASE(calls_memalign), CASE(calls_posix_memalign),
     CASE(calls_valloc), CASE(calls_pvalloc), CASE(calls_malloc_usable_size),
     CASE(calls_free_sized), CASE(calls_free_aligned_sized), CASE(calls_cfree), CASE(calls_mallopt),
     CASE(calls_malloc_trim), CASE(calls_mallinfo), CASE(calls_mallinfo2), CASE(calls_malloc_stats),
     CASE(calls_malloc_info), CASE(calls_libc_malloc), CASE(calls_libc_free),
     CASE(calls_libc_calloc), CASE(calls_libc_realloc), CASE(calls_libc_memalign),
     CASE(calls_libc_valloc), CASE(calls_libc_pvalloc), CASE(calls_libc_mallinfo),
     CASE(calls_libc_mallopt), CASE(calls_reallocarray), CASE(calls_strdup),
     CASE(calls_tapmalloc_owns), CASE(calls_tapmalloc_check), CASE(calls_tapmalloc_version))

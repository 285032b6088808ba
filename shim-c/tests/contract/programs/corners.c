/* Zero, huge and ill-formed requests, and what each does to errno. */
#include "support.h"
#ifdef __GLIBC__
#include <gnu/libc-version.h>
#else
#define gnu_get_libc_version() "0"
#endif

#define CHECK_REFUSED(call, error)                                                                 \
    do {                                                                                           \
        errno = 0;                                                                                 \
        CHECK(alias(call) == NULL);                                                                \
        CHECK_THAT(errno, ==, error);                                                              \
    } while (0)

static void size_zero_is_unique(void) {
    void *blocks[] = {malloc(0),       malloc(0),         calloc(0, 8),         calloc(8, 0),
                      realloc(NULL, 0), memalign(4096, 0), aligned_alloc(64, 0), valloc(0),
                      pvalloc(0),      memalign(MIB, 0),  NULL};
    CHECK(posix_memalign(&blocks[COUNT(blocks) - 1], 32, 0) == 0);
    for (size_t i = 0; i < COUNT(blocks); i++) {
        served(blocks[i]);
        for (size_t j = 0; j < i; j++)
            CHECK(blocks[i] != blocks[j]);
    }
    for (size_t i = 0; i < COUNT(blocks); i++)
        free(blocks[i]);
}

static void realloc_to_zero_frees(void) {
    FOR_EACH_SIZE(size) {
        size_t before = in_use();
        for (size_t total = 0; total < 16 * MIB; total += size + 64)
            CHECK(alias(realloc(served(malloc(size)), 0)) == NULL);
        CHECK_THAT(in_use(), <, before + 2 * MIB);
    }
}

static void any_size_is_aligned_to_16(void) {
    for (size_t size = 0; size < 4 * MIB; size += 1 + size / 512) {
        void *blocks[] = {malloc(size), calloc(size, 1), realloc(malloc(1), size + 1),
                          memalign(8, size)};
        for (size_t i = 0; i < COUNT(blocks); i++) {
            CHECK(is_aligned(served(blocks[i]), 16));
            free(blocks[i]);
        }
        size += size > 64 * KIB ? size / 8 : 0;
    }
}

static void check_impossible(size_t size) {
    void *block = NULL;
    CHECK_REFUSED(malloc(size), ENOMEM);
    CHECK_REFUSED(calloc(1, size), ENOMEM);
    CHECK_REFUSED(realloc(NULL, size), ENOMEM);
    CHECK_REFUSED(memalign(64, size), ENOMEM);
    CHECK_REFUSED(aligned_alloc(GIB, size), ENOMEM);
    CHECK_REFUSED(valloc(size), ENOMEM);
    CHECK_REFUSED(pvalloc(size), ENOMEM);
    CHECK_THAT(posix_memalign(&block, 64, size), ==, ENOMEM);
}

/* Sizes just under a limit are the ones that rounding up would wrap. */
static void above_ptrdiff_max(void) {
    for (int bit = 0; bit < 63; bit++) {
        check_impossible(SIZE_MAX << bit);
        check_impossible((size_t)PTRDIFF_MAX + ((size_t)1 << bit));
    }
    churn(1, 100);
}

static void more_than_the_kernel_grants(void) {
    for (int bit = 0; bit < 62; bit++)
        check_impossible((size_t)PTRDIFF_MAX + 1 - ((size_t)1 << bit));
    check_impossible(opaque((size_t)1 << 58));
    CHECK_REFUSED(memalign(opaque((size_t)1 << 62), 1), ENOMEM);
    CHECK_REFUSED(memalign(opaque((size_t)1 << 63), 1), ENOMEM);
    /* The sum overflows in glibc 2.34, which then crashes. */
    if (on_tapmalloc())
        CHECK_REFUSED(memalign(opaque((size_t)1 << 63), PTRDIFF_MAX), ENOMEM);
    churn(1, 100);
}

static void calloc_overflow(void) {
    for (int bit = 1; bit < 64; bit++) {
        size_t count = (size_t)1 << bit, size = (size_t)1 << (64 - bit);
        CHECK_REFUSED(calloc(count, size), ENOMEM);
        CHECK_REFUSED(calloc(count + 1, size), ENOMEM);
        CHECK_REFUSED(reallocarray(NULL, count, size), ENOMEM);
    }
    free(served(calloc(opaque(SIZE_MAX), 0)));
}

static void pvalloc_of_size_max(void) { CHECK_REFUSED(pvalloc(opaque(SIZE_MAX)), ENOMEM); }

static void failed_realloc_keeps_the_block(void) {
    const size_t impossible[] = {(size_t)1 << 58, PTRDIFF_MAX, SIZE_MAX - 4096, SIZE_MAX};
    FOR_EACH_SIZE(size) {
        char *block = filled(size, 9);
        for (size_t i = 0; i < COUNT(impossible); i++)
            CHECK_REFUSED(realloc(alias(block), impossible[i]), ENOMEM);
        CHECK(holds(served(block), size, 9));
        free(block);
    }
}

static void memalign_rounds_the_alignment_up(void) {
    const size_t asked[] = {0, 3, 48, 5000}, given[] = {16, 16, 64, 8192};
    for (size_t i = 0; i < 32 * COUNT(asked); i++)
        CHECK(is_aligned(served(memalign(asked[i % 4], 40 + i)), given[i % 4]));
}

static void memalign_above_two_to_the_63(void) {
    CHECK_REFUSED(memalign(opaque(((size_t)1 << 63) + 1), 8), EINVAL);
    CHECK_REFUSED(memalign(opaque(SIZE_MAX), 8), EINVAL);
}

static void aligned_alloc_needs_a_power_of_two(void) {
    const size_t alignments[] = {0, 3, 48, 5000};
    for (size_t i = 0; i < COUNT(alignments); i++) {
        if (on_tapmalloc() || strverscmp(gnu_get_libc_version(), "2.38") >= 0)
            CHECK_REFUSED(aligned_alloc(alignments[i], 96), EINVAL);
        else
            served(aligned_alloc(alignments[i], 96));
    }
    served(aligned_alloc(1, 96));
}

static void aligned_alloc_takes_any_size(void) {
    CHECK(is_aligned(served(aligned_alloc(64, 10)), 64));
}

static void posix_memalign_leaves_the_output_alone(void) {
    const size_t alignments[] = {0, 1, 2, 4, 24, 48, SIZE_MAX};
    void *output = &output;
    for (size_t i = 0; i < COUNT(alignments); i++)
        CHECK_THAT(posix_memalign(&output, alignments[i], 8), ==, EINVAL);
    CHECK_THAT(posix_memalign(&output, 64, opaque(SIZE_MAX)), ==, ENOMEM);
    CHECK(output == &output);
}

static void alignments_up_to_a_gibibyte(void) {
    long long before = resident();
    for (size_t alignment = 16; alignment <= GIB; alignment *= 2) {
        char *block = memset(served(memalign(alignment, 100)), 5, 100);
        CHECK(is_aligned(block, alignment));
        CHECK_THAT(resident() - before, <, 4 * MIB);
        block = served(realloc(block, 100 * KIB));
        CHECK(holds(block, 100, 5));
        free(block);
    }
}

#define KEEPS_ERRNO(call) (errno = EDOM, (call), CHECK(errno == EDOM))

static void *use_every_call(void *unused) {
    for (int round = 0; round < 50; round++) {
        FOR_EACH_SIZE(size) {
            if (size > MIB && round > 0)
                continue;
            void *block = NULL;
            KEEPS_ERRNO(block = malloc(size));
            KEEPS_ERRNO(malloc_usable_size(block));
            KEEPS_ERRNO(block = served(realloc(block, size * 3)));
            KEEPS_ERRNO(free(block));
            KEEPS_ERRNO(block = memalign(256, size));
            KEEPS_ERRNO(free(block));
            KEEPS_ERRNO(block = calloc(size % MIB, 1));
            KEEPS_ERRNO(free(block));
        }
        KEEPS_ERRNO(malloc_trim(0));
    }
    return unused;
}

/* With threads, because a wait for a lock is a system call that can fail. */
static void success_keeps_errno(void) {
    pthread_t threads[4];
    use_every_call(NULL);
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start(use_every_call, NULL);
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}

static void usable_size_of_null(void) { CHECK_THAT(malloc_usable_size(NULL), ==, 0); }

static void usable_bytes_can_be_written(void) {
    for (size_t size = 0; size < 4 * MIB; size += 1 + size / 16) {
        char *blocks[4];
        for (int i = 0; i < 4; i++)
            blocks[i] = served(i == 2 ? memalign(128, size) : malloc(size));
        for (int i = 0; i < 4; i++)
            memset(blocks[i], ~i, malloc_usable_size(blocks[i]));
        for (int i = 0; i < 4; i++) {
            size_t usable = malloc_usable_size(blocks[i]);
            char *grown = served(realloc(blocks[i], usable + 100));
            CHECK(holds(grown, usable, ~i));
            free(grown);
        }
    }
}

static void realloc_to_usable_size_stays(void) {
    /* glibc 2.36 may move a mapped block. */
    for (size_t size = 1; size < (on_tapmalloc() ? 64 * MIB : 64 * KIB); size += 1 + size / 16) {
        char *block = served(size % 3 ? malloc(size) : memalign(128, size));
        CHECK(served(realloc(alias(block), malloc_usable_size(block))) == block);
        free(block);
    }
}

static void mallopt_of_unknown_parameter(void) {
    CHECK_THAT(mallopt(12345, 1), ==, 1);
    CHECK_THAT(mallopt(-12345, -1), ==, 1);
}

static void calloc_leaves_fresh_pages_alone(void) {
    long long before = resident();
    served(calloc(256, MIB));
    CHECK_THAT(resident() - before, <, 4 * MIB);
}

MAIN(CASE(size_zero_is_unique), CASE(realloc_to_zero_frees), CASE(any_size_is_aligned_to_16),
     CASE(above_ptrdiff_max), CASE(more_than_the_kernel_grants), CASE(calloc_overflow),
     CASE(pvalloc_of_size_max), CASE(failed_realloc_keeps_the_block),
     CASE(memalign_rounds_the_alignment_up), CASE(memalign_above_two_to_the_63),
     CASE(aligned_alloc_needs_a_power_of_two), CASE(aligned_alloc_takes_any_size),
     CASE(posix_memalign_leaves_the_output_alone), CASE(alignments_up_to_a_gibibyte),
     CASE(success_keeps_errno), CASE(usable_size_of_null), CASE(usable_bytes_can_be_written),
     CASE(realloc_to_usable_size_stays), CASE(mallopt_of_unknown_parameter),
     CASE(calloc_leaves_fresh_pages_alone))

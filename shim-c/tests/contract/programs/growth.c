/* What the heap does ahead of a program, or all at once, and the worst case of each. The program
 * defines `madvise`, which the heap calls, to see that. */
#include "support.h"
#include <sys/mman.h>
#include <sys/syscall.h>

/* libc declares its functions `leaf`, so the compiler assumes that they never come back here. */
static volatile size_t prefaulted, purged;

/* A purge takes as long as it has resident pages to free. */
static size_t resident_in(char *start, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), bytes = 0;
    unsigned char is_resident = 0;
    for (size_t offset = 0; offset < size; offset += page) {
        CHECK(mincore(start + offset, page, &is_resident) == 0);
        bytes += (is_resident & 1) * page;
    }
    return bytes;
}

/* Prefaulting is done by hand, since older kernels lack the call. */
int madvise(void *address, size_t size, int advice) {
    enum { POPULATE_WRITE = 23 };
    if (advice == MADV_DONTNEED)
        purged += resident_in(address, size);
    if (advice != POPULATE_WRITE)
        return (int)syscall(SYS_madvise, address, size, advice);
    prefaulted += size;
    for (size_t offset = 0; offset < size; offset += 4 * KIB)
        __atomic_fetch_or((char *)address + offset, 0, __ATOMIC_RELAXED);
    return 0;
}

static void barely_use(size_t size, size_t count) {
    while (count-- > 0)
        *served(malloc(size)) = 1;
}

static void written_blocks_of_any_size_are_prefaulted(void) {
    for (size_t size = 100; size < MIB; size *= 20) {
        size_t before = prefaulted;
        chain(size, 32 * MIB);
        CHECK_THAT(prefaulted - before, >, 24 * MIB);
    }
}

static void memory_that_was_purged_is_prefaulted_again(void) {
    void *blocks = chain(100, 32 * MIB);
    served(malloc(900 * KIB));
    free_chain(blocks);
    malloc_trim(0);
    size_t before = prefaulted;
    chain(100, 32 * MIB);
    CHECK_THAT(prefaulted - before, >, 24 * MIB);
}

static void barely_used_blocks_after_written_ones_cost_little(void) {
    chain(500 * KIB, 32 * MIB);
    size_t before = prefaulted;
    barely_use(500 * KIB, 400);
    CHECK_THAT(prefaulted - before, <, 8 * MIB);
}

static void barely_used_blocks_among_small_ones_cost_no_more_than_those(void) {
    for (size_t small = 16 * KIB; small <= MIB; small *= 4) {
        size_t before = prefaulted;
        for (int round = 0; round < 32; round++) {
            chain(200, small);
            barely_use(900 * KIB, 2);
        }
        CHECK_THAT(prefaulted - before, <, 8 * MIB + 2 * 32 * small);
    }
}

static void zeroed_blocks_are_not_prefaulted(void) {
    chain(500 * KIB, 32 * MIB);
    size_t before = prefaulted;
    for (int i = 0; i < 64; i++)
        memset(served(calloc(500, KIB)), 1, 500 * KIB);
    CHECK_THAT(prefaulted, ==, before);
}

static void a_guard_page_in_a_live_block_is_not_read(void) {
    for (int i = 0; i < 64; i++) {
        char *block = memset(served(valloc(512 * KIB)), 1, 512 * KIB);
        CHECK(mprotect(block, 256 * KIB, PROT_NONE) == 0);
    }
    CHECK_THAT(prefaulted, >, 0);
}

static void a_block_that_grows_by_small_steps_is_seldom_resized(void) {
    char *blocks[2] = {NULL, NULL};
    size_t usable[2] = {0, 0}, resizes = 0;
    for (size_t size = 8, which = 0; size < 16 * MIB; size += 8 + size / 4096, which ^= 1) {
        blocks[which] = served(realloc(blocks[which], size));
        size_t now = malloc_usable_size(blocks[which]);
        CHECK_THAT(now, >=, usable[which]);
        resizes += now != usable[which];
        usable[which] = now;
    }
    CHECK_THAT(resizes, <, 400);
}

/* A thread that was kept waiting rightly gets a large instalment, so these have several tries. */
static void one_free_in_a_run_purges_little(void) {
    for (size_t try = 0, most = SIZE_MAX; most >= 12 * MIB; try++) {
        CHECK_THAT(try, <, 5);
        malloc_trim(0);
        most = purged = 0;
        for (void **block = chain(20 * KIB, 256 * MIB), **next; block != NULL; block = next) {
            size_t before = purged;
            next = *block;
            free(block);
            most = purged - before > most ? purged - before : most;
        }
        CHECK_THAT(purged, >, 200 * MIB);
    }
}

static void decay_purges_in_instalments_while_frees_come_often(void) {
    chain(MIB / 2, 128 * MIB);
    for (int try = 0;; try++) {
        CHECK_THAT(try, <, 10);
        free_chain(chain(MIB / 2, 60 * MIB));
        size_t calls = 0;
        for (size_t first = purged; purged - first < 32 * MIB;) {
            size_t before = purged;
            free(served(malloc(24)));
            calls += purged != before;
        }
        if (calls >= 8)
            return;
    }
}

MAIN(CASE(written_blocks_of_any_size_are_prefaulted), CASE(memory_that_was_purged_is_prefaulted_again),
     CASE(barely_used_blocks_after_written_ones_cost_little),
     CASE(barely_used_blocks_among_small_ones_cost_no_more_than_those),
     CASE(zeroed_blocks_are_not_prefaulted), CASE(a_guard_page_in_a_live_block_is_not_read),
     CASE(a_block_that_grows_by_small_steps_is_seldom_resized), CASE(one_free_in_a_run_purges_little),
     CASE(decay_purges_in_instalments_while_frees_come_often))

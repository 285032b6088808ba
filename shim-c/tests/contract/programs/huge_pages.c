/* Which blocks the kernel may back with huge pages, read from the flags of their mappings. */
#include "support.h"
#include <sys/mman.h>

static bool has_flag(const void *address, const char *flag) {
    FILE *maps = fopen("/proc/self/smaps", "r");
    CHECK(maps != NULL);
    bool inside = false, found = false;
    for (char line[512]; fgets(line, sizeof line, maps) != NULL;) {
        uintptr_t start, end;
        if (sscanf(line, "%lx-%lx ", &start, &end) == 2)
            inside = start <= (uintptr_t)address && (uintptr_t)address < end;
        else if (inside && strncmp(line, "VmFlags:", 8) == 0)
            found = strstr(line, flag) != NULL;
    }
    fclose(maps);
    return found;
}

static bool is_offered(const void *address) { return has_flag(address, " hg"); }

static void require_huge_pages(void) {
    void *range = mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(range != MAP_FAILED);
    if (madvise(range, 4 * MIB, MADV_HUGEPAGE) != 0 || !is_offered(range))
        skip("the kernel has no transparent huge pages");
    munmap(range, 4 * MIB);
}

/* Raises the threshold, so that the next blocks are chunks. */
static void use_the_arena(void) { free(served(malloc(30 * MIB))); }

/* The evidence that an offer needs. It raises the threshold to no more than its own size. */
static void use_a_block_densely(void) {
    for (int i = 0; i < 4; i++)
        free(filled(4 * MIB, 1));
    malloc_trim(0);
}

static void check_offers(bool expected) {
    use_a_block_densely();
    char *plain = served(malloc(16 * MIB)), *zeroed = served(calloc(16, MIB));
    char *grown = served(realloc(filled(2 * MIB, 1), 16 * MIB));
    CHECK(is_offered(plain + 8 * MIB) == expected && is_offered(grown + 8 * MIB) == expected);
    CHECK(!is_offered(zeroed + 8 * MIB));
    CHECK(!is_offered(served(malloc(300 * MIB)) + 8 * MIB));
}

static void large_blocks_are_offered_huge_pages(void) {
    require_huge_pages();
    check_offers(true);
    use_the_arena();
    check_offers(true);
}

static void a_written_block_that_is_still_live_earns_an_offer(void) {
    require_huge_pages();
    CHECK(!is_offered(filled(16 * MIB, 1) + 8 * MIB));
    CHECK(is_offered(served(malloc(16 * MIB)) + 8 * MIB));
}

static void a_block_that_was_only_faulted_in_and_is_still_live_earns_an_offer(void) {
    require_huge_pages();
    volatile char *block = served(malloc(16 * MIB));
    for (size_t place = 0; place < 16 * MIB; place += sysconf(_SC_PAGESIZE))
        block[place] = 1;
    CHECK(is_offered(served(malloc(16 * MIB)) + 8 * MIB));
}

static void huge_pages_can_be_turned_off(void) {
    require_huge_pages();
    check_offers(false);
    use_the_arena();
    check_offers(false);
}

static void a_purge_withdraws_the_offer(void) {
    require_huge_pages();
    use_the_arena();
    use_a_block_densely();
    char *block = filled(16 * MIB, 1), *middle = alias(block + 8 * MIB);
    served(malloc(MIB));
    CHECK(is_offered(middle));
    free(block);
    CHECK(!is_offered(middle));
    malloc_trim(0);
    CHECK(tapmalloc_owns(middle) && !is_offered(middle));
}

/* What touching both ends of a block costs in a plain mapping: two pages, or a huge one where the
 * kernel hands those out unasked. */
static long long cost_of_touching(size_t size) {
    enum { BLOCKS = 16 };
    size_t length = (BLOCKS + 1) * size;
    char *range = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(range != MAP_FAILED);
    long long before = resident();
    for (size_t i = 0; i < BLOCKS; i++)
        range[MIB + i * size] = range[MIB + (i + 1) * size - 1] = 1;
    long long cost = (resident() - before) / BLOCKS;
    CHECK(munmap(range, length) == 0);
    return cost;
}

static void touch_each_mebibyte(int blocks) {
    for (int i = 0; i < blocks; i++) {
        char *block = served(malloc(8 * MIB));
        for (size_t place = 0; place < 8 * MIB; place += MIB)
            block[place] = 1;
    }
}

/* A direct map follows the system's mode, as glibc's do, so these are chunks. */
static void sparse_blocks_get_no_offer_without_evidence(void) {
    use_the_arena();
    touch_each_mebibyte(64);
    CHECK_THAT(resident(), <, MIB + 64 * 10 * sysconf(_SC_PAGESIZE));
}

static void a_wrong_guess_costs_no_more_than_the_credit(void) {
    use_the_arena();
    for (int i = 0; i < 10; i++)
        use_a_block_densely();
    touch_each_mebibyte(64);
    CHECK_THAT(resident(), <, 65 * MIB + 64 * 10 * sysconf(_SC_PAGESIZE));
}

static void a_block_with_guard_pages_can_be_freed(void) {
    char *block = memset(served(valloc(8 * MIB)), 1, 8 * MIB);
    CHECK(mprotect(block + MIB, 7 * MIB, PROT_NONE) == 0);
    free(block);
}

static void off_refuses_huge_pages_for_every_block(void) {
    require_huge_pages();
    void *stack = mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    char mode[8] = {0};
    CHECK(read(open("/sys/kernel/mm/transparent_hugepage/enabled", O_RDONLY), mode, 7) != 0);
    bool is_refused = mode[0] != 'a' || has_flag(stack, " nh");
    FOR_EACH_SIZE(size)
        CHECK(has_flag(served(malloc(size)), " nh") == is_refused);
}

static void barely_used_large_blocks_stay_small(void) {
    long long plain = cost_of_touching(8 * MIB);
    long long allowed = plain > (long long)MIB ? plain : 8 * sysconf(_SC_PAGESIZE);
    long long before = resident();
    for (int i = 0; i < 1000; i++) {
        if (i == 500)
            use_the_arena();
        char *block = served(malloc(8 * MIB));
        block[0] = block[8 * MIB - 1] = 1;
    }
    CHECK_THAT(resident() - before, <, 1000 * allowed);
}

MAIN(CASE(large_blocks_are_offered_huge_pages), CASE(huge_pages_can_be_turned_off),
     CASE(a_written_block_that_is_still_live_earns_an_offer),
     CASE(a_block_that_was_only_faulted_in_and_is_still_live_earns_an_offer),
     CASE(a_purge_withdraws_the_offer), CASE(barely_used_large_blocks_stay_small),
     CASE(sparse_blocks_get_no_offer_without_evidence),
     CASE(a_wrong_guess_costs_no_more_than_the_credit), CASE(a_block_with_guard_pages_can_be_freed),
     CASE(off_refuses_huge_pages_for_every_block))

/* Which blocks the kernel may back with huge pages, read from the flags of their mappings. */
#include "support.h"
#include <sys/mman.h>

static bool is_offered(const void *address) {
    FILE *maps = fopen("/proc/self/smaps", "r");
    CHECK(maps != NULL);
    bool inside = false, offered = false;
    for (char line[512]; fgets(line, sizeof line, maps) != NULL;) {
        uintptr_t start, end;
        if (sscanf(line, "%lx-%lx ", &start, &end) == 2)
            inside = start <= (uintptr_t)address && (uintptr_t)address < end;
        else if (inside && strncmp(line, "VmFlags:", 8) == 0)
            offered = strstr(line, " hg") != NULL;
    }
    fclose(maps);
    return offered;
}

static void require_huge_pages(void) {
    void *range = mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(range != MAP_FAILED);
    if (madvise(range, 4 * MIB, MADV_HUGEPAGE) != 0 || !is_offered(range))
        skip("the kernel has no transparent huge pages");
    munmap(range, 4 * MIB);
}

/* Raises the threshold, so that the next blocks are chunks. */
static void use_the_arena(void) { free(served(malloc(30 * MIB))); }

static void check_offers(bool expected) {
    char *plain = served(malloc(16 * MIB)), *zeroed = served(calloc(16, MIB));
    char *grown = served(realloc(served(malloc(2 * MIB)), 16 * MIB));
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

static void huge_pages_can_be_turned_off(void) {
    require_huge_pages();
    check_offers(false);
    use_the_arena();
    check_offers(false);
}

static void a_purge_withdraws_the_offer(void) {
    require_huge_pages();
    use_the_arena();
    char *block = filled(16 * MIB, 1), *middle = alias(block + 8 * MIB);
    served(malloc(MIB));
    CHECK(is_offered(middle));
    free(block);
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
     CASE(a_purge_withdraws_the_offer), CASE(barely_used_large_blocks_stay_small))

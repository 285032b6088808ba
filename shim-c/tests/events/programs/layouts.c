/* glibc's malloc with other layouts than this machine's. Its entry points are made to jump to a
 * small allocator here. The second argument names the layout. */
#include "guest.h"

enum { MAPPED = 2, ON_HUGE_PAGES = 1, HEADER = 16, LIMIT = 100 };

static struct record {
    char *block, *mapping;
    size_t size, length;
} records[LIMIT];

static struct record *record_of(const void *block) {
    for (struct record *record = records; record < records + LIMIT; record++)
        if (record->block == block)
            return record;
    return NULL;
}

static void *other_memalign(size_t align, size_t size) {
    size_t page = getpagesize(), lead = align > HEADER ? page : HEADER;
    size_t length = (lead + size + HEADER + page - 1) / page * page;
    char *mapping = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct record *record = record_of(NULL);
    CHECK(mapping != MAP_FAILED && record);
    *record = (struct record){mapping + lead, mapping, size, length};
    size_t *header = (size_t *)(record->block - HEADER);
    if (EXPECTED("2.43")) {
        header[0] = (lead - HEADER) | ON_HUGE_PAGES;
        header[1] = (length - lead) | MAPPED;
    } else {
        header[0] = header[1] = 0x7777777777777777;
    }
    return record->block;
}

static void *other_malloc(size_t size) { return other_memalign(1, size); }

/* Blocks from before the change are left alone. */
static void other_free(void *block) {
    struct record *record = block ? record_of(block) : NULL;
    if (record) {
        CHECK(munmap(record->mapping, record->length) == 0);
        record->block = NULL;
    }
}

static size_t other_usable_size(void *block) { return record_of(block)->size; }

static void *other_realloc(void *block, size_t size) {
    void *moved = other_malloc(size);
    size_t old_size = other_usable_size(block);
    memcpy(moved, block, old_size < size ? old_size : size);
    other_free(block);
    return moved;
}

static void change_layout(void) {
    char *entries[] = {(char *)GLIBC(malloc), (char *)GLIBC(memalign), (char *)GLIBC(free),
                       (char *)GLIBC(realloc), find_in("libc.so.6", "malloc_usable_size")};
    void *others[] = {other_malloc, other_memalign, other_free, other_realloc, other_usable_size};
    /* So that its statistics show it in use. */
    CHECK(GLIBC(malloc)(1));
    for (size_t index = 0; index < sizeof entries / sizeof *entries; index++)
        overwrite_with_jump(entries[index], others[index]);
}

static void blocks_go_back(void) {
    change_layout();
    for (size_t size = 1; size <= MIB; size *= 32) {
        char *block = memset(GLIBC(malloc)(size), MARK, size);
        CHECK_THAT(malloc_usable_size(block), ==, size);
        char *grown = realloc(block, 2 * size);
        CHECK(grown[size - 1] == MARK && record_of(grown));
        void (*volatile release)(void *) = free;
        release(grown);
        CHECK(!record_of(grown));
    }
}

MAIN(CASE(blocks_go_back))

// A program that links gperftools' tcmalloc, and mixes its functions with the malloc family.
#include "support.h"
#include <new>

extern "C" {
void *tc_malloc(size_t);
void *tc_calloc(size_t, size_t);
void *tc_memalign(size_t, size_t);
void *tc_valloc(size_t);
void *tc_realloc(void *, size_t);
void tc_free(void *);
void tc_free_sized(void *, size_t);
size_t tc_malloc_size(void *);
size_t nallocx(size_t, int);
void *tc_new(size_t);
void *tc_new_nothrow(size_t, const std::nothrow_t &);
void tc_deletearray(void *);
size_t MallocExtension_GetAllocatedSize(const void *);
int MallocExtension_GetOwnership(const void *);
int MallocExtension_GetNumericProperty(const char *, size_t *);
void MallocExtension_GetStats(char *, int);
void MallocExtension_ReleaseFreeMemory(void);
}

static void tcmallocs_blocks_go_both_ways(void) {
    tc_free(tc_malloc(1));
    FOR_EACH_SIZE(size) {
        free(served(tc_malloc(size)));
        tc_free_sized(filled(size, 1), size);
        operator delete(served(tc_new(size)));
        tc_deletearray(served(operator new[](size)));
        char *zeros = served(tc_calloc(1, size)), *aligned = served(tc_memalign(256, size));
        CHECK(holds(zeros, size, 0) && is_aligned(aligned, 256));
        // The last is of tcmalloc's heap on either allocator.
        void *blocks[] = {zeros, aligned, tc_valloc(size)};
        for (void *block : blocks) {
            block = realloc(tc_realloc(memset(block, 1, size), 2 * size), size + 1);
            CHECK(holds(block, size, 1) && MallocExtension_GetOwnership(block) == 1);
            CHECK_THAT(tc_malloc_size(block), ==, malloc_usable_size(block));
            CHECK_THAT(MallocExtension_GetAllocatedSize(block), >=, nallocx(size, 0));
            free(block);
        }
    }
    tc_free(nullptr);
}

static void tcmallocs_new_still_throws(void) {
    CHECK(tc_new_nothrow(opaque(SIZE_MAX / 2), std::nothrow) == nullptr);
    try {
        tc_new(opaque(SIZE_MAX / 2));
        FAIL("it did not throw");
    } catch (const std::bad_alloc &) {
    }
}

static size_t property(const char *name) {
    size_t value;
    CHECK(MallocExtension_GetNumericProperty(name, &value));
    return value;
}

static void tcmallocs_totals_and_release(void) {
    size_t before = property("generic.current_allocated_bytes");
    void *blocks = chain(128, 32 * MIB);
    CHECK_THAT((property("generic.current_allocated_bytes") - before + MIB / 2) / MIB, ==, 32);
    CHECK_THAT(property("generic.heap_size"), >=, 32 * MIB);
    free_chain(blocks);
    CHECK_THAT(property("tcmalloc.pageheap_free_bytes"), >, 16 * MIB);
    MallocExtension_ReleaseFreeMemory();
    CHECK_THAT(property("tcmalloc.pageheap_free_bytes"), <, MIB);
    CHECK(!MallocExtension_GetNumericProperty("no.such.name", &before));
    static char text[1 << 16];
    MallocExtension_GetStats(text, sizeof text);
    CHECK(strstr(text, "MALLOC:") != nullptr);
}

MAIN(CASE(tcmallocs_blocks_go_both_ways), CASE(tcmallocs_new_still_throws),
     CASE(tcmallocs_totals_and_release))

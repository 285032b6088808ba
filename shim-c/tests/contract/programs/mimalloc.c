/* A program that links mimalloc, and mixes its functions with the malloc family. */
#include "support.h"
#include <mimalloc.h>

static void mimallocs_blocks_go_both_ways(void) {
    FOR_EACH_SIZE(size) {
        free(served(mi_malloc(size)));
        free(served(mi_new_n(1, size)));
        mi_free(filled(size, 1));
        mi_free_size(filled(size, 1), size);
        char *block = served(mi_zalloc_aligned(size, 256));
        CHECK(is_aligned(block, 256) && holds(block, size, 0) && mi_is_in_heap_region(block));
        CHECK(mi_expand(block, 100 * MIB) == NULL && mi_usable_size(block) >= size);
        free(block);
        block = filled(size, 1);
        CHECK_THAT(mi_usable_size(block), >=, mi_good_size(size));
        mi_cfree(block);
    }
    free(served(mi_realloc(filled(10, 1), 0)));
    CHECK(mi_malloc(opaque(PTRDIFF_MAX)) == NULL && mi_malloc_aligned(8, opaque(48)) == NULL);
}

/* mimalloc defines these too, though the program has never heard of it. */
static void libcs_functions_that_mimalloc_defines(void) {
    char *whole = served(strdup("text")), *part = served(strndup("text", 2));
    CHECK(strcmp(whole, "text") == 0 && strcmp(part, "te") == 0);
    whole = served(reallocarray(whole, 100, 100));
    void *refused = reallocarray(alias(part), opaque(SIZE_MAX), 2);
    CHECK(refused == NULL && strcmp(whole, "text") == 0);
    free(refused);
    free(whole);
    free(part);
}

/* Grows a block of 100 bytes to 3000. Bytes from the hundredth on stay zero if `zeros` is set.
 * mimalloc 2.0.9 misaligns some of its own blocks. */
#define GROWS(call, align, zeros)                                                                  \
    do {                                                                                           \
        free(filled(3000, 9));                                                                     \
        free(filled(100, 9));                                                                      \
        char *block = memset(served(mi_calloc(1, 100)), 1, 100);                                   \
        block = (call);                                                                            \
        CHECK(holds(block, 100, 1));                                                               \
        CHECK(is_aligned(block, align) || !on_tapmalloc() || !tapmalloc_owns(block));              \
        CHECK_THAT(mi_usable_size(block), >=, 3000);                                               \
        CHECK(!(zeros) || holds(block + 100, 2900, 0));                                            \
        free(block);                                                                               \
    } while (0)

static void every_way_to_resize(void) {
    mi_heap_t *heap = mi_heap_new();
    GROWS(mi_realloc(block, 3000), 8, false);
    GROWS(mi_reallocn(block, 3, 1000), 8, false);
    GROWS(mi_reallocf(block, 3000), 8, false);
    GROWS(mi_reallocarray(block, 3, 1000), 8, false);
    GROWS(mi_reallocarr(&block, 3, 1000) == 0 ? block : NULL, 8, false);
    GROWS(mi_new_realloc(block, 3000), 8, false);
    GROWS(mi_new_reallocn(block, 3, 1000), 8, false);
    GROWS(mi_realloc_aligned(block, 3000, 512), 512, false);
    GROWS(mi_realloc_aligned_at(block, 3000, 512, 512), 512, false);
    GROWS(mi_rezalloc(block, 3000), 8, true);
    GROWS(mi_rezalloc_aligned(block, 3000, 512), 512, true);
    GROWS(mi_rezalloc_aligned_at(block, 3000, 512, 512), 512, true);
    GROWS(mi_recalloc(block, 3, 1000), 8, true);
    GROWS(mi_recalloc_aligned(block, 3, 1000, 512), 512, true);
    GROWS(mi_recalloc_aligned_at(block, 3, 1000, 512, 512), 512, true);
    GROWS(mi_aligned_recalloc(block, 3, 1000, 512), 512, true);
    GROWS(mi_aligned_offset_recalloc(block, 3, 1000, 512, 512), 512, true);
    GROWS(mi_heap_realloc(heap, block, 3000), 8, false);
    GROWS(mi_heap_reallocn(heap, block, 3, 1000), 8, false);
    GROWS(mi_heap_reallocf(heap, block, 3000), 8, false);
    GROWS(mi_heap_realloc_aligned(heap, block, 3000, 512), 512, false);
    GROWS(mi_heap_realloc_aligned_at(heap, block, 3000, 512, 512), 512, false);
    GROWS(mi_heap_rezalloc(heap, block, 3000), 8, true);
    GROWS(mi_heap_rezalloc_aligned(heap, block, 3000, 512), 512, true);
    GROWS(mi_heap_rezalloc_aligned_at(heap, block, 3000, 512, 512), 512, true);
    GROWS(mi_heap_recalloc(heap, block, 3, 1000), 8, true);
    GROWS(mi_heap_recalloc_aligned(heap, block, 3, 1000, 512), 512, true);
    GROWS(mi_heap_recalloc_aligned_at(heap, block, 3, 1000, 512, 512), 512, true);
    mi_heap_delete(heap);
}

static void a_heap_keeps_its_blocks(void) {
    mi_heap_t *heap = mi_heap_new();
    char *other = filled(100, 2);
    for (size_t size = 8; size <= MIB; size *= 8) {
        char *block = memset(mi_heap_malloc(heap, size), 1, size);
        CHECK(mi_heap_contains_block(heap, block) && !mi_heap_contains_block(heap, other));
        CHECK_THAT(malloc_usable_size(block), ==, mi_usable_size(block));
        block = realloc(alias(block), 2 * size);
        CHECK(holds(block, size, 1));
        free(block);
        CHECK(mi_heap_malloc(heap, size) != NULL);
    }
    mi_heap_destroy(heap);
    mi_collect(true);
    CHECK(holds(other, 100, 2));
    free(other);
}

MAIN(CASE(mimallocs_blocks_go_both_ways), CASE(libcs_functions_that_mimalloc_defines),
     CASE(every_way_to_resize), CASE(a_heap_keeps_its_blocks))

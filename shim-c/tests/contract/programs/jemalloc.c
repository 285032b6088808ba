/* A program that links jemalloc, and mixes its functions with the malloc family. */
#include "support.h"
#include <jemalloc/jemalloc.h>

static void blocks_go_both_ways(void) {
    for (size_t size = 1; size < 4 * MIB; size += size / 16 + 1) {
        free(memset(served(mallocx(size, MALLOCX_TCACHE_NONE)), 1, nallocx(size, 0)));
        dallocx(filled(size, 1), 0);
        char *block = filled(size, 1);
        CHECK_THAT(nallocx(size, 0), >=, size);
        CHECK_THAT(sallocx(block, 0), >=, nallocx(size, 0));
        CHECK_THAT(sallocx(block, 0), ==, malloc_usable_size(block));
        size_t usable = xallocx(block, 2 * size, 0, 0);
        CHECK(holds(block, size, 1) && usable == sallocx(block, 0));
        sdallocx(memset(block, 2, usable), usable, 0);
    }
    CHECK(nallocx(opaque(SIZE_MAX), 0) == 0 && mallocx(opaque(SIZE_MAX), 0) == NULL);
}

static void flags_are_honoured(void) {
    for (size_t align = 1; align <= MIB; align *= 4) {
        int flags = MALLOCX_ALIGN(align) | MALLOCX_ZERO;
        FOR_EACH_SIZE(size) {
            if (size > MIB)
                continue;
            for (size_t dirty = size; dirty <= 4 * size; dirty *= 2)
                free(memset(served(mallocx(dirty, MALLOCX_ALIGN(align))), 9, dirty));
            char *block = served(mallocx(size, flags));
            CHECK(is_aligned(block, align) && holds(block, sallocx(block, 0), 0));
            block = served(rallocx(memset(block, 1, size), 4 * size, flags));
            CHECK(is_aligned(block, align) && holds(block, size, 1));
            CHECK(holds(block + size, sallocx(block, 0) - size, 0));
            CHECK(rallocx(block, opaque(SIZE_MAX), flags) == NULL);
            block = served(rallocx(block, size / 2 + 1, MALLOCX_ALIGN(2 * align)));
            CHECK(is_aligned(block, 2 * align) && holds(block, size / 2 + 1, 1));
            free(block);
        }
    }
}

static void a_named_arena_keeps_its_blocks(void) {
    unsigned arena;
    size_t length = sizeof arena;
    CHECK(mallctl("arenas.create", &arena, &length, NULL, 0) == 0);
    FOR_EACH_SIZE(size) {
        int flags = MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE;
        char *block = rallocx(memset(mallocx(size, flags), 1, size), 2 * size, flags);
        unsigned found = 0;
        CHECK(on_tapmalloc() ? !tapmalloc_owns(block)
                             : !mallctl("arenas.lookup", &found, &length, &block, sizeof block));
        CHECK(holds(block, size, 1) && malloc_usable_size(block) == sallocx(block, 0));
        block = realloc(alias(block), 3 * size);
        CHECK(holds(block, size, 1));
        free(block);
        sdallocx(mallocx(size, flags), size, flags);
    }
}

static int by_mib(const char *name, void *old, size_t *length) {
    size_t mib[8], depth = COUNT(mib);
    int error = mallctlnametomib(name, mib, &depth);
    return error != 0 ? error : mallctlbymib(mib, depth, old, length, NULL, 0);
}

static int by_name(const char *name, void *old, size_t *length) {
    return mallctl(name, old, length, NULL, 0);
}

static size_t figure(int (*ask)(const char *, void *, size_t *), const char *name) {
    uint64_t epoch = 1;
    size_t value, length = sizeof value;
    CHECK(mallctl("epoch", NULL, NULL, &epoch, sizeof epoch) == 0 && ask(name, &value, &length) == 0);
    return value;
}

static void totals_and_purging(void) {
    int (*ways[])(const char *, void *, size_t *) = {by_name, by_mib};
    for (size_t way = 0; way < COUNT(ways); way++) {
        size_t before = figure(ways[way], "stats.allocated");
        void *blocks = chain(128, 32 * MIB);
        size_t allocated = figure(ways[way], "stats.allocated");
        CHECK_THAT((allocated - before + MIB / 2) / MIB, ==, 32);
        CHECK_THAT(figure(ways[way], "stats.active"), >=, allocated);
        CHECK_THAT(figure(ways[way], "stats.resident"), >=, figure(ways[way], "stats.active"));
        CHECK_THAT(figure(ways[way], "stats.mapped"), >=, figure(ways[way], "stats.active"));
        free_chain(blocks);
        CHECK_THAT(figure(ways[way], "stats.resident"), >, 32 * MIB);
        CHECK(ways[way]("arena.4096.purge", NULL, NULL) == 0);
        CHECK_THAT(figure(ways[way], "stats.resident"), <, 8 * MIB);
    }
}

static void other_names_are_jemallocs_to_judge(void) {
    size_t value = 7, length = sizeof value, wrong = 1;
    CHECK(by_name("no.such.name", &value, &length) == ENOENT && value == 7);
    CHECK(by_mib("stats.nonsense", &value, &length) == ENOENT);
    CHECK(by_name("stats.allocated", &value, &wrong) == EINVAL);
    CHECK(by_name("stats.allocated", NULL, NULL) == 0);
    CHECK(mallctl("stats.allocated", NULL, NULL, &value, length) == EPERM);
    CHECK(by_name("arena.99999.purge", NULL, NULL) == ENOENT);
    CHECK(by_mib("arenas.page", &value, &length) == 0 && value >= (size_t)getpagesize());
    /* folly takes this counter's moving as proof that jemalloc is in charge. */
    CHECK_THAT(by_name("thread.allocatedp", &value, &length), ==, on_tapmalloc() ? ENOENT : 0);
    CHECK_THAT(by_mib("thread.allocated", &value, &length), ==, on_tapmalloc() ? ENOENT : 0);
}

static void looked_up_functions_take_any_block(void) {
    void *jemalloc = dlopen("libjemalloc.so.2", RTLD_NOW | RTLD_NOLOAD);
    CHECK(jemalloc != NULL);
    ((void (*)(void *, int))dlsym(RTLD_DEFAULT, "dallocx"))(filled(100, 1), 0);
    ((void (*)(void *))dlsym(jemalloc, "free"))(filled(100, 1));
    free(((void *(*)(size_t))dlsym(jemalloc, "malloc"))(100));
}

MAIN(CASE(blocks_go_both_ways), CASE(flags_are_honoured), CASE(a_named_arena_keeps_its_blocks),
     CASE(totals_and_purging), CASE(other_names_are_jemallocs_to_judge),
     CASE(looked_up_functions_take_any_block))

/* A program with defaults of its own, and the calls that change and read settings. */
#include "support.h"
#include <dirent.h>
#include <tapmalloc.h>

#ifndef LINKS_TAPMALLOC
#pragma weak tapmalloc_set
#pragma weak tapmalloc_get
#endif

TAPMALLOC_DEFAULT(perturb, "0x5a");
TAPMALLOC_DEFAULT(MMAP_THRESHOLD, "16 MiB");
#ifdef MISTAKES
TAPMALLOC_DEFAULT(chek, "on");
TAPMALLOC_DEFAULT(mmap_max, "many");
#endif

/* The complement of what fills a new block. */
static int perturbing_byte(void) {
    volatile char *block = served(malloc(3000));
    // cppcheck-suppress uninitdata
    return (unsigned char)~block[2000];
}

static size_t mapped_blocks_of_8_mib(void) {
    size_t before = mallinfo2().hblks;
    for (int i = 0; i < 3; i++)
        served(malloc(8 * MIB));
    return mallinfo2().hblks - before;
}

static int first_byte;

static void allocate_first(void) { first_byte = perturbing_byte(); }

/* musl runs no `.preinit_array`. */
#ifdef __GLIBC__
__attribute__((used, section(".preinit_array"))) static void (*first)(void) = allocate_first;
#else
__attribute__((used, section(".init_array"))) static void (*first)(void) = allocate_first;
#endif

static void defaults(void) { printf("%#x %zu", first_byte, mapped_blocks_of_8_mib()); }

static bool reads(const char *name, const char *expected) {
    char text[64];
    return tapmalloc_get(name, text, sizeof text) == (int)strlen(expected) &&
           strcmp(text, expected) == 0;
}

/* TAPMALLOC_PERTURB is 1. */
static void changes(void) {
    CHECK(reads("perturb", "1") && reads("TAPMALLOC_MMAP_THRESHOLD", "16777216"));
    CHECK(reads("huge_pages", "on") && reads("log", "none") && reads("mmap_max", "16384"));
    CHECK(reads("arena_max", "") && reads("record", ""));

    CHECK(tapmalloc_set("perturb", "7") == 0 && perturbing_byte() == 7 && reads("perturb", "7"));
    CHECK(mallopt(M_PERTURB, 9) == 1 && perturbing_byte() == 9 && reads("perturb", "9"));
    CHECK(tapmalloc_set("Perturb", "") == 0 && reads("perturb", "0"));
    CHECK(tapmalloc_set("mmap_threshold", "2m") == 0 && mapped_blocks_of_8_mib() == 3);

    CHECK_THAT(tapmalloc_set("mmap_treshold", "1m"), ==, -ENOENT);
    CHECK_THAT(tapmalloc_set("mmap_threshold", "1 meg"), ==, -EINVAL);
    CHECK_THAT(tapmalloc_set("mmap_threshold", "\xff"), ==, -EINVAL);
    CHECK_THAT(tapmalloc_set("mmap_threshold", NULL), ==, -EINVAL);
    CHECK_THAT(tapmalloc_set("check", "on"), ==, -EPERM);
    CHECK(reads("mmap_threshold", "2097152") && reads("check", "off"));

    char text[] = "#####";
    CHECK(tapmalloc_get("mmap_threshold", text, 4) == 7 && memcmp(text, "209\0#", 6) == 0);
    CHECK_THAT(tapmalloc_get("mmap_threshold", NULL, 0), ==, 7);
    CHECK_THAT(tapmalloc_get("mmap_threshold", NULL, 1), ==, -EINVAL);
    CHECK_THAT(tapmalloc_get("", text, sizeof text), ==, -ENOENT);
}

static int threads(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(tasks)) != NULL;)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* The harness ends a case that never gets there. */
static void wait_for_threads(int count) {
    while (threads() != count)
        usleep(1000);
}

static void background(void) {
    int before = threads();
    CHECK(tapmalloc_set("background", "on") == 0 && tapmalloc_set("background", "on") == 0);
    CHECK_THAT(threads(), ==, before + 1);
    for (int round = 0; round < 200; round++)
        CHECK(tapmalloc_set("background", "off") == 0 && tapmalloc_set("background", "on") == 0);
    wait_for_threads(before + 1);
    CHECK(tapmalloc_set("background", "off") == 0);
    wait_for_threads(before);
}

MAIN(CASE(defaults), CASE(changes), CASE(background))

/* Each case prints the one figure that a setting moves. Two arguments are passed to `mallopt`. */
#include "support.h"
#include <sys/auxv.h>

static void apply_mallopt(void) {
    if (case_arguments[0] != NULL)
        CHECK(mallopt(atoi(case_arguments[0]), atoi(case_arguments[1])) == 1);
}

static pthread_barrier_t together;

static void *contend(void *seed) {
    churn((uintptr_t)seed, 2000);
    pthread_barrier_wait(&together);
    return NULL;
}

static void arenas(void) {
    static char report[MIB];
    pthread_t threads[8];
    apply_mallopt();
    pthread_barrier_init(&together, NULL, COUNT(threads));
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start(contend, (void *)i);
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
    FILE *stream = fmemopen(report, sizeof report, "w");
    CHECK(malloc_info(0, stream) == 0);
    fclose(stream);
    int count = 0;
    for (const char *rest = report; (rest = strstr(rest, "<heap nr=")) != NULL; rest++)
        count++;
    printf("%d", count);
}

/* Of ten blocks of 8 MiB and ten of 64 MiB. */
static void mapped_blocks(void) {
    apply_mallopt();
    for (int i = 0; i < 20; i++)
        served(malloc(i < 10 ? 8 * MIB : 64 * MIB));
    printf("%zu", mallinfo2().hblks);
}

/* Of 64 MiB that were freed. */
static void mebibytes_kept(void) {
    apply_mallopt();
    free_chain(chain(50 * KIB, 64 * MIB));
    printf("%lld", resident() >> 20);
}

/* When 8 MiB are in use. */
static void mebibytes_in_arenas(void) {
    apply_mallopt();
    chain(50 * KIB, 8 * MIB);
    printf("%zu", mallinfo2().arena / MIB);
}

/* The byte that fills a freed block, if a new one holds its complement; otherwise 0. */
static void perturbing_byte(void) {
    apply_mallopt();
    int byte = 0;
    /* glibc leaves alone the blocks that pass through its thread cache. */
    for (size_t size = on_tapmalloc() ? 80 : 1280; size < 100 * KIB; size *= 2) {
        char *block = served(malloc(size)), *stale = alias(block);
        int fresh = (unsigned char)~block[0];
        bool is_filled = holds(block, size, ~fresh);
        served(malloc(size));
        free(memset(block, 1, size));
        is_filled = is_filled && holds(stale + 48, size - 64, fresh);
        CHECK(byte == 0 || is_filled);
        byte = is_filled ? fresh : 0;
        CHECK(holds(served(calloc(1, size)), size, 0));
    }
    printf("%d", byte);
}

static void mapped_blocks_when_secure(void) {
    if (getauxval(AT_SECURE) == 0)
        skip("the set-group-id bit has no effect here");
    mapped_blocks();
}

MAIN(CASE(arenas), CASE(mapped_blocks), CASE(mebibytes_kept), CASE(mebibytes_in_arenas),
     CASE(perturbing_byte), CASE(mapped_blocks_when_secure))

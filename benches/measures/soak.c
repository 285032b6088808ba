/* soak SECONDS: shifting sizes and thread churn with 64 MiB live throughout.
 *
 * Each generation of threads inherits the last one's blocks, frees a random quarter
 * and refills with the sizes of the current phase. Generations keep to a timetable,
 * so every allocator does the same work, and each quarter of the run holds whole
 * cycles of the phases, so that the quarters' mean RSS can be compared. */
#include "../bench.h"

enum { THREADS = 4, SHARE_BYTES = 16 * MIB, PHASES = 8, GENERATIONS_IN_PHASE = 12 };
enum { CYCLE = PHASES * GENERATIONS_IN_PHASE };

static const struct {
    size_t least, doublings;
} phases[PHASES] = {{32, 3},  {4 * KIB, 3},  {256, 2}, {32, 12},
                    {KIB, 2}, {32 * KIB, 4}, {96, 1},  {512, 6}};

/* Blocks are chained through their second word. */
static struct {
    void *first;
    size_t bytes;
} shares[THREADS];
static size_t generation;

static void *work(void *argument) {
    size_t index = (uintptr_t)argument, phase = generation / GENERATIONS_IN_PHASE % PHASES;
    Random random = seeded(generation * THREADS + index);
    size_t bytes = shares[index].bytes;
    void **link = &shares[index].first;
    while (*link) {
        void **block = *link;
        if (below(&random, 4) == 0) {
            *link = block[1];
            bytes -= block_free(block);
        } else {
            link = &block[1];
        }
    }
    while (bytes < SHARE_BYTES) {
        size_t size = skewed(&random, phases[phase].least, phases[phase].doublings);
        void **block = block_new(size);
        *link = block;
        link = &block[1];
        bytes += size;
    }
    *link = NULL;
    shares[index].bytes = bytes;
    return NULL;
}

int main(int argc, char **argv) {
    require(argc == 2 && atol(argv[1]) > 0, "usage: soak SECONDS");
    uint64_t seconds = atol(argv[1]), began = nanoseconds(CLOCK_MONOTONIC);
    /* About four generations a second, and never less than a cycle to a quarter. */
    size_t in_quarter = CYCLE * (seconds < CYCLE ? 1 : seconds / CYCLE);
    uint64_t period = seconds * 1000000000 / (4 * in_quarter);
    for (int quarter = 1; quarter <= 4; quarter++) {
        uint64_t total = 0;
        for (size_t count = 0; count < in_quarter; count++) {
            on_threads(THREADS, work);
            total += resident_kib("Rss:");
            sleep_until(began + ++generation * period);
        }
        printf("quarter_%d_kib %llu\n", quarter, (unsigned long long)(total / in_quarter));
        fflush(stdout);
    }
    return 0;
}

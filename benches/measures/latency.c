/* The latency of single calls while a heap of 16 bytes to 32 KiB blocks grows, churns
 * and drains, twice. One reading of the clock is in every figure. The program's own
 * first touch of a block is not; a fault that the allocator takes is. */
#include "../bench.h"

enum { LIVE = 100000, CHURN = 400000, CYCLES = 2, LIMIT = 1 << 20 };

/* How many calls took each number of nanoseconds; longer ones count as the last. */
static uint32_t histogram[LIMIT];
static uint64_t calls, longest;
static void *live[LIVE];

static void record(uint64_t began) {
    uint64_t took = nanoseconds(CLOCK_MONOTONIC) - began;
    histogram[took < LIMIT ? took : LIMIT - 1]++;
    longest = took > longest ? took : longest;
    calls++;
}

static void fill(void **slot, Random *random) {
    size_t size = skewed(random, 16, below(random, 16) ? 6 : 11);
    uint64_t began = nanoseconds(CLOCK_MONOTONIC);
    char *block = malloc(size);
    record(began);
    require(block != NULL, "out of memory");
    memset(block, 7, size);
    *slot = block;
}

static void empty(void **slot) {
    char *block = *slot;
    require(*block == 7, "a block was overwritten");
    uint64_t began = nanoseconds(CLOCK_MONOTONIC);
    free(block);
    record(began);
}

static size_t percentile(double share) {
    size_t took = 0;
    for (uint64_t seen = histogram[0]; seen < calls * share;)
        seen += histogram[++took];
    return took;
}

int main(void) {
    Random random = seeded(0);
    for (size_t cycle = 0; cycle < CYCLES; cycle++) {
        for (size_t slot = 0; slot < LIVE; slot++)
            fill(&live[slot], &random);
        for (size_t step = 0; step < CHURN; step++) {
            void **slot = &live[below(&random, LIVE)];
            empty(slot);
            fill(slot, &random);
        }
        for (size_t slot = 0; slot < LIVE; slot++)
            empty(&live[slot]);
    }
    printf("median_ns %zu\np99_ns %zu\np9999_ns %zu\nlongest_ns %llu\n", percentile(0.5),
           percentile(0.99), percentile(0.9999), (unsigned long long)longest);
    return 0;
}

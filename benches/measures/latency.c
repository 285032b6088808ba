/* The latency of single calls while a heap of 16 bytes to 32 KiB blocks grows, churns
 * and drains, twice. One reading of the clock is in every figure. The program's own
 * first touch of a block is not; a fault that the allocator takes is.
 *
 * Calls are timed in short windows. One in which the thread lost its processor, to another
 * thread or to the hypervisor, is left out, unless the thread went to sleep by itself. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "../bench.h"

#include <sys/resource.h>

enum { LIVE = 100000, CHURN = 400000, CYCLES = 2, LIMIT = 1 << 20 };
/* The calls in a window, and by how much its two clocks may differ, in nanoseconds. */
enum { WINDOW = 512, SLACK = 3000 };

typedef struct {
    uint64_t wall, running;
    long sleeps, preemptions;
} Moment;

/* How many calls took each number of nanoseconds; longer ones count as the last. */
static uint32_t histogram[LIMIT];
static uint64_t calls, longest, left_out, window[WINDOW];
static size_t pending;
static Moment opened;
static void *live[LIVE];

static Moment moment(void) {
    struct rusage usage;
    require(getrusage(RUSAGE_THREAD, &usage) == 0, "cannot read the thread's usage");
    uint64_t running = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    return (Moment){nanoseconds(CLOCK_MONOTONIC), running, usage.ru_nvcsw, usage.ru_nivcsw};
}

static void close_window(void) {
    Moment now = moment();
    int lost_time = now.wall - opened.wall > now.running - opened.running + SLACK;
    if (now.sleeps == opened.sleeps && (lost_time || now.preemptions != opened.preemptions)) {
        left_out += pending;
    } else {
        for (size_t at = 0; at < pending; at++) {
            histogram[window[at] < LIMIT ? window[at] : LIMIT - 1]++;
            longest = window[at] > longest ? window[at] : longest;
        }
        calls += pending;
    }
    pending = 0;
    opened = moment();
}

static void record(uint64_t began) {
    window[pending++] = nanoseconds(CLOCK_MONOTONIC) - began;
    if (pending == WINDOW)
        close_window();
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

/* The longest that reading the clock twice takes, in as many tries as there were calls:
 * what interrupts alone make of a call that does nothing. */
static uint64_t longest_nothing(void) {
    longest = 0;
    opened = moment();
    for (uint64_t tries = calls; tries--;)
        record(nanoseconds(CLOCK_MONOTONIC));
    return longest;
}

int main(void) {
    Random random = seeded(0);
    opened = moment();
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
    close_window();
    require(calls > left_out, "most calls were preempted: use a quieter machine");
    printf("median_ns %zu\np99_ns %zu\np9999_ns %zu\nlongest_ns %llu\n", percentile(0.5),
           percentile(0.99), percentile(0.9999), (unsigned long long)longest);
    printf("left_out_percent %f\n", 100.0 * left_out / (calls + left_out));
    printf("nothing_ns %llu\n", (unsigned long long)longest_nothing());
    return 0;
}

/* What the services share: a timetable, and the light work that never stops.
 *
 * A service's life is STEPS steps, whose length in microseconds is its argument. Each
 * piece of work has its step, so every allocator does the same work at the same time. */
#pragma once

#include "../bench.h"

/* As in src/service/timetable.rs. */
enum { STEPS = 1500 };

static uint64_t began, step_nanoseconds, most_late;

static inline void timetable_begin(int argc, char **argv) {
    require(argc == 2 && atol(argv[1]) > 0, "usage: SERVICE MICROSECONDS_IN_A_STEP");
    step_nanoseconds = atol(argv[1]) * UINT64_C(1000);
    began = nanoseconds(CLOCK_MONOTONIC);
}

/* Sleeps until `step` is due, and notes how late the thread then is. */
static inline void await_step(size_t step) {
    uint64_t due = began + step * step_nanoseconds;
    sleep_until(due);
    uint64_t late = nanoseconds(CLOCK_MONOTONIC) - due;
    uint64_t most = __atomic_load_n(&most_late, __ATOMIC_RELAXED);
    while (late > most && !__atomic_compare_exchange_n(&most_late, &most, late, 0,
                                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

/* Sleeps until standard input closes, which is how a service is told to stop. */
static inline void park(void) {
    char byte;
    while (read(STDIN_FILENO, &byte, 1) > 0)
        continue;
}

/* Health checks, metrics and logs: a few small blocks at every step. */
static inline uint64_t trickle(void) {
    enum { LIVE = 500, BLOCKS_IN_STEP = 4 };
    static void *live[LIVE];
    Random random = seeded(1000);
    uint64_t bytes = 0;
    for (size_t step = 0; step < STEPS; step++) {
        await_step(step);
        for (size_t count = 0; count < BLOCKS_IN_STEP; count++) {
            void **slot = &live[below(&random, LIVE)];
            bytes += block_free(*slot);
            *slot = block_new(skewed(&random, 16, 8));
        }
    }
    return bytes;
}

/* Runs `body` on `count` threads beside the trickle, and prints the figures. */
static inline int serve(size_t count, void *(*body)(void *)) {
    pthread_t threads[count];
    for (size_t index = 0; index < count; index++)
        threads[index] = start(body, index);
    uint64_t checksum = trickle();
    park();
    for (size_t index = 0; index < count; index++)
        checksum += join(threads[index]);
    printf("checksum %llu\nlate_seconds %f\n", (unsigned long long)checksum, most_late / 1e9);
    return 0;
}

/* Blocks of at least 24 bytes, chained through their second word, newest first. */
typedef struct {
    void **newest;
} Chain;

static inline void chain_grow(Chain *chain, size_t size) {
    void **block = block_new(size);
    block[1] = chain->newest;
    chain->newest = block;
}

/* Frees the blocks and returns their total size. */
static inline uint64_t chain_free(Chain *chain) {
    uint64_t bytes = 0;
    while (chain->newest) {
        void **block = chain->newest;
        chain->newest = block[1];
        bytes += block_free(block);
    }
    return bytes;
}

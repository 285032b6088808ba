/* scaling LIVE THREADS: processor time per call while the threads replace random
 * blocks of 16 bytes to 2 KiB, LIVE of them in all. The number of calls is fixed,
 * and filling and draining the heap are left out. */
#include "../bench.h"

enum { STEPS = 3000000 };

static size_t share, threads;
static pthread_barrier_t together;

static void *work(void *index) {
    Random random = seeded((uintptr_t)index);
    void **live = slots_new(share);
    for (size_t slot = 0; slot < share; slot++)
        live[slot] = block_new(skewed(&random, 16, 7));
    pthread_barrier_wait(&together);
    uint64_t began = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    for (size_t step = 0; step < STEPS / threads; step++) {
        void **slot = &live[below(&random, share)];
        block_free(*slot);
        *slot = block_new(skewed(&random, 16, 7));
    }
    uint64_t took = nanoseconds(CLOCK_THREAD_CPUTIME_ID) - began;
    pthread_barrier_wait(&together);
    slots_free(live, share);
    return (void *)took;
}

int main(int argc, char **argv) {
    require(argc == 3 && atol(argv[2]) > 0 && atol(argv[1]) >= atol(argv[2]),
            "usage: scaling LIVE THREADS, with at least one live block for each thread");
    threads = atol(argv[2]);
    share = atol(argv[1]) / threads;
    pthread_barrier_init(&together, NULL, threads);
    printf("call_ns %f\n", on_threads(threads, work) / (2.0 * STEPS));
    return 0;
}

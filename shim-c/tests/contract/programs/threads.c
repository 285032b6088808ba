/* Many threads, sleeping threads, and threads that cannot all run. */
#include "support.h"
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>

static pthread_barrier_t barrier;

static void meet_twice(void) {
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
}

static void *allocate_and_idle(void *unused) {
    meet_twice();
    char *block = filled(64, 1);
    meet_twice();
    free(block);
    return unused;
}

static void two_thousand_live_threads(void) {
    static pthread_t threads[2000];
    pthread_barrier_init(&barrier, NULL, COUNT(threads) + 1);
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start(allocate_and_idle, NULL);
    pthread_barrier_wait(&barrier);
    long long stacks = resident();
    meet_twice();
    long long for_each_thread = (resident() - stacks) / (long long)COUNT(threads);
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
    printf("%lld bytes for each idle thread\n", for_each_thread);
    CHECK_THAT(for_each_thread, <, 3 * getpagesize());
}

static void *produced;

static void *produce_and_sleep(void *size) {
    produced = chain((size_t)size, 128 * MIB);
    meet_twice();
    return NULL;
}

static void memory_of_a_sleeping_thread_is_reused(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    for (size_t size = 128; size < 64 * KIB; size *= 16) {
        pthread_t producer = start(produce_and_sleep, (void *)size);
        pthread_barrier_wait(&barrier);
        void *replacements = NULL;
        while (produced != NULL) {
            void *next = *(void **)produced;
            free(produced);
            produced = next;
            void **block = (void **)filled(size, 2);
            *block = replacements;
            replacements = block;
        }
        printf("%lld MiB resident with blocks of %zu\n", resident() >> 20, size);
        /* glibc keeps what was freed in the sleeper's arena, and so needs twice the memory. */
        CHECK_THAT(resident(), <, on_tapmalloc() ? 200 * 1000 * 1000 : 300 * MIB);
        pthread_barrier_wait(&barrier);
        join(producer);
        free_chain(replacements);
        malloc_trim(0);
    }
}

static void *produce_in_array(void *blocks) {
    for (size_t i = 0; i < 128 * MIB / 512; i++)
        ((void **)blocks)[i] = filled(512, 1);
    meet_twice();
    return NULL;
}

/* Freed in no order, every slab of the sleeper stays partly in use until the very end. */
static void memory_of_a_sleeping_thread_is_reused_in_any_order(void) {
    static void *blocks[128 * MIB / 512];
    pthread_barrier_init(&barrier, NULL, 2);
    start(produce_in_array, blocks);
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT(blocks); i++) {
        void **block = &blocks[i * 104729 % COUNT(blocks)];
        free(*block);
        *block = filled(512, 2);
    }
    printf("%lld MiB resident\n", resident() >> 20);
    CHECK_THAT(resident(), <, 200 * 1000 * 1000);
    for (size_t i = 0; i < COUNT(blocks); i++)
        free(blocks[i * 7919 % COUNT(blocks)]);
    malloc_trim(0);
    CHECK_THAT(resident(), <, on_tapmalloc() ? 8 * MIB : 300 * MIB);
}

static void *use_every_path(void *unused) {
    churn(1, 1000);
    FOR_EACH_SIZE(size) {
        free(realloc(memalign(8 * KIB, size), 3 * size));
        free_chain(chain(size + 64, 4 * MIB));
    }
    CHECK(alias(malloc(opaque((size_t)1 << 58))) == NULL);
    malloc_trim(0);
    return unused;
}

/* Our thread-local data comes out of this stack too. */
static void thread_with_the_smallest_stack(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    CHECK(pthread_create(&thread, &attributes, use_every_path, NULL) == 0);
    join(thread);
}

static void share_one_core_and_arena(void) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(sched_getcpu(), &cores);
    CHECK(sched_setaffinity(0, sizeof cores, &cores) == 0);
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_TRIM_THRESHOLD, GIB);
}

/* The blocks are too large for a thread cache, so every call takes the arena's lock. */
static void *use_the_lock(void *rounds) {
    for (size_t round = 0; round < (size_t)rounds; round++)
        free(malloc(60 * KIB));
    return NULL;
}

/* A waiter that spun would burn its whole time slice whenever a holder is preempted. */
static void more_threads_than_cores(void) {
    enum { THREADS = 64, ROUNDS = 100000 };
    pthread_t threads[THREADS];
    share_one_core_and_arena();
    join(start(use_the_lock, (void *)(THREADS * ROUNDS / 8)));
    long long alone = 8 * milliseconds(CLOCK_PROCESS_CPUTIME_ID);
    for (int i = 0; i < THREADS; i++)
        threads[i] = start(use_the_lock, (void *)ROUNDS);
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
    CHECK_THAT(milliseconds(CLOCK_PROCESS_CPUTIME_ID), <, 8 * alone + 1000);
}

static atomic_bool done;

static void *use_the_lock_until_done(void *unused) {
    while (!done)
        use_the_lock((void *)100);
    return unused;
}

/* A real-time waiter that spun or yielded would never let the preempted holder run. */
static void real_time_priorities(void) {
    share_one_core_and_arena();
    pthread_t holder = start(use_the_lock_until_done, NULL);
    const struct sched_param priority = {.sched_priority = 1};
    if (pthread_setschedparam(pthread_self(), SCHED_FIFO, &priority) != 0)
        skip("real-time scheduling is not permitted");
    for (int round = 0; round < 500; round++) {
        usleep(200);
        use_the_lock((void *)1);
        CHECK_THAT(milliseconds(CLOCK_THREAD_CPUTIME_ID), <, 2000);
    }
    done = true;
    join(holder);
}

static _Atomic(size_t *) mailboxes[256];

static void check_and_free(size_t *block) {
    CHECK(block == NULL || holds(block + 1, *block, (int)*block));
    free(block);
}

static void *trade(void *seed) {
    uint64_t state = (uintptr_t)seed;
    for (int step = 0; step < 20000; step++) {
        size_t limit = (size_t)16 << next_random(&state) % 13, size = next_random(&state) % limit;
        size_t *block = (size_t *)filled(sizeof size + size, (int)size);
        *block = size;
        check_and_free(atomic_exchange(&mailboxes[next_random(&state) % COUNT(mailboxes)], block));
        if (step % 5000 == 0)
            malloc_trim(0);
    }
    return NULL;
}

static void blocks_pass_between_threads_that_come_and_go(void) {
    pthread_t threads[6];
    for (size_t i = 0; i < 5 * COUNT(threads); i++) {
        if (i >= COUNT(threads))
            join(threads[i % COUNT(threads)]);
        if (i < 4 * COUNT(threads))
            threads[i % COUNT(threads)] = start(trade, (void *)i);
    }
    for (size_t i = 0; i < COUNT(mailboxes); i++)
        check_and_free(mailboxes[i]);
    malloc_trim(0);
    CHECK_THAT(in_use(), <, MIB);
}

MAIN(CASE(two_thousand_live_threads), CASE(memory_of_a_sleeping_thread_is_reused),
     CASE(memory_of_a_sleeping_thread_is_reused_in_any_order), CASE(thread_with_the_smallest_stack),
     CASE(more_threads_than_cores), CASE(real_time_priorities),
     CASE(blocks_pass_between_threads_that_come_and_go))

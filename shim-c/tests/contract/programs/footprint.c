/* What stays resident in the shapes that services have, and the worst case of each policy. */
#include "support.h"
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static pthread_barrier_t all_full, all_free, may_go_on;

/* Holds pointers where the heap has no part in it. */
static void **table(size_t count) {
    void **slots = mmap(NULL, count * sizeof *slots, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(slots != MAP_FAILED);
    return slots;
}

static long faults(void) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_minflt;
}

struct burst {
    size_t least, spread, count;
    bool shuffled, keeps_working;
};

static void *burst_and_park(void *argument) {
    const struct burst *burst = argument;
    void **blocks = table(burst->count);
    uint64_t seed = (uintptr_t)blocks;
    for (size_t i = 0; i < burst->count; i++)
        blocks[i] = filled(burst->least + next_random(&seed) % burst->spread, 1);
    pthread_barrier_wait(&all_full);
    for (size_t left = burst->count; left > 0; left--) {
        size_t chosen = burst->shuffled ? next_random(&seed) % left : left - 1;
        free(blocks[chosen]);
        blocks[chosen] = blocks[left - 1];
        /* A block of a size that is in no cache, so that this is no unbroken run of frees. */
        if (burst->keeps_working && left % 256 == 0)
            free(served(malloc(70 * KIB)));
    }
    munmap(blocks, burst->count * sizeof *blocks);
    pthread_barrier_wait(&all_free);
    pthread_barrier_wait(&may_go_on);
    churn(seed, 2000);
    check_heap();
    return NULL;
}

/* Has 16 threads run `burst` and park, calls `meanwhile`, and lets them use their caches again. */
static void with_parked_threads(struct burst burst, void (*meanwhile)(void)) {
    pthread_t threads[16];
    pthread_barrier_init(&all_full, NULL, COUNT(threads));
    pthread_barrier_init(&all_free, NULL, COUNT(threads) + 1);
    pthread_barrier_init(&may_go_on, NULL, COUNT(threads) + 1);
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start(burst_and_park, &burst);
    pthread_barrier_wait(&all_free);
    meanwhile();
    check_heap();
    pthread_barrier_wait(&may_go_on);
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}

static void expect_small(void) { CHECK_THAT(resident(), <, 40 * MIB); }

static void parked_threads_of_pages_are_small(void) {
    with_parked_threads((struct burst){4096, 1, 3000, false, false}, expect_small);
}

static void parked_threads_of_large_blocks_are_small(void) {
    with_parked_threads((struct burst){70 * KIB, 500 * KIB, 40, true, false}, expect_small);
}

static void parked_threads_of_small_blocks_are_small(void) {
    with_parked_threads((struct burst){16, 1000, 16000, true, false}, expect_small);
}

/* Each of the blocks that this leaves in a thread's cache pins a slab. */
static const struct burst FILLS_CACHES = {16, 1000, 16000, true, true};

static void trim_and_expect_small(void) {
    CHECK_THAT(resident(), >, 48 * MIB);
    CHECK(malloc_trim(0) == 1);
    CHECK_THAT(resident(), <, 12 * MIB);
    CHECK_THAT(mallinfo2().fsmblks, ==, 0);
}

static void trim_empties_the_caches_of_parked_threads(void) {
    with_parked_threads(FILLS_CACHES, trim_and_expect_small);
}

static void trim_with_the_fence_refused(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const struct sock_fprog program = {COUNT(filter), filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        SKIP("seccomp filters are not available");
    size_t cached = mallinfo2().fsmblks;
    malloc_trim(0);
    CHECK_THAT(mallinfo2().fsmblks, >, cached / 2);
}

static void caches_are_left_alone_where_the_fence_is_refused(void) {
    with_parked_threads(FILLS_CACHES, trim_with_the_fence_refused);
}

/* Frees a hundred blocks a second until little is resident. The limit is in frees, not in time: a
 * cache bin's full credit would last for more than these. */
static void trickle_until_small(void) {
    for (int frees = 0; resident() > 12 * (long long)MIB; frees++) {
        CHECK_THAT(frees, <, 500);
        free(filled(24, 1));
        usleep(10000);
    }
}

static void decay_empties_the_caches_of_parked_threads(void) {
    with_parked_threads(FILLS_CACHES, trickle_until_small);
}

enum { WORKERS = 12, EACH = 16000 };

/* Frees every twelfth block of a table. The large block shows that it is not about to sleep. */
static void *free_a_share(void *first) {
    free(served(malloc(70 * KIB)));
    pthread_barrier_wait(&all_full);
    for (size_t i = 0; i < EACH; i++) {
        free(((void **)first)[i * WORKERS]);
        if (i % 256 == 0)
            free(served(malloc(70 * KIB)));
    }
    pthread_barrier_wait(&all_free);
    pthread_barrier_wait(&may_go_on);
    return NULL;
}

static void *fill_a_share(void *first) {
    uint64_t seed = (uintptr_t)first;
    free(served(malloc(70 * KIB)));
    pthread_barrier_wait(&all_full);
    for (size_t i = 0; i < EACH; i++)
        ((void **)first)[i * WORKERS] = filled(16 + next_random(&seed) % 1000, 1);
    return NULL;
}

static void run_workers(void *(*work)(void *), void **blocks, void (*meanwhile)(void)) {
    pthread_t threads[WORKERS];
    pthread_barrier_init(&all_full, NULL, WORKERS);
    for (size_t i = 0; i < WORKERS; i++)
        threads[i] = start(work, blocks + i);
    if (meanwhile != NULL)
        meanwhile();
    for (size_t i = 0; i < WORKERS; i++)
        join(threads[i]);
}

static void expect_little_cached(void) {
    pthread_barrier_wait(&all_free);
    CHECK_THAT(mallinfo2().fsmblks, <, WORKERS * 700 * KIB);
    pthread_barrier_wait(&may_go_on);
}

static void workers_keep_little_of_what_they_only_free(void) {
    void **blocks = table(WORKERS * EACH);
    uint64_t seed = 1;
    for (size_t i = 0; i < WORKERS * EACH; i++)
        blocks[i] = filled(16 + next_random(&seed) % 1000, 1);
    pthread_barrier_init(&all_free, NULL, WORKERS + 1);
    pthread_barrier_init(&may_go_on, NULL, WORKERS + 1);
    run_workers(free_a_share, blocks, expect_little_cached);
}

static void blocks_of_many_arenas_go_back_from_one_thread(void) {
    void **blocks = table(WORKERS * EACH);
    run_workers(fill_a_share, blocks, NULL);
    for (size_t i = 0; i < WORKERS * EACH; i++)
        free(blocks[i]);
    check_heap();
    malloc_trim(0);
    CHECK_THAT(mallinfo2().uordblks, <, 64 * KIB);
    CHECK_THAT(resident(), <, 12 * MIB);
}

/* Waves of `size`, until one takes few faults: its memory is then kept. */
static void earn(size_t size) {
    for (int wave = 0;; wave++) {
        CHECK_THAT(wave, <, 20);
        long before = faults();
        free_chain(chain(20 * KIB, size));
        if (faults() - before < 100 && resident() > (long long)size)
            return;
    }
}

static void memory_that_is_reused_is_kept_and_no_more(void) {
    earn(32 * MIB);
    free_chain(chain(20 * KIB, 256 * MIB));
    CHECK_THAT(resident(), <, 80 * MIB);
}

static void *one_turn(void *unused) {
    free_chain(chain(20 * KIB, 16 * MIB));
    pthread_barrier_wait(&all_free);
    pthread_barrier_wait(&may_go_on);
    return unused;
}

static void threads_that_take_turns_share_what_is_kept(void) {
    pthread_t threads[16];
    pthread_barrier_init(&all_free, NULL, 2);
    pthread_barrier_init(&may_go_on, NULL, COUNT(threads) + 1);
    for (size_t i = 0; i < COUNT(threads); i++) {
        threads[i] = start(one_turn, NULL);
        pthread_barrier_wait(&all_free);
    }
    CHECK_THAT(resident(), <, 48 * MIB);
    pthread_barrier_wait(&may_go_on);
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}

static void decay_follows_the_clock_when_a_busy_thread_slows_down(void) {
    for (int i = 0; i < 100000; i++)
        free(filled(24, 1));
    earn(32 * MIB);
    trickle_until_small();
}

/* Leaves one block in 500 of 64 MiB, and returns them as a chain. */
static void *leave_survivors(size_t size) {
    void *survivors = NULL;
    uint64_t seed = size;
    for (void **block = chain(size, 64 * MIB), **next; block != NULL; block = next) {
        next = *block;
        if (next_random(&seed) % 500 == 0)
            *block = survivors, survivors = block;
        else
            free(block);
    }
    return survivors;
}

static void a_survivor_pins_about_a_page(void) {
    for (size_t size = 128; size <= 1024; size *= 2) {
        long long before = resident();
        void *survivors = leave_survivors(size);
        malloc_trim(0);
        check_heap();
        size_t pages = 64 * MIB / size / 500;
        CHECK_THAT(resident() - before, <, MIB + pages * sysconf(_SC_PAGESIZE) * 5 / 4);
        for (void **block = survivors; block != NULL; block = *block)
            CHECK(holds(block + 1, size - sizeof *block, 1));
        free_chain(survivors);
        malloc_trim(0);
    }
}

static void decay_purges_between_survivors(void) {
    leave_survivors(128);
    trickle_until_small();
}

static void the_room_between_survivors_is_used_again(void) {
    size_t first = 0;
    for (int round = 0; round < 6; round++) {
        leave_survivors(128);
        malloc_trim(0);
        first = first ? first : mallinfo2().arena;
    }
    CHECK_THAT(mallinfo2().arena, <, 2 * first);
}

static void the_room_between_survivors_serves_when_address_space_runs_out(void) {
    size_t count = 0;
    for (void **block = chain(128, 64 * MIB), **next; block != NULL; block = next) {
        next = *block;
        if (count++ % 7000 != 0)
            free(block);
    }
    malloc_trim(0);
    const struct rlimit nothing_more = {0, RLIM_INFINITY};
    CHECK(setrlimit(RLIMIT_AS, &nothing_more) == 0);
    for (int i = 0; i < 200; i++)
        served(malloc(256 * KIB));
}

static void what_was_purged_between_survivors_earns_no_share(void) {
    leave_survivors(128);
    malloc_trim(0);
    long long before = resident();
    free_chain(chain(300 * KIB, 24 * MIB));
    CHECK_THAT(resident() - before, <, 10 * MIB);
}

static void a_buffer_that_is_grown_again_and_again_keeps_its_pages(void) {
    long before = 0;
    for (int round = 0; round < 30; round++) {
        before = round == 10 ? faults() : before;
        char *buffer = NULL;
        for (size_t size = 64; size <= 16 * MIB; size *= 2)
            buffer = memset(served(realloc(buffer, size)), 1, size);
        free(buffer);
    }
    CHECK_THAT(faults() - before, <, 5000);
}

static void survivors_of_many_sizes_share_slabs(void) {
    for (size_t size = 528; size <= 1024; size += 16)
        for (void **block = chain(size, 4 * MIB), **next; block != NULL; block = next) {
            static unsigned count;
            next = *block;
            if (count++ % 40 != 0)
                free(block);
        }
    CHECK_THAT(resident(), <, 32 * MIB);
}

static void calloc_leaves_untouched_pages_untouched(void) {
    for (size_t size = 512 * KIB; size <= 256 * MIB; size *= 8) {
        char *kept[8];
        for (int round = 0; round < 64; round++) {
            char *block = served(calloc(1, size));
            size_t place = size / 64 * round;
            CHECK(holds(block + place / 2, 4 * KIB, 0) && block[place] == 0 && block[size - 1] == 0);
            block[place] = block[size - 1] = 1;
            CHECK_THAT(resident(), <, 4 * MIB);
            if (round % 8 == 7)
                kept[round / 8] = block;
            else
                free(block);
        }
        for (size_t i = 0; i < COUNT(kept); i++)
            free(kept[i]);
    }
}

static void calloc_clears_whatever_was_written(void) {
    for (size_t size = 100 * KIB; size <= 64 * MIB; size *= 5)
        for (size_t stride = 1; stride < size; stride = stride * 70 + 1) {
            char *block = served(calloc(1, size));
            CHECK(holds(block, size, 0));
            for (size_t place = size; place >= stride; place -= stride)
                block[place - 1] = 1;
            free(block);
        }
}

static void aligned_blocks_waste_no_page(void) {
    for (size_t size = 2 * KIB; size <= 64 * KIB; size *= 2) {
        long long before = resident();
        void *head = NULL;
        for (size_t held = 0; held < 32 * MIB; held += size) {
            void **block = memset(served(aligned_alloc(size < 8 * KIB ? size : 4 * KIB, size)), 1, size);
            CHECK(is_aligned(block, size < 8 * KIB ? size : 4 * KIB));
            *block = head, head = block;
        }
        CHECK_THAT(resident() - before, <, 36 * MIB);
        free_chain(head);
        malloc_trim(0);
    }
}

/* A field of the status of the one other thread, which is the heap's. Only the first call allocates. */
static unsigned long long background_field(const char *name, int base) {
    static glob_t found;
    CHECK(found.gl_pathc == 2 || glob("/proc/self/task/*/status", 0, NULL, &found) == 0);
    CHECK_THAT(found.gl_pathc, ==, 2);
    char text[4096] = {0};
    int other = atoi(found.gl_pathv[0] + strlen("/proc/self/task/")) == getpid();
    int file = open(found.gl_pathv[other], O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0 && strstr(text, name) != NULL);
    return strtoull(strstr(text, name) + strlen(name), NULL, base);
}

static void sleep_until_small(void) {
    for (int naps = 0; resident() > 4 * (long long)MIB; naps++) {
        CHECK_THAT(naps, <, 600);
        usleep(100000);
    }
}

static void the_background_thread_purges_for_a_sleeping_program(void) {
    earn(32 * MIB);
    sleep_until_small();
    with_parked_threads(FILLS_CACHES, sleep_until_small);
}

static void the_background_thread_comes_back_after_fork(void) {
    pid_t child = fork();
    if (child == 0) {
        earn(32 * MIB);
        sleep_until_small();
        _exit(0);
    }
    await_success(child);
}

static void the_background_thread_takes_no_signal_and_does_not_poll(void) {
    const unsigned long long of_libc = ((1ULL << (SIGRTMIN - 32)) - 1) << 31;
    const unsigned long long unblockable = 1 << (SIGKILL - 1) | 1 << (SIGSTOP - 1) | of_libc;
    earn(16 * MIB);
    sleep_until_small();
    CHECK((background_field("SigBlk:", 16) | unblockable) == ~0ULL);
    /* It has gone to sleep for good once three of its periods pass with no wake-up. */
    unsigned long long switches = 0, before;
    int tries = 0;
    do {
        CHECK_THAT(tries++, <, 10);
        before = switches;
        usleep(1600000);
        switches = background_field("\nvoluntary_ctxt_switches:", 10);
    } while (switches != before);
}

static void the_background_thread_survives_many_signals_of_glibcs(void) {
    earn(16 * MIB);
    for (int i = 0; i < 100; i++) {
        CHECK(setegid(getegid()) == 0);
        usleep(1000);
    }
    sleep_until_small();
}

static void *fork_without_a_cache(void *unused) {
    pid_t child = fork();
    if (child != 0)
        await_success(child);
    return unused;
}

static void the_background_thread_does_not_outlive_the_others(void) {
    start(fork_without_a_cache, NULL);
    pthread_exit(NULL);
}

MAIN(CASE(parked_threads_of_pages_are_small), CASE(parked_threads_of_large_blocks_are_small),
     CASE(parked_threads_of_small_blocks_are_small), CASE(trim_empties_the_caches_of_parked_threads),
     CASE(caches_are_left_alone_where_the_fence_is_refused),
     CASE(decay_empties_the_caches_of_parked_threads),
     CASE(workers_keep_little_of_what_they_only_free), CASE(blocks_of_many_arenas_go_back_from_one_thread),
     CASE(memory_that_is_reused_is_kept_and_no_more),
     CASE(threads_that_take_turns_share_what_is_kept),
     CASE(decay_follows_the_clock_when_a_busy_thread_slows_down), CASE(a_survivor_pins_about_a_page),
     CASE(decay_purges_between_survivors), CASE(the_room_between_survivors_is_used_again),
     CASE(the_room_between_survivors_serves_when_address_space_runs_out),
     CASE(what_was_purged_between_survivors_earns_no_share),
     CASE(a_buffer_that_is_grown_again_and_again_keeps_its_pages),
     CASE(the_background_thread_survives_many_signals_of_glibcs),
     CASE(survivors_of_many_sizes_share_slabs), CASE(calloc_leaves_untouched_pages_untouched),
     CASE(calloc_clears_whatever_was_written), CASE(aligned_blocks_waste_no_page),
     CASE(the_background_thread_purges_for_a_sleeping_program),
     CASE(the_background_thread_comes_back_after_fork),
     CASE(the_background_thread_takes_no_signal_and_does_not_poll),
     CASE(the_background_thread_does_not_outlive_the_others))

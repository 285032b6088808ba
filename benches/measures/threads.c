/* threads PATTERN THREADS BLOCKS: senders allocate parcels of blocks, 16 bytes to 1 KiB and
 * now and then to 16 KiB, and receivers free them, about BLOCKS in all, after a warm-up.
 *
 *   private     every thread sends to itself     fan-out   one sends to all the others
 *   all-to-all  every thread sends to the others fan-in    all the others send to one
 *
 * Parcels are made beforehand and passed without a lock, so all else is the allocator's.
 * An idle thread spins if there is a core for each, and otherwise sleeps. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "../bench.h"
#include "../tools/sharing.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>

enum { MOST_THREADS = 1024, PARCEL = 64, LEAST_PARCELS = 16 };
enum { PRIVATE, FAN_OUT, FAN_IN, ALL_TO_ALL, PATTERNS };
/* As in allocator/src/sync/counts.rs. */
enum { LOCK_COUNTS = 3 };

typedef struct Parcel {
    _Alignas(128) struct Parcel *next;
    int is_out;
    void *blocks[PARCEL];
} Parcel;

static struct {
    _Alignas(128) Parcel *first;
    int is_rung;
} inboxes[MOST_THREADS];
static Parcel parcels[MOST_THREADS * LEAST_PARCELS];

static size_t pattern, threads, senders, sendings, parcels_each;
static int idlers_sleep;
static _Alignas(128) size_t senders_done;
static _Alignas(128) pthread_barrier_t together;
static uint64_t began, took, *lock_counts, locks[LOCK_COUNTS];

/* Not with libc's semaphores, whose writes would count as the allocator's. */
static void ring(size_t thread) {
    int *bell = &inboxes[thread].is_rung;
    if (idlers_sleep && !__atomic_exchange_n(bell, 1, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, bell, FUTEX_WAKE_PRIVATE, 1);
}

static void idle(size_t self) {
    int *bell = &inboxes[self].is_rung;
    while (idlers_sleep && !__atomic_exchange_n(bell, 0, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, bell, FUTEX_WAIT_PRIVATE, 0, NULL);
}

static void receive(size_t self) {
    if (!__atomic_load_n(&inboxes[self].first, __ATOMIC_RELAXED)) {
        idle(self);
        return;
    }
    Parcel *parcel = __atomic_exchange_n(&inboxes[self].first, NULL, __ATOMIC_ACQUIRE);
    while (parcel) {
        Parcel *next = parcel->next;
        for (size_t at = 0; at < PARCEL; at++)
            block_free(parcel->blocks[at]);
        __atomic_store_n(&parcel->is_out, 0, __ATOMIC_RELEASE);
        ring((parcel - parcels) / parcels_each);
        parcel = next;
        take_turns();
    }
}

static void await_return(size_t self, Parcel *parcel) {
    while (__atomic_load_n(&parcel->is_out, __ATOMIC_ACQUIRE))
        receive(self);
}

static void send_all(size_t self, Random *random) {
    Parcel *own = &parcels[self * parcels_each];
    for (size_t sent = 0; sent < sendings; sent++) {
        Parcel *parcel = &own[sent % parcels_each];
        await_return(self, parcel);
        for (size_t at = 0; at < PARCEL; at++)
            parcel->blocks[at] = block_new(skewed(random, 16, below(random, 16) ? 6 : 10));
        size_t to = pattern == PRIVATE  ? self
                    : pattern == FAN_IN ? 0
                                        : (self + 1 + below(random, threads - 1)) % threads;
        parcel->is_out = 1;
        parcel->next = NULL;
        while (!__atomic_compare_exchange_n(&inboxes[to].first, &parcel->next, parcel, 1,
                                            __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
        }
        ring(to);
        take_turns();
    }
    for (size_t at = 0; at < parcels_each; at++)
        await_return(self, &own[at]);
    if (__atomic_add_fetch(&senders_done, 1, __ATOMIC_RELAXED) == senders)
        for (size_t thread = 0; thread < threads; thread++)
            ring(thread);
}

/* One thread calls `step` while all the others wait. */
static void between_phases(void (*step)(void)) {
    if (pthread_barrier_wait(&together) == PTHREAD_BARRIER_SERIAL_THREAD)
        step();
    pthread_barrier_wait(&together);
}

static void begin(void) {
    senders_done = 0;
    for (size_t at = 0; lock_counts && at < LOCK_COUNTS; at++)
        locks[at] = lock_counts[at];
    start_counting_writes();
    began = nanoseconds(CLOCK_MONOTONIC);
}

static void end(void) {
    took = nanoseconds(CLOCK_MONOTONIC) - began;
    stop_counting_writes();
    for (size_t at = 0; lock_counts && at < LOCK_COUNTS; at++)
        locks[at] = lock_counts[at] - locks[at];
}

static void *work(void *index) {
    size_t self = (uintptr_t)index;
    Random random = seeded(self);
    for (size_t phase = 0; phase < 2; phase++) {
        if (pattern == FAN_OUT ? self == 0 : pattern != FAN_IN || self != 0)
            send_all(self, &random);
        while (__atomic_load_n(&senders_done, __ATOMIC_RELAXED) < senders)
            receive(self);
        between_phases(phase == 0 ? begin : end);
    }
    return NULL;
}

int main(int argc, char **argv) {
    static const char *const names[PATTERNS] = {"private", "fan-out", "fan-in", "all-to-all"};
    const char *usage = "usage: threads private|fan-out|fan-in|all-to-all 2..1024 BLOCKS";
    require(argc == 4, usage);
    while (pattern < PATTERNS && strcmp(argv[1], names[pattern]) != 0)
        pattern++;
    threads = atol(argv[2]);
    require(pattern < PATTERNS && threads <= MOST_THREADS && atol(argv[3]) > 0, usage);
    require(threads >= (pattern == PRIVATE ? 1 : 2), usage);
    senders = pattern == FAN_OUT ? 1 : pattern == FAN_IN ? threads - 1 : threads;
    sendings = 1 + atol(argv[3]) / PARCEL / senders;
    parcels_each = LEAST_PARCELS + (pattern == FAN_OUT ? 2 * threads : 0);
    cpu_set_t cores;
    int are_known = sched_getaffinity(0, sizeof cores, &cores) == 0;
    idlers_sleep = RUNNING_ON_VALGRIND || !are_known || threads > (size_t)CPU_COUNT(&cores);
    lock_counts = dlsym(RTLD_DEFAULT, "tapmalloc_lock_counts");

    pthread_barrier_init(&together, NULL, threads);
    on_threads(threads, work);
    double calls = 2.0 * PARCEL * sendings * senders;
    printf("calls %.0f\nmillions_a_second %f\n", calls, 1000 * calls / took);
    if (lock_counts)
        printf("locks %.0f\nwaits %.0f\nsleeps %.0f\n", (double)locks[0], (double)locks[1], (double)locks[2]);
    return 0;
}

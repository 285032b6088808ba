/* fork at awkward moments. A fault here shows as a hang, which the time limit ends. */
#include "support.h"
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

/* From early_library.c. */
void allocate_under_library_lock(void);
extern int atfork_calls;
extern bool atfork_allocates;

static atomic_bool done;

static void fork_beside(void *(*first)(void *), void *(*second)(void *)) {
    /* One arena, so that every thread wants the lock that the child will need. */
    mallopt(M_ARENA_MAX, 1);
    pthread_t threads[] = {start(first, NULL), start(second, &done), start(second, threads)};
    for (uintptr_t round = 0; round < 60; round++) {
        churn(round, 20);
        pid_t child = fork();
        if (child == 0) {
            churn(round, 50);
            join(start(churn_briefly, (void *)round));
#ifdef __GLIBC__
            /* musl leaves a stream locked if another thread was using it. */
            fflush(NULL);
#endif
            if (round % 10 == 0)
                check_heap();
            _exit(0);
        }
        await_success(child);
    }
    done = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}

static void *allocate(void *seed) {
    for (uint64_t state = (uintptr_t)seed; !done;) {
        void *blocks[64];
        size_t size = (size_t)16 << next_random(&state) % 18;
        for (size_t i = 0; i < COUNT(blocks); i++)
            blocks[i] = served(malloc(size));
        for (size_t i = 0; i < COUNT(blocks); i++)
            free(blocks[i]);
    }
    return NULL;
}

static void *start_threads(void *unused) {
    while (!done)
        join(start(churn_briefly, NULL));
    return unused;
}

static void fork_while_threads_allocate(void) { fork_beside(allocate, allocate); }

static void fork_while_threads_start_and_exit(void) { fork_beside(allocate, start_threads); }

/* `getline` allocates under its stream's lock, which `fflush(NULL)` awaits under the list lock. */
static void *read_lines(void *unused) {
    static char text[200 * KIB];
    FILE *stream = fmemopen(memset(text, 'x', sizeof text), sizeof text, "r");
    while (!done) {
        char *line = NULL;
        size_t capacity = 0;
        rewind(stream);
        CHECK(getline(&line, &capacity, stream) == sizeof text);
        free(line);
    }
    fclose(stream);
    return unused;
}

static void *flush_all(void *unused) {
    while (!done) {
        fflush(NULL);
        usleep(20);
    }
    return unused;
}

static void fork_while_threads_use_stdio(void) { fork_beside(read_lines, flush_all); }

static void *use_library(void *unused) {
    while (!done) {
        allocate_under_library_lock();
        usleep(20);
    }
    return unused;
}

static void atfork_handlers_may_allocate(void) {
    atfork_allocates = true;
    fork_beside(allocate, allocate);
    CHECK_THAT(atfork_calls, ==, 2 * 60);
}

/* The library's handler must get its lock before ours takes the heap's, or the two deadlock. */
static void atfork_handlers_may_wait_for_allocating_threads(void) {
    fork_beside(use_library, use_library);
    CHECK_THAT(atfork_calls, ==, 2 * 60);
}

static volatile sig_atomic_t forks;

static void arm_timer(void) {
    const struct itimerval once = {.it_value.tv_usec = 200};
    setitimer(ITIMER_REAL, &once, NULL);
}

static void fork_and_wait(int signal) {
    (void)signal;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    await_success(child);
    done = ++forks == 100;
    if (!done)
        arm_timer();
}

static void fork_in_a_signal_handler(void) {
    signal(SIGALRM, fork_and_wait);
    arm_timer();
    allocate(NULL);
}

MAIN(CASE(fork_while_threads_allocate), CASE(fork_while_threads_start_and_exit),
     CASE(fork_while_threads_use_stdio), CASE(atfork_handlers_may_allocate),
     CASE(atfork_handlers_may_wait_for_allocating_threads), CASE(fork_in_a_signal_handler))

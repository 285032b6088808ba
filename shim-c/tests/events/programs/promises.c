/* What a handler may count on, apart from the heap, which heap.c covers. */
#include "common.h"

#include <can_step.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#define UNMAPPED TAPMALLOC_EVENT_VM_UNMAPPED

static atomic_int calls, other_calls, id;
static char *volatile watched;

static void count(tapmalloc_event *event, void *arg) {
    (void)arg;
    other_calls += event->cause == TAPMALLOC_EVENT_MUNMAP;
}

static void unmap_a_page(void) { CHECK(munmap(marked_pages(1), PAGE) == 0); }

static void unmap_the_watched_page(tapmalloc_event *event, void *arg) {
    (void)arg;
    calls++;
    if (event->address != watched)
        CHECK(munmap(watched, PAGE) == 0);
}

static void a_handler_may_unmap_and_hears_of_it(void) {
    watched = marked_pages(1);
    subscribe(UNMAPPED, 0, unmap_the_watched_page);
    unmap_a_page();
    CHECK_THAT(calls, ==, 2);
}

static void unmap_every_time(tapmalloc_event *event, void *arg) {
    (void)event, (void)arg;
    calls++;
    unmap_a_page();
}

static void a_runaway_handler_is_cut_off_and_others_miss_nothing(void) {
    subscribe(UNMAPPED, 0, unmap_every_time);
    subscribe(UNMAPPED, 1, count);
    for (int round = 1; round <= 2; round++) {
        unmap_a_page();
        CHECK_THAT(calls, ==, 4 * round);
        CHECK_THAT(other_calls, ==, 5 * round);
    }
}

static void hand_over(tapmalloc_event *event, void *arg) {
    (void)event, (void)arg;
    calls++;
    CHECK(tapmalloc_unsubscribe(id) == 0);
    id = subscribe(UNMAPPED, 0, hand_over);
}

static void a_handler_may_subscribe_and_unsubscribe(void) {
    id = subscribe(UNMAPPED, 0, hand_over);
    for (int round = 1; round <= 200; round++) {
        unmap_a_page();
        CHECK_THAT(calls, ==, round);
    }
}

static void clobber_errno(tapmalloc_event *event, void *arg) {
    (void)event, (void)arg;
    calls++;
    errno = EXDEV;
}

static void errno_is_the_real_calls(void) {
    subscribe(0x1fff, -1, clobber_errno);
    subscribe(0x1fff, 1, clobber_errno);
    errno = EDOM;
    unmap_a_page();
    free(realloc(malloc(2 << 20), 4 << 20));
    CHECK_THAT(errno, ==, EDOM);
    CHECK(munmap(marked_pages(1) + 1, PAGE) == -1);
    CHECK_THAT(errno, ==, EINVAL);
    CHECK_THAT(calls, >, 0);
}

/* A thread that is held inside the handler of its own `munmap`. */
static sem_t entered, may_leave;
static atomic_int has_left;

static void park(tapmalloc_event *event, void *arg) {
    (void)arg;
    if (event->address != watched)
        return;
    sem_post(&entered);
    sem_wait(&may_leave);
    usleep(20000);
    has_left = 1;
}

static void *unmap_watched(void *arg) {
    CHECK(munmap(watched, PAGE) == 0);
    return arg;
}

static pthread_t park_a_thread(void) {
    pthread_t thread;
    sem_init(&entered, 0, 0);
    sem_init(&may_leave, 0, 0);
    watched = marked_pages(3) + PAGE;
    id = subscribe(UNMAPPED, 0, park);
    CHECK(pthread_create(&thread, NULL, unmap_watched, NULL) == 0);
    sem_wait(&entered);
    return thread;
}

static void a_release_is_in_flight_until_its_call_returns(void) {
    pthread_t thread = park_a_thread();
    CHECK(tapmalloc_release_in_flight(watched - 1, 2));
    CHECK(!tapmalloc_release_in_flight(watched - PAGE, PAGE));
    CHECK(!tapmalloc_release_in_flight(watched + PAGE, PAGE));
    sem_post(&may_leave);
    while (tapmalloc_release_in_flight(watched, PAGE))
        usleep(100);
    CHECK(!is_mapped((uintptr_t)watched));
    pthread_join(thread, NULL);
}

static void one_threads_handler_holds_up_no_other(void) {
    park_a_thread();
    int other = subscribe(UNMAPPED, 0, count);
    unmap_a_page();
    CHECK(other_calls == 1 && tapmalloc_unsubscribe(other) == 0);
}

static void unsubscribing_waits_for_calls_under_way(void) {
    park_a_thread();
    sem_post(&may_leave);
    CHECK(tapmalloc_unsubscribe(id) == 0 && has_left);
}

static void end_the_parked_subscription(void) {
    CHECK(!tapmalloc_release_in_flight(watched, PAGE));
    CHECK(tapmalloc_unsubscribe(id) == 0);
}

static void fork_and_use_events(void (*first)(void)) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        if (first)
            first();
        subscribe(UNMAPPED, 0, count);
        unmap_a_page();
        free(malloc(HUGE_BLOCK));
        _exit(other_calls == 2 ? 0 : 1);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(tapmalloc_release_in_flight(watched, PAGE));
}

static void fork_during_delivery(void) {
    park_a_thread();
    fork_and_use_events(end_the_parked_subscription);
}

static void an_earlier_fork_handler_may_unsubscribe(void) {
    CHECK(pthread_atfork(NULL, NULL, end_the_parked_subscription) == 0);
    park_a_thread();
    fork_and_use_events(NULL);
}

static void unmap_in_signal_handler(int number) {
    (void)number;
    CHECK(munmap(watched, PAGE) == 0);
}

static void raise_a_signal(tapmalloc_event *event, void *arg) {
    (void)arg;
    calls++;
    if (event->address != watched)
        raise(SIGUSR1);
}

static void a_signal_handler_may_unmap_during_delivery(void) {
    watched = marked_pages(1);
    signal(SIGUSR1, unmap_in_signal_handler);
    subscribe(UNMAPPED, 0, raise_a_signal);
    unmap_a_page();
    CHECK_THAT(calls, ==, 2);
}

static atomic_int stop;

#ifdef __x86_64__
static atomic_int steps;

/* Unmaps, and has the processor trap again after one more instruction. */
static void unmap_and_step(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    enum { TRAP_FLAG = 0x100 };
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = stop ? *flags & ~TRAP_FLAG : *flags | TRAP_FLAG;
    steps++;
    unmap_a_page();
}

static void a_signal_at_any_instruction_loses_no_event(void) {
    if (!can_step())
        SKIP("a program cannot step through a system call here");
    struct sigaction action = {.sa_sigaction = unmap_and_step, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGTRAP, &action, NULL) == 0);
    for (int handlers = 1; handlers <= 2; handlers++) {
        subscribe(UNMAPPED, 0, count);
        char *page = marked_pages(1);
        stop = steps = other_calls = 0;
        raise(SIGTRAP);
        CHECK(munmap(page, PAGE) == 0);
        stop = 1;
        CHECK_THAT(steps, >, 50);
        CHECK_THAT(other_calls, ==, handlers * (steps + 1));
    }
}
#else
static void a_signal_at_any_instruction_loses_no_event(void) {
    SKIP("only x86-64 lets a program step itself");
}
#endif

static void *unmap_until_stopped(void *arg) {
    while (!stop)
        unmap_a_page();
    return arg;
}

static void check_alive(tapmalloc_event *event, void *alive) {
    (void)event;
    calls++;
    CHECK(*(atomic_int *)alive);
}

static void hooks_and_subscribers_come_while_threads_unmap(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        CHECK(pthread_create(&threads[i], NULL, unmap_until_stopped, NULL) == 0);
    static atomic_int alive[2];
    for (int round = 0; round < 2000 || calls < 100; round++) {
        alive[round % 2] = 1;
        int subscription = tapmalloc_subscribe(UNMAPPED, 0, check_alive, &alive[round % 2]);
        /* On one processor, this is when the others run. */
        if (round % 200 == 0)
            usleep(100);
        CHECK(tapmalloc_unsubscribe(subscription) == 0);
        alive[round % 2] = 0;
    }
    stop = 1;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

MAIN(CASE(a_handler_may_unmap_and_hears_of_it),
     CASE(a_runaway_handler_is_cut_off_and_others_miss_nothing),
     CASE(a_handler_may_subscribe_and_unsubscribe), CASE(errno_is_the_real_calls),
     CASE(a_release_is_in_flight_until_its_call_returns),
     CASE(one_threads_handler_holds_up_no_other), CASE(unsubscribing_waits_for_calls_under_way),
     CASE(fork_during_delivery), CASE(an_earlier_fork_handler_may_unsubscribe),
     CASE(a_signal_handler_may_unmap_during_delivery),
     CASE(a_signal_at_any_instruction_loses_no_event),
     CASE(hooks_and_subscribers_come_while_threads_unmap))

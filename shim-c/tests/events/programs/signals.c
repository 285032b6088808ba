/* A signal handler that has interrupted `malloc` maps and unmaps, and our own subscribers hear it. */
#include "common.h"
#include "stepping.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/time.h>

#define MAPPED TAPMALLOC_EVENT_VM_MAPPED
#define UNMAPPED TAPMALLOC_EVENT_VM_UNMAPPED

static volatile sig_atomic_t in_signal;
static atomic_int signals, heard, queued, id;
static tapmalloc_queue *queue;

static void hear(tapmalloc_event *event, void *arg) {
    (void)arg;
    if (in_signal) {
        CHECK(!(event->flags & TAPMALLOC_FLAG_HEAP));
        heard += event->kind == UNMAPPED;
    }
}

static void hear_once(tapmalloc_event *event, void *arg) {
    (void)event, (void)arg;
    if (in_signal)
        CHECK(tapmalloc_unsubscribe(id) == 0);
}

static void take(tapmalloc_event *event, void *arg) {
    (void)arg;
    CHECK(!(event->flags & TAPMALLOC_FLAG_OVERFLOW));
    queued += event->size == 3 * PAGE;
}

/* Releases by each of the paths that an event can take. */
static void release_in_signal_handler(void) {
    in_signal = 1;
    char *pages = marked_pages(3);
    CHECK(mmap(pages, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == pages);
    CHECK(tapmalloc_emit(UNMAPPED, pages, PAGE, NULL, NULL) == 0);
    CHECK(munmap(pages, 3 * PAGE) == 0);
    signals++;
    in_signal = 0;
}

/* Takes the slow paths, and so the locks. */
static void use_the_heap(void) {
    void *blocks[] = {malloc(24), malloc(3000), malloc(300000), malloc(2 << 20)};
    for (int i = 0; i < 4; i++)
        free(blocks[i]);
}

static void *sleep_for_good(void *arg) {
    for (;;)
        pause();
    return arg;
}

/* The heap takes locks only once there is a second thread. That one gets no signals. */
static void start_a_thread(void) {
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    CHECK(pthread_create(&thread, NULL, sleep_for_good, NULL) == 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void listen_in_each_way(void) {
    subscribe(MAPPED | UNMAPPED, 0, hear);
    id = subscribe(UNMAPPED, 0, hear_once);
    CHECK(tapmalloc_queue_create(UNMAPPED, 1 << 17, &queue) == 0);
}

static void check_what_was_heard(void) {
    CHECK(tapmalloc_queue_drain(queue, take, NULL) == 0);
    CHECK_THAT(heard, ==, 3 * signals);
    CHECK_THAT(queued, >=, signals);
    CHECK(tapmalloc_check() == 0);
}

/* A compare-and-swap loop would never end if the signal handler got in at every step. */
enum { STRIDE = 47 };
static volatile int phase;

static void release_at_some_steps(void) {
    if (steps % STRIDE == phase)
        release_in_signal_handler();
}

static void a_signal_at_each_instruction_of_malloc_and_free(void) {
    start_a_thread();
    listen_in_each_way();
    use_the_heap();
    for (phase = 0; phase < STRIDE; phase++)
        step_through(use_the_heap, release_at_some_steps);
    check_what_was_heard();
}

static void set_timer(suseconds_t microseconds) {
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL);
}

static void on_timer(int number) {
    (void)number;
    release_in_signal_handler();
    if (signals < 1000)
        set_timer(50 + signals % 50);
}

/* The recorder blocks signals now and then, and so cannot be stepped through. */
static void signals_from_a_timer(void) {
    listen_in_each_way();
    signal(SIGALRM, on_timer);
    set_timer(50);
    while (signals < 500)
        use_the_heap();
    start_a_thread();
    while (signals < 1000)
        use_the_heap();
    check_what_was_heard();
}

static void *volatile to_free;

static void free_once(tapmalloc_event *event, void *arg) {
    (void)event, (void)arg;
    if (to_free)
        free(to_free);
    to_free = NULL;
}

static void what_a_handler_freed_earlier_is_not_released_in_the_signal_handler(void) {
    subscribe(UNMAPPED, 0, hear);
    for (int round = 0; round < 2; round++) {
        char *page = marked_pages(1);
        uintptr_t block = (uintptr_t)malloc(HUGE_BLOCK);
        int freeing = subscribe(MAPPED, 0, free_once);
        to_free = (void *)block;
        void *next = malloc(HUGE_BLOCK);
        CHECK(tapmalloc_unsubscribe(freeing) == 0 && is_mapped(block));
        in_signal = 1;
        CHECK(munmap(page, PAGE) == 0);
        release_in_signal_handler();
        free(next);
        CHECK(!is_mapped(block));
        /* A subscriber to the call itself has the hook take its long path. */
        subscribe(TAPMALLOC_EVENT_MUNMAP, 0, hear);
    }
}

MAIN(CASE(a_signal_at_each_instruction_of_malloc_and_free), CASE(signals_from_a_timer),
     CASE(what_a_handler_freed_earlier_is_not_released_in_the_signal_handler))

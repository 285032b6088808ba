/* What the child of a fork finds of events, wherever the parent's threads were. */
#include "common.h"
#include "stepping.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define UNMAPPED TAPMALLOC_EVENT_VM_UNMAPPED

static char *volatile watched;
static atomic_int heard, overflows, id;
static sem_t has_stopped, may_go_on;

static void hear(tapmalloc_event *event, void *arg) {
    (void)arg;
    overflows += (event->flags & TAPMALLOC_FLAG_OVERFLOW) != 0;
    heard += event->address == watched;
}

static void unmap_watched(void) { CHECK(munmap(watched, PAGE) == 0); }

/* Runs no fork handler. */
static pid_t raw_fork(void) { return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0); }

static void wait_for(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK_THAT(status, ==, 0);
}

static void in_child(pid_t (*make_child)(void), void (*check)(void)) {
    pid_t child = make_child();
    if (child == 0) {
        check();
        _exit(0);
    }
    wait_for(child);
}

static void stop_here(void) {
    sem_post(&has_stopped);
    sem_wait(&may_go_on);
}

/* Starts a thread, and returns once that has called `stop_here`. */
static pthread_t run_until_stopped(void *(*work)(void *), void *arg) {
    pthread_t thread;
    sem_init(&has_stopped, 0, 0);
    sem_init(&may_go_on, 0, 0);
    CHECK(pthread_create(&thread, NULL, work, arg) == 0);
    sem_wait(&has_stopped);
    return thread;
}

static void (*stepped_work)(void);
static atomic_int has_finished;

static void *step_to_the_end(void *arg) {
    step_through(stepped_work, stop_here);
    has_finished = 1;
    sem_post(&has_stopped);
    return arg;
}

/* Has another thread do `work`, which takes no lock, and forks after each of its instructions. */
static void fork_at_each_step(void (*work)(void), pid_t (*make_child)(void), void (*check)(void)) {
    stepped_work = work;
    pthread_t thread = run_until_stopped(step_to_the_end, NULL);
    while (!has_finished) {
        in_child(make_child, check);
        sem_post(&may_go_on);
        sem_wait(&has_stopped);
    }
    pthread_join(thread, NULL);
}

enum { CAPACITY = 8 };
static tapmalloc_queue *queue;

static void use_the_queue_for_some_laps(void) {
    CHECK(tapmalloc_queue_drain(queue, hear, NULL) == 0);
    for (int round = 0; round < 4 * CAPACITY; round++) {
        watched = marked_pages(1);
        heard = 0;
        unmap_watched();
        CHECK(tapmalloc_queue_drain(queue, hear, NULL) == 0);
        CHECK(heard == 1 && overflows == 0);
    }
    CHECK(!tapmalloc_release_in_flight(NULL, SIZE_MAX));
    tapmalloc_queue_destroy(queue);
}

static void fork_during_a_push(pid_t (*make_child)(void)) {
    CHECK(tapmalloc_queue_create(UNMAPPED, CAPACITY, &queue) == 0);
    /* Binds `munmap`, so that the loader is not stepped through. */
    watched = marked_pages(2);
    CHECK(munmap(watched + PAGE, PAGE) == 0);
    fork_at_each_step(unmap_watched, make_child, use_the_queue_for_some_laps);
}

static void a_queue_outlives_a_push_that_was_cut_short(void) { fork_during_a_push(fork); }
static void it_does_so_without_fork_handlers_too(void) { fork_during_a_push(raw_fork); }

static void stop_in_handler(tapmalloc_event *event, void *arg) {
    (void)arg;
    if (event->address == watched)
        stop_here();
}

static void *unmap_on_thread(void *arg) {
    unmap_watched();
    return arg;
}

static void stop_a_thread_in_a_handler(void) {
    watched = marked_pages(1);
    id = subscribe(UNMAPPED, 0, stop_in_handler);
    run_until_stopped(unmap_on_thread, NULL);
}

static void see_the_childs_own_thread(void) {
    stop_a_thread_in_a_handler();
    CHECK(tapmalloc_release_in_flight(watched, 1));
}

static void a_child_without_fork_handlers_keeps_its_own_threads_releases(void) {
    subscribe(UNMAPPED, 0, hear);
    in_child(raw_fork, see_the_childs_own_thread);
}

static void *unsubscribe_on_thread(void *arg) {
    tapmalloc_unsubscribe(id);
    return arg;
}

static void fill_every_place(void) {
    for (int i = 0; i < 64; i++)
        subscribe(UNMAPPED, 0, hear);
}

static void a_subscriber_that_was_being_removed_leaves_its_place(void) {
    stop_a_thread_in_a_handler();
    /* Either call takes it out of service, and then waits for good. The other one returns. */
    pthread_t removers[2];
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&removers[i], NULL, unsubscribe_on_thread, NULL) == 0);
    for (int i = 0; pthread_tryjoin_np(removers[i % 2], NULL) != 0; i++)
        sched_yield();
    in_child(fork, fill_every_place);
}

static volatile pid_t forked = -1;

static void fork_in_handler(tapmalloc_event *event, void *arg) {
    (void)arg;
    if (event->address == watched && forked < 0)
        forked = fork();
}

static void a_child_returns_from_the_handler_that_forked(void) {
    watched = marked_pages(1);
    int first = subscribe(UNMAPPED, 0, fork_in_handler), second = subscribe(UNMAPPED, 1, hear);
    unmap_watched();
    CHECK(heard == 1 && !is_mapped((uintptr_t)watched));
    CHECK(!tapmalloc_release_in_flight(NULL, SIZE_MAX));
    CHECK(tapmalloc_unsubscribe(first) == 0 && tapmalloc_unsubscribe(second) == 0);
    if (forked != 0)
        wait_for(forked);
}

static void fork_and_start_a_release(void *arg) {
    (void)arg;
    if ((forked = fork()) == 0)
        stop_a_thread_in_a_handler();
}

static void the_end_of_an_inherited_release_hides_no_new_one(void) {
    subscribe(UNMAPPED, 0, hear);
    CHECK(tapmalloc_emit(UNMAPPED, marked_pages(1), 1, fork_and_start_a_release, NULL) == 0);
    if (forked == 0)
        CHECK(tapmalloc_release_in_flight(watched, 1));
    else
        wait_for(forked);
}

static void come_and_go(void) {
    int own = subscribe(UNMAPPED, 0, hear);
    heard = 0;
    unmap_watched();
    CHECK(heard == 1 && tapmalloc_unsubscribe(own) == 0);
}

/* The child goes back into the interrupted code, at full speed. */
static void fork_and_return(void) {
    if (steps % 7 != 0)
        return;
    if ((forked = fork()) == 0)
        at_each_step = NULL;
    else
        wait_for(forked);
}

static void a_signal_handler_may_fork_while_subscribers_change(void) {
    watched = marked_pages(1);
    come_and_go();
    watched = marked_pages(1);
    step_through(come_and_go, fork_and_return);
    fill_every_place();
}

static void *library;

static int stop_under_the_lock(struct dl_phdr_info *info, size_t size, void *arg) {
    (void)info, (void)size, (void)arg;
    stop_here();
    return 1;
}

static void *list_objects(void *arg) {
    dl_iterate_phdr(stop_under_the_lock, NULL);
    return arg;
}

static void close_library(void) { CHECK(dlclose(library) == 0); }

/* glibc takes that lock only to unload, and does not reset it in a child. */
static void dlclose_needs_no_lock_that_another_thread_had(void) {
    subscribe(UNMAPPED, 0, hear);
    for (int references = 0; references < 3; references++)
        CHECK(library = dlopen("libutil.so.1", RTLD_NOW));
    run_until_stopped(list_objects, NULL);
    in_child(fork, close_library);
    close_library();
}

static void stop_at_any_event(tapmalloc_event *event, void *arg) {
    (void)event, (void)arg;
    stop_here();
}

static void ignore_route(const char *route, const char *reason, void *arg) {
    (void)route, (void)reason, (void)arg;
}

static void *check_health(void *arg) {
    tapmalloc_health_check(ignore_route, NULL);
    return arg;
}

enum { STACK_PAGES = 256 };
static char *stack;

static void release_without_that_stack(void) {
    CHECK(mprotect(stack, STACK_PAGES * PAGE, PROT_NONE) == 0);
    watched = marked_pages(1);
    unmap_watched();
}

static void a_health_check_leaves_nothing_on_its_threads_stack(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    stack = marked_pages(STACK_PAGES);
    subscribe(TAPMALLOC_EVENT_MREMAP, 0, stop_at_any_event);
    CHECK(!sem_init(&has_stopped, 0, 0) && !sem_init(&may_go_on, 0, 0));
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstack(&attributes, stack, STACK_PAGES * PAGE) == 0);
    CHECK(pthread_create(&thread, &attributes, check_health, NULL) == 0);
    CHECK(sem_wait(&has_stopped) == 0);
    in_child(fork, release_without_that_stack);
}

MAIN(CASE(a_queue_outlives_a_push_that_was_cut_short), CASE(it_does_so_without_fork_handlers_too),
     CASE(a_child_without_fork_handlers_keeps_its_own_threads_releases),
     CASE(a_subscriber_that_was_being_removed_leaves_its_place),
     CASE(a_child_returns_from_the_handler_that_forked),
     CASE(the_end_of_an_inherited_release_hides_no_new_one),
     CASE(a_signal_handler_may_fork_while_subscribers_change),
     CASE(a_health_check_leaves_nothing_on_its_threads_stack),
     CASE(dlclose_needs_no_lock_that_another_thread_had))

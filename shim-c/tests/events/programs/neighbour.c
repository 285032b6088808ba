/* Runs with libwrapper.so preloaded: it and a subscriber must each see every call, once. */
#include "common.h"

#include <dlfcn.h>
#include <sys/syscall.h>

static void *volatile *watched;
static volatile int *wrapper_calls, events;

static void count(tapmalloc_event *event, void *arg) {
    (void)arg;
    events += event->address == *watched;
}

static void start(void) {
    watched = dlsym(RTLD_DEFAULT, "wrapper_address");
    wrapper_calls = dlsym(RTLD_DEFAULT, "wrapper_calls");
    CHECK(watched && wrapper_calls);
    subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, count);
    *watched = marked_pages(1);
}

static void saw(int by_wrapper, int by_subscriber) {
    CHECK_THAT(*wrapper_calls, ==, by_wrapper);
    CHECK_THAT(events, ==, by_subscriber);
}

static void wrapper_that_finds_our_hook_next(void) {
    start();
    CHECK(munmap(*watched, PAGE) == 0 && !is_mapped((uintptr_t)*watched));
    saw(1, 1);
}

static void wrapper_that_ends_in_syscall(void) {
    start();
    CHECK(madvise(*watched, PAGE, MADV_DONTNEED) == 0 && *(char *)*watched == 0);
    saw(1, 1);
}

static void wrapper_of_syscall(void) {
    start();
    CHECK(syscall(SYS_getppid) == getppid());
    saw(1, 0);
}

static void wrapper_sees_orig_calls(void) {
    start();
    CHECK(tapmalloc_orig_munmap(*watched, PAGE) == 0);
    saw(1, 0);
}

static void wrapper_sees_the_heap(void) {
    start();
    char *block = malloc(HUGE_BLOCK);
    *watched = (void *)((uintptr_t)block & -PAGE);
    free(block);
    saw(1, 1);
}

MAIN(CASE(wrapper_that_finds_our_hook_next), CASE(wrapper_that_ends_in_syscall),
     CASE(wrapper_of_syscall), CASE(wrapper_sees_orig_calls), CASE(wrapper_sees_the_heap))

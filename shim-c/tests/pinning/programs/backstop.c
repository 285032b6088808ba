/* The backstop, with releases that go round libc. */
#include <check.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <tapmalloc.h>

#include "raw.h"

#define PAGE sysconf(_SC_PAGESIZE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static char *_Atomic expected, *_Atomic unmap_in_handler;
static atomic_int heard, overflows, fork_in_handler;
static pid_t forked = -1;

static void on_release(tapmalloc_event *event, void *arg) {
    (void)arg;
    if (!(event->flags & TAPMALLOC_FLAG_LATE))
        return;
    overflows += !!(event->flags & TAPMALLOC_FLAG_OVERFLOW);
    heard += (uintptr_t)expected - (uintptr_t)event->address < event->size;
    if (atomic_exchange(&fork_in_handler, 0))
        forked = fork();
    char *other = atomic_exchange(&unmap_in_handler, NULL);
    if (other) {
        CHECK(raw_munmap(expected = other, PAGE) == 0);
        tapmalloc_backstop_barrier();
    }
}

static char *map(char *at, int flags) { return mmap(at, PAGE, PROT_READ | PROT_WRITE, flags, -1, 0); }

static char *watched(int flags) {
    static int id;
    id = id ? id : tapmalloc_subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, on_release, NULL);
    char *page = map(NULL, flags);
    CHECK_THAT(tapmalloc_backstop_watch(page + 1, 1), ==, 0);
    /* Neither the program's nor the kernel's first touch may wait for anyone. */
    CHECK(getcwd(page, PAGE) && page[0] == '/');
    return expected = page;
}

static void was_heard(void) {
    errno = EDOM;
    tapmalloc_backstop_barrier();
    CHECK(errno == EDOM && atomic_exchange(&heard, 0) > 0);
}

static void unmap(void) {
    for (int round = 0; round < 200; round++) {
        CHECK(raw_munmap(watched(ANONYMOUS), PAGE) == 0);
        was_heard();
    }
    CHECK(!overflows);
}

static void other_calls(void) {
    long page = (long)watched(ANONYMOUS), moves = MREMAP_MAYMOVE | MREMAP_FIXED;
    CHECK(raw(SYS_madvise, page, PAGE, MADV_DONTNEED, 0, 0, 0) == 0), was_heard();
    CHECK(raw(SYS_madvise, page, PAGE, MADV_FREE, 0, 0, 0) == 0), was_heard();
    CHECK(raw(SYS_mmap, page, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0) == page), was_heard();
    long target = (long)watched(ANONYMOUS);
    CHECK(raw(SYS_mremap, page, PAGE, PAGE, moves, target, 0) == target), was_heard();
    page = (long)watched(ANONYMOUS);
    CHECK(raw(SYS_mremap, page, PAGE, PAGE, moves, target, 0) == target), was_heard();
    page = (long)watched(MAP_SHARED | MAP_ANONYMOUS);
    CHECK(raw(SYS_madvise, page, PAGE, MADV_REMOVE, 0, 0, 0) == 0), was_heard();
}

static void dontneed_locked(void) {
    enum { DONTNEED_LOCKED = 24 };
    if (raw(SYS_madvise, (long)watched(ANONYMOUS), PAGE, DONTNEED_LOCKED, 0, 0, 0) != 0)
        SKIP("this kernel lacks MADV_DONTNEED_LOCKED");
    was_heard();
}

static void advice_by_process(void) {
    long range[2] = {(long)watched(ANONYMOUS), PAGE};
    long self = raw(SYS_pidfd_open, getpid(), 0, 0, 0, 0, 0);
    if (raw(SYS_process_madvise, self, (long)range, 1, MADV_DONTNEED, 0, 0) != PAGE)
        SKIP("this kernel lacks process_madvise with MADV_DONTNEED");
    was_heard();
}

static void rarer_calls(void) {
    enum { DONTUNMAP = 4 };
    long page = (long)watched(ANONYMOUS);
    CHECK(raw(SYS_mremap, page, PAGE, PAGE, MREMAP_MAYMOVE | DONTUNMAP, 0, 0) > 0), was_heard();
    long end = (raw(SYS_brk, 0, 0, 0, 0, 0, 0) + PAGE - 1) & -PAGE;
    CHECK(raw(SYS_brk, end + PAGE, 0, 0, 0, 0, 0) == end + PAGE);
    CHECK(tapmalloc_backstop_watch(expected = (char *)end, 1) == 0);
    CHECK(raw(SYS_brk, end, 0, 0, 0, 0, 0) == end), was_heard();
}

static void unwatched_pages_are_not_reported(void) {
    tapmalloc_backstop_barrier();
    watched(ANONYMOUS);
    CHECK(raw_munmap(expected = map(NULL, ANONYMOUS), PAGE) == 0);
    tapmalloc_backstop_barrier();
    CHECK(!heard);
}

static void a_mapping_that_is_watched_in_part_can_still_grow(void) {
    char *pages = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    CHECK(tapmalloc_backstop_watch(pages + PAGE, 1) == 0);
    CHECK(mremap(pages, 3 * PAGE, 64 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
}

static void *unmap_expected(void *arg) { return raw_munmap(expected, PAGE) ? arg : NULL; }

/* The kernel frees the address before it queues its message. */
static void another_thread_reuses_the_address_at_once(void) {
    for (int round = 0; round < 200; round++) {
        char *page = watched(ANONYMOUS);
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, unmap_expected, NULL) == 0);
        while (map(page, ANONYMOUS | MAP_FIXED_NOREPLACE) != page)
            sched_yield();
        was_heard();
        CHECK(pthread_join(thread, NULL) == 0);
    }
}

static void a_handler_releases_watched_pages(void) {
    unmap_in_handler = watched(ANONYMOUS);
    CHECK(raw_munmap(watched(ANONYMOUS), PAGE) == 0);
    was_heard();
    was_heard();
}

static void too_many_releases_cover_everything(void) {
    char *kept = watched(ANONYMOUS), *last = watched(ANONYMOUS);
    for (int round = 0; round < 1030; round++)
        CHECK(raw(SYS_madvise, (long)kept, PAGE, MADV_DONTNEED, 0, 0, 0) == 0);
    CHECK(raw_munmap(last, PAGE) == 0);
    was_heard();
    CHECK(overflows == 1);
}

/* The child hears once that it has lost every watch, and then of its own. */
static void start_afresh(char *inherited) {
    CHECK(raw_munmap(inherited, PAGE) == 0);
    char *page = watched(ANONYMOUS);
    tapmalloc_backstop_barrier();
    heard = 0;
    CHECK(overflows == 1 && raw_munmap(page, PAGE) == 0);
    was_heard();
    _exit(overflows != 1);
}

static void check_child_of(pid_t (*start)(void)) {
    char *page = watched(ANONYMOUS);
    pid_t child = start();
    if (child == 0)
        start_afresh(page);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0 && raw_munmap(page, PAGE) == 0);
    was_heard();
}

static void a_child_starts_afresh(void) { check_child_of(fork); }

static void a_child_starts_afresh_without_fork_handlers(void) { check_child_of(_Fork); }

static void a_handler_forks(void) {
    char *kept = watched(ANONYMOUS);
    CHECK(raw_munmap(watched(ANONYMOUS), PAGE) == 0);
    fork_in_handler = 1;
    tapmalloc_backstop_barrier();
    if (forked == 0)
        start_afresh(kept);
    int status;
    CHECK(waitpid(forked, &status, 0) == forked && status == 0);
}

static void the_program_closes_every_descriptor(void) {
    char *page = watched(ANONYMOUS);
    closefrom(3);
    CHECK(raw_munmap(page, PAGE) == 0);
    was_heard();
    CHECK(overflows == 1 && raw_munmap(watched(ANONYMOUS), PAGE) == 0);
    was_heard();
}

/* Closes the backstop's descriptor while its thread sleeps, and gives the number to a pipe. */
static void replace_the_descriptor(int ends[2]) {
    usleep(20000);
    closefrom(3);
    CHECK(pipe(ends) == 0);
    for (int number = ends[1] + 1; number < 16; number++)
        CHECK(dup2(ends[0], number) == number);
}

static void the_program_reuses_the_descriptor(void) {
    char *page = watched(ANONYMOUS), byte;
    int ends[2];
    replace_the_descriptor(ends);
    CHECK(raw_munmap(page, PAGE) == 0);
    was_heard();
    CHECK(write(ends[1], "x", 1) == 1 && raw_munmap(watched(ANONYMOUS), PAGE) == 0);
    was_heard();
    CHECK(read(ends[0], &byte, 1) == 1);
}

static void a_child_keeps_the_file_that_took_the_descriptor(void) {
    watched(ANONYMOUS);
    int ends[2], status;
    replace_the_descriptor(ends);
    pid_t child = fork();
    for (int number = 3; child == 0; number++) {
        if (number == 16)
            _exit(0);
        CHECK(fcntl(number, F_GETFD) != -1);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* It answers requests that it does not know as a userfaultfd answers an empty range. */
static void an_epoll_takes_the_descriptor(void) {
    watched(ANONYMOUS);
    CHECK(raw_munmap(expected, PAGE) == 0), was_heard();
    closefrom(3);
    for (int number = 3; number < 16; number++)
        CHECK(epoll_create1(0) == number);
    int status;
    pid_t child = fork();
    for (int number = 3; child == 0; number++)
        if (number == 16 || fcntl(number, F_GETFD) == -1)
            _exit(number != 16);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    char *page = watched(ANONYMOUS);
    was_heard();
    CHECK(overflows == 1 && raw_munmap(page, PAGE) == 0), was_heard();
}

static void the_thread_keeps_no_file_of_the_programs_open(void) {
    int ends[2];
    char byte;
    CHECK(pipe(ends) == 0 && dup2(ends[1], 100) == 100);
    CHECK(raw_munmap(watched(ANONYMOUS), PAGE) == 0);
    CHECK(close(ends[1]) == 0 && close(100) == 0 && read(ends[0], &byte, 1) == 0);
}

static atomic_int refusals;

static void watch_what_is_mapped(tapmalloc_event *event, void *arg) {
    (void)arg;
    refusals += tapmalloc_backstop_watch(event->address, event->size) == -EAGAIN;
}

/* In patch mode the handler also hears of the thread's stack, while the thread is being started. */
static void a_handler_may_watch_but_not_start_the_thread(void) {
    CHECK(tapmalloc_subscribe(TAPMALLOC_EVENT_VM_MAPPED, 0, watch_what_is_mapped, NULL) > 0);
    static void *volatile early;
    CHECK((early = malloc(64 << 20)));
    CHECK_THAT(refusals, >, 0);
    watched(ANONYMOUS);
    refusals = 0;
    char *block = malloc(64 << 20);
    CHECK(block && refusals == 0);
    expected = block + PAGE;
    CHECK(raw_munmap((char *)((uintptr_t)expected & -PAGE), PAGE) == 0);
    was_heard();
}

static void the_thread_takes_no_signal_and_lets_setuid_finish(void) {
    watched(ANONYMOUS);
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGUSR1);
    int number;
    CHECK(!sigprocmask(SIG_BLOCK, &set, NULL) && !kill(getpid(), SIGUSR1));
    CHECK(!setuid(getuid()) && !sigwait(&set, &number));
}

static void it_needs_no_privilege(void) {
    CHECK(getuid() != 0 || setuid(65534) == 0);
    unmap();
}

static void bad_ranges(void) {
    char *page = watched(ANONYMOUS);
    CHECK(tapmalloc_backstop_watch(page, 0) == -EINVAL && munmap(page, PAGE) == 0);
    CHECK(tapmalloc_backstop_watch(page, 1) == -EINVAL);
    int other = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    page = map(NULL, ANONYMOUS);
    struct uffdio_api api = {.api = UFFD_API};
    struct uffdio_register range = {{(uintptr_t)page, PAGE}, UFFDIO_REGISTER_MODE_MISSING, 0};
    CHECK(!ioctl(other, UFFDIO_API, &api) && !ioctl(other, UFFDIO_REGISTER, &range));
    CHECK(tapmalloc_backstop_watch(page, 1) == -EBUSY);
}

static void the_kernel_refuses(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {4, filter};
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
    CHECK(tapmalloc_backstop_watch(map(NULL, ANONYMOUS), 1) == -ENOTSUP);
    tapmalloc_backstop_barrier();
}

MAIN(CASE(unmap), CASE(other_calls), CASE(unwatched_pages_are_not_reported),
     CASE(another_thread_reuses_the_address_at_once), CASE(a_handler_releases_watched_pages),
     CASE(too_many_releases_cover_everything), CASE(a_child_starts_afresh),
     CASE(the_program_closes_every_descriptor), CASE(the_program_reuses_the_descriptor),
     CASE(a_child_keeps_the_file_that_took_the_descriptor),
     CASE(the_thread_keeps_no_file_of_the_programs_open),
     CASE(a_handler_may_watch_but_not_start_the_thread),
     CASE(the_thread_takes_no_signal_and_lets_setuid_finish), CASE(it_needs_no_privilege),
     CASE(a_mapping_that_is_watched_in_part_can_still_grow), CASE(bad_ranges),
     CASE(the_kernel_refuses), CASE(rarer_calls), CASE(a_child_starts_afresh_without_fork_handlers),
     CASE(a_handler_forks), CASE(an_epoll_takes_the_descriptor), CASE(dontneed_locked),
     CASE(advice_by_process))

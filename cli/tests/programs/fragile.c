/* Correct programs that a scan for leaks could crash, hang or slow. Each ends with 0. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>

#include "check.h"

static void *volatile kept;
static volatile long sleeper;

static char *map(size_t size) {
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) SKIP("so much cannot be mapped");
    return start;
}

static void wait_for_state(long thread, const char *state) {
    char path[64], text[512] = {0};
    snprintf(path, sizeof path, "/proc/%ld/stat", thread);
    while (!strstr(text, state)) {
        int file = open(path, O_RDONLY);
        CHECK(read(file, text, sizeof text - 1) > 0);
        close(file);
    }
}

static void announce(void) { sleeper = syscall(SYS_gettid); }

/* The stream is flushed after the scan, and gives a thread that was disturbed the time to show it. */
static ssize_t linger(void *unused, const char *bytes, size_t count) {
    (void)unused, (void)bytes;
    usleep(50000);
    return (ssize_t)count;
}

static void start(void *(*run)(void *), int sleeps) {
    pthread_t thread;
    kept = malloc(10);
    CHECK(pthread_create(&thread, NULL, run, NULL) == 0);
    while (!sleeper) sched_yield();
    if (sleeps) wait_for_state(sleeper, ") S ");
    fputc('x', fopencookie(NULL, "w", (cookie_io_functions_t){.write = linger}));
}

static void *watch(void *unused) {
    announce();
    sleep(600);
    FAIL("woken, with %p", unused);
}

static void watchdog(void) { start(watch, 1); }

static void watchdog_of_nobody(void) {
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0 && (geteuid() != 0 || setuid(65534) == 0));
    watchdog();
}

static void watchdog_after_stop(void) {
    watchdog();
    pid_t parent = getpid();
    if (fork() == 0) {
        kill(parent, SIGSTOP);
        wait_for_state(sleeper, ") T ");
        _exit(kill(parent, SIGCONT));
    }
    wait(NULL);
    wait_for_state(sleeper, ") S ");
}

static void *poll_often(void *unused) {
    for (announce();;) CHECK(nanosleep(&(struct timespec){0, 1000}, NULL) == 0);
    return unused;
}

static void short_sleeps(void) { start(poll_often, 0); }

static void *spin(void *unused) {
    for (announce();;) __asm__ volatile("");
    return unused;
}

static void running_thread(void) { start(spin, 0); }

static void *write_much(void *unused) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    char *bytes = map(1 << 20);
    announce();
    FAIL("wrote %zd bytes, with %p", write(ends[1], bytes, 1 << 20), unused);
}

static void half_written(void) { start(write_much, 1); }

static void *have_small_alternate(void *unused) {
    if (sigaltstack(&(stack_t){.ss_sp = map(2048), .ss_size = 2048}, NULL)) SKIP("the stack is too small");
    return watch(unused);
}

static void small_alternate_stack(void) { start(have_small_alternate, 1); }

#ifdef __GLIBC__
static void sleep_on_fiber(void) {
    for (sleeper = (long)kept;;) syscall(SYS_pause);
}

static void *enter_fiber(void *unused) {
    size_t page = (size_t)getpagesize();
    char *pages = map(2 * page);
    ucontext_t context;
    CHECK(mprotect(pages, page, PROT_NONE) == 0 && getcontext(&context) == 0);
    kept = (void *)syscall(SYS_gettid);
    context.uc_stack = (stack_t){.ss_sp = pages + page, .ss_size = 1024};
    makecontext(&context, sleep_on_fiber, 0);
    setcontext(&context);
    return unused;
}

static void small_fiber(void) {
    void *volatile block = malloc(10);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, enter_fiber, NULL) == 0);
    while (!sleeper) sched_yield();
    wait_for_state(sleeper, ") S ");
    exit(!block);
}
#else
static void small_fiber(void) { SKIP("there is no makecontext"); }
#endif

static void unserved_pages(void) {
    int file = (int)syscall(SYS_userfaultfd, 0);
    if (file < 0) SKIP("there is no userfaultfd");
    struct uffdio_register region = {{(uintptr_t)map(65536), 65536}, UFFDIO_REGISTER_MODE_MISSING, 0};
    CHECK(ioctl(file, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
    CHECK(ioctl(file, UFFDIO_REGISTER, &region) == 0);
    kept = malloc(10);
}

static void in_child(void) {
    static void *volatile own;
    int status;
    if (fork() == 0) own = malloc(10), _exit(!own);
    CHECK(wait(&status) > 0 && status == 0);
}

static void page_missing_from_fork(void) {
    static void *volatile blocks[16];
    for (int i = 0; i < 16; i++) blocks[i] = malloc(3000);
    uintptr_t page = (uintptr_t)getpagesize();
    CHECK(madvise((void *)((uintptr_t)blocks[8] & -page), page, MADV_DONTFORK) == 0);
    in_child();
}

static void fork_of_large_process(void) {
    kept = memset(malloc(64 << 20), 1, 64 << 20);
    in_child();
}

/* To read the page map of all this would take minutes. */
static void vast_mapping(void) {
    for (int i = 0; i < 64; i++) map(1ul << 40);
    *(void *volatile *)(map(1ul << 40) + (1ul << 39)) = malloc(10);
}

/* Any call but the one that ends the process has this outcome. */
static void end_under(unsigned outcome, int by_prctl) {
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
                                  BPF_STMT(BPF_RET | BPF_K, outcome), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    kept = malloc(10);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (by_prctl ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)
                 : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program))
        SKIP("there are no seccomp filters");
    _exit(0);
}

static void filter_by_prctl(void) { end_under(SECCOMP_RET_TRAP, 1); }
static void filter_by_syscall(void) { end_under(SECCOMP_RET_TRAP, 0); }
static void mild_filter(void) { end_under(SECCOMP_RET_ALLOW, 1); }

/* The recorder reads the resident set at `exit`, if it may. */
static void filter_of_one_call(void) {
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, case_arguments[0] ? SYS_ptrace : SYS_openat, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
    kept = memset(malloc(64 << 20), 1, 64 << 20);
}

/* No hook sees this call. The filter forbids one call of a scan's. */
static void filter_by_raw_call(void) {
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sigaltstack, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
#ifdef __x86_64__
    long result = SYS_seccomp;
    __asm__ volatile("syscall" : "+a"(result) : "D"(1L), "S"(0L), "d"(&program) : "rcx", "r11", "memory");
#else
    long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
#endif
    CHECK(result == 0);
}

static void large_blocks_stay_as_they_are(void) {
    for (size_t size = 20000; size < 1000000; size *= 3) {
        kept = memset(malloc(size), 1, size);
        free(kept);
        kept = malloc(size);
        CHECK(((volatile char *)kept)[size / 2] == 1);
    }
}

MAIN(CASE(watchdog), CASE(watchdog_of_nobody), CASE(watchdog_after_stop), CASE(short_sleeps), CASE(running_thread),
     CASE(half_written), CASE(small_alternate_stack), CASE(small_fiber), CASE(unserved_pages),
     CASE(page_missing_from_fork), CASE(fork_of_large_process), CASE(vast_mapping), CASE(filter_by_prctl),
     CASE(filter_by_syscall), CASE(mild_filter), CASE(filter_of_one_call), CASE(filter_by_raw_call), CASE(large_blocks_stay_as_they_are))

/* Processes that a leak check may miss, and scans on demand. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "check.h"
#include "tapmalloc.h"

#pragma weak tapmalloc_scan_leaks

static void *volatile kept;
static sem_t ready;

__attribute__((noinline)) static void lose(size_t size) {
    void *volatile block = malloc(size);
    // cppcheck-suppress memleak
    block = NULL;
    (void)block;
}

__attribute__((noinline)) static void lose_elsewhere(size_t size) {
    lose(size);
    __asm__("");
}

static void in_child(void (*run)(void)) {
    pid_t child = fork();
    if (child == 0) run(), exit(0);
    CHECK(waitpid(child, NULL, 0) == child);
}

static void clean(void) { kept = malloc(1000); }
static void leak(void) { lose(100); }
static void other_leak(void) { lose_elsewhere(100); }
static void fail(void) { exit(7); }
static void crash(void) { clean(), raise(SIGSEGV); }
static void crash_in_child(void) { in_child(crash); }

static void free_twice(void) {
    clean(), free(kept);
    // cppcheck-suppress doubleFree
    free(kept);
}

static void die(void) { raise(SIGKILL); }
static void nothing(void) {}
static void leave(void) { _exit(0); }
static void run_true(void) { execlp("true", "true", NULL); }
static void fail_to_run(void) { execl("/dev/null", "null", NULL); }
static void fail_and_die(void) { fail_to_run(), die(); }

/* None of these children allocates. */
static void early_death(void) { in_child(die); }
static void death_after_exec(void) { in_child(fail_and_die); }
static void idle_children(void) { in_child(nothing), in_child(leave), in_child(run_true), in_child(fail_to_run); }

/* The child lacks a page that holds part of a live block. */
static void missing_page(void) {
    void *volatile others[200];
    for (int index = 0; index < 200; index++) others[index] = malloc(3000);
    CHECK(madvise((void *)((uintptr_t)others[100] & -(uintptr_t)getpagesize()), 1, MADV_DONTFORK) == 0);
    pid_t child = fork();
    if (child == 0) lose(7), exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    for (int index = 0; index < 200; index++) free(others[index]);
}

/* The child waits at one named pipe before its first block, and holds another open to its end. */
static void late_child(void) {
    int ends[2];
    char byte = 0;
    CHECK(pipe(ends) == 0);
    if (fork() != 0) exit(read(ends[0], &byte, 1) != 1);
    setsid(), close(1), close(2), alarm(100);
    CHECK(write(ends[1], &byte, 1) == 1);
    close(open(case_arguments[0], O_RDONLY));
    open(case_arguments[1], O_WRONLY);
    leak();
}

static void lose_more(void) { lose(5); }

/* The parent's leak and its kept block are the parent's alone. */
static void forks(void) {
    leak(), clean();
    in_child(lose_more);
    in_child(clean);
}

static void become_nobody(void) {
    if (geteuid() != 0) SKIP("only root can become another user");
    CHECK(setgid(65534) == 0 && setuid(65534) == 0);
    for (int file = 3; file < 2000; file++) close(file);
    leak();
}

static void drop_root(void) { in_child(become_nobody); }

/* Runs the further arguments with no environment. */
static void spawn(void) {
    pid_t child;
    char *none[] = {NULL};
    CHECK(posix_spawn(&child, "/absent", NULL, NULL, case_arguments, none) != 0 || wait(NULL));
    CHECK(posix_spawn(&child, case_arguments[0], NULL, NULL, case_arguments, none) == 0);
    CHECK(waitpid(child, NULL, 0) == child);
}

static void by_descriptor(void) {
    char *none[] = {NULL};
    CHECK(fexecve(open("/dev/null", O_RDONLY), case_arguments, none) == -1 && errno == EACCES);
    fexecve(open(case_arguments[0], O_RDONLY), case_arguments, none);
    FAIL("fexecve failed");
}

/* The child goes on once the parent has gone: to leak, or to wait for ever. */
static void orphan(void) {
    int ends[2], started[2];
    char byte = 0;
    CHECK(pipe(ends) == 0 && pipe(started) == 0);
    if (fork() != 0) exit(read(started[0], &byte, 1) != 1);
    clean();
    close(ends[1]);
    CHECK(write(started[1], &byte, 1) == 1 && read(ends[0], &byte, 1) == 0);
    leak();
    while (case_arguments[0]) pause();
}

static void exit_at_once(int number) { _exit(number == SIGTERM ? 9 : 1); }

static void signal_parent(void) {
    signal(SIGTERM, exit_at_once);
    kill(getppid(), SIGTERM);
    for (;;) pause();
}

/* Prints the peak of the resident set, in kilobytes, after that many blocks. */
static void churn(void) {
    for (long count = atol(case_arguments[0]); count > 0; count--) {
        free(kept);
        kept = malloc(count % 3000);
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss);
}

static void wait_until_asleep(long thread) {
    char path[64], text[512];
    snprintf(path, sizeof path, "/proc/self/task/%ld/stat", thread);
    do {
        int file = open(path, O_RDONLY);
        text[read(file, text, sizeof text - 1)] = 0;
        close(file);
    } while (!strstr(text, ") S "));
}

static volatile long sleeper, may_wake;

static void *sleep_on(void *is_deaf) {
    uint64_t all = ~0ull;
    if (is_deaf) syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all);
    void *volatile block = malloc(2000);
    sleeper = syscall(SYS_gettid);
    sem_post(&ready);
    do poll(NULL, 0, 1000000);
    while (may_wake);
    FAIL("woken, with %p", block);
}

static void start_sleeper(void *is_deaf) {
    pthread_t thread;
    sem_init(&ready, 0, 0);
    CHECK(pthread_create(&thread, NULL, sleep_on, is_deaf) == 0);
    sem_wait(&ready);
    wait_until_asleep(sleeper);
}

static void deaf_thread(void) { start_sleeper(&ready), leak(); }

static void *tick(void *unused) {
    sem_post(&ready);
    for (;;) CHECK(poll(NULL, 0, 1) == 0);
    return unused;
}

static void impatient_threads(void) {
    pthread_t thread;
    sem_init(&ready, 0, 0);
    for (int count = 0; count < 50; count++) {
        CHECK(pthread_create(&thread, NULL, tick, NULL) == 0);
        sem_wait(&ready);
    }
}

static void print_scan(void) {
    tapmalloc_leaks leaks = {0};
    int result = tapmalloc_scan_leaks(&leaks);
    printf("%d %zu %zu %d\n", result, leaks.lost_bytes, leaks.lost_blocks, leaks.reachable_bytes >= 3000);
    fflush(stdout);
    wait_until_asleep(sleeper);
}

static void on_demand(void) {
    CHECK(tapmalloc_scan_leaks(NULL) == -EINVAL);
    start_sleeper(NULL);
    clean();
    print_scan();
    other_leak();
    print_scan();
    /* glibc waits for every thread to take the signal that stopped them. */
    may_wake = 1;
    CHECK(setuid(getuid()) == 0);
}

MAIN(CASE(clean), CASE(leak), CASE(other_leak), CASE(fail), CASE(crash), CASE(crash_in_child), CASE(forks),
     CASE(death_after_exec), CASE(idle_children), CASE(late_child), CASE(free_twice),
     CASE(drop_root), CASE(spawn), CASE(by_descriptor),
     CASE(orphan), CASE(signal_parent), CASE(churn), CASE(deaf_thread),
     CASE(on_demand), CASE(early_death), CASE(missing_page), CASE(impatient_threads))

/* Known work on named buffers, and known calls to measure. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tapmalloc.h"
#include "check.h"

/* The command preloads the library. */
#pragma weak tapmalloc_track_buffer
#pragma weak tapmalloc_untrack_buffer
#pragma weak tapmalloc_phase
#pragma weak tapmalloc_perf_counter
#pragma weak tapmalloc_perf_read

#define PAGE ((size_t)getpagesize())

static char *map(size_t pages) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *start = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

/* A mapping that has no page yet, and no neighbour to merge with. */
static char *map_alone(size_t pages) {
    char *start = mmap(NULL, (pages + 2) * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED && mprotect(start + PAGE, pages * PAGE, PROT_READ | PROT_WRITE) == 0);
    return start + PAGE;
}

static void poke(volatile char *start, size_t first, size_t end, size_t step) {
    for (size_t page = first; page < end; page += step) start[page * PAGE] = 1;
}

static size_t peek(const volatile char *start, size_t first, size_t end, size_t step) {
    size_t sum = 0;
    for (size_t page = first; page < end; page += step) sum += start[page * PAGE];
    return sum;
}

static void patterns(void) {
    char *sequential = aligned_alloc(PAGE, 8 * PAGE), *strided = map(200), *read_only = map(8);
    char *untouched = map(8);
    poke(read_only, 0, 8, 1);
    TAPMALLOC_TRACK_BUFFER(sequential, 8 * PAGE);
    TAPMALLOC_TRACK_BUFFER(strided, 200 * PAGE);
    TAPMALLOC_TRACK_BUFFER(read_only, 8 * PAGE);
    TAPMALLOC_TRACK_BUFFER(untouched, 8 * PAGE);
    tapmalloc_phase("fill");
    poke(sequential, 0, 8, 1);
    poke(strided, 0, 200, 2);
    CHECK_THAT(peek(read_only, 2, 5, 1), ==, 3);
    tapmalloc_phase("update");
    CHECK_THAT(peek(sequential, 0, 8, 1), ==, 8);
    poke(sequential, 6, 7, 1);
}

static void system_call(void) {
    char *input = map(4);
    TAPMALLOC_TRACK_BUFFER(input, 4 * PAGE);
    CHECK_THAT(read(open("/dev/zero", O_RDONLY), input + PAGE, 2 * PAGE), ==, 2 * PAGE);
}

/* As a daemon does, closes every descriptor, which ends the first buffer's tracking. */
static void daemonise(void) {
    char *early = map(4), *late = map(4);
    TAPMALLOC_TRACK_BUFFER(early, 4 * PAGE);
    closefrom(3);
    TAPMALLOC_TRACK_BUFFER(late, 4 * PAGE);
    poke(early, 1, 2, 1);
    poke(late, 2, 3, 1);
}

/* Each buffer is written once, and ends in its own way before the phase "after". */
static void endings(void) {
    char *freed = aligned_alloc(PAGE, 4 * PAGE), *resized = aligned_alloc(PAGE, 4 * PAGE);
    char *unmapped = map(4), *remapped = map_alone(8), *untracked = map(4);
    char *all[] = {freed, resized, unmapped, remapped, untracked};
    for (int index = 0; index < 5; index++) {
        tapmalloc_track_buffer(all[index], 4 * PAGE, "ends");
        poke(all[index], 1, 2, 1);
    }
    poke(remapped, 6, 7, 1);
    free(freed);
    char *grown = realloc(resized, 900 * PAGE);
    CHECK(grown);
    resized = grown;
    munmap(unmapped, 4 * PAGE);
    CHECK((remapped = mremap(remapped, 8 * PAGE, 64 * PAGE, MREMAP_MAYMOVE)) != MAP_FAILED);
    tapmalloc_untrack_buffer(untracked);
    tapmalloc_phase("after");
    char *reused[] = {aligned_alloc(PAGE, 4 * PAGE), resized, remapped, untracked};
    for (int index = 0; index < 4; index++)
        CHECK_THAT(read(open("/dev/zero", O_RDONLY), reused[index], 4 * PAGE), ==, 4 * PAGE);
}

static void shared_pages(void) {
    char *whole = map(8);
    TAPMALLOC_TRACK_BUFFER(whole, 8 * PAGE);
    poke(whole, 2, 3, 1);
    tapmalloc_track_buffer(whole + 2 * PAGE, 3 * PAGE, "part");
    poke(whole, 3, 4, 1);
    peek(whole, 4, 5, 1);
    tapmalloc_untrack_buffer(whole + 2 * PAGE);
    tapmalloc_track_buffer(NULL, 8, NULL);
    tapmalloc_phase("after");
    poke(whole, 4, 5, 1);
}

/* More islands than a process may have mappings. */
enum { MANY = 70000 };

static void *read_half(void *start) { return (void *)peek(start, 0, MANY, 2); }

static void threads(void) {
    char *large = map(MANY);
    pthread_t other;
    TAPMALLOC_TRACK_BUFFER(large, MANY * PAGE);
    CHECK(pthread_create(&other, NULL, read_half, large) == 0);
    read_half(large);
    pthread_join(other, NULL);
}

static sigjmp_buf rescue;
static void on_fault(int number) { siglongjmp(rescue, number); }

static void faults(void) {
    static char *constant, *data;
    constant = map(2), data = map(2);
    mprotect(constant, 2 * PAGE, PROT_READ);
    TAPMALLOC_TRACK_BUFFER(constant, 2 * PAGE);
    TAPMALLOC_TRACK_BUFFER(data, 2 * PAGE);
    struct sigaction action = {.sa_handler = on_fault}, old;
    CHECK(sigaction(SIGSEGV, &action, &old) == 0 && old.sa_handler == SIG_DFL);
    if (sigsetjmp(rescue, 1) != 0) FAIL("the program's handler got a fault of the tracker's");
    poke(data, 0, 1, 1);
    peek(constant, 0, 1, 1);
    if (sigsetjmp(rescue, 1) == 0) {
        poke(constant, 1, 2, 1);
        FAIL("a read-only page took a write");
    }
    CHECK(signal(SIGSEGV, SIG_DFL) == on_fault);
    poke(data, 1, 2, 1);
    int status;
    if (fork() == 0) _exit(read(open("/dev/zero", O_RDONLY), data, 8) != 8);
    CHECK(wait(&status) > 0 && status == 0);
    tapmalloc_phase("crash");
    poke(constant, 0, 1, 1);
}

static tapmalloc_perf_figures figures(const char *call) {
    tapmalloc_perf_figures found = {0};
    int result = tapmalloc_perf_read(call, &found);
    CHECK(result == 0 || result == -ENOENT);
    return found;
}

static void *known_calls(void *unused) {
    for (int round = 0; round < 100; round++) {
        void *volatile block = calloc(1, 24);
        free(block);
        munmap(map(1), PAGE);
    }
    return unused;
}

static int descriptors(void) {
    int count = 0;
    for (int number = 0; number < 1100; number++) count += fcntl(number, F_GETFD) >= 0;
    return count;
}

static void calls(void) {
    CHECK(strcmp(tapmalloc_perf_counter(), case_arguments[0]) == 0);
    int before = descriptors();
    for (int round = 0; round < 3; round++) {
        pthread_t other;
        CHECK(pthread_create(&other, NULL, known_calls, NULL) == 0);
        pthread_join(other, NULL);
    }
    CHECK_THAT(descriptors(), ==, before);
    CHECK_THAT(figures("munmap").events, ==, 300);
    CHECK_THAT(figures("calloc").events, >=, 300);
    CHECK_THAT(tapmalloc_perf_read("shmat", &(tapmalloc_perf_figures){0}), ==, -ENOENT);

    /* A large block gets a mapping of its own, and writing its header takes a fault. So does each of
     * the 22 words that tell it that the block before was not written. */
    for (int round = 0; round < 20; round++) CHECK(aligned_alloc(64, 64 << 20));
    CHECK_THAT(figures("memalign").events, ==, 20);
    if (strcmp(case_arguments[0], "page_faults") == 0) {
        CHECK_THAT(figures("munmap").median, ==, 0);
        CHECK_THAT(figures("memalign").median, >=, 1);
        CHECK_THAT(figures("memalign").median, <=, 8 + 22);
    } else {
        CHECK_THAT(figures("munmap").median, >, 0);
    }
    int status;
    if (fork() == 0) {
        known_calls(NULL);
        _exit(figures("munmap").events != 100);
    }
    CHECK(wait(&status) > 0 && status == 0);
    /* As the GNU tools do. */
    close(STDERR_FILENO);
}

/* These two ask the kernel, without the library. Old headers lack the names of the numbers. */
static void has_userfaultfd(void) {
    uint64_t api[3] = {0xaa, 1 << 15, 0};
    CHECK(ioctl(syscall(SYS_userfaultfd, 1), 0xc018aa3f, api) == 0);
}

static void has_counter(void) {
    if (strcmp(case_arguments[0], "page_faults") == 0) {
        struct rusage usage;
        CHECK(getrusage(RUSAGE_THREAD, &usage) == 0 && usage.ru_minflt > 0);
        return;
    }
    uint64_t attributes[8] = {64ull << 32, 1, 0, 0, 0, 3 << 5};
    CHECK(syscall(SYS_perf_event_open, attributes, 0, -1, -1, 0) >= 0);
}

MAIN(CASE(patterns), CASE(system_call), CASE(endings), CASE(shared_pages), CASE(threads),
     CASE(faults), CASE(calls), CASE(has_userfaultfd), CASE(has_counter), CASE(daemonise))

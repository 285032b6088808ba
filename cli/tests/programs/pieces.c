// Programs to record under a size limit.
#include <check.h>
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tapmalloc.h>

// The command preloads the library.
#pragma weak tapmalloc_phase
#pragma weak tapmalloc_trace_path
#pragma weak tapmalloc_memory_type_register
#pragma weak tapmalloc_device_allocated

#define SITE __attribute__((noipa)) static

static void *volatile kept;

SITE void leak(size_t size) { kept = malloc(size); }

// Each block's size is its number, so that a missing or repeated event shows.
SITE void count(size_t first, size_t last) {
    for (size_t size = first; size <= last; size++) {
        free(malloc(size));
    }
}

enum { THREADS = 6, BLOCKS = 30000 };

static void *work(void *argument) {
    pthread_setname_np(pthread_self(), "worker");
    count(1, BLOCKS);
    return argument;
}

// How many mappings and descriptors still lead to a deleted trace.
static int deleted(void) {
    static char line[8192];
    int found = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps) != NULL) {
        found += strstr(line, ".tap (deleted)") != NULL;
    }
    fclose(maps);
    DIR *files = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(files)) != NULL;) {
        memset(line, 0, sizeof line);
        if (readlinkat(dirfd(files), entry->d_name, line, sizeof line - 1) > 0) {
            found += strstr(line, ".tap (deleted)") != NULL;
        }
    }
    closedir(files);
    return found;
}

static void on_all_threads(void *(*run)(void *)) {
    pthread_t workers[THREADS];
    for (int index = 0; index < THREADS; index++) {
        CHECK(pthread_create(&workers[index], NULL, run, NULL) == 0);
    }
    for (int index = 0; index < THREADS; index++) {
        CHECK(pthread_join(workers[index], NULL) == 0);
    }
}

static void threads(void) {
    int fpga = tapmalloc_memory_type_register("fpga");
    CHECK(tapmalloc_device_allocated(fpga, -1, (void *)0xd0000000, 600) == 0);
    on_all_threads(work);
    count(1, BLOCKS);
    CHECK_THAT(deleted(), ==, 0);
    CHECK(tapmalloc_device_allocated(fpga, -1, (void *)0xe0000000, 700) == 0);
}

static _Atomic(void *) slots[64];

// Each block is freed by whichever thread comes by next.
SITE void *hand_over(void *argument) {
    for (int step = 0; step < BLOCKS; step++) {
        free(atomic_exchange(&slots[step % 64], malloc(200)));
    }
    return argument;
}

static void handovers(void) {
    leak(5000);
    count(1, 1000);
    tapmalloc_phase("busy");
    on_all_threads(hand_over);
    for (int index = 0; index < 64; index++) {
        free(slots[index]);
    }
    tapmalloc_phase("done");
}

static void early_leak(void) {
    leak(5000);
    count(1, BLOCKS);
    leak(70);
}

static void family(void) {
    pid_t child = fork();
    const char *path = tapmalloc_trace_path();
    if (child != 0) {
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    printf("%d %s\n", getpid(), path == NULL ? "none" : path);
    count(1, BLOCKS);
    CHECK(tapmalloc_trace_path() == path);
}

static void moved(void) {
    CHECK(rename(tapmalloc_trace_path(), "saved.tap") == 0);
    count(1, BLOCKS);
}

static void replaced(void) {
    CHECK(rename("other", tapmalloc_trace_path()) == 0);
    count(1, BLOCKS);
}

// A service that leaks, and whose trace is exported twice while it runs.
static void service(void) {
    free(malloc(100000000));
    for (int round = 0; round < 2; round++) {
        for (int request = 0; request < 100; request++) {
            leak(128000);
        }
        CHECK(system(case_arguments[round]) == 0);
    }
}

MAIN(CASE(threads), CASE(handovers), CASE(early_leak), CASE(family), CASE(moved),
     CASE(replaced), CASE(service))

/* Fills 1 GiB from 64 threads and 1,024 stacks, and times the questions that a service is asked, on
 * tapmalloc or on jemalloc. Prints microseconds for the statistics and for a profile, and KiB of RSS. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 64, ROUNDS = 20 };

__attribute__((weak)) int tapmalloc_read_stats(void *, size_t);
__attribute__((weak)) int tapmalloc_profile_write(int (*)(const void *, size_t, void *), void *);
__attribute__((weak)) int mallctl(const char *, void *, size_t *, void *, size_t);

static pthread_barrier_t filled;
static void *volatile kept;

__attribute__((noipa)) static void descend(unsigned path, size_t size) {
    if (path <= 1) {
        kept = memset(malloc(size), 1, size);
    } else if (path % 2) {
        descend(path / 2, size);
        kept = NULL;
    } else {
        descend(path / 2, size);
        kept = &filled;
    }
}

static void *fill(void *unused) {
    for (unsigned count = 0; count < 32768; count++)
        descend(1024 + count % 1024, 16 + count % 993);
    pthread_barrier_wait(&filled);
    pause();
    return unused;
}

static int discard(const void *bytes, size_t size, void *unused) {
    return bytes == unused && size > 0;
}

static int read_stats(void) {
    uint64_t figures[32] = {1};
    return tapmalloc_read_stats ? tapmalloc_read_stats(figures, sizeof figures)
                                : mallctl("epoch", NULL, NULL, figures, sizeof *figures);
}

static int write_profile(void) {
    const char *path = "/dev/null";
    return tapmalloc_profile_write ? tapmalloc_profile_write(discard, NULL)
                                   : mallctl("prof.dump", NULL, NULL, &path, sizeof path);
}

/* 0 if the call fails, as a profile does while sampling is off. */
static double microseconds(int (*call)(void)) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int round = 0; round < ROUNDS; round++)
        if (call() != 0)
            return 0;
    clock_gettime(CLOCK_MONOTONIC, &end);
    double seconds = (double)(end.tv_sec - start.tv_sec);
    return (seconds * 1e6 + (double)(end.tv_nsec - start.tv_nsec) / 1e3) / ROUNDS;
}

int main(void) {
    pthread_t thread;
    struct rusage usage;
    pthread_barrier_init(&filled, NULL, THREADS + 1);
    for (int count = 0; count < THREADS; count++)
        pthread_create(&thread, NULL, fill, NULL);
    pthread_barrier_wait(&filled);
    getrusage(RUSAGE_SELF, &usage);
    double stats = microseconds(read_stats);
    printf("%.0f %.0f %ld\n", stats, microseconds(write_profile), usage.ru_maxrss);
}

/* What the C and C++ benchmarks share: seeded random numbers, blocks that check
 * themselves, threads and clocks. Nothing here allocates behind a benchmark's back. */
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define PAGE (4 * KIB)

static inline void require(int holds, const char *complaint) {
    if (__builtin_expect(!holds, 0)) {
        fprintf(stderr, "%s\n", complaint);
        abort();
    }
}

/* The amount of work: `usual`, times the optional first argument. */
static inline size_t scaled(int argc, char **argv, size_t usual) {
    char *end = NULL;
    double factor = argc > 1 ? strtod(argv[1], &end) : 1;
    if (argc > 2 || (end && *end) || !(factor > 0)) {
        fprintf(stderr, "usage: %s [factor above 0 for the amount of work]\n", argv[0]);
        exit(2);
    }
    return (size_t)(usual * factor);
}

/* A linear congruential generator, whose upper half is good enough for choosing
 * sizes and costs far less than the calls being timed. */
typedef struct {
    uint64_t state;
} Random;

static inline Random seeded(uint64_t seed) {
    Random random = {(seed + 1) * 0x9e3779b97f4a7c15u};
    return random;
}

static inline size_t below(Random *random, size_t limit) {
    random->state = random->state * 6364136223846793005u + 1442695040888963407u;
    return (size_t)((random->state >> 32) * limit >> 32);
}

static inline size_t between(Random *random, size_t least, size_t most) {
    return least + below(random, most - least + 1);
}

/* A size from `least` up to `least << doublings`, every doubling as likely as
 * the next: as in real programs, most blocks are small and most bytes are not. */
static inline size_t skewed(Random *random, size_t least, size_t doublings) {
    size_t base = least << below(random, doublings);
    return base + below(random, base);
}

/* Allocates at least 8 bytes, touches every page and marks both ends. */
static inline void *block_new(size_t size) {
    unsigned char *block = (unsigned char *)malloc(size);
    require(block != NULL, "out of memory");
    for (size_t offset = PAGE; offset < size; offset += PAGE)
        block[offset] = 1;
    *(uint32_t *)block = (uint32_t)size;
    block[size - 1] = (unsigned char)~size;
    return block;
}

/* Checks the marks of `block_new`, frees the block and returns its size; 0 for null. */
static inline size_t block_free(void *block) {
    if (!block)
        return 0;
    size_t size = *(uint32_t *)block;
    require(((unsigned char *)block)[size - 1] == (unsigned char)~size, "a block was overwritten");
    free(block);
    return size;
}

static inline void **slots_new(size_t count) {
    void **slots = (void **)calloc(count, sizeof *slots);
    require(slots != NULL, "out of memory");
    return slots;
}

/* Frees the blocks and the array, and returns the blocks' total size. */
static inline uint64_t slots_free(void **slots, size_t count) {
    uint64_t bytes = 0;
    for (size_t slot = 0; slot < count; slot++)
        bytes += block_free(slots[slot]);
    free(slots);
    return bytes;
}

static inline pthread_t start(void *(*body)(void *), uintptr_t argument) {
    pthread_t thread;
    require(pthread_create(&thread, NULL, body, (void *)argument) == 0, "cannot start a thread");
    return thread;
}

static inline uint64_t join(pthread_t thread) {
    void *result;
    require(pthread_join(thread, &result) == 0, "cannot join a thread");
    return (uintptr_t)result;
}

/* Runs `body` on `count` threads, numbered from 0, and adds up what they return. */
static inline uint64_t on_threads(size_t count, void *(*body)(void *)) {
    pthread_t threads[256];
    require(count <= 256, "too many threads");
    for (size_t index = 0; index < count; index++)
        threads[index] = start(body, index);
    uint64_t sum = 0;
    for (size_t index = 0; index < count; index++)
        sum += join(threads[index]);
    return sum;
}

/* Every workload ends by printing a sum that depends on neither the allocator
 * nor the scheduler, so that the race can tell that all did the same work. */
static inline int finish(uint64_t checksum) {
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}

static inline uint64_t nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

/* One line of smaps_rollup, such as "Rss:", in KiB. The kernel walks the page
 * tables for it, whereas the figures in statm and status may lag. */
static inline long resident_kib(const char *field) {
    char text[2048];
    int file = open("/proc/self/smaps_rollup", O_RDONLY);
    ssize_t length = read(file, text, sizeof text - 1);
    require(length > 0, "cannot read /proc/self/smaps_rollup");
    close(file);
    text[length] = 0;
    const char *line = strstr(text, field);
    require(line != NULL, "no such field in /proc/self/smaps_rollup");
    return atol(line + strlen(field));
}

/* Sleeps until the monotonic clock reads `due` nanoseconds. */
static inline void sleep_until(uint64_t due) {
    struct timespec until = {(time_t)(due / 1000000000), (long)(due % 1000000000)};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

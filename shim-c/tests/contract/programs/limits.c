/* The limits of a process: resident memory, address space, mappings, time and system calls. */
#include "support.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static void trim_after_freeing_128_megabytes(void) {
    for (size_t size = 128; size < 64 * KIB; size *= 16) {
        void *blocks = chain(size, 128 * MIB);
        /* A live block above the rest: releasing the top alone is not enough. */
        filled(60 * KIB, 1);
        free_chain(blocks);
        malloc_trim(0);
        printf("%lld KiB resident after blocks of %zu\n", resident() >> 10, size);
        CHECK_THAT(resident(), <, 4 * MIB);
    }
}

static void address_space_of_64_mebibytes(void) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur == 64 * MIB);
    /* One size after another, up and down, so that each must get back what the last one held. */
    const size_t sizes[] = {128, 4 * KIB, 100 * KIB, MIB, 256, 56 * 1000 * 1000, 16 * KIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        void *head = NULL;
        size_t total = 0;
        errno = 0;
        for (void **block; (block = malloc(sizes[i])) != NULL; head = block) {
            *block = head;
            total += malloc_usable_size(block);
        }
        CHECK_THAT(errno, ==, ENOMEM);
        check_heap();
        free_chain(head);
        dprintf(STDOUT_FILENO, "%zu KiB in blocks of %zu\n", total / KIB, sizes[i]);
        CHECK_THAT(total, >=, 56 * 1000 * 1000);
    }
    churn(1, 1000);
}

static void shrinking_needs_no_memory(void) {
    char *blocks[COUNT(SIZES)];
    for (size_t i = 0; i < COUNT(SIZES); i++)
        blocks[i] = filled(SIZES[i] + 200, 3);
    struct rlimit limit = {.rlim_cur = 0, .rlim_max = RLIM_INFINITY};
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    if (mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
        skip("a limit on address space has no effect here");
    for (size_t i = 0; i < COUNT(SIZES); i++) {
        for (size_t size = MIB; size > 0; size = size > 256 ? size / 2 : size - 8)
            while (alias(malloc(size)) != NULL)
                continue;
        CHECK(holds(served(realloc(blocks[i], 40)), 40, 3));
    }
    limit.rlim_cur = RLIM_INFINITY;
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
}

static void lock_all_pages(void) {
    /* The usual limit lets `mlockall` succeed, and then fails the heap's growth. */
    void *probe = mmap(NULL, 64 * MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mlock2(probe, 64 * MIB, MLOCK_ONFAULT) != 0)
        skip("locking 64 MiB is not permitted: raise `ulimit -l`");
    CHECK(munmap(probe, 64 * MIB) == 0 && mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
}

static void mlockall_stays_small(void) {
    lock_all_pages();
    churn(1, 1000);
    printf("%lld KiB resident\n", resident() >> 10);
    CHECK_THAT(resident(), <, 8 * MIB);
}

static void calloc_zeroes_under_mlockall(void) {
    lock_all_pages();
    check_calloc_after_trim(3 * MIB);
}

static size_t count_mappings(void) {
    size_t lines = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int byte; (byte = getc_unlocked(maps)) != EOF;)
        lines += byte == '\n';
    fclose(maps);
    return lines;
}

static void large_blocks_with_holes_between(void) {
    static void *blocks[140000];
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    CHECK(mallopt(M_MMAP_THRESHOLD, 128 * KIB) == 1);
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = served(malloc(160 * KIB));
    for (size_t i = 0; i < COUNT(blocks); i += 2)
        free(blocks[i]);
    CHECK_THAT(count_mappings(), <, 40000);
    join(start(churn_briefly, NULL));
}

/* Linear work takes under a second in both cases, and quadratic work takes minutes. */
static void check_time_is_linear(void) {
    CHECK_THAT(milliseconds(CLOCK_PROCESS_CPUTIME_ID), <, 20000);
}

static void growing_one_block_by_small_steps(void) {
    char *block = NULL;
    for (size_t size = 64; size <= 64 * MIB; size += 64) {
        block = served(realloc(block, size));
        block[size - 1] = (char)(size / 64);
        if (size % (16 * KIB) == 0) {
            served(malloc(2000));
            check_time_is_linear();
        }
    }
    for (size_t size = 64; size <= 64 * MIB; size += 64)
        CHECK(block[size - 1] == (char)(size / 64));
}

static void free_chunks_of_distinct_sizes(void) {
    size_t count = number_argument(0);
    void **blocks = calloc(count, sizeof *blocks);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    CHECK(mallopt(M_MMAP_MAX, 0) == 1);
    /* The primes shuffle the sizes, so that no end of a sorted list is the cheap one. */
    for (size_t i = 0; i < count; i++) {
        blocks[i] = served(malloc(40 * KIB + 16 * (i * 7919 % count)));
        served(malloc(40 * KIB));
    }
    for (size_t i = 0; i < count; i++)
        free(blocks[i]);
    for (size_t i = 0; i < count; i++) {
        served(malloc(40 * KIB + 16 * (i * 104729 % count)));
        if (i % 1000 == 0)
            check_time_is_linear();
    }
    free(blocks);
}

static void report_forbidden_call(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)context;
    FAIL("system call %d is not one that glibc's malloc makes", info->si_syscall);
}

#define ALLOW(name)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1),                                         \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void seccomp_filter_written_for_glibc(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        /* glibc's malloc. */
        ALLOW(brk), ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(madvise),
        ALLOW(futex), ALLOW(getrandom), ALLOW(sched_getaffinity), ALLOW(openat), ALLOW(read),
        ALLOW(close),
        /* This program and its threads. */
        ALLOW(clone), ALLOW(clone3), ALLOW(rseq), ALLOW(set_robust_list), ALLOW(rt_sigaction),
        ALLOW(rt_sigprocmask), ALLOW(write), ALLOW(exit), ALLOW(exit_group),
#ifndef __GLIBC__
        ALLOW(membarrier),
#endif
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP)};
    const struct sock_fprog program = {COUNT(filter), filter};
    const struct sigaction action = {.sa_sigaction = report_forbidden_call, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGSYS, &action, NULL) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        skip("seccomp filters are not available");

    pthread_t threads[32];
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start(churn_briefly, (void *)i);
    FOR_EACH_SIZE(size) {
        free(realloc(calloc(1, size), 3 * size));
        free_chain(chain(size + 64, 32 * MIB));
    }
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
    malloc_trim(0);
}

MAIN(CASE(trim_after_freeing_128_megabytes), CASE(address_space_of_64_mebibytes),
     CASE(shrinking_needs_no_memory), CASE(mlockall_stays_small),
     CASE(calloc_zeroes_under_mlockall), CASE(large_blocks_with_holes_between),
     CASE(growing_one_block_by_small_steps), CASE(free_chunks_of_distinct_sizes),
     CASE(seccomp_filter_written_for_glibc))

/* The heap's statistics, and the life of its profile. */
#include "support.h"
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <tapmalloc.h>

static tapmalloc_stats stats(void) {
    tapmalloc_stats all;
    CHECK(tapmalloc_read_stats(&all, sizeof all) == 0);
    CHECK(all.resident ==
          all.live + all.rounding + all.cached + all.slab_free + all.dirty + all.metadata);
    return all;
}

static tapmalloc_class_stats class_of(size_t size) {
    static tapmalloc_class_stats classes[256];
    size_t count = tapmalloc_read_class_stats(classes, COUNT(classes), sizeof *classes);
    CHECK(count == tapmalloc_read_class_stats(NULL, 0, sizeof *classes) && count < COUNT(classes));
    for (size_t index = 0; index < count; index++)
        if (classes[index].size >= size)
            return classes[index];
    FAIL("no class holds %zu bytes", size);
}

#define CHECK_NEAR(found, expected, percent)                                                       \
    CHECK_THAT(llabs((long long)(found) - (long long)(expected)), <=, (expected) * (percent) / 100)

static long long resident_before;

static void check_resident(int percent) {
    CHECK_NEAR(stats().resident, resident() - resident_before, percent);
}

static void resident_is_the_kernel_s_on_dense_heaps(void) {
    resident_before = resident() - (long long)stats().resident;
    const size_t sizes[] = {8, 100, 1000, 1100, 5000, 40000, 300 * KIB, 3 * MIB};
    for (size_t index = 0; index < COUNT(sizes); index++) {
        size_t size = sizes[index], before = stats().live;
        void *head = chain(size, 48 * MIB);
        check_resident(5);
        CHECK_NEAR(stats().live - before, 48 * MIB, 2);
        free_chain(head);
        malloc_trim(0);
        CHECK_THAT(stats().resident, <, 2 * MIB);
    }
    for (size_t size = 4 * KIB; size <= 64 * KIB; size *= 4)
        for (size_t held = 0; held < 16 * MIB; held += size)
            memset(served(aligned_alloc(4 * KIB, size)), 1, size);
    check_resident(5);
}

static void room_for_a_buffer_to_grow_into_is_not_resident(void) {
    resident_before = resident() - (long long)stats().resident;
    char *buffer = NULL;
    for (size_t size = MIB; size <= 100 * MIB; size += MIB) {
        buffer = served(realloc(buffer, size));
        memset(buffer + size - MIB, 1, MIB);
        if (size >= 60 * MIB) {
            check_resident(5);
            CHECK_NEAR(stats().live, size, 1);
        }
    }
    free(buffer);
    CHECK_THAT(stats().live, <, MIB);
    served(malloc(20 * MIB));
    CHECK_NEAR(stats().live, 20 * MIB, 1);
}

/* Fills 64 MiB with blocks of `size`, and frees all but one in `every`. */
static size_t leave_survivors(size_t size, size_t every) {
    size_t kept = 0, index = 0;
    for (void **block = chain(size, 64 * MIB), **next; block != NULL; block = next) {
        next = *block;
        if (index++ % every == 0)
            kept++;
        else
            free(block);
    }
    return kept;
}

static void survivors_show_as_free_memory_inside_slabs(void) {
    resident_before = resident() - (long long)stats().resident;
    size_t kept = leave_survivors(128, 16);
    malloc_trim(0);
    check_resident(5);
    CHECK_NEAR(stats().slab_free, 60 * MIB, 5);
    tapmalloc_class_stats class = class_of(128);
    CHECK_NEAR(class.live_blocks, kept, 1);
    CHECK_NEAR(class.slab_blocks, 16 * kept, 1);
}

static void pages_that_were_purged_between_survivors_are_not_resident(void) {
    resident_before = resident() - (long long)stats().resident;
    leave_survivors(128, 100);
    tapmalloc_stats before = stats();
    malloc_trim(0);
    check_resident(5);
    CHECK_THAT(stats().resident, <, 30 * MIB);
    CHECK(stats().purges > before.purges && stats().system_calls > before.system_calls);
    CHECK_THAT(stats().purged, >, 30 * MIB);
}

static void room_between_larger_survivors_shows_as_dirty(void) {
    resident_before = resident() - (long long)stats().resident;
    leave_survivors(2048, 3);
    malloc_trim(0);
    check_resident(5);
    CHECK_NEAR(stats().dirty, 64 * MIB * 2 / 3, 5);
}

static void *allocate_and_keep_half(void *unused) {
    FOR_EACH_SIZE(size) {
        for (int count = 0; count < (size < MIB ? 1000 : 10); count++) {
            free(served(malloc(size)));
            served(malloc(size));
        }
    }
    return unused;
}

static void totals_count_every_call(void) {
    /* libc allocates for its first thread. */
    join(start(churn_briefly, NULL));
    tapmalloc_stats before = stats();
    size_t medium = class_of(32 * KIB).live_blocks;
    allocate_and_keep_half(NULL);
    join(start(allocate_and_keep_half, NULL));
    tapmalloc_stats after = stats();
    CHECK_THAT(after.frees - before.frees, ==, 2 * 8020);
    CHECK_THAT(after.allocations - before.allocations, ==, 4 * 8020);
    CHECK_THAT(after.live_blocks - before.live_blocks, ==, 2 * 8020);
    CHECK_THAT(class_of(32 * KIB).live_blocks - medium, ==, 2000);
}

static void a_shorter_or_longer_struct_is_filled_as_far_as_it_goes(void) {
    struct {
        tapmalloc_stats known;
        uint64_t later;
    } longer = {.later = 7};
    served(malloc(100));
    CHECK(tapmalloc_read_stats(&longer.known, 2 * sizeof(size_t)) == 0);
    CHECK(longer.known.live > 0 && longer.known.metadata == 0 && longer.later == 7);
    CHECK(tapmalloc_read_stats((tapmalloc_stats *)&longer, sizeof longer) == 0);
    CHECK(longer.known.metadata > 0 && longer.later == 0);
    CHECK(tapmalloc_read_stats(NULL, sizeof longer) == -EINVAL);
}

static int add_length(const void *bytes, size_t size, void *length) {
    CHECK(bytes != NULL);
    free(served(malloc(MIB)));
    *(size_t *)length += size;
    return 0;
}

static int refuse(const void *bytes, size_t size, void *calls) {
    CHECK(bytes != NULL && size > 0);
    ++*(int *)calls;
    return -ENOSPC;
}

static size_t profile_length(void) {
    size_t length = 0;
    return tapmalloc_profile_write(add_length, &length) == 0 ? length : 0;
}

static void the_profile_s_calls_name_what_is_wrong(void) {
    int calls = 0;
    CHECK(tapmalloc_profile_write(refuse, &calls) == -ENOENT && calls == 0);
    CHECK(tapmalloc_profile_start(0) == -EINVAL && tapmalloc_profile_interval() == 0);
    tapmalloc_profile_stop();
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_AS, &limit) == 0);
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){MIB, limit.rlim_max}) == 0);
    /* An emulator ignores the limit. */
    if (mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
        CHECK(tapmalloc_profile_start(KIB) == -ENOMEM && tapmalloc_profile_interval() == 0);
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    CHECK(tapmalloc_profile_start(SIZE_MAX) == 0 && tapmalloc_profile_start(KIB) == 0);
    CHECK(tapmalloc_profile_interval() == KIB);
    churn(1, 1000);
    CHECK(tapmalloc_profile_write(NULL, NULL) == -EINVAL);
    CHECK(tapmalloc_profile_write(refuse, &calls) == -ENOSPC && calls == 1);
    CHECK(profile_length() > 0);
}

static void the_profile_s_memory_follows_what_is_live(void) {
    CHECK(tapmalloc_profile_start(256) == 0);
    churn(1, 20000);
    long long early = resident() - (long long)stats().resident;
    for (int count = 0; count < 200000; count++)
        free(served(malloc(1000)));
    CHECK_THAT(resident() - (long long)stats().resident - early, <, 512 * KIB);
    void *head = chain(512, 64 * MIB);
    long long full = resident();
    tapmalloc_profile_stop();
    CHECK_THAT(full - resident(), >, 4 * MIB);
    free_chain(head);
    check_heap();
}

static long long address_space(void) {
    long long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file != NULL && fscanf(file, "%lld", &pages) == 1 && fclose(file) == 0);
    return pages * getpagesize();
}

static void a_profile_that_ends_or_is_refused_keeps_no_tables(void) {
    long long before = address_space();
    CHECK(tapmalloc_profile_start(KIB) == 0);
    tapmalloc_profile_stop();
    CHECK_THAT(address_space() - before, <, 4 * MIB);
    for (size_t room = 8 * MIB; room < 80 * MIB; room += 8 * MIB) {
        CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){(size_t)before + room, RLIM_INFINITY}) == 0);
        if (tapmalloc_profile_start(KIB) == 0)
            tapmalloc_profile_stop();
        CHECK_THAT(address_space() - before, <, 4 * MIB);
    }
}

static void locking_all_memory_does_not_lock_the_profile_s_tables(void) {
    long long before = resident();
    if (mlockall(MCL_FUTURE) != 0 || tapmalloc_profile_start(KIB) != 0)
        skip("locking 64 MiB is not permitted");
    CHECK_THAT(resident() - before, <, 8 * MIB);
}

static atomic_bool is_over;
static _Atomic(char *) handed[64];

/* Resizes and frees blocks that other threads allocated. */
static void *pass_blocks_on(void *seed) {
    uint64_t random = (uintptr_t)seed;
    while (!is_over) {
        size_t size = 8 + next_random(&random) % ((size_t)16 << next_random(&random) % 13);
        char *block = size % 5 ? calloc(1, size) : memalign(4 * KIB, size);
        block = atomic_exchange(&handed[size % COUNT(handed)], memset(served(block), 7, size));
        if (block != NULL) {
            block = served(realloc(block, 8 + size / 2));
            CHECK(holds(block, 8, 7));
            free(block);
        }
    }
    return NULL;
}

static void profiles_come_and_go_under_busy_threads_and_forks(void) {
    pthread_t threads[3];
    for (size_t index = 0; index < COUNT(threads); index++)
        threads[index] = start(pass_blocks_on, (void *)(index + 1));
    for (int round = 0; round < 60; round++) {
        CHECK(tapmalloc_profile_start((size_t)64 << round % 12) == 0);
        churn((uint64_t)round, 300);
        pid_t child = fork();
        CHECK(profile_length() > 0);
        stats();
        if (child == 0) {
            churn(1, 300);
            tapmalloc_profile_stop();
            check_heap();
            _exit(0);
        }
        await_success(child);
        if (round % 3 == 0)
            tapmalloc_profile_stop();
    }
    is_over = true;
    for (size_t index = 0; index < COUNT(threads); index++)
        join(threads[index]);
    check_heap();
}

MAIN(CASE(resident_is_the_kernel_s_on_dense_heaps),
     CASE(survivors_show_as_free_memory_inside_slabs),
     CASE(pages_that_were_purged_between_survivors_are_not_resident),
     CASE(room_between_larger_survivors_shows_as_dirty), CASE(totals_count_every_call),
     CASE(a_shorter_or_longer_struct_is_filled_as_far_as_it_goes),
     CASE(the_profile_s_calls_name_what_is_wrong), CASE(the_profile_s_memory_follows_what_is_live),
     CASE(room_for_a_buffer_to_grow_into_is_not_resident),
     CASE(a_profile_that_ends_or_is_refused_keeps_no_tables),
     CASE(locking_all_memory_does_not_lock_the_profile_s_tables),
     CASE(profiles_come_and_go_under_busy_threads_and_forks))

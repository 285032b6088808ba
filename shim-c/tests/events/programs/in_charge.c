/* What holds whoever's malloc is in charge. The second argument says whose: `ours` or `glibc`. */
#include "guest.h"
#include <sys/syscall.h>

static void every_function_uses_one_heap(void) {
    listen_with(hear, TAPMALLOC_EVENT_VM_UNMAPPED);
    void *aligned;
    CHECK(posix_memalign(&aligned, 64, 10) == 0);
    void *blocks[] = {malloc(10),       calloc(10, 1), realloc(NULL, 10),     strdup("123456789"),
                      memalign(64, 10), aligned,       aligned_alloc(64, 64), valloc(10),
#ifdef __GLIBC__
                      pvalloc(10),
#endif
                      malloc(MIB)};
    for (size_t index = 0; index < sizeof blocks / sizeof *blocks; index++) {
        CHECK_THAT(API(tapmalloc_owns)(blocks[index]), ==, EXPECTED("ours"));
        CHECK_THAT(malloc_usable_size(blocks[index]), >=, 10);
        free(reallocarray(blocks[index], 100, 100));
    }
    /* A libc that lacks the function has no figures. */
    if (!HAS_GLIBC(33) && !EXPECTED("ours"))
        return;
    size_t before = mallinfo2().uordblks;
    void *counted = malloc(100000);
    CHECK_THAT(mallinfo2().uordblks - before, >=, 100000);
    free(counted);
}

static void glibcs_blocks_are_reported_and_go_back(void) {
    listen_with(hear, TAPMALLOC_EVENT_VM_UNMAPPED);
    size_t (*glibc_usable_size)(void *) = find_in("libc.so.6", "malloc_usable_size");
    __typeof__(&malloc) glibc_malloc = GLIBC(malloc);
    for (size_t size = 1; size <= 16 * MIB; size *= 16) {
        char *block = memset(glibc_malloc(size), MARK, size);
        CHECK_THAT(malloc_usable_size(block), >=, size);
        CHECK_THAT(glibc_usable_size(block), <, size + 70000);
        char *grown = realloc(block, 2 * size);
        CHECK(grown && grown[size - 1] == MARK && !API(tapmalloc_owns)(grown));
        errno = 77;
        free(grown);
        CHECK_THAT(errno, ==, 77);
    }
    void *small = glibc_malloc(40);
    uintptr_t address = (uintptr_t)small;
    free(small);
    /* musl avoids handing out the same address again. */
    CHECK(!HAS_GLIBC(0) || (uintptr_t)glibc_malloc(40) == address);

    char *large = memset(glibc_malloc(64 * MIB), MARK, 64 * MIB);
    watch(large + 60 * MIB);
    char *shrunk = realloc(large, 50 * MIB);
    CHECK(heard);
    watch(shrunk + MIB);
    free(shrunk);
    CHECK(heard);
    watched = NULL;
}

/* libc calls `realloc` and `free` through slots of its own. */
static void libcs_own_calls_arrive(void) {
    listen_with(hear, TAPMALLOC_EVENT_VM_UNMAPPED);
    enum { LENGTH = 70000 };
    char *text = memset(calloc(LENGTH + 1, 1), MARK, LENGTH), *line = malloc(1);
    size_t room = 1;
    FILE *stream = fmemopen(text, LENGTH, "r");
    CHECK_THAT(getline(&line, &room, stream), ==, LENGTH);
    CHECK_THAT(API(tapmalloc_owns)(line), ==, EXPECTED("ours"));
    CHECK(strcmp(line, text) == 0 && fclose(stream) == 0);

    char *large = memset(GLIBC(malloc)(64 * MIB), MARK, 64 * MIB);
    watch(large + 60 * MIB);
    char *shrunk = reallocarray(large, 50, MIB);
    CHECK(shrunk && heard);
    watched = NULL;
    free(shrunk);
}

static atomic_long calls;
static void *_Atomic kept;

static void allocate_in_handler(tapmalloc_event *event, void *unused) {
    (void)event, (void)unused;
    calls++;
    char *text = realloc(strdup("text"), 5000);
    CHECK(text && strcmp(text, "text") == 0 && malloc_usable_size(text) >= 5000);
    free(atomic_exchange(&kept, text));
    free(aligned_alloc(64, 4096));
    free(calloc(1, 20000));
}

enum { ROUNDS = 100 };

/* Grows and trims glibc's arena, which it does under that arena's lock. */
static void *churn(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        char *block = malloc(3 * MIB);
        CHECK(block);
        free(block);
        malloc_trim(0);
        free(realloc(atomic_exchange(&kept, malloc(3000)), 6000));
    }
    return unused;
}

static void handlers_may_allocate_and_free(void) {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, 1 << 17);
    listen_with(allocate_in_handler, TAPMALLOC_EVENT_VM_UNMAPPED | TAPMALLOC_EVENT_VM_MAPPED);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, churn, NULL) == 0);
    churn(NULL);
    pthread_join(thread, NULL);
    CHECK_THAT(calls, >, 0);
    /* What handlers free must not breed events. */
    CHECK_THAT(calls, <, 2 * ROUNDS * 50);
}

static tapmalloc_queue *_Atomic queue;
static void (*destroy_queue)(tapmalloc_queue *);

static void end_the_queue(tapmalloc_event *event, void *unused) {
    (void)event, (void)unused;
    destroy_queue(atomic_exchange(&queue, NULL));
}

static void *do_nothing(void *unused) { return unused; }

/* The queue's subscription is the one that wraps `free`. */
static void a_handler_may_end_the_first_queue(void) {
    /* From the second thread on, glibc's `free` takes its lock. */
    run_in_thread(do_nothing, MIB);
    destroy_queue = API(tapmalloc_queue_destroy);
    tapmalloc_queue *made;
    CHECK(API(tapmalloc_queue_create)(TAPMALLOC_EVENT_VM_UNMAPPED, 1024, &made) == 0);
    queue = made;
    listen_with(end_the_queue, TAPMALLOC_EVENT_VM_UNMAPPED);
    free(kept = memset(malloc(100000), MARK, 100000));
    malloc_trim(0);
    CHECK(!queue);
}

static atomic_int running;

static void *map_and_unmap(void *unused) {
    for (running++; running;) {
        char *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        page = mremap(page, 1, MIB, MREMAP_MAYMOVE);
        CHECK(page != MAP_FAILED && munmap(page, MIB) == 0 && syscall(SYS_getpid) == getpid());
        free(malloc(MIB));
    }
    return unused;
}

static void hooks_go_in_under_running_threads(void) {
    pthread_t threads[2];
    for (int index = 0; index < 2; index++)
        CHECK(pthread_create(&threads[index], NULL, map_and_unmap, NULL) == 0);
    while (running < 2)
        usleep(100);
    listen_with(allocate_in_handler, TAPMALLOC_EVENT_VM_UNMAPPED);
    while (calls < 100)
        usleep(100);
    running = 0;
    for (int index = 0; index < 2; index++)
        pthread_join(threads[index], NULL);
}

MAIN(CASE(every_function_uses_one_heap), CASE(glibcs_blocks_are_reported_and_go_back),
     CASE(handlers_may_allocate_and_free), CASE(a_handler_may_end_the_first_queue),
     CASE(hooks_go_in_under_running_threads), CASE(libcs_own_calls_arrive))

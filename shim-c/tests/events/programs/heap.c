/* The heap's own events, and what a handler may do with the heap. These hold in every hook mode. */
#include "common.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/wait.h>

#define MAPPED TAPMALLOC_EVENT_VM_MAPPED
#define UNMAPPED TAPMALLOC_EVENT_VM_UNMAPPED
#define BLOCKS (TAPMALLOC_EVENT_ALLOC | TAPMALLOC_EVENT_FREE | TAPMALLOC_EVENT_REALLOC)
#define COUNT(array) (sizeof(array) / sizeof *(array))

static const size_t SIZES[] = {0, 1, 100, 1000, 5000, 100000, 900000, HUGE_BLOCK + 1};

static volatile tapmalloc_event last;
static atomic_int events;

static void record(tapmalloc_event *event, void *arg) {
    (void)arg;
    last = *event;
    events++;
}

/* Exactly one event has come since the last look. */
#define HEARD(name, at)                                                                            \
    CHECK(atomic_exchange(&events, 0) == 1 && last.kind == TAPMALLOC_EVENT_##name &&               \
          (uintptr_t)last.address == (uintptr_t)(at))

static void free_and_hear(void *block) {
    uintptr_t address = (uintptr_t)block, usable = malloc_usable_size(block);
    free(block);
    HEARD(FREE, address);
    CHECK_THAT(last.size, ==, usable);
}

static void each_call_raises_one_event_with_the_size_asked(void) {
    /* The thread's cache is warm, and must be bypassed. */
    free(malloc(100));
    int id = subscribe(BLOCKS, 0, record);
    for (size_t i = 0; i < COUNT(SIZES); i++) {
        void *block = malloc(SIZES[i]);
        HEARD(ALLOC, block);
        CHECK(last.size == SIZES[i] && last.flags == 0);
        free_and_hear(block);
        block = calloc(1, SIZES[i]);
        HEARD(ALLOC, block);
        CHECK(last.size == SIZES[i] && last.flags == TAPMALLOC_FLAG_ZEROED);
        free_and_hear(block);
        CHECK(posix_memalign(&block, 8192, SIZES[i]) == 0);
        HEARD(ALLOC, block);
        CHECK_THAT(last.size, ==, SIZES[i]);
        free_and_hear(block);
    }
    free(NULL);
    // cppcheck-suppress leakReturnValNotUsed
    CHECK(malloc(SIZE_MAX / 4) == NULL && tapmalloc_unsubscribe(id) == 0);
    free(malloc(100));
    CHECK_THAT(events, ==, 0);
}

static void realloc_raises_one_event_with_both_addresses(void) {
    subscribe(BLOCKS, 0, record);
    char *block = realloc(NULL, 1);
    HEARD(ALLOC, block);
    block[0] = MARK;
    for (size_t step = 1; step < 2 * COUNT(SIZES) - 1; step++) {
        size_t size = SIZES[step < COUNT(SIZES) ? step : 2 * COUNT(SIZES) - 1 - step];
        uintptr_t old = (uintptr_t)block;
        // cppcheck-suppress memleakOnRealloc
        block = realloc(block, size);
        HEARD(REALLOC, block);
        CHECK((uintptr_t)last.old_address == old && last.size == size && block[0] == MARK);
    }
    uintptr_t address = (uintptr_t)block;
    // cppcheck-suppress leakReturnValNotUsed
    CHECK(realloc(block, 0) == NULL);
    HEARD(FREE, address);
}

static sem_t warm, subscribed;

static void *allocate_before_and_after(void *arg) {
    (void)arg;
    free(malloc(77));
    sem_post(&warm);
    sem_wait(&subscribed);
    return malloc(77);
}

static void a_running_thread_is_heard_from_its_next_call(void) {
    pthread_t thread;
    void *block;
    sem_init(&warm, 0, 0);
    sem_init(&subscribed, 0, 0);
    CHECK(pthread_create(&thread, NULL, allocate_before_and_after, NULL) == 0);
    sem_wait(&warm);
    subscribe(TAPMALLOC_EVENT_ALLOC, 0, record);
    sem_post(&subscribed);
    pthread_join(thread, &block);
    HEARD(ALLOC, block);
}

/* Which addresses are live, as the events have it. */
static atomic_uintptr_t live[1 << 18];

static void set_live(void *block, uintptr_t is_live) {
    uintptr_t address = (uintptr_t)block;
    for (size_t i = address * 0x9e3779b97f4a7c15u >> 46;; i = (i + 1) % COUNT(live)) {
        uintptr_t found = 0;
        if (atomic_compare_exchange_strong(&live[i], &found, address | is_live))
            return;
        if (found >> 1 == address >> 1) {
            CHECK(atomic_exchange(&live[i], address | is_live) != (address | is_live));
            return;
        }
    }
}

static void follow(tapmalloc_event *event, void *arg) {
    (void)arg;
    events++;
    if (event->kind == TAPMALLOC_EVENT_REALLOC)
        set_live(event->old_address, 0);
    set_live(event->address, event->kind != TAPMALLOC_EVENT_FREE);
}

static _Atomic(void *) shelf[64];
static __thread volatile int allocating;

static void *churn(void *seed) {
    unsigned state = (unsigned)(uintptr_t)seed;
    for (int round = 0; round < 2500; round++) {
        size_t size = 1 + (size_t)rand_r(&state) % ((size_t)16 << rand_r(&state) % 19);
        allocating = 1;
        char *block = round % 5 ? malloc(size) : round % 2 ? calloc(1, size) : memalign(1 << 16, size);
        allocating = 0;
        block[0] = block[size - 1] = 1;
        if (round % 3 == 0)
            // cppcheck-suppress memleakOnRealloc
            block = realloc(block, 1 + size * (rand_r(&state) % 8) / 3);
        free(atomic_exchange(&shelf[rand_r(&state) % COUNT(shelf)], block));
    }
    return NULL;
}

static void churn_on_threads(void) {
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, churn, (void *)i) == 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

static void an_address_is_freed_before_it_is_handed_out_again(void) {
    subscribe(BLOCKS, 0, follow);
    churn_on_threads();
    CHECK_THAT(events, >, 20000);
}

static void refuse_inside_malloc(tapmalloc_event *event, void *arg) {
    (void)arg;
    CHECK(!allocating);
    events += (event->flags & TAPMALLOC_FLAG_HEAP) != 0;
}

static void free_something_large(tapmalloc_event *event, void *arg) {
    (void)arg;
    if (event->size % 64 == 0 && event->size > 1 << 20)
        free(malloc(HUGE_BLOCK));
}

static void malloc_releases_nothing(void) {
    subscribe(UNMAPPED, 0, refuse_inside_malloc);
    /* Not even what a handler has freed inside it. */
    subscribe(MAPPED | TAPMALLOC_EVENT_ALLOC, 0, free_something_large);
    churn_on_threads();
    CHECK_THAT(events, >, 0);
}

static char *volatile watched;

static void see_the_data(tapmalloc_event *event, void *arg) {
    (void)arg;
    if (!covers(event, (uintptr_t)watched, 1))
        return;
    CHECK(event->flags & TAPMALLOC_FLAG_HEAP && event->kind != TAPMALLOC_EVENT_MUNMAP);
    CHECK(*watched == MARK && tapmalloc_release_in_flight(watched, 1));
    record(event, arg);
    watched = NULL;
}

static char *watch(char *block, size_t offset) {
    block[offset] = MARK;
    watched = block + offset;
    return block;
}

static void each_release_is_heard_once_with_its_data_in_place(void) {
    int id = subscribe(MAPPED, 0, record);
    char *block = malloc(HUGE_BLOCK);
    CHECK(covers((tapmalloc_event *)&last, (uintptr_t)block, HUGE_BLOCK));
    CHECK(last.flags == TAPMALLOC_FLAG_HEAP && tapmalloc_unsubscribe(id) == 0);
    events = 0;
    subscribe(UNMAPPED | TAPMALLOC_EVENT_MUNMAP, 0, see_the_data);
    block = realloc(watch(block, HUGE_BLOCK - 1), HUGE_BLOCK / 2);
    CHECK_THAT(events, ==, 1);
    block = realloc(watch(block, 0), 4 * HUGE_BLOCK);
    CHECK_THAT(events, ==, 2);
    free(watch(block, HUGE_BLOCK));
    CHECK(events == 3 && last.cause == TAPMALLOC_EVENT_MUNMAP);
    /* From the middle of an arena. */
    char *before = malloc(200000), *middle = malloc(200000), *after = malloc(200000);
    free(watch(middle, 100000));
    malloc_trim(0);
    CHECK(events == 4 && last.cause == TAPMALLOC_EVENT_MADVISE && before && after);
}

static __thread volatile int in_handler;
static volatile uintptr_t freed_in_handler;

static void use_the_heap(tapmalloc_event *event, void *arg) {
    (void)arg;
    CHECK(!in_handler || event->kind == MAPPED);
    if (in_handler || events++ > 20)
        return;
    in_handler = 1;
    for (size_t i = 0; i < COUNT(SIZES); i++)
        free(realloc(malloc(SIZES[i]), SIZES[i] % 1000000 * 2 + 1));
    malloc_trim(0);
    in_handler = 0;
}

static void a_handler_may_allocate_and_free_unheard(void) {
    void *blocks[40];
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = memset(malloc(100000), 1, 100000);
    for (size_t i = 0; i < COUNT(blocks); i += 2)
        free(blocks[i]);
    subscribe(MAPPED | UNMAPPED | BLOCKS, 0, use_the_heap);
    malloc_trim(0);
    CHECK_THAT(events, >, 0);
    events = 0;
    free(realloc(malloc(2 << 20), 4 << 20));
    CHECK_THAT(events, >, 0);
}

static void free_the_watched_block(tapmalloc_event *event, void *block) {
    if (covers(event, (uintptr_t)block, 1)) {
        CHECK(!in_handler);
        events++;
    } else if (!freed_in_handler) {
        in_handler = 1;
        freed_in_handler = (uintptr_t)block;
        free(block);
        CHECK(is_mapped(freed_in_handler));
        in_handler = 0;
    }
}

static void what_a_handler_frees_is_released_when_it_has_returned(void) {
    for (int by_hook = 0; by_hook <= (tapmalloc_hook_install(NULL) > 0 ? 1 : 0); by_hook++) {
        void *first = malloc(HUGE_BLOCK), *page = marked_pages(1);
        freed_in_handler = events = 0;
        int id = tapmalloc_subscribe(UNMAPPED, 0, free_the_watched_block, malloc(HUGE_BLOCK));
        by_hook ? (void)munmap(page, PAGE) : free(first);
        CHECK(events == 1 && !is_mapped(freed_in_handler) && tapmalloc_unsubscribe(id) == 0);
    }
}

static void free_every_time(tapmalloc_event *event, void *arg) {
    (void)event;
    ++*(atomic_int *)arg;
    free(malloc(HUGE_BLOCK));
}

static void a_handler_that_frees_every_time_is_cut_off_and_others_miss_nothing(void) {
    static atomic_int calls;
    CHECK(tapmalloc_subscribe(UNMAPPED, 0, free_every_time, &calls) > 0);
    subscribe(UNMAPPED, 0, record);
    for (int round = 1; round <= 2; round++) {
        free(malloc(HUGE_BLOCK));
        CHECK_THAT(calls, ==, 4 * round);
        CHECK_THAT(events, ==, 5 * round);
    }
}

static atomic_int stop;

static void *churn_until_stopped(void *seed) {
    while (!stop)
        free(malloc(HUGE_BLOCK)), free(malloc(64));
    return seed;
}

static void a_child_can_unsubscribe_whatever_other_threads_were_doing(void) {
    pthread_t threads[2];
    int status, id = subscribe(MAPPED | UNMAPPED | BLOCKS, 0, record);
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, churn_until_stopped, NULL) == 0);
    for (int round = 0; round < 30; round++) {
        pid_t child = fork();
        if (child == 0) {
            events = 0;
            free(malloc(HUGE_BLOCK));
            _exit(events >= 4 && tapmalloc_unsubscribe(id) == 0 ? 0 : 1);
        }
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    stop = 1;
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

MAIN(CASE(each_call_raises_one_event_with_the_size_asked),
     CASE(realloc_raises_one_event_with_both_addresses),
     CASE(a_running_thread_is_heard_from_its_next_call),
     CASE(an_address_is_freed_before_it_is_handed_out_again), CASE(malloc_releases_nothing),
     CASE(each_release_is_heard_once_with_its_data_in_place),
     CASE(a_handler_may_allocate_and_free_unheard),
     CASE(what_a_handler_frees_is_released_when_it_has_returned),
     CASE(a_handler_that_frees_every_time_is_cut_off_and_others_miss_nothing),
     CASE(a_child_can_unsubscribe_whatever_other_threads_were_doing))

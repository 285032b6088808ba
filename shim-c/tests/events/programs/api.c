/* The rest of the C API: refusals, existing mappings, external events and queues. */
#include "common.h"

#include <limits.h>

#define MAPPED TAPMALLOC_EVENT_VM_MAPPED
#define UNMAPPED TAPMALLOC_EVENT_VM_UNMAPPED

static char *volatile watched;
static volatile int heard;
static volatile uint32_t flags;

static void hear(tapmalloc_event *event, void *arg) {
    (void)arg;
    if (covers(event, (uintptr_t)watched, 1)) {
        heard++;
        flags = event->flags;
    }
}

static void bad_requests_are_refused(void) {
    tapmalloc_queue *queue = NULL;
    CHECK_THAT(tapmalloc_subscribe(0, 0, hear, NULL), ==, -EINVAL);
    CHECK_THAT(tapmalloc_subscribe(UNMAPPED | 1u << 31, 0, hear, NULL), ==, -EINVAL);
    CHECK_THAT(tapmalloc_subscribe(UNMAPPED, 0, NULL, NULL), ==, -EINVAL);
    CHECK_THAT(tapmalloc_subscribe_existing(UNMAPPED, 0, hear, NULL), ==, -EINVAL);
    CHECK_THAT(tapmalloc_emit(TAPMALLOC_EVENT_MUNMAP, NULL, 1, NULL, NULL), ==, -EINVAL);
    CHECK_THAT(tapmalloc_set_external(TAPMALLOC_EVENT_ALLOC), ==, -EINVAL);
    CHECK_THAT(tapmalloc_queue_create(MAPPED, 1, &queue), ==, -EINVAL);
    CHECK_THAT(tapmalloc_queue_create(UNMAPPED, 1, NULL), ==, -EINVAL);
    CHECK_THAT(tapmalloc_queue_create(UNMAPPED, SIZE_MAX, &queue), ==, -ENOMEM);
    CHECK_THAT(tapmalloc_queue_drain(queue, hear, NULL), ==, -EINVAL);
    CHECK_THAT(tapmalloc_health_check(NULL, NULL), ==, -EINVAL);
    tapmalloc_queue_destroy(queue);
    CHECK_THAT(tapmalloc_hook_mode(), ==, TAPMALLOC_HOOK_MODE_NONE);
}

static void ids_are_not_reused_and_run_out_at_64(void) {
    int first = subscribe(UNMAPPED, INT_MIN, hear);
    for (int i = 1; i < 64; i++)
        subscribe(UNMAPPED, INT_MAX, hear);
    CHECK_THAT(tapmalloc_subscribe(UNMAPPED, 0, hear, NULL), ==, -ENOSPC);
    CHECK(tapmalloc_unsubscribe(first) == 0 && subscribe(UNMAPPED, 0, hear) != first);
    int unknown[] = {first, 0, -1, INT_MIN, INT_MAX};
    for (int i = 0; i < 5; i++)
        CHECK_THAT(tapmalloc_unsubscribe(unknown[i]), ==, -ENOENT);
    CHECK(munmap(watched = marked_pages(1), PAGE) == 0);
    CHECK_THAT(heard, ==, 64);
}

static void hooks_wait_for_a_subscription_that_needs_them(void) {
    subscribe(TAPMALLOC_EVENT_ALLOC | TAPMALLOC_EVENT_MEM_TYPE_FREE, 0, hear);
    CHECK_THAT(tapmalloc_hook_mode(), ==, TAPMALLOC_HOOK_MODE_NONE);
    subscribe(TAPMALLOC_EVENT_SHMAT, 0, hear);
    CHECK_THAT(tapmalloc_hook_mode(), !=, TAPMALLOC_HOOK_MODE_NONE);
    CHECK_THAT(tapmalloc_hook_install(NULL), ==, tapmalloc_hook_mode());
}

static void existing_mappings_go_to_the_one_who_asked(void) {
    watched = marked_pages(1);
    subscribe(MAPPED, 0, hear);
    CHECK_THAT(heard, ==, 0);
    CHECK(tapmalloc_subscribe_existing(MAPPED, 0, hear, NULL) > 0);
    CHECK(heard == 1 && flags == TAPMALLOC_FLAG_EXISTING);
}

static void unmap_in_flight(void *page) {
    CHECK(heard == 1 && tapmalloc_release_in_flight(page, 1));
    CHECK(munmap(page, PAGE) == 0);
}

static void external_events_take_the_place_of_hooks(void) {
    CHECK(tapmalloc_set_external(UNMAPPED) == 0);
    subscribe(UNMAPPED, 0, hear);
    CHECK_THAT(tapmalloc_hook_mode(), ==, TAPMALLOC_HOOK_MODE_NONE);
    watched = marked_pages(1);
    CHECK(tapmalloc_emit(UNMAPPED, watched, 1, unmap_in_flight, watched) == 0);
    CHECK(heard == 1 && flags == TAPMALLOC_FLAG_EXTERNAL && !is_mapped((uintptr_t)watched));
    CHECK(!tapmalloc_release_in_flight(watched, 1));
}

static void a_queue_holds_releases_and_says_when_it_could_not(void) {
    tapmalloc_queue *queue;
    CHECK(tapmalloc_queue_create(UNMAPPED, 4, &queue) == 0);
    char *block = watched = malloc(HUGE_BLOCK);
    free(block);
    CHECK_THAT(heard, ==, 0);
    CHECK(tapmalloc_queue_drain(queue, hear, NULL) == 0 && heard == 1 && flags == 0);
    char *pages = marked_pages(5);
    watched = pages + 4 * PAGE;
    for (int i = 0; i < 5; i++)
        CHECK(munmap(pages + i * PAGE, PAGE) == 0);
    CHECK(tapmalloc_queue_drain(queue, hear, NULL) == 0);
    CHECK(heard == 2 && flags == TAPMALLOC_FLAG_OVERFLOW);
    tapmalloc_queue_destroy(queue);
}

MAIN(CASE(bad_requests_are_refused), CASE(ids_are_not_reused_and_run_out_at_64),
     CASE(hooks_wait_for_a_subscription_that_needs_them),
     CASE(existing_mappings_go_to_the_one_who_asked), CASE(external_events_take_the_place_of_hooks),
     CASE(a_queue_holds_releases_and_says_when_it_could_not))

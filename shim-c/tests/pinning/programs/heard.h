/* Writes down the events about device memory, for a test to take them one by one. */
#include <check.h>
#include <errno.h>
#include <tapmalloc.h>

#define ALLOC TAPMALLOC_EVENT_MEM_TYPE_ALLOC
#define FREE TAPMALLOC_EVENT_MEM_TYPE_FREE

static tapmalloc_event heard[64];
static unsigned written, taken;

static void write_down(tapmalloc_event *event, void *arg) {
    (void)arg;
    CHECK(event->kind == ALLOC || tapmalloc_release_in_flight(event->address, 1));
    if (event->device != -1)
        CHECK_THAT(tapmalloc_memory_type(event->address), ==, event->memory_type);
    heard[written++ % 64] = *event;
}

static inline void listen(void) { CHECK(tapmalloc_subscribe(ALLOC | FREE, 0, write_down, NULL) > 0); }

#define EXPECT(its_kind, its_type, its_device, its_address, its_size)                              \
    do {                                                                                           \
        CHECK(taken < written);                                                                    \
        const tapmalloc_event *next = &heard[taken++ % 64];                                        \
        CHECK(next->kind == (its_kind) && next->flags == 0 && next->device == (its_device));       \
        CHECK_THAT(next->memory_type, ==, its_type);                                               \
        CHECK_THAT(next->address, ==, its_address);                                                \
        CHECK_THAT(next->size, ==, its_size);                                                      \
    } while (0)

#define EXPECT_TENTATIVE(its_address, its_size)                                                    \
    do {                                                                                           \
        CHECK(taken < written);                                                                    \
        const tapmalloc_event *next = &heard[taken++ % 64];                                        \
        CHECK(next->kind == FREE && next->flags == TAPMALLOC_FLAG_TENTATIVE);                      \
        CHECK((uintptr_t)next->address <= (uintptr_t)(its_address));                               \
        CHECK((uintptr_t)next->address + next->size >= (uintptr_t)(its_address) + (its_size));     \
    } while (0)

#define EXPECT_NO_MORE() CHECK_THAT(taken, ==, written)

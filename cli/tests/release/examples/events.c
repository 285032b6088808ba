/* The examples of README.md, docs/events.md and docs/hooks.md. */
#include <check.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <tapmalloc.h>

static void invalidate(void *cache, void *address, size_t size) {
    *(void *_Atomic *)cache = address;
}

static void do_not_cache(void *buffer) { printf("the backstop cannot watch %p\n", buffer); }

static void on_release(tapmalloc_event *event, void *cache) {
    invalidate(cache, event->address, event->size);
}

int main(void) {
    static void *_Atomic released;
    void *cache = (void *)&released;
    int id = tapmalloc_subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, on_release, cache);
    CHECK(id > 0);

    size_t size = 4096;
    void *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (tapmalloc_backstop_watch(buffer, size) != 0)
        do_not_cache(buffer);
    munmap(buffer, size);
    CHECK(released == buffer);
    tapmalloc_backstop_barrier();
}

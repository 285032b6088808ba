/* A cache of one registration, which a release of its pages invalidates.
 *
 *   cc -Ishim-c/include shim-c/examples/invalidate.c -Ltarget/release -ltapmalloc -o invalidate
 *   LD_LIBRARY_PATH=target/release ./invalidate
 */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <tapmalloc.h>

/* Atomic, since the handler runs on whichever thread releases, inside its call. */
static atomic_uintptr_t cached_page;

static void invalidate(tapmalloc_event *event, void *arg) {
    (void)arg;
    uintptr_t page = cached_page;
    if (page - (uintptr_t)event->address < event->size)
        atomic_compare_exchange_strong(&cached_page, &page, 0);
}

static void use(void *page) {
    if (cached_page == (uintptr_t)page) {
        puts("hit");
        return;
    }
    /* Enter it first, then ask, then register: no release can fall between. */
    cached_page = (uintptr_t)page;
    if (tapmalloc_release_in_flight(page, 1))
        cached_page = 0;
    puts("miss: register the page here");
}

int main(void) {
    int id = tapmalloc_subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, invalidate, NULL);
    if (id < 0) {
        fprintf(stderr, "cannot subscribe: %s\n", strerror(-id));
        return 1;
    }
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    use(page);
    use(page);
    /* The same address, but another page behind it. */
    mmap(page, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    use(page);
    return tapmalloc_unsubscribe(id);
}

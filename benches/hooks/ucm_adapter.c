/* As much of tapmalloc's C API as the route tests use, on top of UCX's UCM. Ranges are rounded out
 * to pages here, so that UCM loses no route for reporting the caller's own figures. */
#include <tapmalloc.h>
#include <ucm/api/ucm.h>
#include <unistd.h>

static tapmalloc_handler subscriber;
static volatile int delivering;

static void on_unmap(ucm_event_type_t type, ucm_event_t *heard, void *arg) {
    uintptr_t page = (uintptr_t)getpagesize(), address = (uintptr_t)heard->vm_unmapped.address;
    uintptr_t start = address & -page, end = (address + heard->vm_unmapped.size + page - 1) & -page;
    tapmalloc_event event = {
        .kind = TAPMALLOC_EVENT_VM_UNMAPPED, .address = (void *)start, .size = end - start};
    (void)type;
    delivering++;
    subscriber(&event, arg);
    delivering--;
}

int tapmalloc_subscribe(uint32_t events, int priority, tapmalloc_handler handler, void *arg) {
    (void)events;
    subscriber = handler;
    /* In reloc mode 1.22 deadlocks if it first looks mremap up while installing. This call fails. */
    void *volatile remap = (void *)ucm_orig_mremap; /* Older versions take four arguments. */
    ((void *(*)(void *, size_t, size_t, int, void *))remap)(NULL, 0, 0, 0, NULL);
    return ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, priority, on_unmap, arg) == UCS_OK ? 1 : -1;
}

int tapmalloc_release_in_flight(const void *address, size_t size) {
    (void)address, (void)size;
    return delivering;
}

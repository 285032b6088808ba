/* The example of docs/ucx.md. */
#include <tapmalloc.h>
#include <ucm/api/ucm.h>

static void pass_on(tapmalloc_event *event, void *arg) { ucm_vm_munmap(event->address, event->size); }

int main(void) {
    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    tapmalloc_subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, pass_on, NULL);
    return ucm_test_external_events(UCM_EVENT_VM_UNMAPPED) == UCS_OK ? 0 : 1;
}

/* Preloaded beside tapmalloc into a program that uses UCX. When the program has finished its work
 * and closes its UCX context, this checks that both sides still hear of releases. */
#include <check.h>
#include <dlfcn.h>

#include "two_listeners.h"

/* This puts UCX's hooks in for the whole run, whether or not a transport asks for them. */
__attribute__((constructor)) static void subscribe_all(void) {
    CHECK(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, on_theirs, NULL) == UCS_OK);
    CHECK(tapmalloc_subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, on_ours, NULL) > 0);
}

void ucp_cleanup(void *context) {
    release_by_munmap_and_free();
    ((void (*)(void *))dlsym(RTLD_NEXT, "ucp_cleanup"))(context);
}

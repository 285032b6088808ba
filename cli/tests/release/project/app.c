/* A user's program, which fails unless tapmalloc serves its blocks and tells it of a release. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <tapmalloc.h>

static atomic_size_t released;

static void on_release(tapmalloc_event *event, void *arg) {
    (void)arg;
    released += event->size;
}

int main(void) {
    if (tapmalloc_subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, on_release, NULL) < 0)
        return 1;
    char *block = calloc(64, 1 << 20);
    TAPMALLOC_TRACK_BUFFER(block, 4096);
    int is_ours = tapmalloc_owns(block);
    free(block);
    puts(tapmalloc_version());
    return is_ours && released >= 64 << 20 ? 0 : 1;
}

/* A handler for tapmalloc and one for UCM, which note a release of `expected`. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <tapmalloc.h>
#include <ucm/api/ucm.h>

#define LARGE ((size_t)128 << 20)

static char *volatile expected;
static volatile int ours, theirs;

static inline int covers(const void *address, size_t size) {
    return expected && (uintptr_t)expected - (uintptr_t)address < size;
}

static inline void on_ours(tapmalloc_event *event, void *arg) {
    (void)arg;
    ours |= covers(event->address, event->size);
}

static inline void on_theirs(ucm_event_type_t type, ucm_event_t *event, void *arg) {
    (void)type, (void)arg;
    theirs |= covers(event->vm_unmapped.address, event->vm_unmapped.size);
}

static inline void print_who_heard(const char *route) {
    printf("%s: ours %d, theirs %d\n", route, ours, theirs);
    fflush(stdout);
    expected = NULL;
    ours = theirs = 0;
}

static inline void release_by_munmap_and_free(void) {
    munmap(expected = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
    print_who_heard("munmap");
    free(expected = malloc(LARGE));
    print_who_heard("free");
}

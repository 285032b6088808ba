/* Preloaded beside tapmalloc into a program that uses UCX. When the program has finished its work
 * and closes its UCX context, this checks that both sides still hear of releases. */
#include <check.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <tapmalloc.h>
#include <ucm/api/ucm.h>

#define LARGE ((size_t)128 << 20)

static char *volatile expected;
static volatile int ours, theirs;

static int covers(const void *address, size_t size) {
    return expected && (uintptr_t)expected - (uintptr_t)address < size;
}

static void on_ours(tapmalloc_event *event, void *arg) {
    (void)arg;
    ours |= covers(event->address, event->size);
}

static void on_theirs(ucm_event_type_t type, ucm_event_t *event, void *arg) {
    (void)type, (void)arg;
    theirs |= covers(event->vm_unmapped.address, event->vm_unmapped.size);
}

/* This puts UCX's hooks in for the whole run, whether or not a transport asks for them. */
__attribute__((constructor)) static void subscribe_all(void) {
    CHECK(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, on_theirs, NULL) == UCS_OK);
    CHECK(tapmalloc_subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, on_ours, NULL) > 0);
}

static void report(const char *route) {
    printf("%s: ours %d, theirs %d\n", route, ours, theirs);
    fflush(stdout);
    expected = NULL;
    ours = theirs = 0;
}

void ucp_cleanup(void *context) {
    munmap(expected = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
    report("munmap");
    free(expected = malloc(LARGE));
    report("free");
    ((void (*)(void *))dlsym(RTLD_NEXT, "ucp_cleanup"))(context);
}

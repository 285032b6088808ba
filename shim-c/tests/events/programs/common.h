/* What the test programs for events share.
 *
 * libc's functions are declared `leaf`, so all that a handler writes is volatile or atomic. */
#ifndef TAPMALLOC_EVENTS_COMMON_H
#define TAPMALLOC_EVENTS_COMMON_H

#include <check.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <tapmalloc.h>

#define PAGE ((size_t)sysconf(_SC_PAGESIZE))
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define MARK 0x5a
/* A block that gets a mapping of its own, and loses it when freed. */
#define HUGE_BLOCK ((size_t)128 << 20)

/* Otherwise the heap learns to keep such blocks. */
__attribute__((constructor)) static void fix_the_threshold(void) {
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
}

/* Maps pages that are full of MARK. */
static inline char *marked_pages(size_t count) {
    char *pages = mmap(NULL, count * PAGE, READ_WRITE, ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return memset(pages, MARK, count * PAGE);
}

static inline int subscribe(uint32_t events, int priority, tapmalloc_handler handler) {
    int id = tapmalloc_subscribe(events, priority, handler, NULL);
    CHECK_THAT(id, >, 0);
    return id;
}

static inline int covers(const tapmalloc_event *event, uintptr_t address, size_t size) {
    uintptr_t offset = address - (uintptr_t)event->address;
    return offset < event->size && size <= event->size - offset;
}

static inline int is_mapped(uintptr_t address) {
    unsigned char resident;
    return mincore((void *)(address & -PAGE), 1, &resident) == 0;
}

#endif

/* The events of calls: their fields, their order, and what a handler may do to them. */
#include "common.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#define CALLS 0xff
#define PAGES (TAPMALLOC_EVENT_VM_MAPPED | TAPMALLOC_EVENT_VM_UNMAPPED)

static volatile tapmalloc_event log_of_events[16];
static volatile int logged, taken;

static void record(tapmalloc_event *event, void *arg) {
    (void)arg;
    CHECK_THAT(logged, <, 16);
    log_of_events[logged++] = *event;
}

/* Takes the next event, which must be as described. */
#define NEXT(name, at, bytes) next(__LINE__, TAPMALLOC_EVENT_##name, at, bytes)
static tapmalloc_event next(int line, uint32_t kind, const void *address, size_t size) {
    tapmalloc_event event = log_of_events[taken++];
    if (taken > logged || event.kind != kind || event.address != address || event.size != size)
        FAIL("line %d: got kind %#x at %p, size %zu", line, event.kind, event.address, event.size);
    return event;
}

static void no_more(void) { CHECK_THAT(logged, ==, taken); }

static void order_around_a_call(void) {
    char *page = marked_pages(1);
    subscribe(CALLS | PAGES, 0, record);
    subscribe(CALLS, -1, record);
    int file = open("/dev/zero", O_RDONLY);
    CHECK(mmap(page, 1, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, PAGE) == page);
    CHECK(NEXT(VM_UNMAPPED, page, PAGE).cause == TAPMALLOC_EVENT_MMAP);
    tapmalloc_event before = NEXT(MMAP, page, 1);
    CHECK(before.flags == 0 && before.protection == PROT_READ && before.descriptor == file);
    CHECK(before.options == (MAP_PRIVATE | MAP_FIXED) && before.offset == (long)PAGE);
    NEXT(VM_MAPPED, page, PAGE);
    tapmalloc_event after = NEXT(MMAP, page, 1);
    CHECK(after.flags == TAPMALLOC_FLAG_DONE && after.result == (long)page && after.error == 0);
    no_more();
}

static void harmless_and_failed_calls(void) {
    char *page = marked_pages(1);
    if (mmap(page, PAGE, 0, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED)
        SKIP("MAP_FIXED_NOREPLACE is ignored here");
    subscribe(CALLS | PAGES, 0, record);
    CHECK(madvise(page, PAGE, MADV_WILLNEED) == 0);
    CHECK(NEXT(MADVISE, page, PAGE).options == MADV_WILLNEED);
    CHECK(mmap(page, PAGE, 0, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED);
    tapmalloc_event failed = NEXT(MMAP, page, PAGE);
    CHECK(failed.result == -1 && failed.error == EEXIST);
    CHECK(munmap(page, 0) == -1);
    CHECK(NEXT(MUNMAP, page, 0).result == -1);
    no_more();
}

static void segments(void) {
    subscribe(CALLS | PAGES, 0, record);
    int segment = shmget(IPC_PRIVATE, PAGE + 1, 0600);
    char *pages = shmat(segment, NULL, SHM_RDONLY);
    CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && shmdt(pages) == 0);
    NEXT(VM_MAPPED, pages, 2 * PAGE);
    tapmalloc_event attach = NEXT(SHMAT, NULL, 0);
    CHECK(attach.descriptor == segment && attach.options == SHM_RDONLY);
    NEXT(VM_UNMAPPED, pages, 2 * PAGE);
    NEXT(SHMDT, pages, 0);
    no_more();
}

/* With no descriptor to be had, the list of mappings cannot be read. */
static void a_whole_segment_is_measured_without_the_list_of_mappings(void) {
    subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, record);
    int segment = shmget(IPC_PRIVATE, 3 * PAGE, 0600);
    char *pages = shmat(segment, NULL, 0);
    CHECK(shmctl(segment, IPC_RMID, NULL) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0 && shmdt(pages) == 0);
    /* gVisor has no such folder, so there all that lies above is announced. */
    int is_exact = access("/proc/self/map_files", F_OK) == 0;
    NEXT(VM_UNMAPPED, pages, is_exact ? 3 * PAGE : -PAGE - (uintptr_t)pages);
    no_more();
}

static void a_segment_that_came_unseen_has_its_own_size(void) {
    subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, record);
    int small = shmget(IPC_PRIVATE, PAGE, 0600), large = shmget(IPC_PRIVATE, 2 * PAGE, 0600);
    char *pages = marked_pages(2);
    CHECK(shmat(small, pages, SHM_REMAP) == pages);
    CHECK(tapmalloc_orig_shmat(large, pages, SHM_REMAP) == pages);
    CHECK(shmctl(small, IPC_RMID, NULL) == 0 && shmctl(large, IPC_RMID, NULL) == 0);
    taken = logged;
    CHECK(shmdt(pages) == 0);
    NEXT(VM_UNMAPPED, pages, 2 * PAGE);
}

static void the_break(void) {
    NEEDS_GLIBC("way to move the break");
    char *start = (char *)(((uintptr_t)sbrk(0) + PAGE) & -PAGE);
    CHECK(brk(start) == 0);
    subscribe(CALLS | PAGES, 0, record);
    CHECK(sbrk(PAGE) == start && brk(start + 3 * PAGE) == 0);
    NEXT(VM_MAPPED, start, PAGE);
    CHECK(NEXT(SBRK, NULL, 0).increment == (long)PAGE);
    NEXT(VM_MAPPED, start + PAGE, 2 * PAGE);
    NEXT(BRK, start + 3 * PAGE, 0);
    errno = EDOM;
    CHECK(syscall(SYS_brk, 1L << 62) == (long)(start + 3 * PAGE) && errno == EDOM);
    CHECK(NEXT(BRK, (void *)(1L << 62), 0).error == ENOMEM);
    no_more();
}

static void move_up_a_page(tapmalloc_event *event, void *arg) {
    (void)arg;
    event->address = (char *)event->address + PAGE;
    event->kind = TAPMALLOC_EVENT_SHMDT;
}

static void changed_arguments_are_announced_too(void) {
    char *pages = marked_pages(2);
    subscribe(TAPMALLOC_EVENT_MUNMAP, -1, move_up_a_page);
    subscribe(TAPMALLOC_EVENT_MUNMAP | PAGES, 0, move_up_a_page);
    subscribe(CALLS | PAGES, 1, record);
    CHECK(munmap(pages, PAGE) == 0);
    CHECK(is_mapped((uintptr_t)pages) && !is_mapped((uintptr_t)pages + PAGE));
    NEXT(VM_UNMAPPED, pages, PAGE);
    NEXT(VM_UNMAPPED, pages + PAGE, PAGE);
    NEXT(MUNMAP, pages + PAGE, PAGE);
    no_more();
}

static void empty_instead(tapmalloc_event *event, void *arg) {
    (void)arg;
    CHECK_THAT(logged, ==, 1);
    event->result = tapmalloc_orig_madvise(event->address, event->size, MADV_DONTNEED);
    event->flags |= TAPMALLOC_FLAG_DONE;
}

static void a_handler_takes_the_calls_place(void) {
    char *page = marked_pages(1);
    subscribe(TAPMALLOC_EVENT_MUNMAP, -1, empty_instead);
    subscribe(CALLS | PAGES, 0, record);
    CHECK(munmap(page, PAGE) == 0 && page[0] == 0);
    NEXT(VM_UNMAPPED, page, PAGE);
    NEXT(MUNMAP, page, PAGE);
    no_more();
}

static void orig_calls_raise_nothing(void) {
    subscribe(CALLS | PAGES, 0, record);
    char *pages = tapmalloc_orig_mmap(NULL, 2 * PAGE, READ_WRITE, ANONYMOUS, -1, 0);
    CHECK(tapmalloc_orig_mremap(pages, 2 * PAGE, PAGE, 0, NULL) == pages);
    CHECK(tapmalloc_orig_madvise(pages, PAGE, MADV_DONTNEED) == 0);
    CHECK(tapmalloc_orig_munmap(pages, PAGE) == 0);
    int segment = shmget(IPC_PRIVATE, PAGE, 0600);
    pages = tapmalloc_orig_shmat(segment, NULL, 0);
    CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && tapmalloc_orig_shmdt(pages) == 0);
    /* musl refuses both. */
    CHECK(tapmalloc_orig_brk(tapmalloc_orig_sbrk(PAGE)) == (HAS_GLIBC(0) ? 0 : -1));
    CHECK(tapmalloc_orig_munmap((void *)1, 1) == -1 && errno == EINVAL);
    no_more();
}

static void other_system_calls_pass_untouched(void) {
    subscribe(CALLS | PAGES, 0, record);
    int from[2], to[2];
    char byte = 0;
    CHECK(pipe(from) == 0 && pipe(to) == 0 && write(from[1], "x", 1) == 1);
    /* Six arguments, of which the last is checked. */
    CHECK(syscall(SYS_splice, from[0], NULL, to[1], NULL, 1L, 1L << 30) == -1);
    CHECK_THAT(errno, ==, EINVAL);
    CHECK(syscall(SYS_splice, from[0], NULL, to[1], NULL, 1L, 0L) == 1);
    CHECK(read(to[0], &byte, 1) == 1 && byte == 'x');
    no_more();
}

MAIN(CASE(order_around_a_call), CASE(harmless_and_failed_calls), CASE(segments), CASE(the_break),
     CASE(a_whole_segment_is_measured_without_the_list_of_mappings),
     CASE(a_segment_that_came_unseen_has_its_own_size),
     CASE(changed_arguments_are_announced_too), CASE(a_handler_takes_the_calls_place),
     CASE(orig_calls_raise_nothing), CASE(other_system_calls_pass_untouched))

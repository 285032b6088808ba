/* One case for each way to release pages. Each expects one event that covers them, while they
 * still hold their data and the release is in flight.
 *
 * Arguments: `seen` or `unseen`, then the paths of libplugin.so and libdependent.so. */
#include "common.h"

#include <dlfcn.h>
#include <sys/shm.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define DONTNEED_LOCKED 24
#define GUARD_INSTALL 102

static char *volatile expected;
static volatile size_t expected_size;
static volatile int heard;

static void on_release(tapmalloc_event *event, void *arg) {
    (void)arg;
    if (!expected || !covers(event, (uintptr_t)expected, expected_size))
        return;
    CHECK_THAT(((uintptr_t)event->address | event->size) % PAGE, ==, 0);
    CHECK(expected[0] == MARK && expected[expected_size - 1] == MARK);
    CHECK(tapmalloc_release_in_flight(expected, 1));
    heard++;
}

static void listen_once(void) {
    static int id;
    id = id ? id : subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, on_release);
}

static char *expect(char *address, size_t size) {
    listen_once();
    expected_size = size;
    return expected = memset(address, MARK, size);
}

static char *expect_pages(size_t count) { return expect(marked_pages(count), count * PAGE); }

static void was_heard(void) {
    CHECK_THAT(heard, ==, strcmp(case_arguments[0], "seen") == 0);
    CHECK(!tapmalloc_release_in_flight(expected, 1));
    heard = 0;
    expected = NULL;
}

/* Defines the cases `name` and `syscall_name`. In the body, CALL(f, ...) is f(...) in the first
 * and syscall(SYS_f, ...) in the second. */
#define CALL(function, ...)                                                                        \
    (raw ? syscall(SYS_##function, __VA_ARGS__) : (long)function(__VA_ARGS__))
#define BOTH_WAYS(name)                                                                            \
    static void name##_by(int raw);                                                                \
    static void name(void) { name##_by(0), was_heard(); }                                          \
    static void syscall_##name(void) { name##_by(1), was_heard(); }                                \
    static void name##_by(int raw)
#define BOTH_CASES(name) CASE(name), CASE(syscall_##name)

BOTH_WAYS(unmap) {
    char *pages = expect_pages(2);
    CHECK(CALL(munmap, pages, PAGE + 1) == 0);
}

BOTH_WAYS(map_fixed) {
    char *pages = expect_pages(2);
    CHECK(CALL(mmap, pages, 2 * PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0L) == (long)pages);
}

/* The kernel rounds the length up to a whole page of the file. */
BOTH_WAYS(map_huge_file_fixed) {
    int file = memfd_create("huge", MFD_HUGETLB);
    struct statfs facts = {.f_bsize = PAGE};
    if (file == -1 || fstatfs(file, &facts) != 0) {
        puts("this kernel has no huge pages, so the file has small ones");
        file = memfd_create("small", 0);
    }
    size_t size = facts.f_bsize;
    char *room = mmap(NULL, 2 * size, READ_WRITE, ANONYMOUS, -1, 0);
    char *start = room + (-(uintptr_t)room & (size - 1));
    expect(start + size - PAGE, PAGE);
    int flags = MAP_SHARED | MAP_NORESERVE | MAP_FIXED;
    CHECK(CALL(mmap, start, 1UL, PROT_READ, flags, file, 0L) == (long)start);
}

BOTH_WAYS(remap_shrinks) {
    char *pages = marked_pages(3);
    expect(pages + PAGE, 2 * PAGE);
    CHECK(CALL(mremap, pages, 3 * PAGE, PAGE, 0) == (long)pages);
}

BOTH_WAYS(remap_moves) {
    char *page = expect(marked_pages(2), PAGE);
    long moved = CALL(mremap, page, PAGE, 4 * PAGE, MREMAP_MAYMOVE);
    CHECK(moved != -1 && moved != (long)page);
}

BOTH_WAYS(remap_lands) {
    char *source = marked_pages(1), *target = expect_pages(2);
    int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
    CHECK(CALL(mremap, source, PAGE, 2 * PAGE, flags, target) == (long)target);
}

/* The event comes before the call, so these hold on kernels that lack the advice too. */
BOTH_WAYS(remap_leaves_a_hole) {
    char *page = expect_pages(1);
    int flags = MREMAP_MAYMOVE | MREMAP_DONTUNMAP;
    CHECK(CALL(mremap, page, PAGE, PAGE, flags, NULL) != -1 || errno == EINVAL);
}

static void advise(int raw, char *pages, int advice) {
    CHECK(CALL(madvise, pages, 2 * PAGE, advice) == 0 || errno == EINVAL || errno == ENOSYS);
}

BOTH_WAYS(dontneed) { advise(raw, expect_pages(2), MADV_DONTNEED); }
BOTH_WAYS(dontneed_locked) { advise(raw, expect_pages(2), DONTNEED_LOCKED); }
BOTH_WAYS(lazy_free) { advise(raw, expect_pages(2), MADV_FREE); }
BOTH_WAYS(guard_install) { advise(raw, expect_pages(2), GUARD_INSTALL); }

BOTH_WAYS(remove_pages) {
    char *shared = mmap(NULL, 2 * PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    advise(raw, expect(shared, 2 * PAGE), MADV_REMOVE);
}

/* Before glibc 2.36 there is only the system call. */
#ifdef LIBC_LACKS_PROCESS_MADVISE
#define process_madvise(...) syscall(SYS_process_madvise, __VA_ARGS__)
#endif

BOTH_WAYS(advise_process) {
    listen_once();
    int self = syscall(SYS_pidfd_open, getpid(), 0);
    CHECK(CALL(process_madvise, self, (struct iovec *)8, 1UL, MADV_DONTNEED, 0) == -1);
    struct iovec ranges[40];
    char *others = marked_pages(1);
    for (int i = 0; i < 40; i++)
        ranges[i] = (struct iovec){i < 39 ? others : expect_pages(1), PAGE};
    long advised = CALL(process_madvise, self, ranges, 40UL, MADV_DONTNEED, 0);
    CHECK(advised == (long)(40 * PAGE) || errno == EINVAL || errno == EPERM || errno == ENOSYS);
}

static int new_segment(void) {
    int segment = shmget(IPC_PRIVATE, 3 * PAGE, 0600);
    /* One attachment keeps it until the process ends. */
    CHECK(shmat(segment, NULL, 0) != (void *)-1 && shmctl(segment, IPC_RMID, NULL) == 0);
    return segment;
}

BOTH_WAYS(attach_over) {
    int segment = new_segment();
    char *pages = expect_pages(3);
    long attached = CALL(shmat, segment, pages + 1, SHM_REMAP | SHM_RND);
    if (attached == -1)
        SKIP("SHM_REMAP is refused here");
    CHECK(attached == (long)pages);
}

BOTH_WAYS(detach) {
    char *pages = expect(shmat(new_segment(), NULL, 0), 3 * PAGE);
    /* The kernel now lists it as three mappings. */
    CHECK(mprotect(pages + PAGE, PAGE, PROT_READ) == 0);
    CHECK(CALL(shmdt, pages) == 0);
}

BOTH_WAYS(lower_break) {
    NEEDS_GLIBC("way to move the break");
    char *start = expect(sbrk(3 * PAGE), 3 * PAGE);
    CHECK(CALL(brk, start) == (raw ? (long)start : 0));
}

static void shrink_by_sbrk(void) {
    NEEDS_GLIBC("way to move the break");
    char *start = expect(sbrk(3 * PAGE), 3 * PAGE);
    CHECK(sbrk(-(intptr_t)(3 * PAGE)) == start + 3 * PAGE);
    was_heard();
}

static void map64_fixed(void) {
    char *page = expect_pages(1);
    CHECK(mmap64(page, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == page);
    was_heard();
}

typedef int (*unmap_function)(void *, size_t);

static void unmap_through(const volatile unmap_function *function) {
    char *page = expect_pages(1);
    CHECK((*function)(page, PAGE) == 0);
    was_heard();
}

static void second_relocation(void) {
    static volatile unmap_function in_data = munmap;
    unmap_through(&in_data);
}

static void pointer_from_dlsym(void) {
    listen_once();
    unmap_function found[] = {dlsym(RTLD_DEFAULT, "munmap"), dlsym(RTLD_NEXT, "munmap")};
    unmap_through(&found[0]);
    unmap_through(&found[1]);
}

static void *open_library(const char *path, int flags) {
    void *library = dlopen(path, flags);
    if (!library)
        FAIL("%s", dlerror());
    return library;
}

static void unmap_in_plugin(int flags) {
    unmap_function unmap = dlsym(open_library(case_arguments[1], flags), "plugin_unmap");
    unmap_through(&unmap);
}

static void library_loaded_earlier(void) { unmap_in_plugin(RTLD_LAZY); }
static void library_loaded_later(void) { listen_once(), unmap_in_plugin(RTLD_LAZY); }
static void library_bound_later(void) { listen_once(), unmap_in_plugin(RTLD_NOW); }
static void deepbind_earlier(void) { unmap_in_plugin(RTLD_NOW | RTLD_DEEPBIND); }
static void deepbind_later(void) { listen_once(), unmap_in_plugin(RTLD_LAZY | RTLD_DEEPBIND); }

static void constructor_during_dlopen(void) {
    char address[32];
    snprintf(address, sizeof address, "%p", (void *)expect_pages(1));
    CHECK(setenv("PLUGIN_UNMAPS", address, 1) == 0);
    open_library(case_arguments[1], RTLD_LAZY);
    CHECK(!is_mapped((uintptr_t)expected));
    was_heard();
}

static void close_with_plugin(const char *path) {
    NEEDS_GLIBC("dlclose that unloads");
    void *library = open_library(path, RTLD_NOW);
    uintptr_t data = (uintptr_t)expect(dlsym(library, "plugin_data"), 1 << 17);
    CHECK(dlclose(library) == 0 && !is_mapped(data));
    was_heard();
}

static void close_library(void) { close_with_plugin(case_arguments[1]); }
static void close_dependency(void) { close_with_plugin(case_arguments[2]); }

MAIN(BOTH_CASES(unmap), BOTH_CASES(map_fixed), BOTH_CASES(remap_shrinks), BOTH_CASES(remap_moves),
     BOTH_CASES(remap_lands), BOTH_CASES(remap_leaves_a_hole), BOTH_CASES(dontneed),
     BOTH_CASES(dontneed_locked), BOTH_CASES(lazy_free), BOTH_CASES(guard_install),
     BOTH_CASES(remove_pages), BOTH_CASES(advise_process), BOTH_CASES(attach_over),
     BOTH_CASES(detach), BOTH_CASES(lower_break), CASE(shrink_by_sbrk), CASE(map64_fixed),
     CASE(second_relocation), CASE(pointer_from_dlsym), CASE(library_loaded_earlier),
     CASE(library_loaded_later), CASE(library_bound_later), CASE(deepbind_earlier),
     CASE(deepbind_later), CASE(constructor_during_dlopen), CASE(close_library),
     CASE(close_dependency), BOTH_CASES(map_huge_file_fixed))

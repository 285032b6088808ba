/* Releases a page by one route, and prints who heard of it.
 *
 * Arguments: the route, the path of the events tests' plugin, and then each listener, in the order
 * in which its hooks go in: `ucm`, or the path of libtapmalloc.so. That is opened here,
 * so unless it is preloaded too, glibc's malloc is in charge, as it is under UCM. */
#include <check.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "two_listeners.h"

#define PAGE ((size_t)sysconf(_SC_PAGESIZE))
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

typedef int (*unmap_function)(void *, size_t);

static volatile unmap_function copied;

static void report(void) {
    printf("%s %s\n", ours ? "yes" : "no", theirs ? "yes" : "no");
    fflush(stdout);
}

static void subscribe_all(void) {
    copied = munmap;
    void *library = NULL;
    for (char **name = case_arguments + 1; *name; name++) {
        if (strcmp(*name, "ucm") == 0) {
            CHECK(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, on_theirs, NULL) == UCS_OK);
        } else {
            CHECK((library = dlopen(*name, RTLD_NOW)));
            __typeof__(tapmalloc_subscribe) *subscribe = dlsym(library, "tapmalloc_subscribe");
            CHECK(subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, on_ours, NULL) > 0);
        }
    }
}

static char *expect(char *address) {
    CHECK(address && address != MAP_FAILED);
    return expected = address;
}

static char *map(void) { return mmap(NULL, PAGE, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0); }
static char *page(void) { return expect(map()); }
static void *plugin(int flags) { return dlopen(case_arguments[0], flags); }
static void call(void *function) { CHECK(((unmap_function)function)(page(), PAGE) == 0); }

#define ROUTE(name)                                                                                \
    static void release_by_##name(void);                                                           \
    static void name(void) { subscribe_all(), release_by_##name(), report(); }                            \
    static void release_by_##name(void)

ROUTE(unmap) { munmap(page(), PAGE); }
ROUTE(map_fixed) { mmap(page(), PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0); }
ROUTE(map64_fixed) { mmap64(page(), PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0); }
ROUTE(remap_source) { mremap(page(), PAGE, LARGE, MREMAP_MAYMOVE); }
ROUTE(remap_target) { mremap(map(), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page()); }
ROUTE(dontneed) { madvise(page(), PAGE, MADV_DONTNEED); }
ROUTE(dontneed_locked) { madvise(page(), PAGE, 24); }
ROUTE(guard_install) { madvise(page(), PAGE, 102); }
ROUTE(by_syscall) { syscall(SYS_munmap, page(), PAGE); }
ROUTE(later_library) { call(dlsym(plugin(RTLD_LAZY), "plugin_unmap")); }
ROUTE(deepbind) { call(dlsym(plugin(RTLD_NOW | RTLD_DEEPBIND), "plugin_unmap")); }
ROUTE(from_dlsym) { call(dlsym(RTLD_DEFAULT, "munmap")); }
ROUTE(copied_pointer) { call(copied); }

ROUTE(in_data) {
    static volatile unmap_function pointer = munmap;
    call(pointer);
}

/* Before glibc 2.36 there is only the system call. */
#ifdef LIBC_LACKS_PROCESS_MADVISE
#define process_madvise(...) syscall(SYS_process_madvise, __VA_ARGS__)
#endif

ROUTE(advise_process) {
    struct iovec range = {page(), PAGE};
    process_madvise(syscall(SYS_pidfd_open, getpid(), 0), &range, 1, MADV_DONTNEED, 0);
}

ROUTE(detach) {
    int segment = shmget(IPC_PRIVATE, PAGE, 0600);
    char *attached = shmat(segment, NULL, 0);
    shmctl(segment, IPC_RMID, NULL);
    shmdt(expect(attached));
}

ROUTE(lower_break) {
    expect((char *)sbrk(4 * PAGE) + 2 * PAGE);
    sbrk(-4 * (intptr_t)PAGE);
}

ROUTE(constructor) {
    char address[32];
    snprintf(address, sizeof address, "%p", (void *)page());
    setenv("PLUGIN_UNMAPS", address, 1);
    CHECK(plugin(RTLD_LAZY));
}

ROUTE(close_library) {
    void *library = plugin(RTLD_NOW);
    expect((char *)dlsym(library, "plugin_data") + 65536);
    dlclose(library);
}

ROUTE(free_block) { free(expect((char *)malloc(LARGE) + LARGE / 2) - LARGE / 2); }

static void *expect_stack(void *arg) {
    expect((char *)__builtin_frame_address(0) - LARGE / 2);
    return arg;
}

ROUTE(thread_stack) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, LARGE));
    CHECK(!pthread_create(&thread, &attributes, expect_stack, NULL) && !pthread_join(thread, NULL));
}

ROUTE(stdio_map) {
    int file = memfd_create("route", 0);
    CHECK(ftruncate(file, PAGE) == 0);
    FILE *stream = fdopen(file, "rm");
    CHECK(fgetc(stream) == 0);
    expect(stream->_IO_buf_base);
    fclose(stream);
}

MAIN(CASE(unmap), CASE(map_fixed), CASE(map64_fixed), CASE(remap_source), CASE(remap_target),
     CASE(dontneed), CASE(dontneed_locked), CASE(guard_install), CASE(advise_process), CASE(detach),
     CASE(lower_break), CASE(by_syscall), CASE(later_library), CASE(deepbind), CASE(constructor),
     CASE(in_data), CASE(from_dlsym), CASE(copied_pointer), CASE(close_library), CASE(free_block),
     CASE(thread_stack), CASE(stdio_map))

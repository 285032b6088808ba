/* Single questions about who is in charge and in which mode. */
#include "guest.h"
#include <sys/prctl.h>
#include <sys/syscall.h>

static void print_owner(void) {
    int (*owns)(const void *) = API(tapmalloc_owns);
    char *block = malloc(10);
    puts(owns(block) ? "ours" : "not ours");
    free(block);
}

static void print_functions_left_in_libc(void) {
    const char *names[] = {"malloc",       "free",        "calloc",         "realloc",
                           "memalign",     "valloc",      "pvalloc",        "aligned_alloc",
                           "mallopt",      "mallinfo",    "mallinfo2",      "malloc_trim",
                           "malloc_stats", "malloc_info", "posix_memalign", "malloc_usable_size"};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++) {
        Dl_info found;
        CHECK(dladdr(find_in("libc.so.6", names[index]), &found));
        if (!strstr(found.dli_fname, "libtapmalloc"))
            printf("%s ", names[index]);
    }
}

static void print_route(const char *route, const char *reason, void *unused) {
    (void)unused;
    printf("%s: %s\n", route, reason ? reason : "seen");
}

static void print_health(void) {
    CHECK_THAT(API(tapmalloc_health_check)(print_route, NULL), >=, 0);
    printf("mode %d\n", API(tapmalloc_hook_mode)());
}

static void print_health_where_code_is_read_only(void) {
    enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };
    if (prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0) == 0)
        print_health();
}

static void print_lock_flag(void) {
    listen_with(hear, TAPMALLOC_EVENT_VM_UNMAPPED);
    char *block = memset(GLIBC(malloc)(MIB), MARK, MIB);
    watch(block);
    GLIBC(free)(block);
    CHECK(heard);
    watched = NULL;
    puts(heard_flags & TAPMALLOC_FLAG_MALLOC_LOCKED ? "locked" : "free");
}

static volatile int patcher_calls, events;

static int patchers_munmap(void *address, size_t size) {
    patcher_calls++;
    return (int)syscall(SYS_munmap, address, size);
}

static void count(tapmalloc_event *event, void *unused) {
    (void)unused;
    events += event->cause == TAPMALLOC_EVENT_MUNMAP;
}

/* As UCX does: an absolute jump over the start of the function. */
static void patch_munmap_at(char *entry) {
#ifdef __x86_64__
    uint64_t jump[] = {0x000225ff, (uintptr_t)patchers_munmap};
#else
    uint64_t jump[] = {0xd61f020058000050, (uintptr_t)patchers_munmap};
#endif
    size_t offset = (uintptr_t)entry % getpagesize();
    CHECK(!mprotect(entry - offset, offset + sizeof jump, PROT_READ | PROT_WRITE | PROT_EXEC));
    memcpy(entry, jump, sizeof jump);
    __builtin___clear_cache(entry, entry + sizeof jump);
}

static void later_patcher_sees_internal_calls(void) {
    listen_with(count, TAPMALLOC_EVENT_VM_UNMAPPED);
    patch_munmap_at(dlsym(RTLD_DEFAULT, "munmap"));
    GLIBC(free)(GLIBC(malloc)(MIB));
    CHECK_THAT(patcher_calls, ==, 1);
    CHECK_THAT(events, ==, 1);
}

static void patcher_of_libc_itself_is_not_bypassed(void) {
    char *libcs = dlsym(RTLD_DEFAULT, "munmap");
    listen_with(count, TAPMALLOC_EVENT_VM_UNMAPPED);
    patch_munmap_at(libcs);
    CHECK(munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1) == 0);
    CHECK_THAT(patcher_calls, ==, 1);
    CHECK_THAT(events, >=, 1);
}

/* Once glibc has handed out blocks, a stray pointer has to be told from them by its looks. */
static void free_a_stray_pointer(void) {
    static _Alignas(16) char global[64];
    _Alignas(16) char local[64];
    char *block = memset(GLIBC(malloc)(200), 0, 200);
    char *volatile stray = EXPECTED("global")   ? global + 32
                           : EXPECTED("stack")  ? (char *)memset(local, MARK, sizeof local) + 32
                           : EXPECTED("inside") ? block + 64
                                                : (char *)0x1000;
    void (*volatile release)(void *) = free;
    release(stray);
}

MAIN(CASE(print_owner), CASE(print_functions_left_in_libc),
     CASE(print_health), CASE(print_health_where_code_is_read_only),
     CASE(print_lock_flag), CASE(later_patcher_sees_internal_calls),
     CASE(patcher_of_libc_itself_is_not_bypassed), CASE(free_a_stray_pointer))

/* The crate as tests/driver/lib.rs offers it, and what the test programs share. */
#include <check.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>

typedef struct hook hook;
typedef int function(int);
struct report {
    size_t slots, skipped, later_loads;
};

hook *hook_with(const char *name, void *replacement, const char *version, const char *object,
                bool optional);
function *previous(hook *);
function *original(hook *);
bool is_redirected(hook *);
bool is_bypassed(const char *name);
const char *redirect(hook **, struct report *);
const char *redirect_symbols(hook **);
const char *restore(hook **);
const char *patch(hook **);
const char *unpatch(hook **);
bool is_patched(hook *);
hook *hook_at_entry(const char *name, void *for_slots, void *for_entry);
const char *pin(void *);
function **slot_of(const char *object, const char *name);

#define HOOK(name, replacement) hook_with(name, (void *)replacement, NULL, NULL, false)
#define LIST(...) ((hook *[]){__VA_ARGS__, NULL})

#define OK(request)                                                                                \
    do {                                                                                           \
        const char *error = request;                                                               \
        if (error)                                                                                 \
            FAIL("%s: %s", #request, error);                                                       \
    } while (0)

#define REFUSED(request, variant)                                                                  \
    do {                                                                                           \
        const char *error = request;                                                               \
        if (!error || strncmp(error, variant, strlen(variant)) != 0)                               \
            FAIL("%s: wanted %s, got %s", #request, variant, error ? error : "success");           \
    } while (0)

/* Every function under test adds something of its own, so a result spells out the way taken. */
enum { HOOKED = 1000, WRAPPED = 200, RIVAL = 30000 };

/* Defines `name_hook`, and `name_replacement`, which chains and adds HOOKED. */
#define REPLACEMENT(name)                                                                          \
    static hook *name##_hook;                                                                      \
    static int name##_replacement(int value) { return previous(name##_hook)(value) + HOOKED; }

static inline void *load(const char *path, int flags) {
    void *library = dlopen(path, flags);
    if (!library)
        FAIL("%s", dlerror());
    return library;
}

static inline function *find(void *library, const char *name) {
    void *found = dlsym(library, name);
    if (!found)
        FAIL("no symbol %s", name);
    return (function *)found;
}

static inline void *page_of(const void *address) {
    return (void *)((uintptr_t)address & -(uintptr_t)getpagesize());
}

/* Asks the kernel to copy a byte onto itself. */
static inline bool is_writable(void *address) {
    int ends[2];
    CHECK(pipe(ends) == 0 && write(ends[1], address, 1) == 1);
    bool writable = read(ends[0], address, 1) == 1;
    close(ends[0]);
    close(ends[1]);
    return writable;
}

/* Swaps a page for a copy that mprotect will not make writable, on any kernel. */
static inline void seal(const void *address, int protection) {
    char path[64];
    int file = memfd_create("sealed", 0);
    CHECK(file >= 0 && write(file, page_of(address), getpagesize()) == getpagesize());
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    int read_only = open(path, O_RDONLY);
    CHECK(mmap(page_of(address), getpagesize(), protection, MAP_SHARED | MAP_FIXED, read_only, 0) !=
          MAP_FAILED);
}

/* Ends the case unless the kernel can forbid pages that are both writable and executable. */
static inline void deny_write_execute(void) {
    enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };
    if (prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0) != 0)
        SKIP("PR_SET_MDWE needs Linux 6.3 and no emulator");
}

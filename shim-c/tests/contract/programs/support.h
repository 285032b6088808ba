/* What the contract's programs share. Nothing here allocates behind a case's back, since several
 * cases depend on which call comes first. */
#ifndef CONTRACT_SUPPORT_H
#define CONTRACT_SUPPORT_H

#include <check.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Weak, so that one binary runs on both allocators. */
#ifdef __cplusplus
extern "C" {
#endif
__attribute__((weak)) int tapmalloc_owns(const void *);
__attribute__((weak)) int tapmalloc_check(void);
#ifdef __cplusplus
}
#endif

/* At least one size for each way in which either allocator serves a request. */
static const size_t SIZES[] = {1, 8, 48, 1000, 1025, 5000, 32 * KIB, 100 * KIB, MIB, 40 * MIB};

#define FOR_EACH_SIZE(size)                                                                        \
    for (size_t index_ = 0, size; index_ < COUNT(SIZES) && (size = SIZES[index_]); index_++)

/* Hide a value from the compiler, which would reject the impossible or faulty call under test. */
static inline size_t opaque(size_t value) {
    __asm__ volatile("" : "+r"(value));
    return value;
}

static inline char *alias(void *pointer) {
    __asm__ volatile("" : "+r"(pointer));
    return (char *)pointer;
}

static inline bool on_tapmalloc(void) { return tapmalloc_owns != NULL; }

static inline void check_heap(void) { CHECK(!on_tapmalloc() || tapmalloc_check() == 0); }

/* Passes on a block that must be non-null and from the allocator under test. */
static inline char *served(void *block) {
    CHECK(block != NULL);
    CHECK(!on_tapmalloc() || tapmalloc_owns(block));
    return (char *)block;
}

static inline char *filled(size_t size, int byte) {
    return (char *)memset(served(malloc(size)), byte, size);
}

static inline bool holds(const void *block, size_t size, int byte) {
    const unsigned char *bytes = (const unsigned char *)block;
    return size == 0 || (*bytes == (unsigned char)byte && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static inline bool is_aligned(const void *block, size_t alignment) {
    return (uintptr_t)block % alignment == 0;
}

static inline size_t in_use(void) {
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

/* Ends a case that cannot run here. The Rust side says so aloud. */
static inline void skip(const char *reason) {
    fprintf(stderr, "%s\n", reason);
    _exit(77);
}

/* Resident bytes that no file backs: heap, stacks and written data. */
static inline long long resident(void) {
    char text[4096] = {0};
    int file = open("/proc/self/smaps_rollup", O_RDONLY);
    /* gVisor, whose other figures count whole ranges around each page that was touched. */
    if (file < 0 && errno == ENOENT)
        skip("the kernel does not count resident pages one by one");
    CHECK(file >= 0 && read(file, text, sizeof text - 1) > 0);
    close(file);
    const char *line = strstr(text, "Anonymous:");
    CHECK(line != NULL);
    return atoll(line + strlen("Anonymous:")) * 1024;
}

/* Processor time, unlike wall time, does not grow with the machine's load. */
static inline long long milliseconds(clockid_t clock) {
    struct timespec time;
    CHECK(clock_gettime(clock, &time) == 0);
    return time.tv_sec * 1000LL + time.tv_nsec / 1000000;
}

static inline uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 33);
}

/* Allocates and frees blocks of mixed sizes, and checks that each keeps its contents. */
static inline void churn(uint64_t seed, int steps) {
    char *blocks[32] = {0};
    size_t sizes[32] = {0};
    for (int step = 0; step < steps + 32; step++) {
        int slot = step < steps ? (int)(next_random(&seed) % 32) : step - steps;
        CHECK(holds(blocks[slot], sizes[slot], slot));
        free(blocks[slot]);
        if (step < steps) {
            size_t limit = (size_t)16 << next_random(&seed) % 14;
            sizes[slot] = next_random(&seed) % limit + 1;
            blocks[slot] = filled(sizes[slot], slot);
        }
    }
}

/* Blocks chained through their first words, so that holding them takes no other memory. */
static inline void *chain(size_t size, size_t total) {
    void *head = NULL;
    for (size_t held = 0; held < total; held += size) {
        void **block = (void **)filled(size, 1);
        *block = head;
        head = block;
    }
    return head;
}

static inline void free_chain(void *head) {
    while (head != NULL) {
        void *next = *(void **)head;
        free(head);
        head = next;
    }
}

/* Dirties memory, has the heap give it back, and expects zeros from `calloc` all the same. */
static inline void check_calloc_after_trim(size_t total) {
    for (size_t size = 64; size <= total; size *= 5) {
        void *dirty = chain(size, total), *head = NULL;
        char *above = filled(60 * KIB, 1);
        free_chain(dirty);
        malloc_trim(0);
        for (size_t held = 0; held < total; held += size) {
            void **block = (void **)served(calloc(1, size));
            CHECK(holds(block, size, 0));
            *block = head;
            head = block;
        }
        free_chain(head);
        free(above);
    }
}

static inline pthread_t start(void *(*run)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, 256 * KIB) == 0);
    CHECK(pthread_create(&thread, &attributes, run, argument) == 0);
    return thread;
}

static inline void *join(pthread_t thread) {
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

static inline void *churn_briefly(void *seed) {
    churn((uintptr_t)seed, 100);
    return NULL;
}

static inline void await_success(pid_t child) {
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_THAT(status, ==, 0);
}

/* Where a libpthread of before glibc 2.34 has taken the first place among constructors, the
 * operators stay as they were, and go past a wrapper of malloc. */
static inline bool are_operators_routed(void) {
    void *threads = dlopen("libpthread.so.0", RTLD_LAZY | RTLD_NOLOAD);
    Dl_info home;
    return !on_tapmalloc() || threads == NULL ||
           (dladdr(dlsym(threads, "pthread_create"), &home) && !strstr(home.dli_fname, "libpthread"));
}

static inline size_t number_argument(int index) { return strtoull(case_arguments[index], NULL, 0); }

/* Every case ends by proving which allocator it ran on, and that it left the heap sound. */
__attribute__((destructor)) static void check_at_exit(void) {
    const char *preload = getenv("LD_PRELOAD");
    CHECK(on_tapmalloc() || preload == NULL || strstr(preload, "libtapmalloc") == NULL);
    free(served(malloc(1)));
    check_heap();
}

#endif

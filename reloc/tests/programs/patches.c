/* Entry-point patches, on prologues.c and on libc. */
#include "driver.h"
#include <malloc.h>
#include <sys/syscall.h>

int long_first(int), landing_pad(int), short_first(int), frame(int), loop_head(int), blank(int);
int spin(int, atomic_int *), toupper(int);

static hook *lower, *upper;
static int lower_replacement(int value) { return previous(lower)(value) + HOOKED; }
static int upper_replacement(int value) { return previous(upper)(value) + RIVAL; }

static const char *const shapes[] = {"long_first", "landing_pad", "short_first", "frame",
                                     "address",    "constant",    "jump",        "condition",
#ifdef __GLIBC__
                                     "indirect"
#endif
};
#define EACH_SHAPE(name)                                                                           \
    for (const char *const *next = shapes, *name;                                                  \
         next < shapes + sizeof shapes / sizeof *shapes && (name = *next); next++)

static void check(const char *name, function *call, int added) {
    for (int value = 0; value < 2; value++)
        if (call(value) != value + 1 + added)
            FAIL("%s(%d) is %d, with %d added", name, value, call(value), added);
}

static void every_prologue(void) {
    EACH_SHAPE(name) {
        function *copied = find(RTLD_DEFAULT, name);
        lower = HOOK(name, lower_replacement);
        for (int round = 0; round < 2; round++) {
            OK(patch(LIST(lower)));
            OK(patch(LIST(lower)));
            CHECK(is_patched(lower) && !is_writable(copied));
            check(name, copied, HOOKED);
            OK(unpatch(LIST(lower)));
            CHECK(!is_patched(lower) && previous(lower) == copied);
            check(name, copied, 0);
        }
    }
}

static void landing_pads_stay(void) {
    uint32_t pads[] = {*(uint32_t *)landing_pad, *(uint32_t *)frame};
    lower = HOOK("landing_pad", lower_replacement);
    upper = HOOK("frame", upper_replacement);
    OK(patch(LIST(lower, upper)));
    CHECK(landing_pad(0) == 1 + HOOKED && frame(0) == 1 + RIVAL);
    CHECK(*(volatile uint32_t *)landing_pad == pads[0] && *(volatile uint32_t *)frame == pads[1]);
}

static void patches_stack(void) {
    EACH_SHAPE(name) {
        function *copied = find(RTLD_DEFAULT, name);
        lower = HOOK(name, lower_replacement);
        upper = HOOK(name, upper_replacement);
        OK(patch(LIST(lower)));
        OK(patch(LIST(upper)));
        check(name, copied, HOOKED + RIVAL);
        REFUSED(unpatch(LIST(lower)), "Covered");
        OK(unpatch(LIST(upper)));
        check(name, copied, HOOKED);
        OK(unpatch(LIST(lower)));
        check(name, copied, 0);
    }
}

static int stranger(int value) { return value + 1 + RIVAL; }

/* The absolute jumps that other patchers write. */
static void chains_to_a_strangers_patch(void) {
    uint64_t to = (uintptr_t)stranger;
#ifdef __x86_64__
    struct __attribute__((packed)) {
        uint16_t load;
        uint64_t target;
        uint32_t jump;
    } through_register = {0xb848, to, 0xe0ff};
    uint64_t through_memory[] = {0x000225ff, to};
#else
    uint32_t through_register[] = {0xd2800010 | (to & 0xffff) << 5,
                                   0xf2a00010 | (to >> 16 & 0xffff) << 5,
                                   0xf2c00010 | (to >> 32 & 0xffff) << 5, 0xd61f0200};
    uint64_t through_memory[] = {0xd61f020058000050, to};
#endif
    const void *forms[] = {&through_register, &through_memory};
    size_t sizes[] = {sizeof through_register, sizeof through_memory};
    for (int form = 0; form < 2; form++) {
        CHECK(mprotect(page_of(blank), 1, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
        memcpy(blank, forms[form], sizes[form]);
        __builtin___clear_cache((char *)blank, (char *)blank + 16);
        lower = HOOK("blank", lower_replacement);
        OK(patch(LIST(lower)));
        check("blank", blank, RIVAL + HOOKED);
        OK(unpatch(LIST(lower)));
        check("blank", blank, RIVAL);
    }
}

static void unsafe_prologue_stops_the_whole_list(void) {
    lower = HOOK("long_first", lower_replacement);
    REFUSED(patch(LIST(lower, HOOK("loop_head", stranger))), "Unpatchable");
    REFUSED(patch(LIST(lower, HOOK("call_first", stranger))), "Unpatchable");
    CHECK(long_first(0) == 1 && loop_head(0) == 1 && !is_patched(lower));
    OK(patch(LIST(lower)));
    CHECK_THAT(long_first(0), ==, 1 + HOOKED);
}

static void refused_page_undoes_everything(void) {
    upper = HOOK("toupper", upper_replacement);
    seal(long_first, PROT_READ | PROT_EXEC);
    REFUSED(patch(LIST(upper, HOOK("long_first", stranger))), "Protection");
    CHECK(toupper('a') == 'A' && long_first(0) == 1 && !is_patched(upper));
}

static void code_that_cannot_be_written(void) {
    deny_write_execute();
    upper = HOOK("toupper", upper_replacement);
    REFUSED(patch(LIST(upper)), "Protection");
    CHECK_THAT(toupper('a'), ==, 'A');
    OK(redirect(LIST(upper), NULL));
    CHECK_THAT(toupper('a'), ==, 'A' + RIVAL);
}

static int entry_replacement(int value) { return original(lower)(value) + RIVAL; }

static void together_with_redirect(void) {
    function *copied = find(RTLD_DEFAULT, "frame");
    lower = hook_at_entry("frame", lower_replacement, entry_replacement);
    for (int patch_first = 0; patch_first < 2; patch_first++) {
        OK(patch_first ? patch(LIST(lower)) : redirect(LIST(lower), NULL));
        OK(patch_first ? redirect(LIST(lower), NULL) : patch(LIST(lower)));
        CHECK(frame(0) == 1 + HOOKED && copied(0) == 1 + RIVAL);
        REFUSED(patch(LIST(HOOK("frame", stranger))), "Covered");
        OK(patch_first ? unpatch(LIST(lower)) : restore(LIST(lower)));
        CHECK_THAT(frame(0), ==, patch_first ? 1 + HOOKED : 1 + RIVAL);
        OK(patch_first ? restore(LIST(lower)) : unpatch(LIST(lower)));
        CHECK(frame(0) == 1 && copied(0) == 1);
    }
}

static atomic_int released, entered, stop;
static int spin_replacement(int value, atomic_int *flag) {
    return ((int (*)(int, atomic_int *))(void *)previous(upper))(value, flag) + RIVAL;
}

static void *wait_inside(void *unused) {
    entered = 1;
    int result = spin(0, &released);
    CHECK(result == 1 || result == 1 + RIVAL);
    return unused;
}

static void thread_waiting_inside(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, wait_inside, NULL) == 0);
    while (!entered)
        usleep(100);
    usleep(10000);
    upper = HOOK("spin", spin_replacement);
    OK(patch(LIST(upper)));
    usleep(10000);
    released = 1;
    pthread_join(thread, NULL);
    CHECK_THAT(spin(0, &released), ==, 1 + RIVAL);
}

static void *keep_calling(void *call) {
    for (entered++; !stop;) {
        int added = ((function *)call)(5) - 6;
        /* A call that began as the patch came or went may meet the hook again. */
        CHECK(added >= 0 && added % HOOKED == 0);
    }
    return NULL;
}

static void cramped_prologue_needs_one_thread(void) {
#ifdef __x86_64__
    function *cramped = find(RTLD_DEFAULT, "cramped");
    lower = HOOK("cramped", lower_replacement);
    OK(patch(LIST(lower)));
    check("cramped", cramped, HOOKED);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, wait_inside, NULL) == 0);
    OK(unpatch(LIST(lower)));
    REFUSED(patch(LIST(lower)), "Unpatchable");
    check("cramped", cramped, 0);
#else
    SKIP("every aarch64 instruction has room for a jump");
#endif
}

static void threads_running_through(void) {
    EACH_SHAPE(name) {
        pthread_t threads[2];
        lower = HOOK(name, lower_replacement);
        entered = stop = 0;
        for (int index = 0; index < 2; index++)
            CHECK(!pthread_create(&threads[index], NULL, keep_calling, find(RTLD_DEFAULT, name)));
        while (entered < 2)
            usleep(100);
        for (int round = 0; round < 300; round++) {
            OK(patch(LIST(lower)));
            OK(unpatch(LIST(lower)));
        }
        stop = 1;
        for (int index = 0; index < 2; index++)
            pthread_join(threads[index], NULL);
    }
}

typedef long wide(long, long, long, long, long, long, long);
static hook *family[11];
static volatile int calls[10];
#define COUNTER(index)                                                                             \
    static long count_##index(long a, long b, long c, long d, long e, long f, long g) {            \
        calls[index]++;                                                                            \
        return ((wide *)(void *)previous(family[index]))(a, b, c, d, e, f, g);                     \
    }
COUNTER(0)
COUNTER(1)
COUNTER(2)
COUNTER(3)
COUNTER(4)
COUNTER(5)
COUNTER(6)
COUNTER(7)
COUNTER(8)
COUNTER(9)

static void patch_family(void) {
    const char *names[] = {"mmap", "mmap64", "munmap", "mremap",  "madvise", "sbrk",
                           "brk",  "syscall", "shmat", "shmdt"};
    void *counters[] = {count_0, count_1, count_2, count_3, count_4, count_5,
                        count_6, count_7, count_8, count_9};
    for (int index = 0; index < 10; index++)
        family[index] = HOOK(names[index], counters[index]);
    OK(patch(family));
}

static void libc_calling_itself(void) {
    patch_family();
    free(realloc(malloc(1 << 20), 4 << 20));
    CHECK(calls[0] == 1 && calls[1] == 0 && calls[2] == 1 && calls[3] == 1);
    mallopt(M_MMAP_MAX, 0);
    free(malloc(8 << 20));
    CHECK(calls[5] > 0 && calls[6] > 0);
    CHECK(syscall(SYS_getpid) == getpid() && calls[7] == 1);
    CHECK(munmap((void *)1, 1) == -1 && errno == EINVAL);
    OK(unpatch(family));
    CHECK(munmap((void *)1, 1) == -1 && calls[2] == 2);
}

/* Fresh mappings land far from libc once the space near it is taken. */
static void crowded_address_space(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *near;
    do {
        near = mmap(NULL, 64 << 20, PROT_NONE, flags, -1, 0);
        CHECK(near != MAP_FAILED);
    } while (labs(near - (char *)toupper) < 3L << 30);
    while (labs((char *)mmap(NULL, 1, PROT_NONE, flags, -1, 0) - (char *)toupper) < 2L << 30)
        continue;
    upper = HOOK("toupper", upper_replacement);
    const char *refusal = patch(LIST(upper));
    /* Only an emulator has no free space on the other side of the libraries either. */
    if (refusal && getenv("RELOC_TEST_RUNNER"))
        REFUSED(refusal, "NoRoom");
    else
        OK(refusal);
    CHECK_THAT(toupper('a'), ==, refusal ? 'A' : 'A' + RIVAL);
}

MAIN(CASE(every_prologue), CASE(landing_pads_stay), CASE(patches_stack),
     CASE(chains_to_a_strangers_patch), CASE(unsafe_prologue_stops_the_whole_list),
     CASE(refused_page_undoes_everything), CASE(code_that_cannot_be_written),
     CASE(together_with_redirect), CASE(thread_waiting_inside), CASE(threads_running_through),
     CASE(cramped_prologue_needs_one_thread), CASE(libc_calling_itself),
     CASE(crowded_address_space))

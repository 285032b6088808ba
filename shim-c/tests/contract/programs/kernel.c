/* Other kernels than this one. The program defines libc's mapping functions, which the heap calls,
 * and makes them fail, lie or deal in larger pages. glibc's malloc goes round them. */
#include "support.h"
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* Where the kernel left the number of arguments. */
static char **first_stack(void) {
#ifdef __GLIBC__
    extern char **__libc_stack_end;
    return __libc_stack_end;
#else
    char **word = environ - 2;
    while ((uintptr_t)*word != (uintptr_t)(environ - 2 - word))
        word--;
    return word;
#endif
}

/* The auxiliary vector lies on the first stack, after the arguments and the environment. */
static unsigned long from_the_kernel(unsigned long type) {
    unsigned long *word = (unsigned long *)first_stack();
    for (word += *word + 2; *word;)
        word++;
    for (word++; *word; word += 2)
        if (*word == type)
            return word[1];
    return 0;
}

enum kind { MAP, UNMAP, REMAP, ADVISE, KINDS };

/* libc declares its functions `leaf`, so the compiler assumes that they never come back here. */
static volatile bool ignore_advice, huge_pages_always;
static volatile long calls, calls_by_kind[KINDS], first_failure, last_failure = -1, mapped_bytes;

/* The heap may ask before `main`, so this reads the arguments where the kernel left them. */
static size_t page_size(void) {
    char **argv = first_stack() + 1;
    bool pretend = argv[1] != NULL && strcmp(argv[1], "larger_pages") == 0;
    return pretend ? (size_t)atol(argv[2]) : from_the_kernel(AT_PAGESZ);
}

int getpagesize(void) { return (int)page_size(); }
#ifdef __GLIBC__
long __sysconf(int);
long sysconf(int name) { return name == _SC_PAGESIZE ? (long)page_size() : __sysconf(name); }
#endif
unsigned long getauxval(unsigned long type) {
    return type == AT_PAGESZ ? page_size() : from_the_kernel(type);
}

unsigned long __getauxval(unsigned long type) { return getauxval(type); }

static size_t whole_pages(size_t size) { return (size + page_size() - 1) & -page_size(); }

static bool fails(enum kind kind, const void *address) {
    CHECK(is_aligned(address, page_size()));
    calls++, calls_by_kind[kind]++;
    if (calls < first_failure || calls > last_failure)
        return false;
    errno = ENOMEM;
    return true;
}

/* A free range that starts on one of the pretended pages. */
static void *find_room(size_t size) {
    size += page_size();
    long room = syscall(SYS_mmap, NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(room != -1 && syscall(SYS_munmap, room, size) == 0);
    return (void *)whole_pages(room);
}

void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    if (fails(MAP, address))
        return MAP_FAILED;
    size = whole_pages(size);
    if (address == NULL && page_size() != from_the_kernel(AT_PAGESZ))
        address = find_room(size);
    long start = syscall(SYS_mmap, address, size, protection, flags, file, offset);
    if (start != -1 && !(flags & MAP_FIXED))
        mapped_bytes += size;
    if (start != -1 && huge_pages_always)
        syscall(SYS_madvise, start, size, MADV_HUGEPAGE);
    return (void *)start;
}

#ifdef __GLIBC__
void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));
#endif

int munmap(void *address, size_t size) {
    if (fails(UNMAP, address) || syscall(SYS_munmap, address, whole_pages(size)) != 0)
        return -1;
    mapped_bytes -= whole_pages(size);
    return 0;
}

void *mremap(void *address, size_t old_size, size_t size, int flags, ...) {
    if (fails(REMAP, address))
        return MAP_FAILED;
    old_size = whole_pages(old_size), size = whole_pages(size);
    va_list rest;
    va_start(rest, flags);
    void *target = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
    va_end(rest);
    /* A fixed target was mapped before, and so is counted already. */
    long growth = (target != NULL ? 0 : (long)size) - (long)old_size;
    if (flags == MREMAP_MAYMOVE && page_size() != from_the_kernel(AT_PAGESZ))
        target = find_room(size), flags |= MREMAP_FIXED;
    long start = syscall(SYS_mremap, address, old_size, size, flags, target);
    if (start != -1)
        mapped_bytes += growth;
    return (void *)start;
}

static void (*volatile before_purge)(size_t);

int madvise(void *address, size_t size, int advice) {
    if (advice == MADV_DONTNEED && before_purge != NULL)
        before_purge(size);
    if (fails(ADVISE, address))
        return -1;
    return ignore_advice ? 0 : (int)syscall(SYS_madvise, address, whole_pages(size), advice);
}

static void calloc_zeroes_where_madvise_does_nothing(void) {
    ignore_advice = true;
    check_calloc_after_trim(16 * MIB);
}

static void *fork_and_count(void *unused) {
    pid_t child = fork();
    if (child == 0) {
        malloc_trim(0);
        check_heap();
        CHECK_THAT(in_use(), <, 4 * MIB);
        CHECK_THAT(resident(), <, 8 * (long long)MIB);
        _exit(0);
    }
    await_success(child);
    return unused;
}

static volatile int forks;

static void fork_from_another_thread(size_t size) {
    if (size >= MIB) {
        before_purge = NULL;
        join(start(fork_and_count, NULL));
        forks++;
    }
}

static void a_child_gets_the_memory_that_was_being_purged(void) {
    CHECK(mallopt(M_TRIM_THRESHOLD, GIB) == 1);
    void *blocks = chain(50000, 32 * MIB);
    filled(50000, 1);
    free_chain(blocks);
    before_purge = fork_from_another_thread;
    malloc_trim(0);
    CHECK_THAT(forks, ==, 1);
}

static volatile long purges;

static void count_purge(size_t size) { purges += size > 0; }

/* gVisor commits a huge page for each page that is read. */
static void purged_pages_are_not_touched_again(void) {
    enum { HOLES = 200 };
    CHECK(mallopt(M_TRIM_THRESHOLD, GIB) == 1);
    char *holes[HOLES];
    for (int i = 0; i < HOLES; i++)
        holes[i] = filled(100 * KIB, 1), filled(100 * KIB, 1);
    for (int i = 0; i < HOLES; i++)
        free(alias(holes[i]));
    before_purge = count_purge;
    malloc_trim(0);
    CHECK_THAT(purges, >=, HOLES);
    for (int i = 0; i < HOLES; i++) {
        unsigned char is_mapped = 1;
        CHECK(mincore((void *)whole_pages((size_t)holes[i] + 32), 1, &is_mapped) == 0);
        CHECK_THAT(is_mapped & 1, ==, 0);
    }
}

/* Advising every new mapping has the effect of the system-wide `always`. */
static void huge_pages_leave_a_small_program_small(void) {
    huge_pages_always = true;
    long long before = resident();
    for (size_t size = 16; size < 16 * KIB; size *= 2)
        filled(size, 1);
    join(start(churn_briefly, NULL));
    CHECK_THAT(resident() - before, <, 2 * MIB);
}

static void huge_pages_leave_barely_used_blocks_small(void) {
    huge_pages_always = true;
    for (int i = 0; i < 400; i++)
        *served(malloc(512 * KIB)) = 1;
    CHECK_THAT(resident(), <, 8 * MIB);
}

static void larger_pages(void) {
    size_t page = page_size();
    CHECK(is_aligned(served(valloc(1)), page) && is_aligned(served(valloc(1)), page));
    CHECK_THAT(malloc_usable_size(served(pvalloc(1))), >=, page);
    /* Releasing a part of a page would take the live block beside it too. */
    char *blocks[600];
    for (int i = 0; i < 600; i++)
        blocks[i] = filled(1000 * i + 1, i);
    for (int i = 0; i < 600; i += 2)
        free(blocks[i]);
    malloc_trim(0);
    for (int i = 1; i < 600; i += 2) {
        char *block = served(realloc(blocks[i], i % 4 == 1 ? 3000 * i : 500 * i));
        CHECK(holds(block, 500 * i, i));
        free(block);
    }
    check_calloc_after_trim(8 * MIB);
    CHECK(calls > 0);
}

/* Marks a block's ends only: the workload runs hundreds of times. */
static void mark(char *block, size_t size) { block[0] = block[size - 1] = (char)size; }

static bool is_marked(const char *block, size_t size) {
    return block[0] == (char)size && block[size - 1] == (char)size;
}

/* Replaces or resizes a block. The call works, or reports ENOMEM and leaves what was there. */
static void take_step(char **block, size_t *size, uint64_t *state) {
    size_t limit = (size_t)64 << next_random(state) % 18, wanted = next_random(state) % limit + 1;
    int way = next_random(state) % 4;
    CHECK(*block == NULL || is_marked(*block, *size));
    errno = EDOM;
    if (way != 0) {
        free(*block);
        *block = NULL;
    }
    char *result = way == 0   ? realloc(*block, wanted)
                   : way == 1 ? malloc(wanted)
                   : way == 2 ? calloc(1, wanted)
                              : memalign(limit * 4, wanted);
    CHECK_THAT(errno, ==, result == NULL ? ENOMEM : EDOM);
    CHECK(result != NULL || (first_failure <= calls && last_failure > 0));
    if (result == NULL)
        return;
    CHECK(*block == NULL || result[0] == (char)*size);
    CHECK(way != 2 || (result[0] == 0 && result[wanted - 1] == 0));
    mark(*block = result, *size = wanted);
}

static void *run_workload(void *seed) {
    uint64_t state = (uintptr_t)seed;
    char *blocks[24] = {0};
    size_t sizes[24] = {0};
    for (int step = 1; step <= 120; step++) {
        size_t slot = next_random(&state) % COUNT(blocks);
        long before = calls;
        take_step(&blocks[slot], &sizes[slot], &state);
        if (step % 40 == 0)
            malloc_trim(0);
        if (before < first_failure && first_failure <= calls)
            check_heap();
    }
    for (size_t slot = 0; slot < COUNT(blocks); slot++)
        free(blocks[slot]);
    return NULL;
}

static void *wait_then_run_workload(void *gate) {
    pthread_mutex_lock(gate);
    return run_workload((void *)2);
}

struct ending {
    long calls, calls_by_kind[KINDS], in_use, unaccounted;
};

/* Runs the workload in a child, from the first call on, with calls `first..=last` failing. */
static struct ending run_with_failures(long first, long last) {
    int ends[2];
    struct ending ending;
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        calls = 0, first_failure = first, last_failure = last;
        /* A fixed threshold keeps direct maps in play, which a rising one would soon end. */
        mallopt(M_MMAP_THRESHOLD, 512 * KIB);
        run_workload((void *)1);
        /* Starting a thread allocates, and is not under test. */
        pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
        pthread_mutex_lock(&gate);
        long so_far = calls;
        last_failure = -1;
        pthread_t thread = start(wait_then_run_workload, &gate);
        calls = so_far, last_failure = last;
        pthread_mutex_unlock(&gate);
        join(thread);
        ending.calls = calls;
        for (int kind = 0; kind < KINDS; kind++)
            ending.calls_by_kind[kind] = calls_by_kind[kind];
        last_failure = -1;
        churn(3, 100);
        malloc_trim(0);
        check_heap();
        ending.in_use = in_use();
        ending.unaccounted = mapped_bytes - mallinfo2().arena - mallinfo2().hblkhd;
        _exit(write(ends[1], &ending, sizeof ending) != sizeof ending);
    }
    close(ends[1]);
    if (read(ends[0], &ending, sizeof ending) != sizeof ending)
        FAIL("with calls %ld to %ld failing", first, last);
    close(ends[0]);
    await_success(child);
    return ending;
}

static void fail_in_turn(long run_length) {
    struct ending clean = run_with_failures(0, -1);
    CHECK_THAT(clean.calls, >, 50);
    for (long call = 1; call <= clean.calls; call++) {
        struct ending ending = run_with_failures(call, call + run_length - 1);
        /* The slack is for two leaves of the page map, which follows where the kernel put things. */
        if (ending.in_use > clean.in_use + (long)(64 * KIB) ||
            ending.unaccounted > clean.unaccounted + (long)(1200 * KIB))
            FAIL("leak after call %ld failed: %ld in use and %ld unaccounted for, not %ld and %ld",
                 call, ending.in_use, ending.unaccounted, clean.in_use, clean.unaccounted);
    }
    const char *names[] = {"mmap", "munmap", "mremap", "madvise"};
    for (size_t kind = 0; kind < COUNT(names); kind++) {
        printf("%s failed at %ld points\n", names[kind], clean.calls_by_kind[kind]);
        CHECK(clean.calls_by_kind[kind] > 0);
    }
}

static void each_call_fails_once(void) { fail_in_turn(1); }
static void each_call_and_all_later_ones_fail(void) { fail_in_turn(1000000); }

MAIN(CASE(calloc_zeroes_where_madvise_does_nothing), CASE(huge_pages_leave_a_small_program_small),
     CASE(larger_pages),
     CASE(huge_pages_leave_barely_used_blocks_small),
     CASE(a_child_gets_the_memory_that_was_being_purged), CASE(purged_pages_are_not_touched_again), CASE(each_call_fails_once), CASE(each_call_and_all_later_ones_fail))

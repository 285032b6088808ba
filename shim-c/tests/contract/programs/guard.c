/* Heap bugs for TAPMALLOC_GUARD to find, and correct programs that it must leave alone.
 *
 * A bug's block comes from `make`, goes to `drop`, and is misused in `peek` or `poke`, so that a
 * test can tell the three stacks of a report apart. */
#include <check.h>
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Each stays a frame of its own, and keeps the compiler from seeing the bug. */
#define FRAME __attribute__((noinline, noipa)) static
#define NO_TAIL_CALL __asm__ volatile("" ::: "memory")

FRAME char *make(size_t size) {
    char *block = malloc(size);
    CHECK(block != NULL);
    return block;
}

FRAME void drop(char *block) {
    free(block);
    NO_TAIL_CALL;
}

FRAME void drop_again(char *block) {
    free(block);
    NO_TAIL_CALL;
}

FRAME char peek(volatile char *place) {
    return *place;
}

FRAME void poke(volatile char *place) {
    *place = 0;
}

static size_t argument(void) {
    return strtoul(case_arguments[0], NULL, 0);
}

static char *dropped(size_t size) {
    char *block = make(size);
    drop(block);
    return block;
}

static void cycle(size_t size) {
    drop(make(size));
}

/* Only a guarded block has no more usable bytes than an odd size asks for. */
enum { ODD = 41 };
static int is_guarded(char *odd_block) {
    return malloc_usable_size(odd_block) == ODD;
}

static void read_after_free(void) {
    peek(dropped(argument()) + 8);
}

static void write_after_free(void) {
    poke(dropped(argument()) + 8);
}

static void read_past_the_end(void) {
    peek(make(argument()) + argument());
}

static void read_before_the_start(void) {
    peek(make(argument()) - 1);
}

static void write_past_the_end(void) {
    char *block = make(argument());
    poke(block + argument());
    drop(block);
}

static void write_before_the_start(void) {
    char *block = make(argument());
    poke(block - 1);
    drop(block);
}

static void double_free(void) {
    char *block = dropped(argument());
    for (int i = 0; i < 100; i++)
        cycle(argument());
    drop_again(block);
}

static void interior_free(void) {
    drop_again(make(argument()) + 16);
}

static void read_after_realloc(void) {
    char *volatile block = make(argument());
    char *moved = realloc(block, argument() - 1);
    peek(block);
    free(moved);
}

/* One site in 100 has the bug, and none ever finds its cache bin empty. */
static void rare_bug_in_a_hot_loop(void) {
    for (long i = 0; i < 4000000000; i++) {
        char *block = dropped(48);
        if (i % 100 == 37)
            peek(block);
    }
}

static char *volatile kept;

static void bug_after_a_large_heap_was_built(void) {
    for (int i = 0; i < 300000; i++)
        kept = make(16);
    for (int i = 0; i < 300000; i++)
        peek(dropped(48));
}

/* Prints how many of a million blocks were guarded, if up to the argument are live at once. */
static void count_guarded(void) {
    size_t live = argument(), guarded = 0;
    char **blocks = calloc(live, sizeof *blocks);
    for (size_t done = 0; done < 1000000; done += live) {
        for (size_t i = 0; i < live; i++)
            guarded += is_guarded(blocks[i] = make(ODD));
        for (size_t i = 0; i < live; i++)
            drop(blocks[i]);
    }
    printf("%zu\n", guarded);
}

static long count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    long lines = 0;
    for (int c; (c = getc(maps)) != EOF;)
        lines += c == '\n';
    fclose(maps);
    return lines;
}

/* For a limit of 64 live blocks. */
static void the_pool_is_bounded(void) {
    static char *blocks[500], *seen[2000];
    long before = count_mappings();
    int guarded = 0;
    for (int i = 0; i < 500; i++)
        guarded += is_guarded(blocks[i] = make(ODD));
    CHECK(guarded > 50 && guarded <= 64);
    CHECK_THAT(count_mappings(), <=, before + 2 * 64 + 4);
    for (int i = 0; i < 500; i++)
        drop(blocks[i]);
    CHECK_THAT(count_mappings(), <=, before + 4);
    for (int i = 0; i < 2000; i++) {
        unsigned char is_resident;
        CHECK(is_guarded(seen[i] = make(ODD)));
        drop(seen[i]);
        CHECK(mincore((void *)((uintptr_t)seen[i] & -getpagesize()), 1, &is_resident) == 0);
        CHECK_THAT(is_resident & 1, ==, 0);
        for (int back = 1; back <= 32 && back <= i; back++)
            CHECK(seen[i - back] != seen[i]);
    }
}

/* Each of 2^depth paths is a stack of its own. */
FRAME void branch(int depth) {
    if (depth == 0) {
        cycle(48);
        return;
    }
    branch(depth - 1);
    NO_TAIL_CALL;
    branch(depth - 1);
    NO_TAIL_CALL;
}

static void bug_after_more_stacks_than_are_kept(void) {
    char *old = make(48);
    branch(11);
    drop(old);
    peek(old);
}

static void *churn(void *seed) {
    static char *shared[32];
    unsigned state = (uintptr_t)seed;
    for (size_t i = 0; i < argument(); i++) {
        size_t size = 16 + rand_r(&state) % (16u << rand_r(&state) % 14);
        size_t align = 16u << rand_r(&state) % 10;
        char *block = i % 3 ? calloc(1, size) : memset(memalign(align, size), 0, size);
        CHECK(i % 3 || (uintptr_t)block % align == 0);
        CHECK(block[0] == 0 && memcmp(block, block + 1, size - 1) == 0);
        CHECK_THAT(malloc_usable_size(block), >=, size);
        uintptr_t address = (uintptr_t)block;
        // cppcheck-suppress memleakOnRealloc
        CHECK((uintptr_t)(block = realloc(block, malloc_usable_size(block))) == address);
        memset(block, 7, malloc_usable_size(block));
        block = __atomic_exchange_n(&shared[rand_r(&state) % 32], block, __ATOMIC_ACQ_REL);
        if (block != NULL && i % 2)
            // cppcheck-suppress memleakOnRealloc
            CHECK((block = realloc(block, size))[15] == 7);
        free(block);
    }
    return NULL;
}

/* Blocks cross threads, and each child of a fork goes on where its parent was interrupted. */
static void threads_and_forks(void) {
    pthread_t threads[3];
    for (uintptr_t i = 0; i < 3; i++)
        CHECK(pthread_create(&threads[i], NULL, churn, (void *)i) == 0);
    for (int i = 0, status; i < 10; i++) {
        if (fork() == 0) {
            for (int j = 0; j < 50; j++)
                cycle(ODD);
            _exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static char *closed_page;
static int handled;

static void say(const char *text) {
    CHECK(write(STDOUT_FILENO, text, strlen(text)) > 0);
}

/* Opens `closed_page`, as a garbage collector's barrier would. Any other ends the program. */
static void on_fault(int number, siginfo_t *info, void *context) {
    CHECK(number == SIGSEGV && context != NULL);
    if (info->si_addr != closed_page) {
        say("the program's handler\n");
        _exit(42);
    }
    handled++;
    mprotect(closed_page, getpagesize(), PROT_READ | PROT_WRITE);
}

static void install_handler(void) {
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, old;
    CHECK(sigaction(SIGSEGV, &action, &old) == 0 && old.sa_handler == SIG_DFL);
    CHECK(sigaction(SIGSEGV, NULL, &old) == 0 && old.sa_sigaction == on_fault);
}

/* The page is a block, and so may itself be guarded. */
static void fault_twice_then_use_after_free(void) {
    closed_page = valloc(getpagesize());
    for (int i = 1; i <= 2; i++) {
        cycle(48);
        CHECK(mprotect(closed_page, getpagesize(), PROT_NONE) == 0);
        poke(closed_page);
        CHECK_THAT(handled, ==, i);
    }
    peek(dropped(48));
}

static void handler_from_sigaction(void) {
    cycle(48);
    install_handler();
    fault_twice_then_use_after_free();
}

static void handler_in_a_child(void) {
    int status;
    if (fork() == 0)
        handler_from_sigaction();
    CHECK(wait(&status) > 0 && WIFEXITED(status));
    _exit(WEXITSTATUS(status));
}

/* As Go's runtime may. The kernel's structure starts with the handler. */
static void handler_from_a_system_call(void) {
    uintptr_t action[4];
    cycle(48);
    CHECK(syscall(SYS_rt_sigaction, SIGSEGV, NULL, action, 8) == 0);
    action[0] = (uintptr_t)on_fault;
    CHECK(syscall(SYS_rt_sigaction, SIGSEGV, action, NULL, 8) == 0);
    fault_twice_then_use_after_free();
}

static void log_and_return(int number) {
    (void)number;
    say("the program's handler\n");
}

/* Sets other handlers for a while by system calls, and puts back what it found. */
static void handler_that_is_put_back(void) {
    install_handler();
    void (*const others[])(int) = {log_and_return, log_and_return, exit, log_and_return, exit};
    for (size_t turn = 0; turn < sizeof others / sizeof *others; turn++) {
        uintptr_t saved[4], other[4];
        CHECK(syscall(SYS_rt_sigaction, SIGSEGV, NULL, saved, 8) == 0);
        memcpy(other, saved, sizeof other);
        other[0] = (uintptr_t)others[turn];
        CHECK(syscall(SYS_rt_sigaction, SIGSEGV, other, NULL, 8) == 0);
        cycle(48);
        CHECK(syscall(SYS_rt_sigaction, SIGSEGV, saved, NULL, 8) == 0);
    }
    fault_twice_then_use_after_free();
}

static void handler_that_returns(void) {
    signal(SIGSEGV, log_and_return);
    peek(dropped(48));
}

static sigjmp_buf after_probe;

static void end_probe(int number) {
    siglongjmp(after_probe, number);
}

static void handler_that_goes_on_elsewhere(void) {
    char *block = dropped(48);
    signal(SIGSEGV, end_probe);
    for (volatile int i = 0; i < 3; i++)
        if (sigsetjmp(after_probe, 1) == 0)
            FAIL("read %d", peek(block));
    _exit(42);
}

FRAME int recurse(volatile char *outer) {
    volatile char frame[256] = {outer[0]};
    return frame[0] ? 0 : recurse(frame) + frame[1];
}

static void handler_on_an_alternate_stack(void) {
    static char room[64 << 10];
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    CHECK(sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL) == 0);
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
    cycle(48);
    recurse(&(char){0});
}

/* `closed_page` has not been set. */
static void null_pointer(void) {
    cycle(48);
    peek(closed_page);
}

static void free_twice(void) {
    drop_again(dropped(48));
}

/* With only some 2 KiB of a thread's stack left, which `abort` itself needs a part of. */
static void *free_twice_at_the_bottom(void *bottom) {
    cycle(48);
    size_t left = (char *)__builtin_frame_address(0) - (char *)bottom;
    volatile char *used = __builtin_alloca(left - 2048);
    used[0] = 0;
    free_twice();
    NO_TAIL_CALL;
    return NULL;
}

static void double_free_on_a_full_stack(void) {
    size_t size = 256 << 10, page = getpagesize();
    char *stack = mmap(NULL, page + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + page;
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(mprotect(stack, size, PROT_READ | PROT_WRITE) == 0);
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstack(&attributes, stack, size) == 0);
    CHECK(pthread_create(&thread, &attributes, free_twice_at_the_bottom, stack) == 0);
    pthread_join(thread, NULL);
}

static void *free_twice_on_a_thread(void *unused) {
    free_twice();
    return unused;
}

/* `main` returns as soon as the report has begun. */
static void exit_during_a_report(void) {
    int ends[2];
    char first;
    pthread_t thread;
    CHECK(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    CHECK(pthread_create(&thread, NULL, free_twice_on_a_thread, NULL) == 0);
    CHECK(read(ends[0], &first, 1) == 1);
}

static void double_free_with_children_ignored(void) {
    signal(SIGCHLD, SIG_IGN);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    free_twice();
}

MAIN(CASE(read_after_free), CASE(write_after_free), CASE(read_past_the_end),
     CASE(read_before_the_start), CASE(write_past_the_end), CASE(write_before_the_start),
     CASE(double_free), CASE(interior_free), CASE(read_after_realloc), CASE(rare_bug_in_a_hot_loop),
     CASE(count_guarded), CASE(the_pool_is_bounded), CASE(bug_after_more_stacks_than_are_kept),
     CASE(threads_and_forks), CASE(handler_from_sigaction), CASE(handler_in_a_child),
     CASE(handler_from_a_system_call), CASE(handler_that_returns),
     CASE(handler_on_an_alternate_stack), CASE(null_pointer), CASE(free_twice),
     CASE(double_free_on_a_full_stack), CASE(exit_during_a_report),
     CASE(double_free_with_children_ignored), CASE(handler_that_goes_on_elsewhere),
     CASE(bug_after_a_large_heap_was_built), CASE(handler_that_is_put_back))

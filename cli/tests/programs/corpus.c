#include "corpus.h"

#include <iconv.h>
#include <locale.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"

static void *volatile global;
static __thread void *volatile local;
static sem_t ready;

NOINLINE static void lose(size_t size) { use(use(malloc(size))); }

/* Unoptimised code leaves copies of a pointer where the frames of later calls have gaps. */
NOINLINE static void clear_stack(void) {
    char unused[256];
    use(memset(unused, 0, sizeof unused));
}

NOINLINE static void **chain(size_t count, size_t size) {
    void **first = NULL;
    while (count--) {
        void **node = use(malloc(size));
        *node = first;
        first = node;
    }
    return first;
}

static void *anonymous(size_t size, int flags) {
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

/* Starts a thread, and waits until it says that it is ready. */
static pthread_t start(void *(*run)(void *)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, NULL) == 0);
    while (sem_wait(&ready)) {
    }
    return thread;
}

/* Blocks, and what points to them. */

static void nothing(void) { free(use(malloc(10))); }
static void simple(void) { lose(11); }
static void empty(void) { lose(0); }
static void list(void) { use(chain(5, 24)); }
static void long_list(void) { use(chain(200000, 16)); }
static void in_global(void) { global = chain(3, 24); }
static void in_tls(void) { local = chain(3, 24); }
static void interior(void) { global = (char *)malloc(100) + 99; }
static void past_the_end(void) { global = (char *)use(malloc(100)) + 100; }
static void disguised(void) { global = (void *)~(uintptr_t)use(malloc(12)); }

static void cycle(void) {
    void **first = chain(3, 32);
    **(void ***)*first = first;
    use(first);
}

static void every_function(void) {
    use(calloc(1, 10));
    use(realloc(use(malloc(1)), 2000));
    use(aligned_alloc(4096, 4096));
    use(memalign(64, 100));
    use(strdup("ten bytes"));
}

/* Each size has a path of its own through the heap, and so other tables that know its address. */
static void every_size(void) {
    for (size_t size = 8; size <= 64 << 20; size *= 2) {
        for (int round = 0; round < 3; round++) free(use(malloc(size)));
        lose(size);
    }
}

/* Every block has been in a cache, and has held a pointer to another. */
static void after_churn(void) {
    static void *blocks[3000];
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 3000; i++) blocks[i] = use(malloc(48));
        for (int i = 0; i < 3000; i++) memcpy(blocks[i], &blocks[i < 2990 ? i + 1 : 0], 48);
        for (int i = 0; i < 3000; i++) free(blocks[i]);
    }
    for (int i = 0; i < 3000; i++) blocks[i] = use(malloc(48));
    for (int i = 0; i < 3000; i += 2) blocks[i] = NULL;
    use(blocks);
}

NOINLINE static void leave_pointer(size_t size) {
    void **holder = use(malloc(size));
    holder[size / sizeof(void *) - 1] = malloc(13);
    free(use(holder));
}

static void stale_bytes(void) {
    static void *volatile kept[3];
    static const size_t sizes[] = {64, 20000, 300000};
    for (int i = 0; i < 3; i++) {
        leave_pointer(sizes[i]);
        kept[i] = malloc(sizes[i]);
    }
    (void)kept;
}

static void stale_after_realloc(void) {
    void **holder = use(malloc(100000));
    holder[12000] = malloc(14);
    global = realloc(use(realloc(use(holder), 90000)), 100000);
}

static void in_usable_size(void) {
    void **holder = global = malloc(4100);
    holder[malloc_usable_size(holder) / sizeof(void *) - 1] = malloc(15);
}

static void in_mapping(void) { *(void *volatile *)anonymous(4096, MAP_PRIVATE) = malloc(16); }
static void in_shared_mapping(void) { *(void *volatile *)anonymous(4096, MAP_SHARED) = malloc(16); }

static void in_sparse_mapping(void) {
    ((void *volatile *)anonymous(1 << 30, MAP_PRIVATE))[100000000] = malloc(16);
}

static void after_munmap(void) {
    void **page = anonymous(4096, MAP_PRIVATE);
    *page = malloc(17);
    munmap(use(page), 4096);
}

static void unreadable_pages(void) {
    size_t page = (size_t)getpagesize();
    int file = memfd_create("empty", 0);
    CHECK(mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) != MAP_FAILED);
    char *block = global = aligned_alloc(page, 3 * page);
    *(void **)(block + 2 * page) = malloc(18);
    CHECK(mprotect(block, page, PROT_NONE) == 0);
}

static void libc_state(void) {
    setlocale(LC_ALL, "C.UTF-8");
    iconv_t converter = iconv_open("UTF-16", "ISO-8859-1");
    if (converter != (iconv_t)-1) iconv_close(converter);
    setenv("CORPUS", "1", 1);
    setenv("CORPUS", "2", 1);
    use(fopen("/dev/null", "r"));
}

/* The end of the process. */

static void free_global(void) { free(global); }
static void drop_global(void) { global = NULL; }

static void freed_at_exit(void) {
    global = malloc(19);
    atexit(free_global);
}

static void dropped_at_exit(void) {
    global = malloc(19);
    atexit(drop_global);
}

static void on_stack_at_exit(void) {
    void *volatile block = malloc(20);
    if (use(block)) exit(0);
    free(block);
}

static void exit_at_once(void) {
    lose(36);
    exit(0);
}

static void quick_end(void) {
    lose(21);
    _exit(0);
}

/* Threads. */

static void *lose_and_end(void *argument) {
    void *volatile block = malloc(22);
    local = malloc(23);
    (void)block;
    return argument;
}

static void ended_thread(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, lose_and_end, malloc(24)) == 0);
    pthread_join(thread, NULL);
}

static void *hold_and_sleep(void *unused) {
    static pthread_key_t key;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    void *volatile block = malloc(25);
    local = malloc(26);
    pthread_key_create(&key, NULL);
    pthread_setspecific(key, malloc(27));
    lose(28);
    clear_stack();
    sem_post(&ready);
    while (block) poll(NULL, 0, -1);
    return unused;
}

static void sleeping_threads(void) {
    for (int i = 0; i < 20; i++) start(hold_and_sleep);
}

static volatile int is_spinning;

static void *hold_in_register(void *unused) {
    register void *block = malloc(29);
    for (;; is_spinning = 1) __asm__ volatile("" : "+r"(block));
    return unused;
}

static void in_register(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, hold_in_register, NULL) == 0);
    while (!is_spinning) sched_yield();
}

static void *churn(void *unused) {
    void **first = chain(50, 40);
    sem_post(&ready);
    for (size_t round = 0;; round++) {
        void **second = *first;
        free(first);
        first = use(realloc(second, 40 + round % 5000));
        void **node = use(malloc(40));
        *node = first;
        first = node;
    }
    return unused;
}

static void busy_threads(void) {
    for (int i = 0; i < 4; i++) start(churn);
    lose(30);
}

static void *outlive_main(void *main_thread) {
    pthread_join((pthread_t)main_thread, NULL);
    lose(31);
    return NULL;
}

static void main_ends_first(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, outlive_main, (void *)pthread_self()) == 0);
    pthread_exit(NULL);
}

/* User-level stacks. */

#ifdef __GLIBC__
enum { FIBER_STACK = 64 << 10 };
static ucontext_t outer, inner;

static void hold_and_yield(void) {
    void *volatile block = malloc(32);
    swapcontext(&inner, &outer);
    free(block);
}

static void hold_and_exit(void) {
    void *volatile block = malloc(33);
    lose(34);
    if (use(block)) exit(0);
}

NOINLINE static void run_fiber(void (*run)(void), void *stack) {
    void *volatile block = malloc(35);
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = FIBER_STACK};
    makecontext(&inner, run, 0);
    swapcontext(&outer, &inner);
    free(block);
}

static void fiber_in_block(void) { run_fiber(hold_and_yield, malloc(FIBER_STACK)); }
static void fiber_in_mapping(void) { run_fiber(hold_and_yield, anonymous(FIBER_STACK, MAP_PRIVATE)); }
static void exit_on_fiber(void) { run_fiber(hold_and_exit, anonymous(FIBER_STACK, MAP_PRIVATE)); }

static void exit_on_fiber_in_frame(void) {
    char stack[FIBER_STACK];
    run_fiber(hold_and_exit, stack);
    use(stack);
}
#endif

#define EXAMPLE(name, ...) {#name, name, {__VA_ARGS__}}

static const struct example all[] = {
    EXAMPLE(nothing, 0),
    EXAMPLE(simple, 11, 1),
    EXAMPLE(empty, 0, 1),
    EXAMPLE(list, 24, 1, 96, 4),
    EXAMPLE(long_list, 16, 1, 16 * 199999, 199999),
    EXAMPLE(in_global, 0),
    EXAMPLE(in_tls, 0),
    EXAMPLE(interior, 0),
    EXAMPLE(past_the_end, 100, 1),
    EXAMPLE(disguised, 12, 1),
    EXAMPLE(cycle, 32, 1, 64, 2),
    EXAMPLE(every_function, 6216, 5),
    EXAMPLE(every_size, (128 << 20) - 8, 24),
    EXAMPLE(after_churn, 48 * 1500, 1500),
    EXAMPLE(stale_bytes, 39, 3),
    EXAMPLE(stale_after_realloc, 14, 1),
    EXAMPLE(in_usable_size, 0),
    EXAMPLE(in_mapping, 0),
    EXAMPLE(in_shared_mapping, 0),
    EXAMPLE(in_sparse_mapping, 0),
    EXAMPLE(after_munmap, 17, 1),
    EXAMPLE(unreadable_pages, 0),
    EXAMPLE(libc_state, 0),
    EXAMPLE(freed_at_exit, 0),
    EXAMPLE(dropped_at_exit, 19, 1),
    EXAMPLE(on_stack_at_exit, 0),
    EXAMPLE(exit_at_once, 36, 1),
    EXAMPLE(quick_end, 21, 1),
#ifdef __GLIBC__
    EXAMPLE(ended_thread, 69, 3),
    EXAMPLE(sleeping_threads, 20 * 28, 20),
    EXAMPLE(fiber_in_block, 0),
    EXAMPLE(fiber_in_mapping, 0),
    EXAMPLE(exit_on_fiber, 34, 1),
    EXAMPLE(exit_on_fiber_in_frame, 34, 1),
#endif
    EXAMPLE(in_register, 0),
    EXAMPLE(busy_threads, 30, 1),
    EXAMPLE(main_ends_first, 31, 1),
};

int main(int count, char **arguments) {
    (void)count;
    (void)ended_thread, (void)sleeping_threads;
    sem_init(&ready, 0, 0);
    return run_example(all, sizeof all / sizeof *all, arguments[1]);
}

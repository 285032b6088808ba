// Programs to record. Each function that allocates is a call site that a test looks for.
#include <alloca.h>
#include <check.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <locale.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <tapmalloc.h>
#include <time.h>
#include <unistd.h>

// The command preloads the library.
#pragma weak tapmalloc_software_alloc
#pragma weak tapmalloc_software_free
#pragma weak tapmalloc_memory_type_register
#pragma weak tapmalloc_device_allocated

#define SITE __attribute__((noipa)) static

static void *volatile kept;

SITE void leak(size_t size) { kept = malloc(size); }

SITE void churn(int count) {
    for (int step = 0; step < count; step++) {
        free(malloc(16 + step % 64));
    }
}

SITE void every_form(void) {
    void *aligned;
    CHECK(posix_memalign(&aligned, 64, 1000) == 0);
    void *blocks[] = {aligned, calloc(10, 200), aligned_alloc(4096, 4096), strdup("123456789"),
                      realloc(realloc(NULL, 50), 8000000)};
    volatile size_t too_much = SIZE_MAX / 2;
    kept = malloc(too_much);
    CHECK(kept == NULL);
    for (size_t index = 0; index < sizeof blocks / sizeof *blocks; index++) {
        free(blocks[index]);
    }
    free(NULL);
}

static void totals(void) {
    every_form();
    churn(1000);
    leak(77);
    // libc keeps what these allocate.
    setlocale(LC_ALL, "C.UTF-8");
    tzset();
    printf("%d\n", getpid());
}

static void mappings(void) {
    char *pages = mmap(NULL, 3 << 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(madvise(pages, 1 << 16, MADV_DONTNEED) == 0 && munmap(pages, 3 << 16) == 0);
    printf("%p", (void *)pages);
}

SITE void use_devices(void) {
    void *buffer = tapmalloc_software_alloc(3, 5000);
    int fpga = tapmalloc_memory_type_register("fpga");
    CHECK(tapmalloc_device_allocated(fpga, -1, (void *)0xd0000000, 600) == 0);
    CHECK(tapmalloc_software_free(buffer) == 0);
}

static void devices(void) { use_devices(); }

// A frame that is both aligned and of variable size is found through a saved pointer.
SITE void realigned(size_t size) {
    _Alignas(64) volatile char aligned[64] = {0};
    // cppcheck-suppress allocaCalled
    kept = alloca(size);
    leak(size + aligned[0]);
    kept = NULL;
}

static void on_signal(int number) {
    realigned(number);
    kept = NULL;
}

static void odd_frames(void) {
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    kept = NULL;
}

static void plugins(void) {
    const char *names[] = {"./libred.so", "./libtan.so", "./libred.so"};
    for (int index = 0; index < 3; index++) {
        void *library = dlopen(names[index], RTLD_NOW);
        CHECK(library != NULL);
        void (*run)(void) = (void (*)(void))dlsym(library, "run");
        printf("%p\n", (void *)run);
        run();
        CHECK(dlclose(library) == 0);
    }
}

static void family(void) {
    char *inherited = malloc(500);
    leak(1);
    CHECK(chdir("/") == 0);
    for (int way = 0; way < 2; way++) {
        // The second runs no fork handlers.
        pid_t child = way == 0 ? fork() : _Fork();
        if (child == 0) {
            free(inherited);
            leak(20 + way);
            exit(0);
        }
        CHECK(waitpid(child, NULL, 0) == child);
    }
    free(inherited);
    leak(2);
    execl("/proc/self/exe", "subject", "after_exec", (char *)NULL);
}

static void after_exec(void) { leak(300); }

static void killed(void) {
    churn(50000);
    leak(123);
    int number = atoi(getenv("SIGNAL"));
    if (number != 0) {
        raise(number);
    }
    _exit(7);
}

enum { THREADS = 4, HANDOVERS = 25000 };

// Each block is freed by whichever thread comes by next, and its address is soon used again.
SITE void *hand_over(void *argument) {
    static _Atomic(void *) slots[4];
    pthread_setname_np(pthread_self(), "worker");
    printf("%d\n", gettid());
    for (int step = 0; step < HANDOVERS; step++) {
        size_t size = step % 500 == 0 ? 3000000 : step % 3 == 0 ? 40000 : 24;
        void *block = atomic_exchange(&slots[step % 4], malloc(size));
        free(step % 5 == 0 && block != NULL ? realloc(block, 2 * size) : block);
    }
    return argument;
}

static void threads(void) {
    pthread_t workers[THREADS];
    for (int index = 0; index < THREADS; index++) {
        CHECK(pthread_create(&workers[index], NULL, hand_over, NULL) == 0);
    }
    for (int index = 0; index < THREADS; index++) {
        CHECK(pthread_join(workers[index], NULL) == 0);
    }
}

// As a daemon does, closes every descriptor; then puts a file of its own on all their numbers.
static void descriptors(void) {
    CHECK(open("/dev/null", O_RDONLY) == 3);
    closefrom(3);
    int own = open("own", O_RDWR | O_CREAT, 0600);
    for (int number = 700; number <= 1000; number++) {
        CHECK(dup2(own, number) == number);
    }
    churn(100000);
    CHECK(lseek(own, 0, SEEK_END) == 0);
}

SITE void keep_large(void) { kept = malloc(1 << 16); }

SITE void grow(void) {
    void *block = NULL;
    for (size_t size = 100; size <= 1000; size += 100) {
        // cppcheck-suppress memleakOnRealloc
        block = realloc(block, size);
    }
    free(block);
}

static void mixture(void) {
    for (int round = 0; round < 20000; round++) {
        churn(64);
        grow();
        leak(1000);
        if (round % 20 == 0) {
            keep_large();
        }
    }
    puts("done");
}

// Blocks grow and shrink across the small sizes and a little beyond, each filled with its number.
SITE void resizes(void) {
    enum { BLOCKS = 50, STEPS = 100000 };
    unsigned char *blocks[BLOCKS] = {0}, expected[1200];
    size_t sizes[BLOCKS] = {0};
    for (int step = 0; step < STEPS; step++) {
        int index = step % BLOCKS;
        size_t size = 1 + rand() % sizeof expected;
        memset(expected, index, size);
        blocks[index] = realloc(blocks[index], size);
        CHECK(memcmp(blocks[index], expected, size < sizes[index] ? size : sizes[index]) == 0);
        memset(blocks[index], index, sizes[index] = size);
    }
    for (int index = 0; index < BLOCKS; index++) {
        free(blocks[index]);
    }
}

MAIN(CASE(totals), CASE(mappings), CASE(odd_frames), CASE(plugins), CASE(family), CASE(after_exec),
     CASE(killed), CASE(threads), CASE(descriptors), CASE(mixture), CASE(devices), CASE(resizes))

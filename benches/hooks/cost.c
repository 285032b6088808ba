/* What hooks add to a call that has one handler, and how long they take to install.
 *
 * Built once against tapmalloc and once, with -DUCM, against UCX. Batches of hooked calls alternate
 * with batches of the same system call made inline, and the figure is the median of their
 * differences. So that the kernel adds little noise, `munmap` is of a page that is gone already;
 * and `madvise` is misaligned, which fails before it touches anything that threads share. */
#include "../bench.h"

#include <sys/mman.h>
#include <sys/syscall.h>

enum { BATCH = 200, PAIRS = 301, MOST_THREADS = 2 };

static __thread volatile long heard;
/* With an argument, there are no hooks: the figures are the method's own error. */
static int is_control;

#ifdef UCM
#include <ucm/api/ucm.h>

static void count(ucm_event_type_t kind, ucm_event_t *event, void *arg) {
    (void)kind, (void)event, (void)arg;
    heard++;
}

static int subscribe(void) {
    return ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, count, NULL) == UCS_OK;
}
#else
#include <tapmalloc.h>

static void count(tapmalloc_event *event, void *arg) {
    (void)event, (void)arg;
    heard++;
}

static int subscribe(void) {
    return tapmalloc_subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, count, NULL) > 0;
}
#endif

/* Not inlined, so that it pays for a call as libc's function does. */
__attribute__((noinline)) static long bare(long number, void *address, size_t size, long advice) {
#ifdef __x86_64__
    __asm__ volatile("syscall" : "+a"(number) : "D"(address), "S"(size), "d"(advice)
                     : "rcx", "r11", "memory");
    return number;
#else
    register long x0 __asm__("x0") = (long)address, x1 __asm__("x1") = (long)size;
    register long x2 __asm__("x2") = advice, x8 __asm__("x8") = number;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x8) : "memory");
    return x0;
#endif
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

struct task {
    long call;
    double bare, extra;
};

static void *measure(void *argument) {
    struct task *task = argument;
    size_t size = (size_t)sysconf(_SC_PAGESIZE);
    char *page = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(page != MAP_FAILED, "cannot map");
    char *address = task->call == SYS_munmap ? page : page + 1;
    double differences[PAIRS], bare_times[PAIRS];
    long before = heard;
    for (int pair = 0; pair < PAIRS; pair++) {
        double start = now();
        for (int i = 0; i < BATCH; i++)
            bare(task->call, address, size, MADV_DONTNEED);
        double middle = now();
        for (int i = 0; i < BATCH; i++)
            task->call == SYS_munmap ? munmap(address, size)
                                     : madvise(address, size, MADV_DONTNEED);
        bare_times[pair] = (middle - start) / BATCH;
        differences[pair] = (now() - middle - (middle - start)) / BATCH;
    }
    require(heard - before == (is_control ? 0 : (long)BATCH * PAIRS), "the handler missed calls");
    qsort(differences, PAIRS, sizeof *differences, ascending);
    qsort(bare_times, PAIRS, sizeof *bare_times, ascending);
    task->bare = bare_times[PAIRS / 2];
    task->extra = differences[PAIRS / 2];
    return NULL;
}

/* The nanoseconds that hooks add to `call`, averaged over `threads` that make it at once. */
static double extra(long call, int threads) {
    pthread_t thread[MOST_THREADS];
    struct task task[MOST_THREADS];
    double sum = 0;
    for (int i = 0; i < threads; i++) {
        task[i].call = call;
        require(pthread_create(&thread[i], NULL, measure, &task[i]) == 0, "cannot start a thread");
    }
    for (int i = 0; i < threads; i++) {
        pthread_join(thread[i], NULL);
        sum += task[i].extra;
    }
    return sum / threads;
}

int main(int argc, char **argv) {
    (void)argv;
    is_control = argc > 1;
    double start = now();
    require(is_control || subscribe(), "cannot subscribe");
    printf("%.2f", (now() - start) / 1e6);
    struct task alone = {SYS_munmap, 0, 0};
    measure(&alone);
    printf(" %.0f %.1f", alone.bare, alone.extra);
    printf(" %.1f", extra(SYS_munmap, 1));
    printf(" %.1f", extra(SYS_madvise, 1));
    printf(" %.1f\n", extra(SYS_madvise, MOST_THREADS));
    return 0;
}

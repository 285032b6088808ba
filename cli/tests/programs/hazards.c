// Programs that do what a recorder inside malloc finds hardest.
#include <check.h>
#include <dlfcn.h>
#include <grp.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#define SITE __attribute__((noipa)) static

static void *volatile kept;
static volatile sig_atomic_t ticks, is_child;

SITE void leak(size_t size) { kept = malloc(size); }

SITE void churn(void) {
    void *volatile block = malloc(40);
    free(block);
}

static void wait_for_children(void) {
    for (int status; wait(&status) > 0;) {
        CHECK_THAT(status, ==, 0);
    }
}

// Allocates until `handler` has interrupted it `times` times, and prints how many blocks that took.
static void churn_under(void (*handler)(int), int times) {
    long blocks = 0;
    signal(SIGALRM, handler);
    for (; ticks < times; blocks++) {
        static int armed = -1;
        if (armed != ticks) {
            armed = ticks;
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, NULL);
        }
        churn();
        if (is_child) {
            _exit(0);
        }
    }
    signal(SIGALRM, SIG_IGN);
    printf("%ld %d\n", blocks, ticks);
}

// The child goes back into the call that was interrupted, long after its parent has.
static void fork_and_return(int number) {
    (void)number;
    ticks++;
    if (fork() == 0) {
        is_child = 1;
        usleep(5000);
    }
}

static void handler_forks(void) {
    churn_under(fork_and_return, 40);
    wait_for_children();
}

static void map_and_unmap(int number) {
    (void)number;
    munmap(mmap(NULL, 7 << 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 7 << 16);
    ticks++;
}

static void handler_maps(void) { churn_under(map_and_unmap, 200); }

static void *churn_on(void *argument) {
    for (int step = 1; step < 10000000; step++) {
        churn();
        if (step % 1000 == 0) {
            usleep(100);
        }
    }
    return argument;
}

// The threads are still allocating at each fork, and at the exit.
static void threads_run_on(void) {
    for (int index = 0; index < 2; index++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, churn_on, NULL) == 0);
    }
    for (int child = 0; child < 5; child++) {
        if (fork() == 0) {
            leak(55);
            exit(0);
        }
    }
    wait_for_children();
    leak(55);
}

enum { CROWD = 100 };
static pthread_key_t key;
static pthread_barrier_t barrier;

// It runs again for as long as libc lets it, which is after the heap has said goodbye.
static void last_words(void *value) {
    churn();
    pthread_setspecific(key, value);
}

static void *brief_life(void *argument) {
    pthread_barrier_wait(&barrier);
    for (int step = 0; step < 496; step++) {
        churn();
    }
    pthread_setspecific(key, &key);
    return argument;
}

// More threads than the recorder has lanes.
static void crowd(void) {
    pthread_t threads[CROWD];
    CHECK(pthread_key_create(&key, last_words) == 0);
    CHECK(pthread_barrier_init(&barrier, NULL, CROWD) == 0);
    for (int index = 0; index < CROWD; index++) {
        CHECK(pthread_create(&threads[index], NULL, brief_life, NULL) == 0);
    }
    for (int index = 0; index < CROWD; index++) {
        CHECK(pthread_join(threads[index], NULL) == 0);
    }
}

static void *reload(void *name) {
    for (int round = 0; round < 100; round++) {
        void *library = dlopen(name, RTLD_NOW);
        CHECK(library != NULL);
        ((void (*)(void))dlsym(library, "run"))();
        CHECK(dlclose(library) == 0);
    }
    return NULL;
}

static void plugins_race(void) {
    pthread_t other;
    CHECK(pthread_create(&other, NULL, reload, "./libred.so") == 0);
    reload("./libtan.so");
    CHECK(pthread_join(other, NULL) == 0);
}

// A fork's first event begins its trace, which is the deepest that the recorder goes.
static void first_event_of_a_fork(void) {
    if (fork() == 0) {
        leak(66);
        return;
    }
    wait_for_children();
}

// Prints how many bytes of a user-level stack the child used.
static void small_stack(void) {
    static char stack[1 << 17];
    ucontext_t home, fiber;
    pid_t parent = getpid();
    memset(stack, 'x', sizeof stack);
    CHECK(getcontext(&fiber) == 0);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &home;
    makecontext(&fiber, first_event_of_a_fork, 0);
    CHECK(swapcontext(&home, &fiber) == 0);
    if (getpid() != parent) {
        printf("%zu\n", sizeof stack - strspn(stack, "x"));
    }
}

// Prints whether it could join the groups, which the kernel lists ahead of the resident set.
static void many_groups(void) {
    gid_t groups[500];
    for (int index = 0; index < 500; index++) {
        groups[index] = 60000 + index;
    }
    printf("%d\n", setgroups(500, groups) == 0);
    leak(30000000);
    memset(kept, 1, 30000000);
}

MAIN(CASE(handler_forks), CASE(handler_maps), CASE(threads_run_on), CASE(crowd), CASE(plugins_race),
     CASE(small_stack), CASE(many_groups))

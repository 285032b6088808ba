/* The first and the last calls of a process and of a thread. */
#include "support.h"
#include <limits.h>

/* musl lacks it. */
__attribute__((weak)) int __cxa_thread_atexit_impl(void (*)(void *), void *, void *);
extern void *__dso_handle;

static bool ran_early;
static pthread_key_t last_key;

static void take_forty_keys(void) {
    for (int i = 0; i < 40; i++)
        CHECK(pthread_key_create(&last_key, NULL) == 0);
}

static void do_nothing(void) {}

/* The loader calls this before any ordinary constructor, libc's included. */
static void run_early(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    ran_early = true;
    if (strcmp(name, "first_call_before_constructors") == 0) {
        churn(1, 100);
    } else if (strcmp(name, "first_call_from_dlsym") == 0) {
        CHECK(dlsym(RTLD_DEFAULT, "no_such_symbol") == NULL);
    } else if (strcmp(name, "first_call_after_forty_keys") == 0) {
        take_forty_keys();
        CHECK(pthread_setspecific(last_key, &last_key) == 0);
    } else if (strcmp(name, "first_call_from_pthread_atfork") == 0) {
        for (int i = 0; i < 100; i++)
            CHECK(pthread_atfork(do_nothing, do_nothing, do_nothing) == 0);
    }
}

#ifdef __GLIBC__
__attribute__((section(".preinit_array"), used)) static void (*early)(int, char **) = run_early;
#else
/* musl has nothing earlier, and passes no arguments. The kernel puts them side by side. */
__attribute__((constructor)) static void early(void) {
    run_early(2, (char *[]){NULL, strchr(program_invocation_name, 0) + 1});
}
#endif

static void carry_on(void) {
    CHECK(ran_early);
    join(start(churn_briefly, NULL));
    pid_t child = fork();
    churn(2, 100);
    if (child == 0)
        _exit(0);
    await_success(child);
}

static void first_call_before_constructors(void) { carry_on(); }
static void first_call_from_dlsym(void) { carry_on(); }
static void first_call_from_pthread_atfork(void) { carry_on(); }

/* Runs many threads in turn. What each leaves behind would add up to many megabytes. */
static void check_threads_leak_nothing(void *(*run)(void *), size_t count) {
    for (int i = 0; i < 100; i++)
        join(start(run, NULL));
    long long before = resident();
    size_t used_before = in_use();
    for (size_t i = 0; i < count; i++)
        join(start(run, NULL));
    CHECK_THAT(resident() - before, <, MIB);
    CHECK_THAT(in_use(), <, used_before + MIB);
}

static void use_three_sizes(void) {
    free(filled(24, 1));
    free(filled(500, 1));
    free(filled(5000, 1));
}

static void *set_last_key(void *unused) {
    CHECK(pthread_setspecific(last_key, &last_key) == 0);
    use_three_sizes();
    CHECK(pthread_getspecific(last_key) == &last_key);
    return unused;
}

static void first_call_after_forty_keys(void) {
    check_threads_leak_nothing(set_last_key, 2000);
    carry_on();
}

static void destroy_thread_local(void *unused) {
    (void)unused;
    use_three_sizes();
}

static void *register_thread_local(void *unused) {
    CHECK(__cxa_thread_atexit_impl(destroy_thread_local, NULL, &__dso_handle) == 0);
    return unused;
}

static void first_call_from_cxa_thread_atexit(void) {
    check_threads_leak_nothing(register_thread_local, 2000);
}

static bool allocates_before_last_round;

/* Sets its key again, so as to run in every round of destructors, the one after ours included. */
static void destroy_key(void *value) {
    uintptr_t round = (uintptr_t)value;
    if (allocates_before_last_round || round == PTHREAD_DESTRUCTOR_ITERATIONS)
        use_three_sizes();
    pthread_setspecific(last_key, (void *)(round + 1));
}

static void *arm_destructor(void *unused) {
    if (allocates_before_last_round)
        use_three_sizes();
    CHECK(pthread_setspecific(last_key, (void *)1) == 0);
    return unused;
}

static void first_call_in_the_last_thread_destructor(void) {
    use_three_sizes();
    CHECK(pthread_key_create(&last_key, destroy_key) == 0);
    check_threads_leak_nothing(arm_destructor, 2000);
}

static void calls_after_the_thread_destructor(void) {
    allocates_before_last_round = true;
    first_call_in_the_last_thread_destructor();
}

static void *allocate_briefly(void *unused) {
    use_three_sizes();
    return unused;
}

static void hundred_thousand_short_threads(void) {
    enum { AT_ONCE = 20 };
    long long before = 0;
    for (int batch = 0; batch < 100000 / AT_ONCE; batch++) {
        pthread_t threads[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++)
            threads[i] = start(allocate_briefly, NULL);
        for (int i = 0; i < AT_ONCE; i++)
            join(threads[i]);
        if (batch == 100)
            before = resident();
    }
    CHECK_THAT(resident() - before, <, 2 * MIB);
}

/* libc flushes streams last of all, after every exit handler and every library's destructor. */
static ssize_t write_late(void *block, const char *text, size_t size) {
    /* musl calls once more, with nothing. */
    if (size == 0)
        return 0;
    free(block);
    churn(3, 200);
    join(start(churn_briefly, NULL));
    return write(STDOUT_FILENO, text, size);
}

static void *churn_forever(void *unused) {
    for (;;)
        churn(4, 100);
    return unused;
}

static void calls_after_exit_began(void) {
    FILE *stream = fopencookie(malloc(100), "w", (cookie_io_functions_t){.write = write_late});
    CHECK(fputs("flushed", stream) >= 0);
    atexit(use_three_sizes);
    start(churn_forever, NULL);
}

static void *outlive_main(void *main_thread) {
    free_chain(join((pthread_t)main_thread));
    churn(5, 200);
    return NULL;
}

static void calls_after_the_main_thread_exited(void) {
    start(outlive_main, (void *)pthread_self());
    pthread_exit(chain(64, MIB));
}

MAIN(CASE(first_call_before_constructors), CASE(first_call_from_dlsym),
     CASE(first_call_from_pthread_atfork), CASE(first_call_after_forty_keys),
     CASE(first_call_from_cxa_thread_atexit), CASE(first_call_in_the_last_thread_destructor),
     CASE(calls_after_the_thread_destructor), CASE(hundred_thousand_short_threads),
     CASE(calls_after_exit_began), CASE(calls_after_the_main_thread_exited))

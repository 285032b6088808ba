/* Forks while another thread installs the hooks, or works under the loader's lock for them.
 * The second argument is a library that is not yet loaded. */
#include "guest.h"
#include <link.h>
#include <signal.h>
#include <sys/wait.h>

static __typeof__(&tapmalloc_subscribe) subscribe;
static atomic_bool is_done;

static int stop_at_once(struct dl_phdr_info *info, size_t size, void *unused) {
    return (void)info, (void)size, (void)unused, 1;
}

static void *install(void *unused) {
    CHECK_THAT(subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, hear, NULL), >, 0);
    is_done = true;
    return unused;
}

static void check_that_no_code_is_writable(void) {
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, " rwx") && strstr(line, "libc.so"))
            FAIL("%s", line);
}

/* The child finds the loader's list free, and can finish what was begun. */
static void live_as_a_child(void) {
    alarm(60);
    dl_iterate_phdr(stop_at_once, NULL);
    check_that_no_code_is_writable();
    install(NULL);
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    watch(memset(page, MARK, 1));
    CHECK(munmap(page, 1) == 0 && heard);
    _exit(0);
}

static void reap_all(void) {
    for (int status; wait(&status) > 0;)
        CHECK_THAT(status, ==, 0);
}

static void forks_while_hooks_go_in(void) {
    subscribe = API(tapmalloc_subscribe);
    /* Hooks go in once, so each round has a process of its own. */
    for (int round = 0; round < 10; round++) {
        if (fork() == 0) {
            pthread_t thread;
            CHECK(pthread_create(&thread, NULL, install, NULL) == 0);
            for (int forks = 0; forks < 20 && !is_done; forks++)
                if (fork() == 0)
                    live_as_a_child();
            pthread_join(thread, NULL);
            reap_all();
            _exit(0);
        }
        reap_all();
    }
}

static atomic_bool is_inside;
static void *headers;

/* Keeps the installing thread where it is, until the fork is over or plainly waits for it. */
static void linger(int signal) {
    (void)signal;
    is_inside = true;
    for (int naps = 0; naps < 50 && !is_done; naps++)
        usleep(1000);
    mprotect(headers, 1, PROT_READ | PROT_EXEC);
}

/* The thread faults on a library's headers, which it reads under the loader's lock. */
static void forks_while_the_installer_holds_the_loaders_lock(void) {
    subscribe = API(tapmalloc_subscribe);
    struct link_map *library = dlopen(case_arguments[1], RTLD_NOW);
    CHECK(library && signal(SIGSEGV, linger) != SIG_ERR);
    CHECK(mprotect(headers = (void *)library->l_addr, 1, PROT_NONE) == 0);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, install, NULL) == 0);
    while (!is_inside)
        usleep(100);
    if (fork() == 0)
        live_as_a_child();
    is_done = true;
    reap_all();
    pthread_join(thread, NULL);
}

static int stay_inside(struct dl_phdr_info *info, size_t size, void *unused) {
    for (is_inside = true; !is_done;)
        usleep(100);
    return stop_at_once(info, size, unused);
}

static void *hold_the_list(void *unused) {
    dl_iterate_phdr(stay_inside, NULL);
    return unused;
}

/* The lock is the program's doing here, and stays held in the child for good. */
static void child_frees_glibcs_block_without_the_loaders_lock(void) {
    void *block = GLIBC(malloc)(100);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, hold_the_list, NULL) == 0);
    while (!is_inside)
        usleep(100);
    if (fork() == 0) {
        alarm(60);
        free(realloc(block, 200));
        _exit(0);
    }
    is_done = true;
    reap_all();
}

MAIN(CASE(forks_while_hooks_go_in), CASE(forks_while_the_installer_holds_the_loaders_lock),
     CASE(child_frees_glibcs_block_without_the_loaders_lock))

// Programs that a recorder could hurt: through its file, its descriptors or its messages.
#include <check.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define SITE __attribute__((noipa)) static

// Enough for the trace to grow some dozens of times.
enum { BLOCKS = 200000 };

static atomic_int is_done;
static volatile sig_atomic_t caught;

SITE void churn(int count) {
    for (int step = 0; step < count; step++) {
        void *volatile block = malloc(40);
        free(block);
    }
}

static int has(const char *word) {
    for (char **argument = case_arguments; *argument != NULL; argument++) {
        if (strcmp(*argument, word) == 0) return 1;
    }
    return 0;
}

static pthread_t start(void *(*run)(void *)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, NULL) == 0);
    return thread;
}

static off_t length_of(const char *path) {
    struct stat status;
    CHECK(stat(path, &status) == 0);
    return status.st_size;
}

static void change_mask(int how, int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    CHECK(pthread_sigmask(how, &set, NULL) == 0);
}

static int is_blocked(int number) {
    sigset_t set;
    return pthread_sigmask(SIG_BLOCK, NULL, &set) == 0 && sigismember(&set, number);
}

static int is_pending(int number) {
    sigset_t set;
    return sigpending(&set) == 0 && sigismember(&set, number);
}

static void count_signal(int number) {
    (void)number;
    caught++;
}

// Gives the calling thread's system call `number` this `outcome`.
static int filter(int number, unsigned outcome, int flags) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, outcome),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

static void refuse(int number) {
    if (filter(number, SECCOMP_RET_ERRNO | EPERM, 0) != 0) SKIP("there are no seccomp filters");
}

// Each argument of the form `no_CALL` has the calling thread's CALL fail.
static void enter_sandbox(void) {
    if (has("no_close_range")) refuse(SYS_close_range);
    if (has("no_unshare")) refuse(SYS_unshare);
    if (has("no_clone")) refuse(SYS_clone);
    if (has("no_fallocate")) refuse(SYS_fallocate);
}

static void *churn_until_done(void *unused) {
    while (!is_done) churn(100);
    return unused;
}

static void *churn_all(void *unused) {
    enter_sandbox();
    churn(BLOCKS);
    is_done = 1;
    return unused;
}

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

static void truncate_and_map(int number) {
    (void)number;
    CHECK(truncate("app.tap", 0) == 0);
    munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}

// Truncates the trace amid allocations. The arguments say what else the program does.
static void truncated(void) {
    churn(5000);
    if (has("handler")) signal(SIGBUS, count_signal);
    if (has("blocked")) change_mask(SIG_BLOCK, SIGBUS);
    if (has("unhooked")) {
        // The library hooks no such function. It has looked again by the time of any long sleep.
        ((sighandler_t(*)(int, sighandler_t))dlsym(RTLD_DEFAULT, "sigset"))(SIGBUS, count_signal);
        usleep(20000);
    }
    int count = has("threads") ? 3 : 0;
    pthread_t threads[3];
    for (int index = 0; index < count; index++) threads[index] = start(churn_until_done);
    churn(count * 5000);

    off_t length = has("partly") ? sysconf(_SC_PAGESIZE) : 0;
    if (has("in_handler")) {
        struct sigaction action = {.sa_handler = truncate_and_map};
        sigfillset(&action.sa_mask);
        CHECK(sigaction(SIGHUP, &action, NULL) == 0 && raise(SIGHUP) == 0);
    } else {
        CHECK(truncate("app.tap", length) == 0);
    }
    churn(has("at_exit") ? 0 : 20000);
    is_done = 1;
    for (int index = 0; index < count; index++) CHECK(pthread_join(threads[index], NULL) == 0);
    // Another thread may have been adding a chunk just then.
    CHECK(count != 0 || length_of("app.tap") == length);
    CHECK(caught == 0 && is_blocked(SIGBUS) == has("blocked"));
}

static void overwritten(void) {
    static char text[1 << 13];
    memset(text, 'x', sizeof text);
    churn(5000);
    int file = open("app.tap", O_WRONLY | O_TRUNC);
    CHECK(write(file, text, sizeof text) == sizeof text);
    churn(BLOCKS);
}

static sigjmp_buf recovery;
static void *volatile fault_address;

static void recover(int number, siginfo_t *info, void *context) {
    (void)context;
    CHECK(number == SIGBUS && is_blocked(SIGBUS) && is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
    fault_address = info->si_addr;
    siglongjmp(recovery, 1);
}

static void (*next_handler)(int, siginfo_t *, void *);

static void pass_on(int number, siginfo_t *info, void *context) {
    CHECK(++caught == 1);
    next_handler(number, info, context);
}

// The program's own SIGBUS behaves as ever, and ends it in the end.
static void own_bus_errors(void) {
    struct sigaction old, action = {.sa_sigaction = recover, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGUSR1);
    CHECK(sigaction(SIGBUS, &action, &old) == 0 && old.sa_handler == SIG_DFL);
    volatile char *beyond = mmap(NULL, 1, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    if (sigsetjmp(recovery, 1) == 0) FAIL("read %d", *beyond);
    CHECK(fault_address == beyond);

    signal(SIGBUS, count_signal);
    change_mask(SIG_BLOCK, SIGBUS);
    CHECK(kill(getpid(), SIGBUS) == 0);
    churn(3000);
    CHECK(caught == 0 && is_pending(SIGBUS));
    change_mask(SIG_UNBLOCK, SIGBUS);
    CHECK(caught == 1);

    // As a runtime does that goes round the hooks, and passes on what is not its own.
    int (*unhooked)(int, const struct sigaction *, struct sigaction *) =
        dlsym(RTLD_DEFAULT, "__libc_sigaction");
    CHECK(unhooked != NULL && signal(SIGBUS, SIG_DFL) == count_signal);
    action.sa_sigaction = pass_on;
    CHECK(unhooked(SIGBUS, &action, &old) == 0);
    next_handler = old.sa_sigaction;
    caught = 0;
    CHECK(sigaction(SIGBUS, NULL, &old) == 0 && old.sa_sigaction == pass_on);
    CHECK(write(STDOUT_FILENO, "last", 4) == 4);
    FAIL("read %d", *beyond);
}

// The path stops leading to the trace, as after logrotate's `create`.
static void renamed(void) {
    if (has("threads")) start(idle);
    CHECK(rename("app.tap", "old.tap") == 0 && close(creat("app.tap", 0600)) == 0);
    churn(BLOCKS);
    CHECK_THAT(length_of("app.tap"), ==, 0);
}

// A forked worker of a program with threads gives up its rights after its first allocation.
static void drops_privileges(void) {
    if (geteuid() != 0) SKIP("only root can become another user");
    start(idle);
    int status;
    if (fork() == 0) {
        churn(1);
        start(idle);
        if (setuid(65534) != 0) SKIP("there is no other user");
        churn(BLOCKS);
        exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

static void *attach_and_detach(void *unused) {
    int segment = shmget(IPC_PRIVATE, 1, 0600);
    void *address = shmat(segment, NULL, 0);
    CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && shmdt(address) == 0);
    return unused;
}

// How many descriptors the table has room for.
static int table_size(int status) {
    char text[4096] = {0};
    CHECK(pread(status, text, sizeof text - 1, 0) > 0 && strstr(text, "FDSize:") != NULL);
    return atoi(strstr(text, "FDSize:") + strlen("FDSize:"));
}

// The table is full, so a descriptor that is taken however briefly makes it grow for good.
static void takes_no_descriptor(void) {
    struct rlimit limit;
    // With one thread, the library may take a descriptor while it blocks signals.
    start(idle);
    int status = open("/proc/self/status", O_RDONLY), size = table_size(status);
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = size + 10;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0) SKIP("the limit on descriptors is too low");
    for (int number = 0; number < size; number++) {
        CHECK(fcntl(number, F_GETFD) >= 0 || dup2(status, number) == number);
    }
    size = table_size(status);
    CHECK(pthread_join(start(has("shmdt") ? attach_and_detach : churn_all), NULL) == 0);
    CHECK_THAT(table_size(status), ==, size);
    for (int count = 0; count < 2; count++) CHECK(dup(status) >= 0);
    CHECK_THAT(table_size(status), >, size);
}

static atomic_int listener = -2;

static void *churn_under_watch(void *unused) {
    listener = filter(SYS_fallocate, SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    return churn_all(unused);
}

// Puts a file of its own on the recorder's descriptor at the worst moment: when the recorder has
// checked it, and is about to grow the trace. A kernel that cannot stop it there gets a race.
static void replaced_descriptor(void) {
    struct stat trace, found;
    int theirs = 0, own = open("own", O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(stat("app.tap", &trace) == 0);
    while (fstat(++theirs, &found) != 0 || found.st_ino != trace.st_ino ||
           found.st_dev != trace.st_dev)
        CHECK(theirs < 2000);
    int copy = dup(theirs);
    pthread_t other = start(churn_under_watch);
    while (listener == -2) sched_yield();
    while (!is_done) {
        struct seccomp_notif call = {0};
        if (listener < 0) {
            CHECK(dup2(own, theirs) == theirs && dup2(copy, theirs) == theirs);
        } else if (poll(&(struct pollfd){listener, POLLIN, 0}, 1, 10) == 1 && !is_done &&
                   ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0) {
            struct seccomp_notif_resp go_on = {call.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
            CHECK(dup2(own, theirs) == theirs);
            CHECK(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &go_on) == 0);
        }
    }
    // Any later call then fails at once, and the recorder does without it.
    close(listener);
    CHECK(pthread_join(other, NULL) == 0);
    CHECK_THAT(length_of("own"), ==, 0);
}

static void sandboxed(void) { CHECK(pthread_join(start(churn_all), NULL) == 0); }

// The recording stops at a limit on files, and its message has nowhere to go.
static void dead_stderr(void) {
    int ends[2], kept = dup(STDERR_FILENO), number = has("pipe") ? SIGPIPE : SIGXFSZ;
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0);
    int full = open("log", O_WRONLY | O_CREAT, 0600);
    CHECK(lseek(full, 1 << 16, SEEK_SET) > 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 16, 1 << 16}) == 0);
    signal(number, SIG_DFL);
    if (has("blocked")) change_mask(SIG_BLOCK, number);
    if (has("pending")) raise(number);
    dup2(has("pipe") ? ends[1] : full, STDERR_FILENO);
    churn(BLOCKS);
    dup2(kept, STDERR_FILENO);
    CHECK(is_blocked(number) == has("blocked") && is_pending(number) == has("pending"));
}

static atomic_int arrived;

static void stay(int number) {
    (void)number;
    arrived++;
    for (;;) pause();
}

// The recorder asks for a thread's name in the middle of its first event.
static void *stop_amid_an_event(void *unused) {
    if (filter(SYS_prctl, SECCOMP_RET_TRAP, 0) != 0) SKIP("there are no seccomp filters");
    churn(1);
    FAIL("not stopped: %p", unused);
}

// More threads than there are lanes wait in a signal handler, as they do for a collector.
static void stopped_threads(void) {
    signal(SIGSYS, stay);
    for (int index = 0; index < 66; index++) {
        start(stop_amid_an_event);
        while (arrived <= index) usleep(100);
    }
    churn(BLOCKS);
}

MAIN(CASE(truncated), CASE(overwritten), CASE(own_bus_errors), CASE(renamed),
     CASE(drops_privileges), CASE(takes_no_descriptor), CASE(replaced_descriptor), CASE(sandboxed),
     CASE(dead_stderr), CASE(stopped_threads))

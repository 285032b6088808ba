/* Plays the part of a shadow stack: steps through a child, and checks each `ret` against its `call`. */
#include "common.h"
#include <dlfcn.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

static volatile int events;

static void count(tapmalloc_event *event, void *unused) {
    (void)event, (void)unused;
    events++;
}

static uintptr_t word_at(pid_t child, uintptr_t address) {
    return ptrace(PTRACE_PEEKDATA, child, address, NULL);
}

/* Returns how many returns went astray. */
static int step_through(void (*work)(void)) {
    pid_t child = fork();
    if (child == 0) {
        CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && raise(SIGSTOP) == 0);
        work();
        _exit(0);
    }
    uintptr_t shadow[256];
    int status, depth = 0, astray = 0;
    unsigned opcode = 0, operation = 0;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        struct user_regs_struct now;
        CHECK(WSTOPSIG(status) != SIGSEGV && ptrace(PTRACE_GETREGS, child, NULL, &now) == 0);
        if (opcode == 0xe8 || (opcode == 0xff && operation == 2)) {
            CHECK_THAT(depth, <, 256);
            shadow[depth++] = word_at(child, now.rsp);
        } else if (opcode == 0xc3 && depth > 0) {
            astray += shadow[--depth] != now.rip;
        }
        uintptr_t code = word_at(child, now.rip);
        while ((code & 0xf0) == 0x40 || (code & 0xfe) == 0xf2 || (code & 0xfe) == 0x66 ||
               (code & 0xff) == 0x3e)
            code >>= 8; /* a prefix */
        opcode = code & 0xff, operation = code >> 11 & 7;
        CHECK(ptrace(PTRACE_SINGLESTEP, child, NULL, NULL) == 0);
    }
    CHECK_THAT(status, ==, 0);
    return astray;
}

static void *hooked[6];

/* Each pointer is older than the hooks, so its call comes by the patch. */
static void call_by_each_way(void) {
    __typeof__(&mmap) old_mmap = hooked[0];
    __typeof__(&munmap) old_munmap = hooked[1];
    __typeof__(&mremap) old_mremap = hooked[2];
    __typeof__(&madvise) old_madvise = hooked[3];
    __typeof__(&syscall) old_syscall = hooked[4];
    __typeof__(&sbrk) old_sbrk = hooked[5];
    char *pages = old_mmap(NULL, 4 * PAGE, READ_WRITE, ANONYMOUS, -1, 0);
    CHECK(old_madvise(pages, PAGE, MADV_DONTNEED) == 0 && old_sbrk(0));
    CHECK(old_mremap(pages, 4 * PAGE, 3 * PAGE, 0) == pages && old_munmap(pages, PAGE) == 0);
    CHECK(old_syscall(SYS_munmap, pages + PAGE, PAGE) == 0 && munmap(pages + 2 * PAGE, PAGE) == 0);
    CHECK_THAT(events, ==, 5);
    free(realloc(malloc(10), 2000));
}

static void every_return_goes_back_to_its_call(void) {
    const char *names[] = {"mmap", "munmap", "mremap", "madvise", "syscall", "sbrk"};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++)
        hooked[index] = dlsym(RTLD_DEFAULT, names[index]);
    subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, count);
    CHECK_THAT(step_through(call_by_each_way), ==, 0);
}

static void jump_by_returning(void) {
    __asm__ volatile("sub $128, %rsp; call 1f; 1: addq $2f - 1b, (%rsp); ret; 2: add $128, %rsp");
}

static void a_return_elsewhere_would_be_noticed(void) {
    CHECK_THAT(step_through(jump_by_returning), ==, 1);
}

MAIN(CASE(every_return_goes_back_to_its_call), CASE(a_return_elsewhere_would_be_noticed))

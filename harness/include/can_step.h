/* Whether a program can step itself through a system call, while its handler makes others. gVisor
 * turns each call into a jump to code of its own, which crashes if it is entered twice. */
#ifndef TAPMALLOC_HARNESS_CAN_STEP_H
#define TAPMALLOC_HARNESS_CAN_STEP_H

#include <signal.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
static inline void call_and_step(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    enum { TRAP_FLAG = 0x100 };
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
    getppid();
}

static inline bool can_step(void) {
    int status = -1;
    /* No fork handler runs, so the caller's state is as it was. */
    pid_t child = (pid_t)syscall(SYS_fork);
    if (child == 0) {
        struct sigaction action = {.sa_sigaction = call_and_step, .sa_flags = SA_SIGINFO};
        sigaction(SIGTRAP, &action, NULL);
        /* Before 2.25, glibc would answer with the parent's id. */
        kill((pid_t)syscall(SYS_getpid), SIGTRAP);
        getppid();
        _exit(0);
    }
    return waitpid(child, &status, 0) == child && status == 0;
}
#else
static inline bool can_step(void) { return false; }
#endif

#endif

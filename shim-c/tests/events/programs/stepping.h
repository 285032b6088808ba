/* Runs code one instruction at a time, with a signal after each. */
#ifndef TAPMALLOC_EVENTS_STEPPING_H
#define TAPMALLOC_EVENTS_STEPPING_H

#include <can_step.h>
#include <check.h>
#include <signal.h>

/* Null ends the stepping. */
static void (*volatile at_each_step)(void);
static volatile int steps;

#ifdef __x86_64__
static void on_step(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    enum { TRAP_FLAG = 0x100 };
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = at_each_step ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
    steps++;
    if (at_each_step)
        at_each_step();
}

/* Runs `work`, and `interruption` in a signal handler after each of its instructions. */
static inline void step_through(void (*work)(void), void (*interruption)(void)) {
    if (steps == 0 && !can_step())
        SKIP("a program cannot step through a system call here");
    struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGTRAP, &action, NULL) == 0);
    steps = 0;
    at_each_step = interruption;
    raise(SIGTRAP);
    work();
    at_each_step = NULL;
    CHECK_THAT(steps, >, 5);
}
#else
static inline void step_through(void (*work)(void), void (*interruption)(void)) {
    (void)work, (void)interruption;
    SKIP("only x86-64 lets a program step itself");
}
#endif

#endif
